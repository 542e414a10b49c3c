"""In place of `darknet.py`: pjreddie's, AlexeyAB's until 2020 and since, and hank-ai's.

The functions here are those whose meaning depends on the version. docs/migration.md says what decides.
"""

from __future__ import annotations

import ctypes
import os
from importlib import import_module
from typing import Any

from yolocl.compat._bindings.boxes import (
    BOX,
    DETECTION,
    DETNUMPAIR,
    do_nms_obj,
    do_nms_sort,
    get_network_boxes,
    network_predict_batch,
    non_max_suppression_fast,
    remove_negatives,
    remove_negatives_faster,
)
from yolocl.compat._bindings.c_calls import c_array
from yolocl.compat._bindings.detecting import detect_as_alexeyab, detect_as_pjreddie
from yolocl.compat._bindings.housekeeping import (
    free_batch_detections,
    free_detections,
    free_image,
    free_ptrs,
    init_cpu,
    reset_rnn,
    set_output_stream,
    set_verbose,
    show_version_info,
    version_short,
    version_string,
)
from yolocl.compat._bindings.images import (
    IMAGE,
    array_to_image,
    copy_image_from_bytes,
    letterbox_image,
    load_image,
    make_image,
    rgbgr_image,
)
from yolocl.compat._bindings.library import lib
from yolocl.compat._bindings.networks import (
    METADATA,
    AnyNetwork,
    FileName,
    NetworkHandle,
    add_skipped_class,
    clear_skipped_classes,
    del_skipped_class,
    free_network_ptr,
    handle_of,
    is_metadata,
    load_meta,
    load_net,
    load_net_custom,
    load_network,
    names_in,
    network_dimensions,
    network_height,
    network_width,
    predict,
    predict_image,
    predict_image_letterbox,
    set_gpu,
)
from yolocl.compat._bindings.reports import (
    NamedBox,
    bbox2points,
    class_colors,
    decode_detection,
    draw_boxes,
    illustrate,
    print_detections,
    sample,
)
from yolocl.compat._unsupported import missing, ways_out

__all__ = [
    "BOX",
    "DETECTION",
    "DETNUMPAIR",
    "IMAGE",
    "METADATA",
    "FloatPtr",
    "IntPtr",
    "add_skipped_class",
    "altNames",
    "array_to_image",
    "bbox2points",
    "c_array",
    "class_colors",
    "classify",
    "clear_skipped_classes",
    "copy_image_from_bytes",
    "decode_detection",
    "del_skipped_class",
    "detect",
    "detect_image",
    "do_nms_obj",
    "do_nms_sort",
    "draw_boxes",
    "free_batch_detections",
    "free_detections",
    "free_image",
    "free_network_ptr",
    "free_ptrs",
    "get_network_boxes",
    "hasGPU",
    "init_cpu",
    "letterbox_image",
    "lib",
    "load_image",
    "load_meta",
    "load_net",
    "load_net_custom",
    "load_network",
    "make_image",
    "metaMain",
    "netMain",
    "network_dimensions",
    "network_height",
    "network_predict",
    "network_predict_batch",
    "network_width",
    "non_max_suppression_fast",
    "performDetect",
    "predict",
    "predict_image",
    "predict_image_letterbox",
    "print_detections",
    "remove_negatives",
    "remove_negatives_faster",
    "reset_rnn",
    "rgbgr_image",
    "sample",
    "set_gpu",
    "set_output_stream",
    "set_verbose",
    "show_version_info",
    "version_short",
    "version_string",
]

FloatPtr, IntPtr = ctypes.POINTER(ctypes.c_float), ctypes.POINTER(ctypes.c_int)
network_predict = predict
hasGPU = True  # which means only that `set_gpu` exists

# `performDetect` fills these, and scripts read and set them. `altNames` takes the place of the names in any METADATA.
netMain: NetworkHandle | None = None
metaMain: METADATA | None = None
altNames: list[str] | None = None


def detect_image(
    network: Any = None,
    class_names: Any = None,
    image: Any = None,
    thresh: float = 0.5,
    hier_thresh: float = 0.5,
    nms: float = 0.45,
    debug: bool = False,
    *,
    net: Any = None,
    meta: Any = None,
    im: Any = None,
) -> list[NamedBox[Any]]:
    """(name, confidence, (centre x, centre y, width, height) in pixels). The last three keywords are the old ones.

    With a list of names, the confidence is a percentage as text, and the result is sorted by that text.
    With a METADATA, as until 2020, it is a fraction, and the best comes first.
    """
    handle = handle_of(net if network is None else network)
    classes, image = meta if class_names is None else class_names, im if image is None else image
    found = detect_as_alexeyab(handle, names_in(classes, altNames), image, thresh, nms)
    return found if is_metadata(classes) else sorted(decode_detection(found), key=lambda report: report[1])


def detect(
    net: AnyNetwork,
    meta: METADATA,
    image: FileName | IMAGE,
    thresh: float = 0.5,
    hier_thresh: float = 0.5,
    nms: float = 0.45,
    debug: bool | None = None,
) -> list[NamedBox[float]]:
    """(name, score, box), best first: pjreddie's for a network from `load_net`, and otherwise AlexeyAB's."""
    handle = handle_of(net)
    pjreddie = handle.pjreddie_style and debug is None
    method = detect_as_pjreddie if pjreddie else detect_as_alexeyab
    picture = image if isinstance(image, IMAGE) else load_image(image)
    return method(handle, names_in(meta, altNames), picture, thresh, nms)


def classify(net: AnyNetwork, meta: METADATA, im: IMAGE) -> list[tuple[Any, float]]:
    """(name, score) for every class, best first. A network from `load_net` letterboxes, as pjreddie's does."""
    scores = (predict_image_letterbox if handle_of(net).pjreddie_style else predict_image)(net, im)
    return sorted(zip(names_in(meta, altNames), scores, strict=False), key=lambda pair: -pair[1])


def performDetect(
    imagePath: str = "data/dog.jpg",
    thresh: float = 0.25,
    configPath: str = "./cfg/yolov4.cfg",
    weightPath: str = "yolov4.weights",
    metaPath: str = "./cfg/coco.data",
    showImage: bool = True,
    makeImageOnly: bool = False,
    initOnly: bool = False,
) -> Any:
    """As `detect`, with a model that the first call loads. With `showImage`, a dict that also has the picture."""
    global netMain, metaMain, altNames
    netMain = netMain or load_net_custom(configPath, weightPath)
    metaMain = metaMain or load_meta(metaPath)
    altNames = altNames or [name.decode() for name in metaMain.names]
    if initOnly:
        print("Initialized detector")
        return None
    found = detect(netMain, metaMain, imagePath, thresh)
    return illustrate(found, os.fsdecode(imagePath), show=not makeImageOnly) if showImage else found


# The originals import these, and so scripts get them from `from darknet import *`.
_MODULES = {"ct": "ctypes", "np": "numpy"} | {name: name for name in ("cv2", "hashlib", "math", "os", "random")}
_CTYPES = [name for name in vars(ctypes) if not name.startswith("_")]
__all__ += [*_MODULES, *_CTYPES]

_UNSUPPORTED = ways_out(
    {
        "make_network_boxes": "get_network_boxes makes the boxes and fills them",
        "make_boxes make_probs num_boxes network_detect": "use detect(net, meta, image), which also takes an IMAGE",
        "performBatchDetect": "it is a demonstration with fixed file names; use network_predict_batch",
        "DETECTIONPtr DETNUMPAIRPtr": "detections come as Python lists, so remove the declaration that needs it",
        "cwd libpath envKeys winGPUdll winNoGPUdll": "no library is loaded, so remove the line that needs it",
    }
)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(_MODULES[name])
    if name in _CTYPES:
        return getattr(ctypes, name)
    raise missing("darknet", name, _UNSUPPORTED)


def __dir__() -> list[str]:
    return __all__
