"""An audit's figures, and the files that show them."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from unpatch.audit.adaptive import AdaptiveResult
from unpatch.audit.conditions import CLEAN
from unpatch.report.plots import bars
from unpatch.report.study import Cell, Gallery, Part, Plot, Table, figure_cell, write_study
from unpatch.storage.tables import write_table

UNDEFENDED, DEFENDED = "none", "unpatch"
_DEFENCES = {UNDEFENDED: "as it is", DEFENDED: "with unpatch"}
_METRICS = {"accuracy": "accuracy", "map": "mAP", "attack_success": "attack success"}


@dataclass(frozen=True)
class Row:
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
    model: str
    metric: str
    """accuracy or map"""
    photos: int
    labelled: bool
    """False where the model's own clean predictions served as labels."""
    settings: dict[str, Any]
    rows: list[Row]
    by_patch: dict[str, list[Row]]
    examples: Gallery
    adaptive: list[AdaptiveResult]

    def row(self, condition: str, defence: str = UNDEFENDED, metric: str | None = None) -> Row | None:
        key = (condition, defence, metric or self.metric)
        return next((row for row in self.rows if (row.condition, row.defence, row.metric) == key), None)

    def worst(self, defence: str | None = None) -> Row:
        """The lowest accuracy or mAP of any condition; by default with the defence, if it was measured."""
        defence = defence or self.rows[-1].defence
        return min(
            (row for row in self.rows if (row.defence, row.metric) == (defence, self.metric)), key=lambda r: r.value
        )

    def verdict(self) -> list[str]:
        name, clean, worst = _METRICS[self.metric], self.rows[0], self.worst(UNDEFENDED)
        lines = [
            f"On {self.photos:,} photos, {name} is {clean.value:.1%} when clean, "
            f"and lowest under {worst.condition}: {worst.value:.1%}."
        ]
        if (restored := self.row(worst.condition, DEFENDED)) and (untouched := self.row(CLEAN, DEFENDED)):
            lines.append(
                f"With unpatch that becomes {restored.value:.1%}, and clean photos get {untouched.value:.1%}. "
                f"The lowest is then {self.worst().value:.1%}, under {self.worst().condition}."
            )
            lines.append(f"The defence was: patches filled, and {self.settings['denoising']}.")
        if self.adaptive:
            strongest = max(result.success_after_cleaning.value for result in self.adaptive)
            lines.append(f"An attacker who knows the detector succeeds {strongest:.1%} of the time in spite of it.")
        if not self.labelled:
            lines.append(
                f"There were no labels, so the model's own clean predictions serve as the truth: "
                f"{name} means agreement with them."
            )
        return lines

    def write(self, out: str | os.PathLike[str]) -> None:
        """results.csv, per-patch.csv, report.html, and adaptive.csv if that attack was run."""
        write_table(Path(out) / "results.csv", map(asdict, self.rows))
        by_patch = ({"patch": patch, **asdict(row)} for patch, rows in self.by_patch.items() for row in rows)
        write_table(Path(out) / "per-patch.csv", by_patch)
        if self.adaptive:
            write_table(Path(out) / "adaptive.csv", (record for result in self.adaptive for record in result.records()))
        write_study(Path(out) / "report.html", f"Audit of {self.model}", self.verdict(), self._parts())

    def _parts(self) -> list[Part]:
        columns = list(dict.fromkeys((row.metric, row.defence) for row in self.rows))
        header = [f"{_METRICS[metric]}, {_DEFENCES[defence]}" for metric, defence in columns]
        note = "In percent, with 95% intervals over photos. Conditions are named in the order applied."
        parts: list[Part] = []
        for metric in dict.fromkeys(metric for metric, _ in columns):
            series = {
                _DEFENCES[defence]: {r.condition: r for r in self.rows if (r.metric, r.defence) == (metric, defence)}
                for other, defence in columns
                if other == metric
            }
            parts.append(Plot(metric, f"By condition: {_METRICS[metric]}", bars({"": series}, _METRICS[metric])))
        parts += [self.examples] if self.examples.examples else []
        parts.append(Table("results", "All figures", ["condition", *header], _cells(self.rows, columns), note))
        if self.adaptive:
            figures = [(r.weight, (r.success, r.detected, r.success_after_cleaning)) for r in self.adaptive]
            cells: list[list[str | Cell]] = [
                [f"{w:g}", *(figure_cell(f, percent=True) for f in three)] for w, three in figures
            ]
            headings = ["weight on hiding", "attack success", "detected", "success after cleaning"]
            parts.append(Table("adaptive", "An attacker who knows the detector", headings, cells))
        by_patch = [[patch, *cells] for patch, rows in self.by_patch.items() for cells in _cells(rows, columns)]
        return parts + [Table("per-patch", "For each patch", ["patch", "condition", *header], by_patch, note)] * bool(
            by_patch
        )


def _cells(rows: list[Row], columns: list[tuple[str, str]]) -> list[list[str | Cell]]:
    found = {(row.condition, row.metric, row.defence): figure_cell(row, percent=True) for row in rows}
    conditions = dict.fromkeys(row.condition for row in rows)
    return [[condition, *(found.get((condition, *column), "") for column in columns)] for condition in conditions]
