"""Prints scan records as they come: a table, JSON lines or CSV."""

import csv
import json
import sys
from collections.abc import Iterator

from unpatch.cli.shell import FAILED, FOUND, printable, progress_display, say, say_totals
from unpatch.errors import UnpatchError
from unpatch.media.addresses import shown_name
from unpatch.progress import counted
from unpatch.report.scan_run import ScanRun
from unpatch.scanning import Event, Scanned
from unpatch.scanning.tally import VideoTally
from unpatch.storage.tables import as_text

_CSV_HEADER = "source,frame,time,patched,score,width,height,regions,error,track,unverified"


def list_scan(run: ScanRun, records: Iterator[Scanned], style: str) -> int:
    """Returns the exit status."""
    listing = Listing(style)
    try:
        with progress_display() as progress:
            run.follow(counted(records, progress, "Scanning"), listing.record, listing.video)
    except (KeyboardInterrupt, UnpatchError) as stop:  # The end of a live stream, or a lost cluster.
        run.note_stop(str(stop) or "the scan was interrupted")
        _finish(run)
        raise
    _finish(run)
    return FAILED if run.tally.failed else FOUND if run.tally.flagged else 0


def _finish(run: ScanRun) -> None:
    failed = f", {run.tally.failed} could not be scanned" if run.tally.failed else ""
    say_totals(f"{run.tally.scanned} scanned, {run.tally.flagged} with a patch{failed}", run.search.passed_over)
    run.write()
    if run.report_path:
        say(f"Report: {run.report_path}")


class Listing:
    def __init__(self, style: str) -> None:
        self.style = style
        self._csv = csv.DictWriter(sys.stdout, _CSV_HEADER.split(","), lineterminator="\n")
        if style == "csv":
            self._csv.writeheader()
        elif style == "table":
            print("RESULT  SCORE  SOURCE")

    def record(self, record: Scanned, in_video: bool) -> None:
        row = record.to_dict()
        finding = record.finding
        if self.style == "jsonl":
            print(json.dumps(row))
        elif self.style == "csv":
            row |= {"regions": json.dumps(row["regions"])} if finding else {}
            self._csv.writerow({k: printable(as_text(v)) if isinstance(v, str) else v for k, v in row.items()})
        elif not finding:
            self._line("ERROR", None, record.source, f": {record.error}")
        elif finding.patched and finding.time is None:  # The table gives a video's events in place of its frames.
            boxes = "".join(f"  at {list(region.box)}" for region in finding.regions)
            unverified = f"  ({finding.unverified} not verified: too many places)" if finding.unverified else ""
            self._line("PATCH", finding.score, record.source, _place(finding.track, finding.frame) + boxes + unverified)
        elif not in_video:
            self._line("clean", finding.score, record.source, _place(finding.track, finding.frame))

    def video(self, video: VideoTally) -> None:
        if self.style != "table":
            return
        for event in video.events:
            times = f"  {event.start:.2f} s to {event.end:.2f} s  at {list(event.box)}"
            self._line("PATCH", event.score, video.source, _place(event.track) + times)
        for alarm in video.lone_frames:
            self._line("LONE", alarm.score, video.source, _lone_frames(alarm))
        if video.complete and not video.flagged:
            tracks = f" in {len(video.tracks)} tracks" if len(video.tracks) > 1 else ""
            self._line("clean", None, video.source, f"  {video.frames} frames{tracks}")

    @staticmethod
    def _line(result: str, score: float | None, source: object, detail: str) -> None:
        print(printable(f"{result:8}{'' if score is None else f'{score:.3f}':7}{shown_name(source)}{detail}"))


def _place(track: int | None, frame: int | None = None) -> str:
    return ("" if track is None else f"  track {track}") + ("" if frame is None else f"  frame {frame}")


def _lone_frames(alarm: Event) -> str:
    second = f" and {alarm.last_frame}" if alarm.frames > 1 else ""
    return f"{_place(alarm.track, alarm.first_frame)}{second}  {alarm.start:.2f} s  at {list(alarm.box)}"
