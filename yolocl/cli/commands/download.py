"""`yolocl download`: fetches zoo models ahead of use, or lists them."""

from __future__ import annotations

import argparse

from yolocl.cli.messages import report_error
from yolocl.cli.results import Results, byte_size, table
from yolocl.errors import ModelError
from yolocl.zoo.download import download_weights
from yolocl.zoo.manifest import DEFAULT_MODEL, ZooModel, zoo_model, zoo_models


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", metavar="NAME", nargs="*", help=f"zoo models (default: {DEFAULT_MODEL})")
    parser.add_argument("--model", metavar="NAME", action="append", default=[], help="the same as NAME")
    parser.add_argument("--all", action="store_true", help="every model of the zoo")
    parser.add_argument("--list", action="store_true", help="show the zoo, and download nothing")


def run(arguments: argparse.Namespace) -> int:
    names = list(zoo_models()) if arguments.all else [*arguments.models, *arguments.model]
    with Results(arguments.json) as results:
        if arguments.list:
            _list([zoo_model(name) for name in names or zoo_models()], results)
            return 0
        status = 0
        for name in names or [DEFAULT_MODEL]:
            try:
                model = zoo_model(name)
                results.text(str(download_weights(model, patient=True)))
                results.record(_record(model, downloaded=True))
            except ModelError as error:
                report_error(error)
                status = 1
        return status


def _list(models: list[ZooModel], results: Results) -> None:
    rows = []
    for model in models:
        downloaded = model.matches(model.weights)
        results.record(_record(model, downloaded))
        rows.append((model.name, model.classes.upper(), byte_size(model.size), "yes" if downloaded else "no"))
    results.text(*table(("model", "classes", "size", "downloaded"), rows, "<<><"))


def _record(model: ZooModel, downloaded: bool) -> dict[str, object]:
    about = {"model": model.name, "classes": model.classes, "bytes": model.size, "checksum": model.checksum}
    return about | {"confirmed": model.confirmed, "downloaded": downloaded, "path": str(model.weights)}
