"""A benchmark's results as a table and plots."""

from collections.abc import Iterable, Mapping
from itertools import product

from unpatch.benchmark.protocol import MEAN, SETTINGS, Result
from unpatch.report.plots import bars
from unpatch.report.study import Cell, Part, Plot, Table, figure_cell

METRIC_NAMES = {"accuracy": "Accuracy", "auroc": "AUROC", "recall_at_1pct": "Recall at 1% false alarms"}
NOTE = (
    "Means over the training patches, with 95% intervals from resampling test photos. The windows rows train on the "
    "paste masks too. The shipped detector was trained on other data, so every patch is unseen to it."
)


class Results:
    def __init__(self, results: Iterable[Result]) -> None:
        self._by_key = {(r.source, r.method, r.setting, r.train_patch, r.metric): r for r in results}
        rows = self._by_key.values()
        self.sources = list(dict.fromkeys(row.source for row in rows))
        self.methods = list(dict.fromkeys(row.method for row in rows))
        self.patches = list(dict.fromkeys(row.train_patch for row in rows if row.train_patch != MEAN))

    def get(self, source: str, method: str, setting: str, patch: str = MEAN, metric: str = "accuracy") -> Result | None:
        return self._by_key.get((source, method, setting, patch, metric))


def summary_tables(results: Results, methods: Mapping[str, str]) -> list[Part]:
    """`methods` gives each row's heading its method."""
    tables: list[Part] = []
    for metric, title in METRIC_NAMES.items():
        rows: list[list[str | Cell]] = []
        for source, (heading, method) in product(results.sources, methods.items()):
            figures = (results.get(source, method, setting, metric=metric) for setting in SETTINGS)
            rows.append([source, heading, *map(figure_cell, figures)])
        tables.append(Table(metric, f"{title} of every method", ["source", "method", *SETTINGS], rows, NOTE))
    return tables


def method_plot(name: str, title: str, results: Results, methods: Iterable[str], settings: Iterable[str]) -> Plot:
    methods = list(methods)
    settings = list(settings)
    panels = {
        source: {s: {m: found for m in methods if (found := results.get(source, m, s))} for s in settings}
        for source in results.sources
    }
    return Plot(name, title, bars(panels, "accuracy", floor=0.4), "The axis starts at 0.4; chance is 0.5.")
