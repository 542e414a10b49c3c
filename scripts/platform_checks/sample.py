"""Holds another system's `detect` to the boxes that the NumPy reference finds here."""

from __future__ import annotations

import json

import yolocl
from platform_checks.tools import ROOT, CheckFailed

_SAMPLE = "samples/codes.jpg"
DETECT = ("detect", _SAMPLE, "--model", "codes", "--no-save", "--json", "-")


def boxes_in(output: str) -> int:
    """`output` is that of DETECT."""
    records = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    got = [row["xyxy"] for record in records for row in record["detections"]]
    want = yolocl.load("codes", device="reference").detect(ROOT / _SAMPLE).xyxy
    if not got or len(got) != len(want) or abs(want - got).max() > 0.1:
        raise CheckFailed(f"detect found {got}, and the reference finds {want.tolist()}")
    return len(got)
