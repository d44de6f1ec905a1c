"""Where each input's output goes."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from unpatch.errors import UnpatchError
from unpatch.media.addresses import is_url, shown_name
from unpatch.media.piped import STANDARD_INPUT, Piped
from unpatch.storage.writing import refuse_to_replace

_LONGEST_NAME = 255  # bytes
_ADDED = re.compile(r"(\.track\d+)?(\.\d{6})?(\.incomplete)?\.(png|tiff?|jpe?g|mkv|mp4)$")
_SHORTENED = re.compile(r"~[0-9a-f]{16}\.")


class OutputNames:
    """Gives each input its own path under an output folder, mirroring the folders that it came from.

    Args:
        folder: for the outputs.
        sources: the files, folders or globs that the inputs come from.

    Raises:
        UnpatchError: if `folder` is a file, or one of the sources.
    """

    def __init__(self, folder: str | os.PathLike[str], sources: Iterable[str | os.PathLike[str]]) -> None:
        self.folder = Path(folder)
        roots = [_root(source) for source in sources if not is_url(source) and source != STANDARD_INPUT]
        if self.folder.is_file() or (self.folder.exists() and any(map(self.folder.samefile, roots))):
            raise UnpatchError(f"{folder} is a file or holds the inputs; choose another output folder")
        self.base = Path(os.path.commonpath(roots or [Path()]))
        self._real_folder = self.folder.resolve()
        self._around_the_inputs = self.base.resolve().is_relative_to(self._real_folder)

    def path(self, source: Path | str, suffix: str = "", frame: int | None = None, track: int | None = None) -> Path:
        """The source's whole name is kept (`a.jpg.png`), so that `a.jpg` and `a.png` get two outputs."""
        if is_url(source):
            relative = Path(re.sub(r"[^\w.-]+", "_", shown_name(source)))
        elif isinstance(source, Piped):
            relative = Path("stdin")
        else:
            relative = _absolute(source).relative_to(self.base)
        ending = ("" if track is None else f".track{track}") + ("" if frame is None else f".{frame:06}")
        if ending or not relative.name.endswith(suffix):
            ending += suffix
        output = self.folder / relative.with_name(fitted_name(relative.name, ending))
        refuse_to_replace(output, [] if is_url(source) else [source])
        return output

    def holds(self, source: Path | str) -> bool:
        """Whether a search of the inputs came upon this file in the output folder."""
        if is_url(source) or isinstance(source, Piped):
            return False
        return not self._around_the_inputs and _real(source).is_relative_to(self._real_folder)

    def is_output(self, held: Path | str) -> bool:
        """Whether a file that the folder holds is named for one of the inputs."""
        relative = str(_real(held).relative_to(self._real_folder))
        names = (relative, _ADDED.sub("", relative), relative.replace(".incomplete.", "."))
        return _SHORTENED.search(relative) is not None or any(os.path.isfile(self.base / name) for name in names)  # noqa: PTH113


def fitted_name(name: str, ending: str) -> str:
    """The two joined. Where that is too long for a file system, a hash takes the place of the name's end."""
    if len(os.fsencode(name + ending)) <= _LONGEST_NAME:
        return name + ending
    ending = f"~{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}{ending}"
    return os.fsencode(name)[: _LONGEST_NAME - len(ending)].decode(errors="ignore") + ending


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises at a loop of links.


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (folds ".." away, yet keeps links as the user named them)


def _root(source: str | os.PathLike[str]) -> Path:
    """The deepest folder that is sure to hold all that a file, folder or glob names."""
    path = _absolute(source)
    return next(folder for folder in (path, *path.parents) if os.path.isdir(folder))  # noqa: PTH112
