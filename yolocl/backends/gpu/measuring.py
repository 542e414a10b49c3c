"""Measures a GPU's rates at the first load, and stores them for every later load of any model."""

from __future__ import annotations

import json
import logging
import os
import warnings
from pathlib import Path

from yolocl.backends.gpu.rates import Rates
from yolocl.backends.gpu.tiling import GemmTile
from yolocl.backends.gpu.timing import SECONDS, Bind, measure
from yolocl.errors import DeviceError, InputError, YoloclWarning
from yolocl.plan.precision import FP32, INT8, Precision
from yolocl.runtime.context import BuildError, Context, device_errors
from yolocl.runtime.tuning import file_name
from yolocl.util.files import write_whole
from yolocl.util.paths import home
from yolocl.util.stored import fields_of, header, read_stored

VERSION = 1
_REMEDY = "The rates are measured again."


def rates_for(context: Context, precision: Precision, tiles: list[GemmTile], bind: Bind) -> Rates | None:
    """None if there are none, and none may or can be measured."""
    device, precision = context.device, FP32 if precision == INT8 else precision  # these tiles run its layers in float
    path = home() / "rates" / file_name(device.name, device.driver, precision.name)
    if os.path.isfile(path) and (rates := read_rates(path)):  # noqa: PTH113 (Path's raises if the folder is closed)
        return rates
    if os.environ.get("YOLOCL_NO_MEASURE", "") not in ("", "0"):
        return None
    import filelock

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path.with_suffix(".lock")):  # two processes would spoil each other's times
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", YoloclWarning)  # a damaged file has been reported
                rates = read_rates(path) if path.is_file() else None
            return rates or _measure_and_store(context, precision, tiles, bind, path)
    except OSError as error:  # in a read-only home, every load would measure again
        logging.getLogger("yolocl").debug("the tiles are not measured: %s", error)
        return None


def read_rates(path: Path) -> Rates | None:
    """None, with a warning, if the file is unusable."""
    try:
        fields = read_stored(path, "rates", VERSION, _REMEDY)
        with fields_of(path, _REMEDY):
            return Rates.from_json(fields)
    except InputError as error:
        warnings.warn(str(error), YoloclWarning, stacklevel=2)
        return None


def _measure_and_store(
    context: Context, precision: Precision, tiles: list[GemmTile], bind: Bind, path: Path
) -> Rates | None:
    device, log = context.device, logging.getLogger("yolocl")
    log.info("measuring %s for up to %d s; later runs reuse the results", device.name, SECONDS)
    try:
        with device_errors(device):
            rates = measure(device, precision, tiles, bind)
    except BuildError:
        raise
    except DeviceError as error:
        message = f"{device.name} could not be measured, so it gets the default tiles: {error}"
        warnings.warn(f"{message}\nYOLOCL_NO_MEASURE=1 turns measuring off.", YoloclWarning, stacklevel=2)
        return None
    try:
        write_whole(path, json.dumps(header("rates", VERSION) | rates.to_json()).encode())
    except OSError as error:
        message = f"{path} could not be written ({error.strerror}), so the next load measures again."
        warnings.warn(message, YoloclWarning, stacklevel=2)
    return rates
