"""Carries a video's sound over into its copy."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from yolocl.media.containers import open_container, pyav

_PLAYED_IN_MP4 = ("aac", "mp3", "opus")  # by browsers. Any other sound is encoded as AAC
_AAC_RATE = 48_000


class SoundSource(NamedTuple):
    location: Path | str
    label: str
    start: float | None  # on the source's clock. None is from its very beginning


class SoundTrack:
    """The first sound track of a source, if it has one, as a stream of `output`. It reads the source for itself."""

    def __init__(self, source: SoundSource, output: Any) -> None:
        self._container, self._output = open_container(source.location, source.label), output
        self.origin = (self._container.start_time or 0) / 1e6 if source.start is None else source.start
        self._earliest = -math.inf if source.start is None else 0.0
        self._packets: Iterator[Any] = iter(())
        track = next((stream for stream in self._container.streams.audio if stream.codec_context), None)
        self.exists = track is not None
        if track is not None:
            if source.start:
                with suppress(pyav().FFmpegError):  # then it is read from its start
                    self._container.seek(round((source.start - 1) * 1e6))
            if track.codec_context.codec.canonical_name in _PLAYED_IN_MP4 and track.codec_context.extradata_size:
                self._packets = self._copied(track, output.add_stream_from_template(track))
            else:
                layout = "mono" if track.codec_context.channels == 1 else "stereo"
                self._packets = self._encoded(track, output.add_stream("aac", _AAC_RATE, layout=layout))
        self._next: Any = None

    def write_until(self, time: float) -> None:
        """`time` is in seconds from the origin."""
        while (packet := self._next if self._next is not None else next(self._packets, None)) is not None:
            self._next = packet
            if packet.pts * packet.time_base >= time:
                return
            self._next = None
            self._output.mux(packet)

    def close(self) -> None:
        self._container.close()

    def _shifted(self, track: Any) -> Iterator[Any]:
        """The source's packets from the origin on, with rising times that count from there."""
        shift, latest = round(self.origin / track.time_base), -math.inf
        with suppress(pyav().FFmpegError):  # the reader of the pictures reports the damage
            for packet in self._container.demux(track):
                if packet.size and packet.pts is not None and packet.pts > latest:
                    latest = packet.pts
                    packet.pts = packet.dts = packet.pts - shift
                    if packet.pts + (packet.duration or 0) > self._earliest:
                        yield packet

    def _copied(self, track: Any, stream: Any) -> Iterator[Any]:
        for packet in self._shifted(track):
            packet.stream = stream
            yield packet

    def _encoded(self, track: Any, stream: Any) -> Iterator[Any]:
        """An encoder needs samples without gaps, so a filter fills or trims them to keep them in time."""
        av, graph = pyav(), None
        for packet in itertools.chain(self._shifted(track), [None]):
            with suppress(av.InvalidDataError):
                for frame in track.codec_context.decode(packet):
                    frame.time_base = track.time_base
                    graph = graph or _resampler(frame, stream)
                    graph.push(frame)
                    yield from _drain(graph, stream)
        if graph:
            graph.push(None)
            yield from _drain(graph, stream)
        yield from stream.encode(None)


def _resampler(first: Any, stream: Any) -> Any:
    graph = pyav().filter.Graph()
    source = graph.add_abuffer(
        sample_rate=first.sample_rate, format=first.format.name, layout=first.layout.name, time_base=first.time_base
    )
    steady = graph.add("aresample", f"{_AAC_RATE}:async=1:first_pts=0")
    shaped = graph.add("aformat", f"sample_fmts=fltp:channel_layouts={stream.layout.name}")
    graph.link_nodes(source, steady, shaped, graph.add("abuffersink")).configure()
    return graph


def _drain(graph: Any, stream: Any) -> Iterator[Any]:
    with suppress(BlockingIOError, EOFError):
        while True:
            frame = graph.pull()
            frame.time_base = Fraction(1, _AAC_RATE)
            yield from stream.encode(frame)
