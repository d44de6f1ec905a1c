"""Many files and long videos, on every core, in constant memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched, chain, groupby
from pathlib import Path
from typing import Any

from unpatch.detector import Finding, Scanner
from unpatch.errors import OutOfMemoryError, UnpatchError
from unpatch.media import Limits, Picture, PictureSource, read_frames
from unpatch.media.addresses import is_url, shown_name, with_streams_named
from unpatch.media.containers import is_video
from unpatch.media.video import read_video
from unpatch.parallel import Mapper, ordered_map

type Source = Path | str
"""A file, or a stream's URL."""
type Use = Callable[[Source, Picture, Finding], Any]
"""Work for the moment when a picture's pixels are in memory, such as saving its mask. It runs on the worker."""


@dataclass(frozen=True)
class Scanned:
    """One picture's or frame's finding, or why the source could not be scanned."""

    source: Source
    """Of a stream, its name: the scheme, host and port alone."""
    finding: Finding | None = None
    error: str | None = None
    product: Any = None
    """What the `Use` returned."""

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `unpatch scan --format jsonl` prints them."""
        outcome = self.finding.to_dict() if self.finding else {"error": self.error}
        return {"source": shown_name(self.source), **outcome}


def scan_files(
    scanner: Scanner, sources: Iterable[Source], use: Use | None = None, cluster: Mapper | None = None
) -> Iterator[Scanned]:
    """Scans pictures, videos and streams on every core, in constant memory.

    Args:
        scanner: decides the detector, the limits and the cores.
        sources: paths and URLs, such as a `FileSearch`.
        use: called on the worker with each source, picture and finding. Its result is the record's `product`.
        cluster: what `ray_cluster` yields, to share the work out.

    Yields:
        A record for each picture or frame, in order. A source that cannot be read gets an error, and the rest go on.

    Examples:
        >>> from unpatch.media import FileSearch
        >>> for record in scan_files(unpatch.Scanner(), FileSearch("cat*.png")):
        ...     print(record.source, record.finding.patched)
        cat-printed-patch.png True
        cat.png False
    """
    single = scanner.on_one_thread()
    mapper = partial(cluster, crashed=_crashed) if cluster else partial(ordered_map, workers=scanner.workers)
    # One video's frames are shared between the cores. A cluster takes whole files, but no endless stream.
    for by_frame, group in groupby(with_streams_named(sources), is_url if cluster else is_video):
        if by_frame:
            for source in group:
                yield from _scan_video(single, source, use, scanner.workers)
        else:
            yield from chain.from_iterable(mapper(partial(scan_some, single, use), batched(group, scanner.batch_size)))


def scan_some(scanner: Scanner, use: Use | None, sources: list[Source]) -> list[Scanned]:
    """One worker's share, on this machine or another."""
    frames = chain.from_iterable(_frames(source, scanner.limits) for source in sources)
    return [record for batch in batched(frames, scanner.batch_size) for record in _scan_frames(scanner, use, batch)]


def scan_stream(scanner: Scanner, frames: Iterable[PictureSource], rate: float | None = None) -> Iterator[Finding]:
    """Scans any iterator's pictures, in step with it.

    Args:
        scanner: decides the detector.
        frames: each as for `Scanner.scan`.
        rate: frames a second. With it, each finding has a time.

    Yields:
        A numbered finding for each.

    Raises:
        UnpatchError: at a frame that cannot be read.
    """
    for number, frame in enumerate(frames):  # In step with the source: a camera may reuse its buffer.
        finding = replace(scanner.scan(frame), frame=number)
        yield replace(finding, time=number / rate, duration=1 / rate) if rate else finding


def cause_of(error: Exception, source: Source) -> str:
    """The error's message, without the source's name, which its record has."""
    return str(error).removeprefix(f"{shown_name(source)}: ")


@dataclass(frozen=True)
class _Frame:
    source: Source
    picture: Picture
    place: dict[str, Any] = field(default_factory=dict)
    """The fields of a `Finding` that say where in the source it is."""


def _frames(source: Source, limits: Limits) -> Iterator[_Frame | Scanned]:
    try:
        if is_video(source):
            yield from (_Frame(source, frame.picture, frame.place) for frame in read_video(source, limits))
        else:
            yield from (_Frame(source, picture, {"frame": number}) for number, picture in read_frames(source, limits))
    except UnpatchError as error:
        yield Scanned(source, error=cause_of(error, source))


def _crashed(sources: list[Source]) -> list[Scanned]:
    return [Scanned(source, error="each worker that was given it died") for source in sources]


def _scan_video(scanner: Scanner, source: Source, use: Use | None, workers: int) -> Iterator[Scanned]:
    batches = batched(_frames(source, scanner.limits), scanner.batch_size)
    return chain.from_iterable(ordered_map(partial(_scan_frames, scanner, use), batches, workers))


def _scan_frames(scanner: Scanner, use: Use | None, frames: Sequence[_Frame | Scanned]) -> list[Scanned]:
    try:
        findings = iter(scanner.scan_batch(frame.picture for frame in frames if isinstance(frame, _Frame)))
    except OutOfMemoryError as error:
        return [frame if isinstance(frame, Scanned) else Scanned(frame.source, error=str(error)) for frame in frames]
    return [frame if isinstance(frame, Scanned) else _record(frame, next(findings), use) for frame in frames]


def _record(frame: _Frame, finding: Finding, use: Use | None) -> Scanned:
    finding = replace(finding, **frame.place)
    try:
        # `use` gets a copy, so that a full-size mask made there is not kept with the record.
        return Scanned(frame.source, finding, product=use and use(frame.source, frame.picture, replace(finding)))
    except (UnpatchError, OSError) as error:
        return Scanned(frame.source, error=cause_of(error, frame.source))
