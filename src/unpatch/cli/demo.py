from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from unpatch.cli import shell


def demo(out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("unpatch-demo")) -> None:
    """Patch a few bundled photos, scan them, and write a report."""
    from unpatch.cli.scan_run import ScanRun
    from unpatch.demo import write_demo_pictures
    from unpatch.detector import Scanner

    pictures = write_demo_pictures(out)
    status = ScanRun(Scanner(), [str(pictures)], out / "report.html").scan("table")
    raise Exit(shell.FAILED if status == shell.FAILED else 0)  # Finding the patches is this command's success.
