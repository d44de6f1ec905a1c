"""The paper's tables and figures, with its value beside ours."""

import csv
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from unpatch.audit import Audit
from unpatch.audit.results import DEFENDED, UNDEFENDED
from unpatch.benchmark import Result
from unpatch.benchmark.feature_study import CurvePoint
from unpatch.benchmark.methods import OURS, PAPER_PAIRS
from unpatch.benchmark.protocol import MEAN
from unpatch.benchmark.summary import Results, method_plot, summary_tables
from unpatch.metrics import Estimate
from unpatch.report.plots import curves
from unpatch.report.study import Cell, Part, Plot, Table, figure_cell
from unpatch.reproduce.plan import BASELINES, PAPER_CONDITIONS, RECOMMENDED, Plan
from unpatch.threats.dataset import Dataset

Cells = list[str | Cell]
_BY_PATCH = {5: "seen", 6: "unseen", 7: "seen+noise", 8: "unseen+noise"}


@cache
def _paper() -> dict[tuple[int, str, str, str], float]:
    """The figures that the paper prints, by table, source, row and column."""
    with Path(__file__).with_name("paper_values.csv").open(newline="") as file:
        return {(int(r["table"]), r["source"], r["row"], r["column"]): float(r["value"]) for r in csv.DictReader(file)}


def summary(plan: Plan, not_measured: Mapping[str, str]) -> list[str]:
    lines = [
        f"Detection uses {plan.photos:,} clean and {plan.photos:,} patched photos a source, "
        f"where the paper has 2,000 of each. Seed {plan.seed}, precision {plan.precision}. "
        "Under each value are its 95% interval and the paper's value."
    ]
    return lines + [f"Not measured: {', '.join(not_measured)}. Their weights could not be had."] * bool(not_measured)


def dataset_parts(dataset: Dataset, sheet: np.ndarray) -> list[Part]:
    counts = Counter((bool(sample.patch), bool(sample.noise), sample.split) for sample in dataset.samples)
    kinds = {"clean": (False, False, 1200, 800), "patch": (True, False, 12000, 8000)}
    kinds |= {"noise": (False, True, 0, 2400), "patch + noise": (True, True, 0, 24000)}
    rows: list[Cells] = [
        [
            name,
            *(
                Cell(f"{counts[p, n, split]:,}", (f"paper {count:,}",))
                for split, count in (("train", train), ("test", test))
            ),
        ]
        for name, (p, n, train, test) in kinds.items()
    ]
    png = cv2.imencode(".png", cv2.resize(sheet[..., ::-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))[
        1
    ].tobytes()
    return [
        Plot("figure1", "Figure 1: the dataset", png),
        Table("table2", "Table 2: images a source", ["kind", "train", "test"], rows),
    ]


def detection_parts(plan: Plan, detection: Sequence[Result], augmentation: Sequence[Result]) -> list[Part]:
    results, augmented = Results(detection), Results(augmentation)
    unseen = ("unseen", "unseen+noise")
    parts: list[Part] = [
        method_plot("figure2", "Figure 2: seen patches", results, PAPER_PAIRS, ["seen"]),
        method_plot("figure3", "Figure 3: unseen patches", results, PAPER_PAIRS, ["unseen"]),
        method_plot("figure4", "Figure 4: under noise", results, PAPER_PAIRS, ["seen+noise", "unseen+noise"]),
        method_plot(
            "figure5", "Figure 5: beside the baselines, and ours", results, [*BASELINES, RECOMMENDED, *OURS], unseen
        ),
        *summary_tables(results, plan.methods),
        *(_by_patch(number, setting, results) for number, setting in _BY_PATCH.items()),
    ]
    rows: list[Cells] = [
        [
            method,
            *(figure_cell(augmented.get("coco", method, s), _paper().get((10, "coco", method, s))) for s in unseen),
        ]
        for method in plan.augmented
    ]
    note = "COCO, trained on patch 4. The paper calls the plain pair its own. Noise injection is its section 4.2."
    return [*parts, Table("table10", "Table 10: augmentation", ["method", *unseen], rows, note)]


def _by_patch(number: int, setting: str, results: Results) -> Table:
    printed = {key[1:]: value for key, value in _paper().items() if key[0] == number}
    methods = [*dict.fromkeys(method for _, method, _ in printed), *(m for m in OURS[:2] if m in results.methods)]
    rows: list[Cells] = []
    for source in results.sources:
        for method in methods:
            for metric, mark in (("accuracy", ""), ("accuracy_sd", " sd"))[: 1 + setting.startswith("unseen")]:
                papers = [printed.get((source, method, patch + mark)) for patch in results.patches]
                papers.append(None if None in papers else float(np.mean(np.array(papers))))
                found = (results.get(source, method, setting, patch, metric) for patch in (*results.patches, MEAN))
                cells = (figure_cell(ours, paper, interval=not mark) for ours, paper in zip(found, papers, strict=True))
                rows.append([source, method + mark, *cells])
    note = "Accuracy by training patch." + " sd is its spread over the other patches." * setting.startswith("unseen")
    return Table(
        f"table{number}", f"Table {number}: {setting}", ["source", "method", *results.patches, MEAN], rows, note
    )


def attack_parts(plan: Plan, audits: Sequence[Audit]) -> list[Part]:
    by_model, parts = {each.model: each for each in audits}, list[Part]()
    note = "In percent. Noise comes first, then the patch. The paper's photos differ: compare drops, not levels."
    if unlabelled := [each.model for each in audits if not each.labelled]:
        note += f" Without labels, {', '.join(unlabelled)} were scored against their own clean predictions."

    def table(
        number: int, title: str, source: str, models: Sequence[str], metric: str, columns: Sequence[str]
    ) -> Table:
        rows: list[Cells] = []
        for model in models:
            found = by_model.get(model)
            cells = (
                figure_cell(_figure(found, c, metric), _paper().get((number, source, model, c)), percent=True)
                for c in columns
            )
            rows.append([model, f"{found.photos:,}" if found else "", *cells])
        return Table(f"table{number}", f"Table {number}: {title}", ["model", "photos", *columns], rows, note)

    if "classifiers" in plan.parts:
        parts.append(table(3, "accuracy under attack", "imagenet", plan.classifiers, "accuracy", PAPER_CONDITIONS))
        parts.append(table(4, "attack success", "imagenet", plan.classifiers, "attack_success", PAPER_CONDITIONS[1:]))
    if "objects" in plan.parts:
        parts.append(
            table(9, "mAP of object detectors", "coco", plan.object_detectors, "map", ("clean", "patch", "noise+patch"))
        )
    defended: list[Cells] = [
        [
            each.model,
            row.metric,
            row.condition,
            figure_cell(each.row(row.condition, UNDEFENDED, row.metric), percent=True),
            figure_cell(row, percent=True),
        ]
        for each in audits
        for row in each.rows
        if (row.defence, row.metric) == (DEFENDED, each.metric)
    ]
    header = ["model", "metric", "condition", "as it is", "with unpatch"]
    return parts + [Table("defence", "With the defence", header, defended, "In percent. Not in the paper.")] * bool(
        defended
    )


def _figure(audit: Audit | None, column: str, metric: str) -> Estimate | None:
    """Table 9's last column averages the three noises' values and interval ends, which errs on the wide side."""
    rows = [
        audit and audit.row(c, UNDEFENDED, metric)
        for c in (PAPER_CONDITIONS[2:] if column == "noise+patch" else [column])
    ]
    figures = [(row.value, row.low, row.high) for row in rows if row]
    return Estimate(*np.mean(figures, axis=0).tolist(), n=audit.photos) if audit and figures else None  # type: ignore[misc]


def feature_parts(points: Sequence[CurvePoint]) -> list[Part]:
    if not points:
        return []
    panels: dict[str, dict[str, dict[str, CurvePoint]]] = defaultdict(lambda: defaultdict(dict))
    for point in points:
        if point.setting == "unseen":
            panels[point.encoder][point.pooling][str(point.train_photos)] = point
    most = max(point.train_photos for point in points)
    last = [point for point in points if point.train_photos == most]
    rows: list[Cells] = [
        [a.encoder, a.pooling, figure_cell(a), figure_cell(b)] for a, b in zip(last[::2], last[1::2], strict=True)
    ]
    note = f"With SGD; the mean over all training patches and three seeds, on {points[0].n} validation photos."
    return [
        Plot(
            "learning-curves",
            "Learning curves",
            curves(panels, "unseen accuracy", "training photos a class", 0.4),
            note,
        ),
        Table(
            "features",
            f"Checkpoints and poolings, at {most} photos a class",
            ["encoder", "pooling", "seen", "unseen"],
            rows,
            note,
        ),
    ]
