"""The commands that write changed copies."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from unpatch import defaults
from unpatch.cli import shell
from unpatch.cli.scan import Sources
from unpatch.errors import UnpatchError

if TYPE_CHECKING:
    from unpatch.detector import Scanner
    from unpatch.scanning import CleanedFile
    from unpatch.scanning.editing import Edit


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"


Out = Annotated[
    Path,
    Option(metavar="DIR", help="Where the copies go; no file there is ever replaced. With the source -, it may be -."),
]
Style = Annotated[Format, Option("--format", help="How results are printed.")]


def clean(
    sources: Sources,
    out: Out,
    denoise: shell.Denoise = None,
    full_strength: shell.FullStrength = False,
    style: Style = Format.table,
    model: shell.Model = None,
    false_alarm_rate: shell.FalseAlarmRate = None,
    threads: shell.Threads = None,
    device: shell.ScanDevice = defaults.SCAN_DEVICE,
    max_megapixels: shell.MaxMegapixels = shell.MEGAPIXELS,
    max_frames: shell.MaxFrames = defaults.MAX_FRAMES,
) -> None:
    """Write copies with their patches filled. A file without one is copied byte for byte.

    Exits with 2 if something could not be cleaned.
    """
    from unpatch.detector import Denoising
    from unpatch.scanning.editing import cleaning

    scanner = shell.load_scanner(model, false_alarm_rate, threads, device, max_megapixels, max_frames)
    write_copies(scanner, cleaning(scanner, Denoising(denoise, full_strength)), sources, out, style, "filled")


def annotate(
    sources: Sources,
    out: Out,
    style: Style = Format.table,
    model: shell.Model = None,
    false_alarm_rate: shell.FalseAlarmRate = None,
    threads: shell.Threads = None,
    device: shell.ScanDevice = defaults.SCAN_DEVICE,
    max_megapixels: shell.MaxMegapixels = shell.MEGAPIXELS,
    max_frames: shell.MaxFrames = defaults.MAX_FRAMES,
) -> None:
    """Write copies of pictures and videos with each patch outlined and scored.

    Exits with 2 if something could not be written.
    """
    from unpatch.scanning.editing import ANNOTATING

    scanner = shell.load_scanner(model, false_alarm_rate, threads, device, max_megapixels, max_frames)
    write_copies(scanner, ANNOTATING, sources, out, style, "outlined")


def _filter(scanner: Scanner, sources: list[str], edit: Edit) -> None:
    from unpatch.media.piped import STANDARD_INPUT, read_standard_input
    from unpatch.scanning.editing import as_one_file, edit_pages

    if sources != [STANDARD_INPUT] or sys.stdout.isatty():
        raise UnpatchError("--out - writes one picture from the source - to a pipe or a file")
    piped = read_standard_input()
    sys.stdout.buffer.write(as_one_file(edit_pages(scanner, piped, edit)).content or piped.content)


def write_copies(scanner: Scanner, edit: Edit, sources: list[str], out: Path, style: Format, verb: str) -> None:
    from unpatch.media import OutputNames
    from unpatch.media.addresses import shown_name
    from unpatch.media.discovery import MediaSearch
    from unpatch.scanning.cleaning_files import edit_files
    from unpatch.scanning.tally import Tally

    if str(out) == "-":
        _filter(scanner, sources, edit)
        return
    names = OutputNames(out, sources)
    search = MediaSearch(sources)
    tally = Tally()
    with shell.progress_display() as progress:
        for record in edit_files(scanner, search, names, edit, progress):
            tally.add_picture(record)
            if style == Format.jsonl:
                print(json.dumps(record.to_dict()))
            elif record.finding:
                print(shell.printable(f"{_what_was_done(record):24} {record.product}"))
            else:
                shell.say(f"unpatch: {shown_name(record.source)}: {record.error}")
            for note in record.notes:
                shell.say(f"unpatch: {shown_name(record.source)}: {note}")
            progress("Writing", tally.scanned, None)
    totals = f"{tally.scanned} written, {tally.flagged} with a patch {verb}, {tally.failed} failed"
    shell.say_totals(totals, search.passed_over)
    raise Exit(shell.FAILED if tally.failed else 0)


def _what_was_done(record: CleanedFile) -> str:
    steps = {f"filled {record.filled}": record.filled, "noise reduced": record.denoised, "copied": record.copied}
    otherwise = "outlined" if record.finding and record.finding.patched else "no patch"
    return ", ".join(step for step, done in steps.items() if done) or otherwise
