"""`darknet.lib`: the functions of libdarknet that darknet.py binds, under their C names."""

from __future__ import annotations

from typing import NoReturn

from yolocl.compat._bindings import boxes, housekeeping, images, networks
from yolocl.compat._unsupported import missing

_FUNCTIONS = {
    "copy_image_from_bytes": images.copy_image_from_bytes,
    "cuda_set_device": networks.set_gpu,
    "darknet_add_skipped_class": networks.add_skipped_class,
    "darknet_clear_skipped_classes": networks.clear_skipped_classes,
    "darknet_del_skipped_class": networks.del_skipped_class,
    "darknet_network_dimensions": networks.network_dimensions,
    "darknet_set_output_stream": housekeeping.set_output_stream,
    "darknet_set_verbose": housekeeping.set_verbose,
    "darknet_show_version_info": housekeeping.show_version_info,
    "darknet_version_short": housekeeping.version_short,
    "darknet_version_string": housekeeping.version_string,
    "do_nms_obj": boxes.do_nms_obj,
    "do_nms_sort": boxes.do_nms_sort,
    "free_batch_detections": housekeeping.free_batch_detections,
    "free_detections": housekeeping.free_detections,
    "free_image": housekeeping.free_image,
    "free_network_ptr": networks.free_network_ptr,
    "free_ptrs": housekeeping.free_ptrs,
    "get_metadata": networks.load_meta,
    "get_network_boxes": boxes.get_network_boxes,
    "init_cpu": housekeeping.init_cpu,
    "letterbox_image": images.letterbox_image,
    "load_image_color": images.load_image,
    "load_image_v2": images.load_image,
    "load_network": networks.load_net,
    "load_network_custom": networks.load_net_custom,
    "make_image": images.make_image,
    "network_height": networks.network_height,
    "network_predict": networks.predict,
    "network_predict_batch": boxes.network_predict_batch,
    "network_predict_image": networks.predict_image,
    "network_predict_image_letterbox": networks.predict_image_letterbox,
    "network_predict_ptr": networks.predict,
    "network_width": networks.network_width,
    "reset_rnn": housekeeping.reset_rnn,
    "rgbgr_image": images.rgbgr_image,
}


class Library:
    def __init__(self) -> None:
        vars(self).update(_FUNCTIONS)

    def __getattr__(self, name: str) -> NoReturn:
        way_out = "lib has only the functions that darknet.py calls; use those of the module, or yolocl.load"
        raise missing("darknet.lib", name, {} if name.startswith("_") else {name: way_out})


lib = Library()
