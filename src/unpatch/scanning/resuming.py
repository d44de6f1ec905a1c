"""Lets a long scan go on where it stopped."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from itertools import batched, groupby
from pathlib import Path

from unpatch.detector import Finding, Scanner
from unpatch.media.addresses import is_url
from unpatch.media.piped import Piped
from unpatch.scanning.batch import Scanned, Source
from unpatch.storage.journal import open_journal

_KEPT = ("score", "width", "height", "frame", "time", "duration", "track")
_RULES = 2  # Raised whenever a file that was called clean might no longer be.
_WINDOW = 20_000  # files looked up in the journal at a time


def scan_resumably(
    scanner: Scanner, sources: Iterable[Source], scan: Callable[[list[Source]], Iterator[Scanned]], path: Path
) -> Iterator[Scanned]:
    """The records that `scan` would give, without scanning again the files that the journal at `path` knows are clean.

    Flagged, unreadable and changed files are scanned again, so a resumed run's masks and report are whole.
    """
    detector = hashlib.sha256(scanner.path.read_bytes()).hexdigest()
    settings = {"detector": detector, "threshold": scanner.threshold, "rules": _RULES}
    with open_journal(path, settings, _has_older_rules) as journal:
        for window in batched(sources, _WINDOW):
            keys = [_identity(source) for source in window]
            known = [key and journal.get(*key) for key in keys]
            todo = [source for source, rows in zip(window, known, strict=True) if not rows]
            fresh = groupby(scan(todo), lambda record: record.source)
            for source, key, rows in zip(window, keys, known, strict=True):
                if rows:
                    yield from (Scanned(source, Finding(False, **row)) for row in rows)
                    continue
                clean: list[dict] | None = [] if key else None
                for record in next(fresh)[1]:
                    if clean is not None and (found := record.finding) and not found.patched:
                        clean.append({name: getattr(found, name) for name in _KEPT})
                    else:
                        clean = None
                    yield record
                if key and clean:
                    journal.put(clean, *key)


def _has_older_rules(header: dict) -> bool:
    """Such a journal opens, but its files are scanned again: their keys hold the rules that judged them."""
    return "detector" in header and header.get("format_version") == 1 and header.get("rules", 1) < _RULES


def _identity(source: Source) -> tuple[str, int, int, int, int] | None:
    """None for a stream, standard input, or a file that is not there."""
    if is_url(source) or isinstance(source, Piped):
        return None
    try:
        status = Path(source).stat()
    except OSError:
        return None
    return str(Path(source).absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns, _RULES
