"""An audit's figures, and the files that show them."""

import os
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from unpatch.audit.adaptive import AdaptiveResult
from unpatch.audit.conditions import CLEAN, PATCH, Condition
from unpatch.report.plots import bars, curves
from unpatch.report.study import Cell, Gallery, Part, Plot, Table, figure_cell, write_study
from unpatch.storage.tables import write_table

UNDEFENDED = "none"
DEFENDED = "unpatch"
_METRICS = {
    "accuracy": "accuracy",
    "map": "mAP",
    "class_ap50": "the hidden class's AP at IoU 0.5",
    "attack_success": "attack success",
}
_NOTE = "In percent, with 95% intervals over photos. Conditions are named in the order applied."


@dataclass(frozen=True)
class Row:
    """One figure, from 0 to 1, and its 95% interval."""

    model: str
    condition: str
    defence: str
    metric: str
    value: float
    low: float
    high: float
    n: int
    """Photos."""


@dataclass(frozen=True)
class Audit:
    """What an audit measured."""

    model: str
    metric: str
    """What sums it up: accuracy, map, or class_ap50 where a class is hidden."""
    photos: int
    labelled: bool
    """False where the model's own clean predictions served as labels."""
    settings: dict[str, Any]
    rows: list[Row]
    by_patch: dict[str, list[Row]]
    examples: Gallery
    adaptive: list[AdaptiveResult]
    conditions: list[Condition]
    milliseconds: dict[str, float]
    """For a clean photo, through each defence and the model. Empty without a defence."""

    @property
    def defences(self) -> list[str]:
        """Their names, after "none"."""
        return list(dict.fromkeys(row.defence for row in self.rows))

    def row(self, condition: str, defence: str = UNDEFENDED, metric: str | None = None) -> Row | None:
        """The figure for that `condition`, `defence` and `metric`, or None if it was not measured."""
        key = (condition, defence, metric or self.metric)
        return next((row for row in self.rows if (row.condition, row.defence, row.metric) == key), None)

    def worst(self, defence: str | None = None) -> Row:
        """The lowest figure for `metric` in any condition; by default over the defences, if any was measured."""
        judged = [defence] if defence else self.defences[1:] or self.defences
        rows = (row for row in self.rows if row.defence in judged and row.metric == self.metric)
        return min(rows, key=lambda row: row.value)

    def verdict(self) -> list[str]:
        """A few sentences that sum it up."""
        name = _METRICS[self.metric]
        clean = self.row(CLEAN)
        assert clean
        worst = self.worst(UNDEFENDED)
        lines = [
            f"On {self.photos:,} photos, {name} is {clean.value:.1%} when clean, "
            f"and lowest under {worst.condition}: {worst.value:.1%}."
        ]
        for defence in self.defences[1:]:
            restored, untouched = (self.row(condition, defence) for condition in (worst.condition, CLEAN))
            assert restored and untouched
            lines.append(
                f"With {defence} that becomes {restored.value:.1%}, and clean photos get {untouched.value:.1%}. "
                f"The lowest is then {self.worst(defence).value:.1%}, under {self.worst(defence).condition}."
            )
            if strongest := self._strongest(defence):
                lines.append(f"An attacker who knows {defence} still succeeds {strongest.value:.1%} of the time.")
        for defence, settings in self.settings["defence"] or []:
            if isinstance(settings, dict) and "denoising" in settings:
                lines.append(f"For {defence}: patches filled, and {settings['denoising']}.")
        if not self.labelled:
            lines.append(f"There were no labels, so {name} means agreement with the model's own clean predictions.")
        return lines

    def comparison(self) -> list[dict[str, Any]]:
        """A record for each defence. `attacked` is the lowest figure under any condition."""
        return [
            {
                "defence": defence,
                "clean": _value(self.row(CLEAN, defence)),
                "attacked": self.worst(defence).value,
                "certified": _value(self.row(CLEAN, defence, "certified_accuracy")),
                "adaptive_success": _value(self._strongest(defence)),
                "milliseconds": self.milliseconds.get(defence, ""),
            }
            for defence in self.defences
        ]

    def write(self, out: str | os.PathLike[str]) -> None:
        """Writes results.csv, per-patch.csv, defences.csv, report.html and perhaps adaptive.csv to the folder `out`."""
        write_table(Path(out) / "results.csv", map(asdict, self.rows))
        by_patch = ({"patch": patch, **asdict(row)} for patch, rows in self.by_patch.items() for row in rows)
        write_table(Path(out) / "per-patch.csv", by_patch)
        write_table(Path(out) / "defences.csv", self.comparison())
        if self.adaptive:
            write_table(Path(out) / "adaptive.csv", (record for result in self.adaptive for record in result.records()))
        write_study(Path(out) / "report.html", f"Audit of {self.model}", self.verdict(), _parts(self))

    def _strongest(self, defence: str) -> Any:
        successes = (result.success_after_cleaning for result in self.adaptive if result.defence == defence)
        return max(successes, key=lambda success: success.value, default=None)


def _value(measured: Any) -> float | str:
    return measured.value if measured else ""


def _parts(audit: Audit) -> list[Part]:
    columns = list(dict.fromkeys((row.metric, row.defence) for row in audit.rows if row.metric in _METRICS))
    header = [f"{_METRICS[metric]}, {_with(defence)}" for metric, defence in columns]
    parts: list[Part] = [_comparison(audit)] if audit.milliseconds else []
    for metric in dict.fromkeys(metric for metric, _ in columns):
        series: dict[str, dict[str, Row]] = defaultdict(dict)
        for row in audit.rows:
            if row.metric == metric:
                series[_with(row.defence)][row.condition] = row
        parts.append(Plot(metric, f"By condition: {_METRICS[metric]}", bars({"": series}, _METRICS[metric])))
    parts += _sweep(audit)
    if audit.examples.examples:
        parts.append(audit.examples)
    parts.append(Table("results", "All figures", ["condition", *header], _cells(audit.rows, columns), _NOTE))
    if audit.adaptive:
        cells: list[list[str | Cell]] = []
        for each in audit.adaptive:
            figures = (each.success, each.detected, each.success_after_cleaning)
            cells.append([each.defence, f"{each.weight:g}", *map(_percent, figures)])
        headings = ["defence", "weight on hiding", "attack success", "detected", "success through the defence"]
        parts.append(Table("adaptive", "An attacker who knows the defence", headings, cells))
    if by_patch := [[patch, *cells] for patch, rows in audit.by_patch.items() for cells in _cells(rows, columns)]:
        parts.append(Table("per-patch", "For each patch", ["patch", "condition", *header], by_patch, _NOTE))
    return parts


def _comparison(audit: Audit) -> Table:
    rows: list[list[str | Cell]] = []
    for defence in audit.defences:
        figures = (audit.row(CLEAN, defence), audit.worst(defence), audit.row(CLEAN, defence, "certified_accuracy"))
        rows.append([defence, *map(_percent, figures), f"{audit.milliseconds[defence]:.0f}"])
    header = ["defence", "clean", "under its worst condition", "right and certified", "milliseconds, with the model"]
    note = "In percent. The guard's certificate is of a weaker kind than PatchCleanser's: see the manual."
    return Table("defences", f"The defences: {_METRICS[audit.metric]}", header, rows, note)


def _sweep(audit: Audit) -> list[Part]:
    """Along the sizes with a panel for each count, or else along the counts."""
    swept = [condition for condition in audit.conditions if condition.steps == (PATCH,)]
    if len(swept) < 2:
        return []
    by_size = len({condition.size for condition in swept}) > 1
    panels: dict[str, dict[str, dict[str, Row]]] = defaultdict(lambda: defaultdict(dict))
    for condition in sorted(swept, key=lambda each: (each.count, each.size)):
        for defence in audit.defences:
            if row := audit.row(condition.name, defence):
                panel = f"patches: {condition.count}" if by_size else ""
                panels[panel][_with(defence)][str(condition.size if by_size else condition.count)] = row
    across = "the patch's side, in pixels" if by_size else "patches"
    return [Plot("sweep", "By the patch's size and count", curves(panels, _METRICS[audit.metric], across))]


def _with(defence: str) -> str:
    return "as it is" if defence == UNDEFENDED else f"with {defence}"


def _percent(measured: Any) -> Cell | str:
    return figure_cell(measured, percent=True) if measured else ""


def _cells(rows: list[Row], columns: list[tuple[str, str]]) -> list[list[str | Cell]]:
    found = {(row.condition, row.metric, row.defence): row for row in rows}
    conditions = dict.fromkeys(row.condition for row in rows)
    return [[condition, *(_percent(found.get((condition, *column))) for column in columns)] for condition in conditions]
