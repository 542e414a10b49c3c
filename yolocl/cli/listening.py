"""What `serve` and `webcam --serve` share: the port and the key."""

from __future__ import annotations

import argparse
import os

LOOPBACK = "127.0.0.1"


def add_key_option(parser: argparse.ArgumentParser) -> None:
    key_help = "needed for everything but /healthz (default: $YOLOCL_API_KEY, which other users cannot see)"
    parser.add_argument("--api-key", metavar="KEY", type=not_empty, help=key_help)


def api_key(arguments: argparse.Namespace) -> str | None:
    return arguments.api_key or os.environ.get("YOLOCL_API_KEY") or None


def not_empty(text: str) -> str:
    """An unset variable in a script must not leave a server open."""
    if not text:
        raise argparse.ArgumentTypeError("must not be empty")
    return text


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"must be a port from 0 to 65535, not {text!r}")
    return int(text)
