"""Bar charts and curves with intervals, as PNG."""

import io
from collections.abc import Callable, Mapping

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unpatch.report.study import Measured

Series = Mapping[str, Mapping[str, Measured]]
"""Values by series, then by their place on the horizontal axis."""
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555")  # safe for colour-blind eyes


def bars(panels: Mapping[str, Series], label: str, floor: float = 0) -> bytes:
    def draw(axes: Axes, series: Series, places: list[str]) -> None:
        width = 0.8 / len(series)
        for index, (name, values) in enumerate(series.items()):
            x = np.array([places.index(place) for place in values]) - 0.4 + width * (index + 0.5)
            axes.bar(x, [v.value for v in values.values()], width, yerr=_errors(values), label=name, error_kw={"lw": 1})
        axes.set_xticks(range(len(places)), places, rotation=25, ha="right", rotation_mode="anchor")

    return _render(panels, label, floor, draw)


def curves(panels: Mapping[str, Series], label: str, across: str, floor: float = 0) -> bytes:
    def draw(axes: Axes, series: Series, places: list[str]) -> None:
        for name, values in series.items():
            x = [places.index(place) for place in values]
            axes.errorbar(x, [v.value for v in values.values()], _errors(values), marker="o", capsize=2, label=name)
        axes.set_xticks(range(len(places)), places)
        axes.set_xlabel(across)

    return _render(panels, label, floor, draw)


def _errors(values: Mapping[str, Measured]) -> np.ndarray:
    return np.array([(v.value - v.low, v.high - v.value) for v in values.values()]).T.clip(0)


def _render(
    panels: Mapping[str, Series], label: str, floor: float, draw: Callable[[Axes, Series, list[str]], None]
) -> bytes:
    # Without parse_math, a dollar sign in a user's file name stays text.
    with matplotlib.rc_context({"axes.prop_cycle": cycler(color=_COLOURS), "text.parse_math": False}):
        figure = Figure((max(9, 2.6 + 4.2 * len(panels)), 4.2), dpi=100, layout="constrained")
        row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, (title, series) in zip(row, panels.items(), strict=True):
            draw(axes, series, list(dict.fromkeys(place for values in series.values() for place in values)))
            axes.set(title=title, ylim=(floor, 1.02), axisbelow=True)
            axes.grid(axis="y", alpha=0.3)
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1.08), ncols=3, frameon=False)
        row[0].set_ylabel(label)
        figure.savefig(buffer := io.BytesIO(), format="png", metadata={"Software": None})
    return buffer.getvalue()
