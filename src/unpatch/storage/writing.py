"""Outputs that are whole or absent, and that never replace an input or another run's results."""

import filecmp
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from unpatch.errors import UnpatchError, naming_the_cause

SETTINGS_FILE = "settings.json"
PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` only if the block ends well.

    Without `overwrite`, a file that is already there is never touched, and is an error unless it is the same.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    with ExitStack() as stack, naming_the_cause():
        path.parent.mkdir(parents=True, exist_ok=True)
        stack.callback(partial.unlink, missing_ok=True)
        yield partial
        if overwrite or not path.exists():
            partial.replace(path)
        elif not filecmp.cmp(partial, path, shallow=False):
            raise UnpatchError(f"{path} is already there, with other content; choose another output folder")


def write_bytes(path: Path, content: bytes, overwrite: bool = True) -> None:
    with replacing(path, overwrite) as partial:
        partial.write_bytes(content)


def write_array(path: Path, array: np.ndarray) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        np.save(file, array)


def refuse_to_replace(output: Path, inputs: Iterable[str | os.PathLike[str]]) -> None:
    if output.is_dir():
        raise UnpatchError(f"{output} is a folder; give a file name")
    if output.exists() and any(Path(path).exists() and output.samefile(path) for path in inputs):
        raise UnpatchError(f"{output} is one of the inputs; choose another name for the output")


def claim_folder(folder: Path, kind: str, version: int, settings: Mapping[str, object]) -> None:
    """Makes `folder` the home of one resumable job. The same job may come back to it; any other is refused."""
    record = json.loads(json.dumps({"kind": kind, "format_version": version, **settings}))
    path = folder / SETTINGS_FILE
    if not path.exists():
        if folder.exists() and (folder.is_file() or any(not _is_litter(entry) for entry in folder.iterdir())):
            raise UnpatchError(f"{folder} already holds other files; choose a new or empty folder")
        write_bytes(path, f"{json.dumps(record, indent=2)}\n".encode())
        return
    try:
        earlier = dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise UnpatchError(f"{path} is damaged ({error}); choose another folder") from error
    if changed := sorted(key for key in record.keys() | earlier.keys() if record.get(key) != earlier.get(key)):
        raise UnpatchError(
            f"{folder} holds results made with other settings ({', '.join(changed)}); choose another folder"
        )


def _is_litter(path: Path) -> bool:
    return path.suffix == PARTIAL_SUFFIX or path.name in {".DS_Store", "Thumbs.db", "desktop.ini"}
