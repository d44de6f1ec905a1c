"""Sends a scan's records to the listing, the report and the other outputs."""

import json
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import asdict
from functools import partial
from itertools import chain, filterfalse, groupby, islice
from pathlib import Path

from unpatch.cli import shell
from unpatch.cli.listing import Listing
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


class ScanRun:
    def __init__(
        self,
        scanner: Scanner,
        sources: list[str],
        report: Path | None,
        masks: Path | None = None,
        events: Path | None = None,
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

    def scan(self, style: str, journal: Path | None = None, cluster: Mapper | None = None) -> int:
        """Returns the exit status."""
        use = partial(_keep_flagged, self.masks, self.report_path is not None)
        scan = partial(scan_files, self.scanner, use=use, cluster=cluster)
        sources = filterfalse(self._is_own_mask, self.search)
        records = scan_resumably(self.scanner, sources, scan, journal) if journal else scan(sources)
        # Outside the block below: a call that is refused, or stopped at once, leaves earlier outputs as they are.
        first = list(islice(records, 1))
        try:
            with shell.progress_display() as progress, closing(self._follow(chain(first, records), style)) as steps:
                for done, _ in enumerate(steps, 1):
                    progress("Scanning", done, None)
        except (KeyboardInterrupt, UnpatchError) as stop:  # The end of a live stream, or a lost cluster.
            self.tally.failed = max(1, self.tally.failed)  # A video that was stopped is counted already.
            self.report.add(Scanned("The rest", error=str(stop) or "the scan was interrupted"))
            self._finish()
            raise
        self._finish()
        return shell.FAILED if self.tally.failed else shell.FOUND if self.tally.flagged else 0

    def _is_own_mask(self, source: Source) -> bool:
        return self.masks is not None and self.masks.holds(source) and is_mask(source)

    def _follow(self, records: Iterator[Scanned], style: str) -> Generator[None]:
        listing = Listing(style)
        for source, group in groupby(records, lambda record: record.source):
            video = VideoTally(source) if is_video(source) else None
            try:
                for record in group:
                    (video.add if video else self.tally.add_picture)(record)
                    if self.report_path:
                        self.report.add(record)
                    listing.record(record, in_video=video is not None)
                    yield
            except BaseException:
                if video:
                    video.complete = False
                raise
            finally:
                if video:
                    self._end_video(video, listing)

    def _end_video(self, video: VideoTally, listing: Listing) -> None:
        self.tally.add_video(video)
        if self.report_path:
            self.report.add_video(video)
        for event in video.events:
            fields = {name: value for name, value in asdict(event).items() if value is not None}
            self.event_lines.append(json.dumps({"source": shown_name(video.source), **fields}) + "\n")
        listing.video(video)

    def _finish(self) -> None:
        tally = self.tally
        passed_over = self.search.passed_over
        shell.say(
            f"{tally.scanned} scanned, {tally.flagged} with a patch"
            + (f", {tally.failed} could not be scanned" if tally.failed else "")
            + (f"; other files passed over: {passed_over}" if passed_over else "")
        )
        if self.events_path:
            write_bytes(self.events_path, "".join(self.event_lines).encode())
        if self.report_path:
            self.report.write(self.report_path, tally, self.scanner, passed_over)
            shell.say(f"Report: {self.report_path}")


def _keep_flagged(
    masks: OutputNames | None, shown: bool, source: Source, picture: Picture, finding: Finding
) -> Thumbnails | None:
    if finding.patched and masks:
        write_png(masks.path(source, ".png", finding.frame, finding.track), finding.mask, overwrite=False)
    return thumbnails(picture, finding) if finding.patched and shown else None
