"""A whole scan: from the sources to its tally, its report, its masks and its events."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from itertools import chain, filterfalse, groupby, islice
from pathlib import Path

from unpatch.detector import Finding, Scanner
from unpatch.errors import UnpatchError
from unpatch.media import OutputNames, Picture, write_png
from unpatch.media.addresses import shown_name
from unpatch.media.containers import is_video
from unpatch.media.discovery import MediaSearch
from unpatch.media.saving import is_mask
from unpatch.parallel import Mapper
from unpatch.report.cards import Thumbnails, thumbnails
from unpatch.report.scan_report import ScanReport
from unpatch.scanning import Scanned, scan_files
from unpatch.scanning.batch import Source
from unpatch.scanning.resuming import scan_resumably
from unpatch.scanning.tally import Tally, VideoTally
from unpatch.storage.writing import write_bytes

type OnRecord = Callable[[Scanned, bool], None]
"""Called with each record, and whether it is a video's."""


class ScanRun:
    def __init__(
        self, scanner: Scanner, sources: list[str], report: Path | None, masks: Path | None, events: Path | None
    ) -> None:
        # Insisting on the suffix keeps `--report *.jpg` from writing over a photo.
        for path, suffixes in ((report, (".html", ".htm")), (events, (".jsonl",))):
            if path and (path.suffix.lower() not in suffixes or path.is_dir()):
                raise UnpatchError(f"{path} must be a file whose name ends in {suffixes[0]}")
        self.scanner = scanner
        self.report_path = report
        self.events_path = events
        self.masks = OutputNames(masks, sources) if masks else None
        self.search = MediaSearch(sources)
        self.tally = Tally()
        self.report = ScanReport()
        self.event_lines: list[str] = []

    def start(self, journal: Path | None = None, cluster: Mapper | None = None) -> Iterator[Scanned]:
        """The records, of which the first is made at once. So a call that is refused has written nothing yet."""
        use = partial(_keep_flagged, self.masks, self.report_path is not None)
        scan = partial(scan_files, self.scanner, use=use, cluster=cluster)
        sources = filterfalse(self._is_own_mask, self.search)
        records = scan_resumably(self.scanner, sources, scan, journal) if journal else scan(sources)
        return chain(list(islice(records, 1)), records)

    def follow(self, records: Iterator[Scanned], on_record: OnRecord, on_video: Callable[[VideoTally], None]) -> None:
        """`on_video` follows a video's records, however they end."""
        for source, group in groupby(records, lambda record: record.source):
            video = VideoTally(source) if is_video(source) else None
            try:
                for record in group:
                    (video.add if video else self.tally.add_picture)(record)
                    if self.report_path:
                        self.report.add(record)
                    on_record(record, video is not None)
            except BaseException:
                if video:
                    video.complete = False
                raise
            finally:
                if video:
                    self._end_video(video)
                    on_video(video)

    def note_stop(self, cause: str) -> None:
        self.tally.failed = max(1, self.tally.failed)  # A video that was stopped is counted already.
        self.report.add(Scanned("The rest", error=cause))

    def write(self) -> None:
        if self.events_path:
            write_bytes(self.events_path, "".join(self.event_lines).encode())
        if self.report_path:
            self.report.write(self.report_path, self.tally, self.scanner, self.search.passed_over)

    def _is_own_mask(self, source: Source) -> bool:
        return self.masks is not None and self.masks.holds(source) and is_mask(source)

    def _end_video(self, video: VideoTally) -> None:
        self.tally.add_video(video)
        if self.report_path:
            self.report.add_video(video)
        for event in video.events:
            fields = {name: value for name, value in asdict(event).items() if value is not None}
            self.event_lines.append(json.dumps({"source": shown_name(video.source), **fields}) + "\n")


def _keep_flagged(
    masks: OutputNames | None, shown: bool, source: Source, picture: Picture, finding: Finding
) -> Thumbnails | None:
    if finding.patched and masks:
        write_png(masks.path(source, ".png", finding.frame, finding.track), finding.mask, overwrite=False)
    return thumbnails(picture, finding) if finding.patched and shown else None
