"""The names of sections, and the keys that no layer's reader asks for."""

from __future__ import annotations


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SECTIONS = _words("""
    net convolutional connected local batchnorm maxpool local_avgpool avgpool route shortcut scale_channels sam
    upsample reorg reorg3d crop activation dropout empty cost contrastive softmax yolo Gaussian_yolo region detection
""")
ALIASES = {
    "network": "net",
    "conv": "convolutional",
    "conn": "connected",
    "max": "maxpool",
    "avg": "avgpool",
    "local_avg": "local_avgpool",
    "soft": "softmax",
    "silence": "empty",
}
RECURRENT_SECTIONS = _words("rnn gru lstm crnn conv_lstm history")
_PYTORCH_SECTIONS = _words("""
    implicit_add implicit_mul implicit_cat implicit_add_2d implicit_mul_2d implicit_cat_2d shift_channels
    shift_channels_2d control_channels control_channels_2d alternate_channels alternate_channels_2d select_channels
    select_channels_2d deformableconvolutional dwt route2 route3 route_lhalf jde BatchNorm2d
""")
# Each with what does run it.
UNSUPPORTED_SECTIONS = {
    **dict.fromkeys(("normalization", "lrn", "implicit"), "run this model with AlexeyAB's Darknet"),
    **dict.fromkeys(("deconvolutional", "deconv", "l2norm", "iseg"), "run this model with pjreddie's Darknet"),
    **dict.fromkeys(
        _PYTORCH_SECTIONS,
        "only PyTorch code, such as YOLOR's, reads them, so run this model with the code that trained it",
    ),
}

# Sections in which a key that nothing asked for is not worth a warning.
TRAINING_SECTIONS = _words("dropout cost contrastive")

# Keys of layers that leave inference as it is.
TRAINING_KEYS = _words("""
    absolute angle assisted_excitation beta1 bias_match binary burnin_update class_scale clip cls_normalizer coord_scale
    counters_per_class delta_normalizer dets_for_show dets_for_track dont_update dontsave dot embedding_layer exposure
    flip focal_loss forced grad_centr ignore_thresh iou_loss iou_normalizer iou_thresh iou_thresh_kind jitter
    label_smooth_eps learning_rate log map mask_scale max max_delta noloss noobject_scale obj_normalizer object_scale
    objectness_smooth onlyforward random reorg rescore resize reverse rotate saturation shift show_details sim_thresh
    smooth sqrt stopbackward stream stretch stretch_sway sway thresh track_ciou_norm track_history_size train_only_bn
    truth_thresh uc_normalizer wait_stream
""")

# Keys that change the result in some build of Darknet and are not implemented, each with the value that does nothing.
UNIMPLEMENTED_KEYS: dict[str, dict[str, float]] = {
    "convolutional": {"coordconv": 0, "numload": 0},
    "maxpool": {"maxpool_zero_nonmax": 0},
    "shortcut": {"alpha": 1, "beta": 1},
    "reorg": {"flatten": 0, "extra": 0},
    "softmax": {"spatial": 0},
    "region": {"background": 0, "coords": 4},
}
