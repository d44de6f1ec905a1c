import csv
import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from unpatch.cli import shell
from unpatch.cli.scan import Format


def evaluate(
    clean: Annotated[Path, Option(metavar="DIR", help="Pictures without a patch. Subfolders get rows of their own.")],
    patched: Annotated[Path, Option(metavar="DIR", help="Pictures with a patch. Subfolders get rows of their own.")],
    masks: Annotated[Path | None, Option(metavar="DIR", help="True masks as PNG, laid out like --patched.")] = None,
    style: Annotated[Format, Option("--format", help="How results are printed.")] = Format.table,
    model: shell.Model = None,
    false_alarm_rate: shell.FalseAlarmRate = None,
    threads: shell.Threads = None,
) -> None:
    """Measure a detector: recall, false alarms, AUROC and mask IoU, with 95% intervals."""
    from unpatch import scanning
    from unpatch.storage.tables import csv_rows

    with shell.progress_display() as progress:
        scanner = scanning.Scanner(model, false_alarm_rate, threads)
        records = list(scanning.evaluate(clean, patched, masks, scanner, progress).records())
    if style == Format.jsonl:
        print("\n".join(map(json.dumps, records)))
    elif style == Format.csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows(csv_rows(records))
    else:
        shell.print_records(records)
