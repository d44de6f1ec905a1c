from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from unpatch.cli import shell


def demo(out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("unpatch-demo")) -> None:
    """Patch a few bundled photos, scan and clean them, and write a report."""
    from unpatch.cli.clean import clean
    from unpatch.cli.scan_run import ScanRun
    from unpatch.demo import write_demo_pictures

    pictures = str(write_demo_pictures(out))
    if ScanRun(shell.load_scanner(None, None, None), [pictures], out / "report.html").scan("table") == shell.FAILED:
        raise Exit(shell.FAILED)  # Finding the patches is this command's success.
    print()
    clean([pictures], out / "cleaned")
