"""A benchmark's tables, plot and page, in a folder."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from unpatch.benchmark.protocol import SETTINGS, Result
from unpatch.benchmark.summary import Results, method_plot, summary_tables
from unpatch.report.study import write_parts, write_study
from unpatch.storage.tables import write_table


def write_benchmark(results: Sequence[Result], out: str | os.PathLike[str]) -> None:
    """Writes what `run_benchmark` returned, its `results`, to the folder `out`: results.csv, tables and report.html."""
    folder = Path(out)
    table = Results(results)
    plot = method_plot("accuracy", "Accuracy", table, table.methods, SETTINGS)
    parts = [plot, *summary_tables(table, {name: name for name in table.methods})]
    write_table(folder / "results.csv", map(asdict, results))
    write_parts(folder, parts)
    write_study(folder / "report.html", "Detection benchmark", [f"{results[0].n:,} test photos."], parts)
