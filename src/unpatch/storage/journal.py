"""What a long job has finished, kept so that the same call again goes on from there."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from unpatch.errors import DiskFullError, UnpatchError

FORMAT_VERSION = 1


class Journal:
    """JSON values by key. Each is on disk, whole, as soon as it is put."""

    def __init__(self, store: sqlite3.Connection) -> None:
        self._store = store

    def get(self, *key: object) -> Any:
        row = self._store.execute("SELECT value FROM entries WHERE key = ?", (json.dumps(key),)).fetchone()
        return row and json.loads(row[0])

    def put(self, value: object, *key: object) -> None:
        self._store.execute("INSERT OR REPLACE INTO entries VALUES (?, ?)", (json.dumps(key), json.dumps(value)))


@contextmanager
def open_journal(
    path: Path, settings: Mapping[str, object], outdated: Callable[[dict], bool] = lambda header: False
) -> Iterator[Journal]:
    """A journal that was begun with other settings is refused, and so is any other file.

    One whose header is `outdated` keeps its entries, and takes the new settings.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    header = {"format_version": FORMAT_VERSION, **settings}
    is_new = not path.exists() or not path.stat().st_size
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as store:
            journal = Journal(store)
            if is_new:
                store.executescript("BEGIN; CREATE TABLE entries (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID")
                journal.put(header)
                store.commit()
            if isinstance(earlier := journal.get(), dict) and outdated(earlier):
                journal.put(header)
            if journal.get() != json.loads(json.dumps(header)):
                raise UnpatchError(f"{path} was made with other settings; choose another name, or delete it")
            store.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            yield journal
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise DiskFullError(f"{path}: the disk is full") from error
        raise UnpatchError(f"{path} cannot be used as a journal ({error})") from error
