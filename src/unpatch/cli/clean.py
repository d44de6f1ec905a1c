from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from unpatch.cli import shell
from unpatch.cli.scan import Sources


def clean(
    sources: Sources,
    out: Annotated[Path, Option(metavar="DIR", help="Where the copies go. No file there is ever replaced.")],
    model: shell.Model = None,
    false_alarm_rate: shell.FalseAlarmRate = None,
    threads: shell.Threads = None,
    device: shell.ScanDevice = "cpu",
    max_megapixels: shell.MaxMegapixels = 150,
) -> None:
    """Write copies with patches filled and heavy noise reduced.

    Pictures become PNG, and videos H.264 with their sound. Exits with 2 if something could not be cleaned.
    """
    from unpatch.detector import Scanner
    from unpatch.media import OutputNames
    from unpatch.media.discovery import MediaSearch
    from unpatch.media.video import shown_name
    from unpatch.scanning import clean_files
    from unpatch.scanning.tally import Tally

    scanner, tally = Scanner(model, false_alarm_rate, threads, device, round(max_megapixels * 1e6)), Tally()
    names = OutputNames(out, sources)
    with shell.progress_display() as progress:
        for record in clean_files(scanner, MediaSearch(sources, outputs=out), names, progress):
            tally.add_picture(record)
            if record.finding:
                print(shell.printable(f"{'filled' if record.finding.patched else 'no patch':10}{record.product}"))
            else:
                shell.say(f"unpatch: {shown_name(record.source)}: {record.error}")
            progress("Cleaning", tally.scanned, None)
    shell.say(f"{tally.scanned} written, {tally.flagged} with a patch filled, {tally.failed} failed")
    raise Exit(shell.FAILED if tally.failed else 0)
