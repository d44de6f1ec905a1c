from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from unpatch import defaults
from unpatch.cli import shell

Sources = Annotated[
    list[str],
    Argument(metavar="SOURCE...", help="Pictures, videos, folders, globs, stream URLs, or - for standard input."),
]


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"


def scan(
    sources: Sources,
    style: Annotated[Format, Option("--format", help="How results are printed.")] = Format.table,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page of the flagged pictures.")
    ] = None,
    masks: Annotated[Path | None, Option(metavar="DIR", help="Also write a PNG mask for each flagged picture.")] = None,
    events: Annotated[Path | None, Option(metavar="FILE.jsonl", help="Also write each video's events.")] = None,
    journal: Annotated[
        Path | None, Option(metavar="FILE", help="Keep progress here, so that the scan resumes.")
    ] = None,
    model: shell.Model = None,
    false_alarm_rate: shell.FalseAlarmRate = None,
    threads: shell.Threads = None,
    device: shell.ScanDevice = defaults.SCAN_DEVICE,
    max_megapixels: shell.MaxMegapixels = shell.MEGAPIXELS,
    max_frames: shell.MaxFrames = defaults.MAX_FRAMES,
    ray: shell.Ray = None,
) -> None:
    """Say which pictures and videos hold a patch, and where.

    Exits with 0 if nothing is found, 1 if any picture or frame is flagged, and 2 if something could not be scanned.
    """
    from unpatch.cli.listing import list_scan
    from unpatch.report.scan_run import ScanRun

    scanner = shell.load_scanner(model, false_alarm_rate, threads, device, max_megapixels, max_frames)
    run = ScanRun(scanner, sources, report, masks, events)
    with shell.cluster_at(ray) as cluster:
        raise Exit(list_scan(run, run.start(journal, cluster), style))
