import csv
import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from unpatch.cli import shell
from unpatch.cli.scan import Format
from unpatch.errors import UnpatchError
from unpatch.importing import import_named, is_named_object


def evaluate(
    clean: Annotated[Path, Option(metavar="DIR", help="Pictures without a patch. Subfolders get rows of their own.")],
    patched: Annotated[Path, Option(metavar="DIR", help="Pictures with a patch. Subfolders get rows of their own.")],
    masks: Annotated[Path | None, Option(metavar="DIR", help="True masks as PNG, laid out like --patched.")] = None,
    style: Annotated[Format, Option("--format", help="How results are printed.")] = Format.table,
    model: Annotated[
        str | None, Option(metavar="FILE", help="A detector file, or module:factory for your own.")
    ] = None,
    false_alarm_rate: shell.FalseAlarmRate = None,
    threads: shell.Threads = None,
) -> None:
    """Measure a detector: recall, false alarms, AUROC and mask IoU, with 95% intervals."""
    from unpatch import scanning
    from unpatch.storage.tables import csv_rows

    with shell.progress_display() as progress:
        is_own = model is not None and is_named_object(model) and not Path(model).exists()
        if is_own and false_alarm_rate:
            raise UnpatchError("a detector of your own sets its own threshold, at a score of 0")
        scanner = import_named(model)() if model and is_own else shell.load_scanner(model, false_alarm_rate, threads)
        records = list(scanning.evaluate(clean, patched, masks, scanner, progress).records())
    if style == Format.jsonl:
        print("\n".join(map(json.dumps, records)))
    elif style == Format.csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows(csv_rows(records))
    else:
        shell.print_records(records)
