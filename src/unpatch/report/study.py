"""A study's tables, plots and examples, as one HTML page and as Markdown, LaTeX and PNG files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from unpatch.media import Picture
from unpatch.report.pages import write_page
from unpatch.storage.writing import write_bytes

NOT_MEASURED = "not measured"


class Measured(Protocol):
    @property
    def value(self) -> float: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...


@dataclass(frozen=True)
class Cell:
    text: str
    asides: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    note: str = ""


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    png: bytes
    note: str = ""


@dataclass(frozen=True)
class Gallery:
    title: str
    examples: Sequence[tuple[Picture, str]]
    note: str = ""


type Part = Table | Plot | Gallery


def figure_cell(
    measured: Measured | None, paper: float | None = None, *, percent: bool = False, interval: bool = True
) -> Cell:
    """A value with its interval, and the paper's value (in the same unit as is shown) beside it."""
    beside = () if paper is None else (f"paper {paper:.{1 if percent else 2}f}",)
    if measured is None:
        return Cell(NOT_MEASURED, beside)
    figures = (measured.value, measured.low, measured.high)
    value, low, high = (f"{100 * figure:.1f}" if percent else f"{figure:.3f}" for figure in figures)
    return Cell(value, ((f"{low} to {high}",) if interval else ()) + beside)


def write_study(path: Path, title: str, summary: Sequence[str], parts: Sequence[Part]) -> None:
    write_page(path, "study.html", title=title, summary=summary, parts=parts)


def write_parts(folder: Path, parts: Sequence[Part]) -> None:
    """`tables.md` with every table, a LaTeX file for each, and a PNG for each plot."""
    tables = [part for part in parts if isinstance(part, Table)]
    write_bytes(folder / "tables.md", "\n".join(map(markdown, tables)).encode())
    for part in parts:
        if isinstance(part, Table):
            write_bytes(folder / "latex" / f"{part.name}.tex", latex(part).encode())
        elif isinstance(part, Plot):
            write_bytes(folder / "figures" / f"{part.name}.png", part.png)


def markdown(table: Table) -> str:
    def line(cells: Sequence[str | Cell]) -> str:
        return "| " + " | ".join(re.sub(r"([\\`*|<\[])", r"\\\1", _flat(cell)) for cell in cells) + " |"

    lines = [line(table.header), "|---" * len(table.header) + "|", *map(line, table.rows)]
    return "\n\n".join(filter(None, [f"## {table.title}", table.note, "\n".join(lines)])) + "\n"


def latex(table: Table) -> str:
    """Needs the packages booktabs and graphicx."""

    def line(cells: Sequence[str | Cell]) -> str:
        return " & ".join(_latex_text(_flat(cell)) for cell in cells) + r" \\"

    lines = [
        r"\begin{table*}\centering",
        rf"\caption{{{_latex_text(f'{table.title}. {table.note}'.strip())}}}",
        rf"\resizebox{{\linewidth}}{{!}}{{\begin{{tabular}}{{{'l' * len(table.header)}}}\toprule",
        line(table.header) + r" \midrule",
        *map(line, table.rows),
        r"\bottomrule\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _flat(cell: str | Cell) -> str:
    text = cell if isinstance(cell, str) else f"{cell.text} ({'; '.join(cell.asides)})" if cell.asides else cell.text
    return " ".join(text.split())


def _latex_text(text: str) -> str:
    named = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless", ">": "textgreater"}
    return re.sub(r"[\\~^<>&%$#_{}]", lambda m: rf"\{named[m[0]]}{{}}" if m[0] in named else rf"\{m[0]}", text)
