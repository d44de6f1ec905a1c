"""Writes cleaned or annotated copies of pictures and videos. A file that needs no change is copied byte for byte."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from unpatch.detector import Cleaned, Denoising, Finding, Scanner
from unpatch.errors import UnpatchError
from unpatch.media import OutputNames
from unpatch.media.addresses import is_url, with_streams_named
from unpatch.media.containers import is_video
from unpatch.media.piped import Piped
from unpatch.media.video import VideoFrame, read_video
from unpatch.media.video_writing import output_suffix, rewrite_video
from unpatch.parallel import ordered_map
from unpatch.progress import Progress, counted, silent
from unpatch.scanning.batch import Scanned, Source, cause_of
from unpatch.scanning.editing import ANNOTATING, Edit, cleaning, edit_pages
from unpatch.storage.writing import replacing, write_bytes


@dataclass(frozen=True)
class CleanedFile(Scanned):
    """What was done to a file. `product` is the path written, and `finding` that of its most suspect frame."""

    filled: int = 0
    """How many regions were filled, over all frames."""
    denoised: bool = False
    copied: bool = False
    """Byte for byte."""
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `unpatch clean --format jsonl` prints them."""
        if not self.finding:
            return super().to_dict()
        done = {"output": str(self.product), "filled": self.filled, "denoised": self.denoised, "copied": self.copied}
        return super().to_dict() | done | ({"notes": list(self.notes)} if self.notes else {})


def clean_files(
    scanner: Scanner,
    sources: Iterable[Source],
    names: OutputNames,
    progress: Progress = silent,
    denoise: bool | None = None,
    full_strength: bool = False,
) -> Iterator[CleanedFile]:
    """Writes copies of pictures and videos with their patches filled. A file without one is copied byte for byte.

    Args:
        scanner: decides the detector, the limits and the cores.
        sources: paths and URLs, such as a `FileSearch`.
        names: where each copy goes.
        progress: called with the stage, the units done and their total.
        denoise: as for `Scanner.clean`.
        full_strength: likewise.

    Yields:
        A record for each file written, or source that failed.

    Raises:
        UnpatchError: if the detector gives no masks.

    Examples:
        >>> from unpatch.media import FileSearch
        >>> names = OutputNames("cleaned", ["cat*.png"])
        >>> [(record.filled, record.copied) for record in clean_files(unpatch.Scanner(), FileSearch("cat*.png"), names)]
        [(1, False), (0, True)]
    """
    edit = cleaning(scanner.on_one_thread(), Denoising(denoise, full_strength))
    return edit_files(scanner, sources, names, edit, progress)


def annotate_files(
    scanner: Scanner, sources: Iterable[Source], names: OutputNames, progress: Progress = silent
) -> Iterator[CleanedFile]:
    """Writes copies of pictures and videos with each patch outlined and labelled.

    Args:
        scanner: decides the detector, the limits and the cores.
        sources: paths and URLs, such as a `FileSearch`.
        names: where each copy goes.
        progress: called with the stage, the units done and their total.

    Yields:
        A record for each file written, or source that failed.
    """
    return edit_files(scanner, sources, names, ANNOTATING, progress)


def edit_files(
    scanner: Scanner, sources: Iterable[Source], names: OutputNames, edit: Edit, progress: Progress
) -> Iterator[CleanedFile]:
    """What `clean_files` and `annotate_files` share."""
    job = _Job(scanner.on_one_thread(), scanner.workers, names, edit, progress)
    inputs = (each for each in with_streams_named(sources) if not (names.holds(each) and names.is_output(each)))
    for videos, group in groupby(inputs, is_video):
        # Pictures get a core each. A video's frames are shared between the cores.
        yield from chain.from_iterable(ordered_map(partial(_clean, job), group, 1 if videos else job.workers))


@dataclass(frozen=True)
class _Job:
    scanner: Scanner
    workers: int
    names: OutputNames
    edit: Edit
    progress: Progress


def _clean(job: _Job, source: Source) -> list[CleanedFile]:
    try:
        if job.names.holds(source):
            raise UnpatchError("it lies in the output folder, and is no output of these inputs; choose another folder")
        return [_clean_video(job, source)] if is_video(source) else _clean_picture(job, source)
    except (UnpatchError, OSError) as error:
        return [CleanedFile(source, error=cause_of(error, source))]


def _copy(job: _Job, source: Source, finding: Finding, suffix: str = "") -> CleanedFile:
    if isinstance(source, Piped):
        path = job.names.path(source, suffix)
        write_bytes(path, source.content, overwrite=False)
    else:
        path = job.names.path(source)
        with replacing(path, overwrite=False) as partial_copy:
            shutil.copyfile(source, partial_copy)
    return CleanedFile(source, finding, product=path, copied=True)


def _clean_picture(job: _Job, source: Source) -> list[CleanedFile]:
    records = []
    for page in edit_pages(job.scanner, source, job.edit, Path(source).suffix):
        if page.content is None:
            return [_copy(job, source, page.finding, page.suffix)]
        path = job.names.path(source, page.suffix, page.finding.frame)
        write_bytes(path, page.content, overwrite=False)
        records.append(CleanedFile(source, page.finding, product=path, filled=page.filled, denoised=page.denoised))
    return records


def _clean_video(job: _Job, source: Source) -> CleanedFile:
    untouched = 0
    record = CleanedFile(source)
    if not is_url(source):
        record, untouched, whole = _untouched_start(job, source)
        if whole and record.finding:
            return _copy(job, source, record.finding)

    def clean(numbered: tuple[int, VideoFrame]) -> tuple[VideoFrame, Finding | None, Cleaned]:
        position, frame = numbered
        if position < untouched:
            return frame, None, Cleaned(frame.picture, filled=0, denoised=False)
        finding = _scan(job, frame)
        return frame, finding, job.edit.apply(frame.picture, finding)

    def change(frames: Iterable[VideoFrame]) -> Iterator[VideoFrame]:
        nonlocal record
        changed = ordered_map(clean, enumerate(frames), job.workers)
        for frame, finding, cleaned in counted(changed, job.progress, "Writing frames"):
            record = replace(
                _with_worst(record, finding),
                filled=record.filled + cleaned.filled,
                denoised=record.denoised or cleaned.denoised,
            )
            yield replace(frame, picture=cleaned.picture)

    path = job.names.path(source, output_suffix(source))
    notes = rewrite_video(source, path, change, job.scanner.limits)
    return replace(record, product=path, notes=tuple(notes))


def _untouched_start(job: _Job, source: Source) -> tuple[CleanedFile, int, bool]:
    """Scans up to the first frame that needs a change, or to damage. Says how many came before, and if that is all."""

    def scan(frame: VideoFrame) -> tuple[Finding, bool]:
        finding = _scan(job, frame)
        return finding, job.edit.is_needed(frame.picture, finding)

    record = CleanedFile(source)
    untouched = 0
    try:
        for finding, needs_change in ordered_map(scan, read_video(source, job.scanner.limits), job.workers):
            if needs_change:
                return record, untouched, False
            record = _with_worst(record, finding)
            untouched += 1
            job.progress("Scanning frames", untouched, None)
    except UnpatchError:  # Rewriting meets it again, and keeps what can be read.
        return record, untouched, False
    return record, untouched, True


def _scan(job: _Job, frame: VideoFrame) -> Finding:
    return replace(job.scanner.scan(frame.picture), **frame.place)


def _with_worst(record: CleanedFile, finding: Finding | None) -> CleanedFile:
    if finding and (record.finding is None or finding.score > record.finding.score):
        return replace(record, finding=finding)
    return record
