"""Downloads a zoo model's weights. They grow in NAME.part, and get their real name once the checksum matches."""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPResponse
from pathlib import Path

from tqdm import tqdm

from yolocl.errors import ModelError, YoloclWarning
from yolocl.util import web
from yolocl.zoo.manifest import ZooModel

_log = logging.getLogger("yolocl")

FIRST_ANSWER_SECONDS = 5.0

_ATTEMPTS = 5  # for each source, as long as every attempt gets further than the last
_BLOCK_BYTES = 1 << 18


class _SourceError(Exception):
    """This source failed; another may work."""


def download_weights(model: ZooModel, patient: bool = False) -> Path:
    """The path of the verified weights, which are downloaded unless they are already there.

    Unless `patient`, a host has only a few seconds to answer, so that a closed network is soon found out.
    """
    target = model.weights
    if model.matches(target):
        return target
    if model.bundled:
        raise ModelError(f"{target} is missing or damaged; it comes with yolocl, so install yolocl again")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _only_download_of(model):
            if not model.matches(target):
                _try_each_source(model, target, web.TIMEOUT_SECONDS if patient else FIRST_ANSWER_SECONDS)
    except OSError as error:
        raise ModelError(
            f"cannot save {target}: {error.strerror}\nSet YOLOCL_HOME to a writable folder with room for it."
        ) from error
    return target


@contextmanager
def _only_download_of(model: ZooModel) -> Iterator[None]:
    """Waits for any other process or thread that is downloading this model."""
    import filelock

    lock = filelock.FileLock(model.weights.with_suffix(".lock"), fallback_to_soft=False)  # that could go stale
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        _log.info("waiting for another download of %s", model.name)
        lock.acquire()
    except OSError:
        pass  # a file system without locks: the checksum still keeps a spoilt download out
    try:
        yield
    finally:
        lock.release()


def _try_each_source(model: ZooModel, target: Path, wait: float) -> None:
    if target.exists():
        warnings.warn(f"{target} has the wrong size or checksum; downloading it again", YoloclWarning, stacklevel=2)
    partial = target.with_suffix(".part")
    failures, silent_hosts = [], set()
    for url in model.urls:
        shown = web.without_credentials(url)
        host = tuple(shown.split("/")[:3])
        if host in silent_hosts:
            continue
        _log.info("downloading %s (%.1f MB) from %s", model.name, model.size / 1e6, shown)
        try:
            _download_verified(model, url, partial, wait)
        except _SourceError as error:
            if isinstance(error.__cause__, web.NoAnswerError) and wait == FIRST_ANSWER_SECONDS:
                silent_hosts.add(host)
            failures.append(f"{shown}: {error}")
        else:
            partial.replace(target)
            return
    raise ModelError(
        f"cannot download {model.name}: {'; '.join(failures)}\n"
        f"Try `yolocl download {model.name}`, set YOLOCL_MIRROR to an address that has the file, or save it yourself "
        f"as {target}. `--model codes`, which finds QR codes and barcodes, works offline."
    )


def _download_verified(model: ZooModel, url: str, partial: Path, wait: float) -> None:
    resumed = _bytes_in(partial) > 0
    _download_with_retries(model, url, partial, wait)
    if model.matches(partial):
        return
    partial.unlink()
    if not resumed:
        raise _SourceError("the checksum does not match")
    _download_verified(model, url, partial, wait)  # the fault may lie in the part from before


def _download_with_retries(model: ZooModel, url: str, partial: Path, wait: float) -> None:
    for attempt in range(1, _ATTEMPTS + 1):
        before = _bytes_in(partial)
        try:
            if before < model.size:
                _download_rest(model, url, partial, wait if attempt == 1 else web.TIMEOUT_SECONDS)
            return
        except _SourceError:
            if attempt == _ATTEMPTS or _bytes_in(partial) <= before:
                raise


def _download_rest(model: ZooModel, url: str, partial: Path, wait: float) -> None:
    have = _bytes_in(partial)
    with _blamed_on_source():
        response = web.open_url_within(wait, url, {"Range": f"bytes={have}-"} if have else None)
    with closing(response):
        start = _check_response(response, have, model.size)
        bar = tqdm(desc=model.name, total=model.size, initial=start, unit="B", unit_scale=True, disable=None)
        with bar, partial.open("ab" if start else "wb") as file:
            while missing := model.size - file.tell():
                with _blamed_on_source():
                    block = response.read1(min(missing, _BLOCK_BYTES))
                if not block:
                    raise _SourceError("the connection closed early")
                file.write(block)
                bar.update(len(block))


def _check_response(response: HTTPResponse, have: int, size: int) -> int:
    """The offset at which the body starts: a server may ignore a request for a range."""
    if response.headers.get_content_type() == "text/html":
        raise _SourceError("it sent an HTML page")
    start = 0
    if response.status == 206:
        sent = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
        if not sent or int(sent[1]) != have:
            raise _SourceError("it sent the wrong part of the file")
        start = have
    if response.length is not None and start + response.length != size:
        raise _SourceError(f"it has {start + response.length:,} bytes, not {size:,}")
    return start


@contextmanager
def _blamed_on_source() -> Iterator[None]:
    """Tells the network's OSErrors from the disk's."""
    try:
        yield
    except web.FAILURES as error:
        raise _SourceError(web.describe_failure(error)) from error


def _bytes_in(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
