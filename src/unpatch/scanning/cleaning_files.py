"""Writes cleaned copies of pictures and videos."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

from unpatch.detector.findings import Finding
from unpatch.detector.scanner import Scanner
from unpatch.errors import UnpatchError
from unpatch.media import OutputNames, Picture, write_png
from unpatch.media.video import VideoFrame, is_video, output_suffix, rewrite_video
from unpatch.parallel import ordered_map
from unpatch.progress import Progress, silent
from unpatch.scanning.batch import Scanned, Source, failed, scan_files


def clean_files(
    scanner: Scanner, sources: Iterable[Source], names: OutputNames, progress: Progress = silent
) -> Iterator[Scanned]:
    """A record for each picture, frame of an animation or whole video, with the path written as its `product`."""
    single = scanner.on_one_thread()

    def save(source: Source, picture: Picture, finding: Finding) -> Path:
        path = names.path(source, ".png", finding.frame)
        write_png(path, single.clean(picture, finding), overwrite=False)
        return path

    for videos, group in groupby(sources, is_video):
        if videos:
            yield from map(partial(_clean_video, single, scanner.threads, names, progress), group)
        else:
            yield from scan_files(scanner, group, save)


def _clean_video(scanner: Scanner, workers: int, names: OutputNames, progress: Progress, source: Source) -> Scanned:
    worst: Finding | None = None

    def clean(frame: VideoFrame) -> tuple[Finding, Picture]:
        finding = scanner.scan(frame.picture)
        return finding, scanner.clean(frame.picture, finding)

    def change(frames: Iterable[VideoFrame]) -> Iterator[Picture]:
        nonlocal worst
        for done, (finding, picture) in enumerate(ordered_map(clean, frames, workers), 1):
            worst = max(worst or finding, finding, key=lambda each: each.score)
            progress("Cleaning frames", done, None)
            yield picture

    try:
        path = names.path(source, output_suffix(source))
        rewrite_video(source, path, change, scanner.max_pixels)
    except UnpatchError as error:
        return failed(source, error)
    return Scanned(source, worst, product=path)
