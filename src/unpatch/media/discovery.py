"""Turns files, folders and globs into a stream of paths."""

import glob
import os
from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse
from pathlib import Path

from unpatch.errors import UnpatchError
from unpatch.media.addresses import is_url, shown_name, with_streams_named
from unpatch.media.containers import ALSO_TYPESCRIPT, VIDEO_SUFFIXES, first_bytes, starts_like_a_video
from unpatch.media.decoding import starts_like_a_picture
from unpatch.media.pictures import RAW_SUFFIXES
from unpatch.media.piped import STANDARD_INPUT, read_standard_input
from unpatch.storage.writing import PARTIAL_SUFFIX

# Photos that cannot be decoded are found too: they get an error, and so are never taken for clean.
PICTURE_SUFFIXES = frozenset(
    {".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"}
    | {".jxl", ".mpo", ".pbm", ".pfm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"}
    | RAW_SUFFIXES
)
# A scan looks at these too. In a folder of photos for a study they are not among the photos.
_RARE_PICTURE_SUFFIXES = frozenset(
    {".dcm", ".dds", ".dib", ".exr", ".hdr", ".ico", ".j2c", ".jpf", ".jpx", ".jxr", ".pam", ".pcx", ".psd", ".qoi"}
    | {".ras", ".sgi"}
)

type Sources = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class FileSearch:
    """Yields each picture under the sources once, in name order.

    A file that is named outright is yielded whatever its suffix. So is a path that is missing or a folder that
    cannot be listed: reading it gives the error, and the rest of the batch goes on.

    Args:
        sources: files, folders or globs.

    Raises:
        UnpatchError: at once, if a folder or glob holds no picture.
    """

    def __init__(self, sources: Sources) -> None:
        given = [sources] if isinstance(sources, str | os.PathLike) else sources
        self.sources = [os.fspath(source) for source in given]
        for source in self.sources:
            if is_url(source):
                raise UnpatchError(f"{shown_name(source)}: only `scan` and `clean` read streams")
            if next(self._search([source]), None) is None:
                raise UnpatchError(f"{source}: no pictures found")
        self.passed_over = 0
        """How many files the latest search left out because they are not pictures."""

    def __iter__(self) -> Iterator[Path]:
        return self._search(self.sources)

    def _search(self, sources: list[str]) -> Iterator[Path]:
        self.passed_over = 0
        # Only folders, links and named files are remembered, so memory does not grow with the pictures.
        seen: set[Path] = set()
        for source in sources:
            is_glob = not os.path.lexists(source) and any(mark in source for mark in "*?[")
            # Path.glob takes no absolute pattern.
            for path in map(Path, sorted(glob.glob(source, recursive=True)) if is_glob else [source]):  # noqa: PTH207
                if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where permission is lacking)
                    yield from self._walk(path, seen)
                elif (not is_glob or self._accepts(path)) and self._is_new(path, seen):
                    yield path

    def _walk(self, folder: Path, seen: set[Path]) -> Iterator[Path]:
        real_folder = Path(os.path.realpath(folder))
        if real_folder in seen:
            return
        seen.add(real_folder)
        try:
            with os.scandir(folder) as listing:
                entries = sorted((entry.name, entry.is_symlink(), os.path.isdir(entry)) for entry in listing)  # noqa: PTH112
        except OSError:
            yield folder
            return
        for name, is_link, is_folder in entries:
            if is_folder:
                yield from self._walk(folder / name, seen)
            elif self._accepts(folder / name) and (
                self._is_new(folder / name, seen) if is_link else real_folder / name not in seen
            ):
                yield folder / name

    def _is_new(self, path: Path, seen: set[Path]) -> bool:
        real = Path(os.path.realpath(path))
        if real in seen or (real.parent in seen and self._is_wanted(real) and os.path.isfile(real)):  # noqa: PTH113
            return False
        seen.add(real)
        return True

    def _is_wanted(self, path: Path) -> bool:
        return path.suffix.lower() in PICTURE_SUFFIXES and not path.name.startswith("._")

    def _accepts(self, path: Path) -> bool:
        accepted = self._is_wanted(path)
        self.passed_over += not accepted
        return accepted


class _MediaFileSearch(FileSearch):
    """Videos too, and files whose name says nothing but whose first bytes do."""

    def _is_wanted(self, path: Path) -> bool:
        suffix = path.suffix.lower()
        if path.name.startswith("._") or suffix == PARTIAL_SUFFIX:
            return False
        if suffix in PICTURE_SUFFIXES or suffix in _RARE_PICTURE_SUFFIXES or suffix in VIDEO_SUFFIXES:
            return True
        start = first_bytes(path)
        if suffix in ALSO_TYPESCRIPT:
            return b"\0" in start
        return starts_like_a_picture(start) or starts_like_a_video(start)


class MediaSearch:
    """Standard input, pictures and videos as `FileSearch` finds them, and then the streams, which may never end."""

    def __init__(self, sources: list[str]) -> None:
        self._streams = list(with_streams_named(dict.fromkeys(filter(is_url, sources))))
        self._files = _MediaFileSearch(source for source in filterfalse(is_url, sources) if source != STANDARD_INPUT)
        self._piped = [read_standard_input()] if STANDARD_INPUT in sources else []

    @property
    def passed_over(self) -> int:
        """How many files were neither pictures nor videos."""
        return self._files.passed_over

    def __iter__(self) -> Iterator[Path | str]:
        return chain(self._piped, self._files, self._streams)


def list_pictures(sources: Sources) -> list[Path]:
    """Every picture under the sources, for jobs that must know them all before they start."""
    search = FileSearch(sources)
    paths = list(search)
    for path in paths:
        if not path.exists():
            raise UnpatchError(f"{path}: no such file or folder")
    return paths
