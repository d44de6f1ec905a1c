"""Where each input's output goes."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from unpatch.errors import UnpatchError
from unpatch.media.video import is_url, shown_name
from unpatch.storage.writing import refuse_to_replace


class OutputNames:
    """Gives each input its own path under an output folder, mirroring the folders that it came from."""

    def __init__(self, folder: Path, sources: Iterable[str]) -> None:
        roots = [_root(source) for source in sources if not is_url(source)]
        if folder.is_file() or (folder.exists() and any(folder.samefile(root) for root in roots)):
            raise UnpatchError(f"{folder} is a file or holds the inputs; choose another output folder")
        self.folder, self.base = folder, Path(os.path.commonpath(roots or [Path()]))

    def path(self, source: Path | str, suffix: str, frame: int | None = None) -> Path:
        """The source's whole name is kept (`a.jpg.png`), so that `a.jpg` and `a.png` get two outputs."""
        relative = (
            re.sub(r"[^\w.-]+", "_", shown_name(source))[:200]
            if is_url(source)
            else _absolute(source).relative_to(self.base)
        )
        name = f"{relative}" if frame is None else f"{relative}.{frame:06}"
        output = self.folder / (name if name.endswith(suffix) else name + suffix)
        refuse_to_replace(output, [source])
        return output


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (folds ".." away, yet keeps links as the user named them)


def _root(source: str) -> Path:
    """The deepest folder that is sure to hold all that a file, folder or glob names."""
    path = _absolute(source)
    return next(folder for folder in (path, *path.parents) if folder.is_dir())
