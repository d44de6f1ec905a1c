import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from unpatch.cli import shell
from unpatch.cli.scan import Sources

if TYPE_CHECKING:
    from unpatch.scanning import CleanedFile


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"


def clean(
    sources: Sources,
    out: Annotated[Path, Option(metavar="DIR", help="Where the copies go. No file there is ever replaced.")],
    denoise: shell.Denoise = None,
    full_strength: shell.FullStrength = False,
    style: Annotated[Format, Option("--format", help="How results are printed.")] = Format.table,
    model: shell.Model = None,
    false_alarm_rate: shell.FalseAlarmRate = None,
    threads: shell.Threads = None,
    device: shell.ScanDevice = "cpu",
    max_megapixels: shell.MaxMegapixels = 150,
    max_frames: shell.MaxFrames = 2000,
) -> None:
    """Write copies with their patches filled. A file without one is copied byte for byte.

    Exits with 2 if something could not be cleaned.
    """
    from unpatch.detector import Scanner
    from unpatch.media import OutputNames
    from unpatch.media.addresses import shown_name
    from unpatch.media.discovery import MediaSearch
    from unpatch.scanning import clean_files
    from unpatch.scanning.tally import Tally

    scanner = Scanner(model, false_alarm_rate, threads, device, round(max_megapixels * 1e6), max_frames)
    names = OutputNames(out, sources)
    search = MediaSearch(sources)
    tally = Tally()
    with shell.progress_display() as progress:
        for record in clean_files(scanner, search, names, progress, denoise, full_strength):
            tally.add_picture(record)
            if style == Format.jsonl:
                print(json.dumps(record.to_dict()))
            elif record.finding:
                print(shell.printable(f"{_what_was_done(record):24} {record.product}"))
            else:
                shell.say(f"unpatch: {shown_name(record.source)}: {record.error}")
            for note in record.notes:
                shell.say(f"unpatch: {shown_name(record.source)}: {note}")
            progress("Cleaning", tally.scanned, None)
    passed_over = f"; other files passed over: {search.passed_over}" if search.passed_over else ""
    shell.say(f"{tally.scanned} written, {tally.flagged} with a patch filled, {tally.failed} failed{passed_over}")
    raise Exit(shell.FAILED if tally.failed else 0)


def _what_was_done(record: "CleanedFile") -> str:
    steps = {f"filled {record.filled}": record.filled, "noise reduced": record.denoised, "copied": record.copied}
    return ", ".join(step for step, done in steps.items() if done) or "no patch"
