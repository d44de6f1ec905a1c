"""The paper's tables and figures, with its value beside ours."""

import csv
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from unpatch.audit import Audit
from unpatch.audit.results import DEFENDED, UNDEFENDED
from unpatch.benchmark import Result
from unpatch.benchmark.feature_study import CurvePoint
from unpatch.benchmark.methods import OURS, PAPER_PAIRS
from unpatch.benchmark.protocol import MEAN
from unpatch.benchmark.summary import Results, method_plot, summary_tables
from unpatch.media import resize
from unpatch.media.saving import encode_png
from unpatch.metrics import Estimate
from unpatch.report.plots import curves
from unpatch.report.study import Cell, Part, Plot, Table, figure_cell
from unpatch.reproduce.plan import BASELINES, OTHER_CHECKPOINTS, PAPER_CONDITIONS, RECOMMENDED, STAND_INS, Plan
from unpatch.threats.dataset import Dataset

type Cells = list[str | Cell]
_BY_PATCH = {5: "seen", 6: "unseen", 7: "seen+noise", 8: "unseen+noise"}
# Whether a kind of image is patched and noisy, and how many the paper trains and tests on.
_TABLE_2 = {
    "clean": (False, False, (1200, 800)),
    "patch": (True, False, (12000, 8000)),
    "noise": (False, True, (0, 2400)),
    "patch + noise": (True, True, (0, 24000)),
}


@cache
def _paper() -> dict[tuple[int, str, str, str], float]:
    """The figures that the paper prints, by table, source, row and column."""
    with Path(__file__).with_name("paper_values.csv").open(newline="") as file:
        return {(int(r["table"]), r["source"], r["row"], r["column"]): float(r["value"]) for r in csv.DictReader(file)}


def summary(plan: Plan, datasets: Mapping[str, Dataset], not_measured: Mapping[str, str]) -> list[str]:
    lines = []
    for source, dataset in datasets.items():
        clean = Counter(sample.split for sample in dataset.samples if not (sample.patch or sample.noise))
        lines.append(
            f"Detection on {source} trains on {clean['train']:,} photos a class and tests on {clean['test']:,}, "
            "where the paper has 1,200 and 800."
        )
    lines.append(
        f"Seed {plan.seed}, precision {plan.precision}. Under each value are its 95% interval and the paper's value."
    )
    if not_measured:
        lines.append(f"Not measured: {', '.join(not_measured)}. Their weights could not be had.")
    return lines


def dataset_parts(dataset: Dataset, sheet: np.ndarray) -> list[Part]:
    counts = Counter((bool(sample.patch), bool(sample.noise), sample.split) for sample in dataset.samples)
    rows: list[Cells] = []
    for name, (patched, noisy, papers) in _TABLE_2.items():
        ours = [counts[patched, noisy, split] for split in ("train", "test")]
        rows.append([name, *(Cell(f"{own:,}", (f"paper {paper:,}",)) for own, paper in zip(ours, papers, strict=True))])
    smaller = resize(sheet, sheet.shape[1] // 2, sheet.shape[0] // 2)
    return [
        Plot("figure1", "Figure 1: the dataset", encode_png(smaller)),
        Table("table2", "Table 2: images a source", ["kind", "train", "test"], rows),
    ]


def _with_stand_ins(names: Sequence[str], measured: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each row's heading, and whose figures it shows. After a model that was not measured comes its stand-in."""
    for name in names:
        yield (f"{name}, another {OTHER_CHECKPOINTS[name]}" if name in OTHER_CHECKPOINTS else name), name
        if name not in measured and STAND_INS.get(name) in measured:
            yield f"{STAND_INS[name]}, a stand-in for {name}", STAND_INS[name]


def detection_parts(plan: Plan, detection: Sequence[Result], augmentation: Sequence[Result]) -> list[Part]:
    results = Results(detection)
    augmented = Results(augmentation)
    unseen = ("unseen", "unseen+noise")
    parts: list[Part] = [
        method_plot("figure2", "Figure 2: seen patches", results, PAPER_PAIRS, ["seen"]),
        method_plot("figure3", "Figure 3: unseen patches", results, PAPER_PAIRS, ["unseen"]),
        method_plot("figure4", "Figure 4: under noise", results, PAPER_PAIRS, ["seen+noise", "unseen+noise"]),
        method_plot(
            "figure5", "Figure 5: beside the baselines, and ours", results, [*BASELINES, RECOMMENDED, *OURS], unseen
        ),
        *summary_tables(results, dict(_with_stand_ins(plan.methods, results.methods))),
        *(_by_patch(number, setting, results) for number, setting in _BY_PATCH.items()),
    ]
    rows: list[Cells] = []
    for method in plan.augmented:
        figures = [(augmented.get("coco", method, each), _paper().get((10, "coco", method, each))) for each in unseen]
        rows.append([method, *(figure_cell(ours, paper) for ours, paper in figures)])
    note = "COCO, trained on patch 4. The paper calls the plain pair its own. Noise injection is its section 4.2."
    return [*parts, Table("table10", "Table 10: augmentation", ["method", *unseen], rows, note)]


def _by_patch(number: int, setting: str, results: Results) -> Table:
    printed = {key[1:]: value for key, value in _paper().items() if key[0] == number}
    methods = [*dict.fromkeys(method for _, method, _ in printed), *(m for m in OURS[:2] if m in results.methods)]
    metrics = {"accuracy": ""}
    note = "Accuracy by training patch."
    if setting.startswith("unseen"):
        metrics["accuracy_sd"] = " sd"
        note += " sd is its spread over the other patches."
    rows: list[Cells] = []
    for source, method, (metric, mark) in product(results.sources, methods, metrics.items()):
        papers = [printed.get((source, method, patch + mark)) for patch in results.patches]
        papers.append(None if None in papers else float(np.mean(np.array(papers))))
        found = [results.get(source, method, setting, patch, metric) for patch in (*results.patches, MEAN)]
        cells = [figure_cell(ours, paper, interval=not mark) for ours, paper in zip(found, papers, strict=True)]
        rows.append([source, method + mark, *cells])
    header = ["source", "method", *results.patches, MEAN]
    return Table(f"table{number}", f"Table {number}: {setting}", header, rows, note)


def attack_parts(plan: Plan, audits: Sequence[Audit]) -> list[Part]:
    by_model = {each.model: each for each in audits}
    note = "In percent. Noise comes first, then the patch. The paper's photos differ: compare drops, not levels."
    if unlabelled := [each.model for each in audits if not each.labelled]:
        note += f" Without labels, {', '.join(unlabelled)} were scored against their own clean predictions."

    def table(number: int, title: str, metric: str, columns: Sequence[str]) -> Table:
        source = "coco" if metric == "map" else "imagenet"
        models = plan.object_detectors if metric == "map" else plan.classifiers
        rows: list[Cells] = []
        for heading, model in _with_stand_ins(models, by_model):
            found = by_model.get(model)
            original = OTHER_CHECKPOINTS.get(model, heading)  # A stand-in has no figure in the paper.
            papers = {key: _paper().get((number, source, original, key)) for key in columns}
            cells = [figure_cell(_figure(found, key, metric), papers[key], percent=True) for key in columns]
            rows.append([heading, f"{found.photos:,}" if found else "", *cells])
        return Table(f"table{number}", f"Table {number}: {title}", ["model", "photos", *columns], rows, note)

    parts: list[Part] = []
    if "classifiers" in plan.parts:
        parts.append(table(3, "accuracy under attack", "accuracy", PAPER_CONDITIONS))
        parts.append(table(4, "attack success", "attack_success", PAPER_CONDITIONS[1:]))
    if "objects" in plan.parts:
        parts.append(table(9, "mAP of object detectors", "map", ("clean", "patch", "noise+patch")))
    if defended := list(_defended_rows(audits)):
        header = ["model", "metric", "condition", "as it is", "with unpatch"]
        parts.append(Table("defence", "With the defence", header, defended, "In percent. Not in the paper."))
    return parts


def _defended_rows(audits: Sequence[Audit]) -> Iterator[Cells]:
    for audit in audits:
        for row in audit.rows:
            if row.defence == DEFENDED and row.metric == audit.metric:
                figures = (audit.row(row.condition, UNDEFENDED), row)
                yield [audit.model, row.metric, row.condition, *(figure_cell(each, percent=True) for each in figures)]


def _figure(audit: Audit | None, column: str, metric: str) -> Estimate | None:
    """Table 9's last column averages the three noises' values and interval ends, which errs on the wide side."""
    if audit is None:
        return None
    conditions = PAPER_CONDITIONS[2:] if column == "noise+patch" else [column]
    rows = [row for condition in conditions if (row := audit.row(condition, UNDEFENDED, metric))]
    if not rows:
        return None
    value, low, high = np.mean([(row.value, row.low, row.high) for row in rows], axis=0).tolist()
    return Estimate(value, low, high, audit.photos)


def feature_parts(points: Sequence[CurvePoint]) -> list[Part]:
    if not points:
        return []
    panels: dict[str, dict[str, dict[str, CurvePoint]]] = defaultdict(lambda: defaultdict(dict))
    for point in points:
        if point.setting == "unseen":
            panels[point.encoder][point.pooling][str(point.train_photos)] = point
    most = max(point.train_photos for point in points)
    last = [point for point in points if point.train_photos == most]
    pairs = zip(last[::2], last[1::2], strict=True)
    rows: list[Cells] = [[seen.encoder, seen.pooling, figure_cell(seen), figure_cell(unseen)] for seen, unseen in pairs]
    note = f"With SGD; the mean over all training patches and three seeds, on {points[0].n} validation photos."
    plot = curves(panels, "unseen accuracy", "training photos a class", floor=0.4)
    title = f"Checkpoints and poolings, at {most} photos a class"
    return [
        Plot("learning-curves", "Learning curves", plot, note),
        Table("features", title, ["encoder", "pooling", "seen", "unseen"], rows, note),
    ]
