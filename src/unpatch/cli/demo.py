from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from unpatch.cli import shell


def demo(out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("unpatch-demo")) -> None:
    """Patch a few bundled photos, scan and clean them, and write a report."""
    from unpatch.cli.clean import Format, write_copies
    from unpatch.cli.listing import list_scan
    from unpatch.demo import write_demo_pictures
    from unpatch.detector import Denoising
    from unpatch.report.scan_run import ScanRun
    from unpatch.scanning.editing import cleaning

    pictures = str(write_demo_pictures(out))
    scanner = shell.load_scanner(model=None, false_alarm_rate=None, threads=None)
    run = ScanRun(scanner, [pictures], out / "report.html", masks=None, events=None)
    if list_scan(run, run.start(), "table") == shell.FAILED:
        raise Exit(shell.FAILED)  # Finding the patches is this command's success.
    print()
    write_copies(scanner, cleaning(scanner, Denoising()), [pictures], out / "cleaned", Format.table, "filled")
