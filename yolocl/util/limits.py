"""Limits on what yolocl accepts, well above real use. Past one comes a refusal, before anything is allocated."""

MAX_CFG_BYTES = 2 << 20  # also for .data files; stock cfgs have up to a few dozen KB
MAX_CFG_LINES = 200_000
MAX_NAMES_BYTES = 8 << 20  # also for tree files
MAX_LAYERS = 10_000
MAX_LAYER_INPUTS = 256  # of one route or shortcut
MAX_SIDE = 1 << 15  # the width or height of the network's input
MAX_CHANNELS = 1 << 20  # also filters, outputs and classes
MAX_WINDOW = 256  # a window's size with its dilation, and its stride or padding
MAX_ANCHORS = 1024
MAX_TENSOR_SIZE = 1 << 30  # values in one layer's output for one image, so that an index fits 32 bits
MAX_WEIGHTS = 1 << 30  # trained values in a network; VGG-16 has 138 million
MAX_PIXELS = 500_000_000  # of one image
MAX_BATCH = 1024
IMAGE_CHANNELS = (1, 3, 4)  # grey, BGR and BGRA
