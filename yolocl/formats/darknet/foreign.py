"""Says what a file really is, when it is not the Darknet file that was asked for."""

from __future__ import annotations

import re

HEAD_BYTES = 4096  # as much of a file as is needed to recognise it

_DARKNET_ONLY = "yolocl runs only Darknet's .cfg and .weights files"
_DOWNLOAD = "download the file itself, from its raw link"

# The file's first bytes, what that makes it, and the way out.
_SIGNATURES = (
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|meta|script|!--)", "an HTML page", _DOWNLOAD),
    (rb"(\xef\xbb\xbf)?\s*<\?xml", "an XML document", _DOWNLOAD),
    (rb"(40[0-4]: |Not Found\s*$)", "a web server's error message", _DOWNLOAD),
    (rb"version https://git-lfs", "a Git LFS pointer", "run `git lfs pull`, or " + _DOWNLOAD),
    (rb"(?s)PK\x03\x04.*data\.pkl|\x80[\x02-\x05]\x8a\x0a", "a PyTorch checkpoint (.pt)", _DARKNET_ONLY),
    (rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]", "an ONNX model (.onnx)", _DARKNET_ONLY),
    (rb"\x89HDF", "a Keras model (.h5)", _DARKNET_ONLY),
    (rb"(?s).{4}TFL3", "a TensorFlow Lite model", _DARKNET_ONLY),
    (rb'(?s).{3}\x00{5}\{"', "a safetensors file", _DARKNET_ONLY),
    (rb"(?s)PK\x03\x04.*\[Content_Types\]|\{\\rtf", "a word processor's document", "save it as plain text"),
    (rb"PK\x03\x04", "a zip archive or a PyTorch checkpoint (.pt)", "unpack it if it is an archive; " + _DARKNET_ONLY),
    (rb"\x1f\x8b\x08|7z\xbc\xaf|Rar!\x1a|\xfd7zXZ", "a compressed archive", "unpack it first"),
    (rb"\xff\xd8\xff|\x89PNG", "an image", "check the order of the arguments"),
)
_WEIGHTS_HEADER = rb"[\x00-\x09]\x00{3}[\x00-\x09]\x00{3}[\x00-\xff]\x00{3}"


def describe_foreign(head: bytes, wanted: str) -> str | None:
    """The rest of a message that starts with the file's name, if `head` begins a known format of another kind."""
    for signature, kind, way_out in _SIGNATURES:
        if re.match(signature, head):
            return f"is {kind}, not a Darknet {wanted} file; {way_out}"
    return None


def looks_like_weights(head: bytes) -> bool:
    return re.match(_WEIGHTS_HEADER, head) is not None and any(head[:HEAD_BYTES])


def looks_like_cfg(text: str) -> bool:
    return re.search(r"(?im)^[ \t]*\[(net|network)\]", text) is not None
