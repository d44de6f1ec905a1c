"""True classes, from a table or from class folders."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from unpatch.audit.devkit import is_devkit, read_devkit
from unpatch.errors import UnpatchError
from unpatch.models.class_names import ClassNames
from unpatch.storage.tables import from_text, read_table, read_text

_FILE_HEADINGS = "file filename file_name path filepath file_path image image_name image_id imageid photo"
_LABEL_HEADINGS = "wnid class_index label class class_id class_name category target synset predictionstring"
_COLUMNS = {"file": _FILE_HEADINGS.split(), "label": _LABEL_HEADINGS.split()}
# As in val_map.txt, or Tiny ImageNet's list.
_PLAIN_LINE = re.compile(r"(.+\.[A-Za-z]\w{1,4})\s+(\d+|n\d{8})(\s+\d+)*")
_KAGGLE_BOXES = re.compile(r"(n\d{8})( \d+){4}.*")


def read_labels(table: Path, folder: Path, photos: Sequence[Path], classes: ClassNames) -> list[int]:
    """A row may give a photo's path, or its name alone where that is unique. Rows for other photos are passed over."""
    rows: dict[str, list[tuple[tuple[str, ...], int, str]]] = defaultdict(list)
    for line, file, label in read_devkit(table) if is_devkit(table) else _rows(table, classes):
        if parts := _parts(from_text(file)):
            rows[parts[-1]].append((parts, line, label))
    labels = []
    claimed: dict[int, Path] = {}
    for photo in photos:
        own = _parts(photo.absolute().as_posix())
        named = rows.get(own[-1]) or rows.get(PurePosixPath(own[-1]).stem, [])
        if not named:
            raise UnpatchError(f"{table} has no row for {photo.relative_to(folder)}")
        # The rows that agree with the photo on the most folders, from the innermost outwards.
        depths = [_shared_depth(parts[:-1], own[:-1]) for parts, _, _ in named]
        best = [row for row, depth in zip(named, depths, strict=True) if depth == max(depths)]
        found = {_index(classes, label, f"{table}, line {line}") for _, line, label in best}
        line = best[0][1]
        if len(found) > 1:
            raise UnpatchError(f"{table} gives {photo.name} different labels, on lines {[n for _, n, _ in best]}")
        if claimed.setdefault(line, photo) != photo:
            raise UnpatchError(f"{table}, line {line} fits both {claimed[line]} and {photo}; give their paths")
        labels.append(found.pop())
    return labels


def _rows(table: Path, classes: ClassNames) -> list[tuple[int, str, str]]:
    """Each one's line, file and label."""
    lines = {number: line.strip() for number, line in enumerate(read_text(table).splitlines(), 1) if line.strip()}
    plain_lines = {number: match for number, line in lines.items() if (match := _PLAIN_LINE.fullmatch(line))}
    if lines and len(plain_lines) == len(lines):
        return [(number, match[1], match[2]) for number, match in plain_lines.items()]
    columns = _COLUMNS if classes.knows("n01440764") else _COLUMNS | {"label": _COLUMNS["label"][1:]}
    return [(line, row["file"], _KAGGLE_BOXES.sub(r"\1", row["label"])) for line, row in read_table(table, columns)]


def in_imagefolder_order(labels: list[int], count: int) -> list[int]:
    """What numbered class folders mean to a model that was trained through ImageFolder, which puts 10 before 2."""
    places = {number: place for place, number in enumerate(sorted(range(count), key=str))}
    return [places[label] for label in labels]


def folder_labels(folder: Path, photos: Sequence[Path], classes: ClassNames) -> list[int] | None:
    """From the name of each photo's class folder; None where the photos are not sorted into any."""
    paths = [photo.relative_to(folder).parts[:-1] for photo in photos]
    names = [next((part for part in parts if classes.knows(part)), parts[-1] if parts else "") for parts in paths]
    distinct = sorted(set(names))
    if len(distinct) == 1 and not classes.knows(distinct[0]):
        return None
    if "" in distinct:
        raise UnpatchError(f"{photos[names.index('')]} is in no class folder, though others are. {_ADVICE}")
    if not classes.names and len(distinct) == classes.count and not any(map(classes.knows, distinct)):
        return [distinct.index(name) for name in names]  # How torchvision's ImageFolder numbered them in training.
    indices = {name: _index(classes, name, f"the folder {name}", f". {_ADVICE}") for name in distinct}
    return [indices[name] for name in names]


_ADVICE = "Give a table as --labels, or use --no-labels if these are not class folders"


def _index(classes: ClassNames, label: str, where: str, advice: str = "") -> int:
    try:
        return classes.index(label)
    except UnpatchError as error:
        raise UnpatchError(f"{where}: {error}{advice}") from error


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", path).replace("\\", "/").casefold()).parts


def _shared_depth(one: tuple[str, ...], other: tuple[str, ...]) -> tuple[int, bool]:
    """How many folders two paths share at their ends, and whether that is all of the first."""
    pairs = enumerate(zip(one[::-1], other[::-1], strict=False))
    depth = next((index for index, (own, others) in pairs if own != others), len(one))
    return depth, depth == len(one)
