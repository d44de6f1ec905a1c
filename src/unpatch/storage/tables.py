"""CSV as spreadsheets save it, and as they can safely open it."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from unpatch.errors import UnpatchError
from unpatch.storage.writing import replacing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UnpatchError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError:  # Its error holds the file's bytes, which may be secret.
        raise UnpatchError(f"{path}: it is not UTF-8 text; save it as UTF-8 (in Excel, as CSV UTF-8)") from None


def read_table(path: Path, columns: Mapping[str, Sequence[str]]) -> list[tuple[int, dict[str, str]]]:
    """Each row's line number and cells. `columns` gives the headings that each wanted column may have, best first.

    The header is the first line that names them all, with a comma, semicolon or tab between.
    """
    text = read_text(path)
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=False)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        for position, (_, header) in enumerate(rows):
            headings = ["_".join(heading.lower().replace("-", " ").split()) for heading in header]
            places = {key: [headings.index(n) for n in names if n in headings] for key, names in columns.items()}
            if all(places.values()):
                return [
                    (line, {key: row[at[0]] if at[0] < len(row) else "" for key, at in places.items()})
                    for line, row in rows[position + 1 :]
                    if any(row) and row != header
                ]
    wanted = ", and ".join(" or ".join(names) for names in columns.values())
    raise UnpatchError(f"{path} has no header line with the columns {wanted}")


def as_text(cell: object) -> object:
    """Keeps a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    """Undoes `as_text`."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def csv_rows(records: Iterable[Mapping[str, object]]) -> Iterator[list[object]]:
    """One row a record, under the first record's keys. Floats keep four decimals."""
    for number, record in enumerate(records):
        if number == 0:
            yield list(record)
        yield [round(cell, 4) if isinstance(cell, float) else as_text(cell) for cell in record.values()]


def write_table(path: Path, records: Iterable[Mapping[str, object]]) -> None:
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        csv.writer(file, lineterminator="\n").writerows(csv_rows(records))
