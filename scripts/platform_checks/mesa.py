"""Mesa's rusticl, on its software device: the commands that a user would give, with no flag for the device."""

from __future__ import annotations

import sys

from platform_checks.sample import DETECT, boxes_in
from platform_checks.tools import CheckFailed, Word, debian, emptied, overlaid, run


def check() -> str:
    root, home = debian("mesa", "trixie", "amd64", "mesa-opencl-icd"), emptied("mesa-home")
    variables: dict[str, Word] = {
        "OCL_ICD_VENDORS": root / "etc/OpenCL/vendors/rusticl.icd",
        "OCL_ICD_FILENAMES": "",
        "RUSTICL_ENABLE": "llvmpipe",
        "MESA_SHADER_CACHE_DIR": home,
        "YOLOCL_HOME": home,
        "YOLOCL_DEVICE": "",
    }
    yolocl = (*overlaid(root), sys.executable, "-m", "yolocl")
    verified = run(*yolocl, "verify", "--model", "codes", variables=variables)
    if "llvmpipe" not in verified:
        raise CheckFailed("verify ran on another device than rusticl's")
    boxes = boxes_in(run(*yolocl, *DETECT, variables=variables))
    return f"on rusticl, verify agrees at {verified.count(' ok ')} stages and detect finds the {boxes} boxes"
