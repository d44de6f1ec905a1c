"""Many files and long videos, on every core, in constant memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from unpatch.detector.findings import Finding
from unpatch.detector.scanner import Scanner
from unpatch.errors import UnpatchError
from unpatch.media import Picture, PictureSource, read_frames
from unpatch.media.video import VideoFrame, is_video, read_video, shown_name
from unpatch.parallel import Mapper, batched, ordered_map

Source = Path | str
"""A file, or a stream's URL."""
Use = Callable[[Source, Picture, Finding], Any]
"""Work for the moment when a picture's pixels are in memory, such as saving its mask. It runs on the worker."""


@dataclass(frozen=True)
class Scanned:
    """One picture's or frame's finding, or why the source could not be scanned."""

    source: Source
    finding: Finding | None = None
    error: str | None = None
    product: Any = None
    """What the `Use` returned."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "source": shown_name(self.source),
            **(self.finding.to_dict() if self.finding else {"error": self.error}),
        }


def scan_files(
    scanner: Scanner, sources: Iterable[Source], use: Use | None = None, cluster: Mapper | None = None
) -> Iterator[Scanned]:
    """A record for each picture or frame, in order. A source that cannot be read gets an error, and the rest go on."""
    single = scanner.on_one_thread()
    mapper = cluster or partial(ordered_map, workers=scanner.threads)
    for here, group in groupby(sources, lambda source: is_video(source) and (not cluster or isinstance(source, str))):
        if here:  # One video's frames are shared between the cores. A cluster takes whole files, but no endless stream.
            for source in group:
                yield from _scan_video(single, source, use, scanner.threads)
        else:
            yield from chain.from_iterable(mapper(partial(scan_some, single, use), batched(group, scanner.batch_size)))


def scan_some(scanner: Scanner, use: Use | None, sources: list[Source]) -> list[Scanned]:
    """One worker's share, on this machine or another."""
    frames = chain.from_iterable(_frames(source, scanner.max_pixels) for source in sources)
    return [record for batch in batched(frames, scanner.batch_size) for record in _scan_frames(scanner, use, batch)]


def scan_stream(scanner: Scanner, frames: Iterable[PictureSource], rate: float | None = None) -> Iterator[Finding]:
    """A numbered finding for each of any iterator's pictures. With `rate`, in frames a second, each has a time."""
    for number, frame in enumerate(frames):  # In step with the source: a camera may reuse its buffer.
        yield replace(scanner.scan(frame), frame=number, time=number / rate if rate else None)


@dataclass(frozen=True)
class _Frame:
    source: Source
    picture: Picture
    number: int | None
    time: float | None = None


def _frames(source: Source, max_pixels: int) -> Iterator[_Frame | Scanned]:
    try:
        if is_video(source):
            frames: Iterable[VideoFrame] = read_video(source, max_pixels)
            yield from (_Frame(source, frame.picture, frame.number, frame.time) for frame in frames)
        else:
            yield from (_Frame(source, picture, number) for number, picture in read_frames(source, max_pixels))
    except UnpatchError as error:
        yield failed(source, error)


def failed(source: Source, error: UnpatchError) -> Scanned:
    return Scanned(source, error=str(error).removeprefix(f"{shown_name(source)}: "))


def _scan_video(scanner: Scanner, source: Source, use: Use | None, workers: int) -> Iterator[Scanned]:
    batches = batched(_frames(source, scanner.max_pixels), scanner.batch_size)
    return chain.from_iterable(ordered_map(partial(_scan_frames, scanner, use), batches, workers))


def _scan_frames(scanner: Scanner, use: Use | None, frames: list[_Frame | Scanned]) -> list[Scanned]:
    findings = iter(scanner.scan_batch(frame.picture for frame in frames if isinstance(frame, _Frame)))
    return [frame if isinstance(frame, Scanned) else _record(frame, next(findings), use) for frame in frames]


def _record(frame: _Frame, finding: Finding, use: Use | None) -> Scanned:
    finding = replace(finding, frame=frame.number, time=frame.time)
    try:
        # `use` gets a copy, so that a full-size mask made there is not kept with the record.
        return Scanned(frame.source, finding, product=use and use(frame.source, frame.picture, replace(finding)))
    except UnpatchError as error:
        return failed(frame.source, error)
