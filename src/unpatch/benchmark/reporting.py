"""A whole benchmark, with its tables, plot and page in a folder."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from unpatch.benchmark.protocol import SETTINGS, Method, Result, run_benchmark
from unpatch.benchmark.summary import Results, method_plot, summary_tables
from unpatch.progress import Progress, silent
from unpatch.report.study import write_parts, write_study
from unpatch.storage.tables import write_table
from unpatch.threats.dataset import Dataset


def write_benchmark(
    dataset: Dataset,
    methods: Sequence[Method],
    out: str | os.PathLike[str],
    source: str = "",
    train_patches: Sequence[str] | None = None,
    progress: Progress = silent,
) -> list[Result]:
    """Calls `run_benchmark` with these arguments, and writes results.csv, tables, a plot and report.html to `out`."""
    folder = Path(out)
    results = run_benchmark(dataset, methods, folder, source, train_patches, progress)
    table = Results(results)
    plot = method_plot("accuracy", "Accuracy", table, table.methods, SETTINGS)
    parts = [plot, *summary_tables(table, {name: name for name in table.methods})]
    write_table(folder / "results.csv", map(asdict, results))
    write_parts(folder, parts)
    write_study(folder / "report.html", "Detection benchmark", [f"{results[0].n:,} test photos."], parts)
    return results
