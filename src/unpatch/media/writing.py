"""Outputs that are whole or absent, and that never replace an input or another run's results."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from unpatch.errors import UnpatchError

SETTINGS_FILE = "settings.json"
_PARTIAL = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{_PARTIAL}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_png(path: Path, pixels: np.ndarray) -> None:
    """Saves an RGB or RGBA picture, or a boolean mask as black and white."""
    if pixels.ndim == 2:
        stored = pixels.astype(np.uint8) * 255
    else:
        stored = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    with replacing(path) as partial:
        partial.write_bytes(cv2.imencode(".png", stored)[1])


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
        with replacing(path) as partial:
            partial.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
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
    return path.suffix == _PARTIAL or path.name in {".DS_Store", "Thumbs.db", "desktop.ini"}


class OutputNames:
    """Gives each input its own path under an output folder, mirroring the folders that it came from."""

    def __init__(self, folder: Path, sources: Iterable[str]) -> None:
        roots = [_root(source) for source in sources]
        self.folder = folder
        self.base = Path(os.path.commonpath(roots))

    def path(self, source: Path, suffix: str, frame: int | None = None) -> Path:
        """The source's whole name is kept (`a.jpg.png`), so that `a.jpg` and `a.png` get two outputs."""
        relative = _absolute(source).relative_to(self.base)
        return self.folder / (f"{relative}{suffix}" if frame is None else f"{relative}.{frame}{suffix}")


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (folds ".." away, yet keeps links as the user named them)


def _root(source: str) -> Path:
    """The deepest folder that is sure to hold all that a file, folder or glob names."""
    path = _absolute(source)
    return next(folder for folder in (path, *path.parents) if folder.is_dir())
