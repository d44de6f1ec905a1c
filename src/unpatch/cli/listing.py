"""Prints scan records as they come: a table, JSON lines or CSV."""

import csv
import json
import sys
from collections.abc import Sequence

from unpatch.cli.shell import printable
from unpatch.media.video import shown_name
from unpatch.scanning import Event, Scanned
from unpatch.storage.tables import as_text

_CSV_COLUMNS = ("source", "frame", "time", "patched", "score", "width", "height", "regions", "error")


class Listing:
    def __init__(self, style: str) -> None:
        self.style = style
        self._csv = csv.DictWriter(sys.stdout, _CSV_COLUMNS, lineterminator="\n")
        if style == "csv":
            self._csv.writeheader()
        elif style == "table":
            print("RESULT  SCORE  SOURCE")

    def record(self, record: Scanned) -> None:
        row, finding = record.to_dict(), record.finding
        if self.style == "jsonl":
            print(json.dumps(row))
        elif self.style == "csv":
            row |= {"regions": json.dumps(row["regions"])} if finding else {}
            self._csv.writerow({k: printable(as_text(v)) if isinstance(v, str) else v for k, v in row.items()})
        elif not finding:
            self._line("ERROR", None, record.source, f": {record.error}")
        elif finding.time is None:  # The table gives a video's events in place of its frames.
            frame = "" if finding.frame is None else f"  frame {finding.frame}"
            boxes = "".join(f"  at {list(region.box)}" for region in finding.regions)
            self._line("PATCH" if finding.patched else "clean", finding.score, record.source, frame + boxes)

    def video(self, source: object, frames: int, events: Sequence[Event], complete: bool) -> None:
        if self.style == "table":
            for event in events:
                self._line(
                    "PATCH", event.score, source, f"  {event.start:.2f} s to {event.end:.2f} s  at {list(event.box)}"
                )
            if complete and not events:
                self._line("clean", None, source, f"  {frames} frames")

    @staticmethod
    def _line(result: str, score: float | None, source: object, detail: str) -> None:
        print(printable(f"{result:8}{'' if score is None else f'{score:.3f}':7}{shown_name(str(source))}{detail}"))
