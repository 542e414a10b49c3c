"""scripts/compare: times yolocl and its peers in one run, and writes the tables and chart of docs/performance.md."""

from __future__ import annotations

import argparse
import dataclasses
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from comparison.first_load import measuring_suffices
from comparison.jobs import JobRow, measure_jobs
from comparison.measuring import Row, measure_cpu, measure_gpu
from comparison.report import job_table, write_part, write_report
from yolocl.errors import YoloclError

_PAGE = Path(__file__).resolve().parents[2] / "docs" / "performance.md"
_NETWORKS = ["yolov2-tiny-voc", "yolov2", "yolov4-tiny", "yolov4"]
_MODELS = {"gpu": [*_NETWORKS, "yolo-fastest-1.1", "yolov3", "yolov7-tiny"], "cpu": [*_NETWORKS, "yolo-fastest-1.1"]}
_MODELS_IN_INT8 = ["yolov2-tiny-voc", "yolov4-tiny", "yolov4"]
_BATCHES = {"gpu": [1, 32], "cpu": [1]}
_SIZES = {"yolo-fastest-1.1": 320, "yolov3": 608, "yolov7-tiny": 640}  # the others run at 416
_OTHER_GPU_BATCHES = [1, 16]  # for a model that is not among _NETWORKS


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/compare", description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    kinds = ("gpu", "cpu", "jobs", "first-load", "int8")
    source.add_argument("kind", nargs="?", choices=kinds, help="what to time; rows go to stdout")
    source.add_argument("--rows", type=Path, metavar="FILE", help="write the page from rows measured elsewhere")
    parser.add_argument("--models", nargs="+", metavar="NAME", help="zoo models, or cfg files")
    parser.add_argument("--batch", nargs="+", type=int, metavar="N")
    parser.add_argument("--darknet", type=Path, metavar="PROGRAM", help="time this Darknet too, at batch 1")
    parser.add_argument("--pictures", type=int, default=4000, metavar="N", help="in each job (default: 4000)")
    parser.add_argument("--device", help="the GPU of first-load and int8, which a CPU can rehearse (default: gpu)")
    parser.add_argument("--cores", nargs="*", type=int, metavar="N", help="for int8 (default: 2, and all)")
    parser.add_argument("--photos", type=Path, metavar="DIR", help="JPEGs to calibrate int8 on (default: samples/)")
    parser.add_argument("--no-page", action="store_true", help="only print the rows")
    arguments = parser.parse_args()
    if arguments.darknet and not arguments.darknet.is_file():
        parser.error(f"{arguments.darknet} is not a program")
    if arguments.pictures < 10:
        parser.error("--pictures must be at least 10")
    if arguments.kind == "first-load":
        models, batches = arguments.models or ["yolov4-tiny", "yolov4"], arguments.batch or _BATCHES["gpu"]
        sys.exit(0 if measuring_suffices(arguments.device or "gpu", models, batches) else 1)
    if arguments.kind == "int8":
        from comparison.int8 import print_table

        sizes = {name: _SIZES.get(name, 416) for name in arguments.models or _MODELS_IN_INT8}
        batches = arguments.batch or [32]
        sys.exit(0 if print_table(sizes, arguments.cores, arguments.device, batches, arguments.photos) else 1)
    rows = _read_rows(arguments.rows) if arguments.rows else list(map(_printed, _measure(arguments)))
    if arguments.no_page:
        return
    if jobs := [row for row in rows if isinstance(row, JobRow)]:
        write_part(_PAGE, "jobs", job_table(jobs))
    for kind in _MODELS:
        if networks := [row for row in rows if isinstance(row, Row) and row.kind == kind]:
            write_report(networks, _PAGE)


def _read_rows(path: Path) -> list[Row | JobRow]:
    try:
        records = map(json.loads, path.read_text(encoding="utf-8").splitlines())
        return [(JobRow if "job" in fields else Row)(**fields) for fields in records]
    except (ValueError, TypeError) as error:
        raise SystemExit(f"error: {path} does not hold this script's rows: {error}") from error


def _measure(arguments: argparse.Namespace) -> Iterator[Row | JobRow]:
    if arguments.kind == "jobs":
        yield from measure_jobs(arguments.pictures)
        return
    measure = measure_gpu if arguments.kind == "gpu" else measure_cpu
    for name in arguments.models or _MODELS[arguments.kind]:
        usual = _OTHER_GPU_BATCHES if arguments.kind == "gpu" and name not in _NETWORKS else _BATCHES[arguments.kind]
        for batch in arguments.batch or usual:
            yield measure(name, _SIZES.get(name, 416), batch, arguments.darknet)


def _printed(row: Row | JobRow) -> Row | JobRow:
    print(json.dumps(dataclasses.asdict(row)), flush=True)
    return row


if __name__ == "__main__":
    try:
        main()
    except ModuleNotFoundError as missing:
        sys.exit(f"error: {missing}. Install yolocl's `compare` extra, and PyTorch for `gpu`.")
    except (YoloclError, OSError) as fault:
        sys.exit(f"error: {fault}")
