"""The pictures that a detector learns from, split so that validation is new to it."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from unpatch.errors import UnpatchError
from unpatch.media import read_picture, read_rgba, resize_short_side
from unpatch.parallel import ordered_map

MAX_SHORT_SIDE = 512  # The finest scale that is ever scanned.
FEWEST_PHOTOS = 8
FEWEST_SOURCES = 5  # With fewer, holding one out would cost too much of the variety.
VALIDATION_SHARE = 0.25
VALIDATION_SHARE_OF_SOURCES = 0.2


@dataclass(frozen=True)
class Entry:
    path: Path
    sha256: str
    pixels: np.ndarray
    """Mapped from a file, so that only the pictures in use take memory."""
    split: str
    """Either "training" or "validation"."""

    @property
    def source(self) -> str:
        return self.path.parent.name


def load_photos(paths: Sequence[Path], scratch: Path | None = None) -> list[Entry]:
    """Clean photos, split by content, so that a copy of a photo is never on the other side."""
    entries = _load(paths, read_picture, scratch, _a_quarter)
    if len(entries) < FEWEST_PHOTOS:
        raise UnpatchError(f"training needs at least {FEWEST_PHOTOS} different photos, and there are {len(entries)}")
    return entries


def load_harmless(paths: Sequence[Path], scratch: Path | None = None) -> list[Entry]:
    """Harmless pictures that may look like patches. A folder is a source, and whole sources are held out."""
    return _load(paths, read_picture, scratch, lambda sources: _whole_sources(sources) or _a_quarter(sources))


def load_real_patches(paths: Sequence[Path], scratch: Path | None = None) -> list[Entry]:
    """Patches with their alpha. A folder is a project, and whole projects are held out."""
    entries = _load(paths, read_rgba, scratch, _whole_sources)
    for entry in entries:
        if not entry.pixels[..., 3].any():
            raise UnpatchError(f"the patch {entry.path} is wholly transparent")
    return entries


def pixels_of(entries: Sequence[Entry], split: str) -> list[np.ndarray]:
    return [entry.pixels for entry in entries if entry.split == split]


def fingerprint_of(entries: Sequence[Entry]) -> str:
    return _digest("".join(entry.sha256 + entry.split for entry in entries).encode())


def _load(
    paths: Sequence[Path],
    read: Callable[[Path], np.ndarray],
    scratch: Path | None,
    hold_out: Callable[[dict[str, str]], set[str]],
) -> list[Entry]:
    if not paths:
        return []
    stored = {}
    with tempfile.TemporaryFile(dir=scratch) as file:
        for path, digest, pixels in ordered_map(partial(_read, read), paths):
            stored[digest] = path, file.tell(), pixels.shape
            file.write(pixels.tobytes())
        file.flush()
        mapped = np.memmap(file, np.uint8, "r")
    held_out = hold_out({digest: path.parent.name for digest, (path, _, _) in stored.items()})
    return [
        Entry(path, digest, np.ndarray(shape, np.uint8, mapped, offset), _split(digest in held_out))
        for digest, (path, offset, shape) in sorted(stored.items())
    ]


def _a_quarter(sources: dict[str, str]) -> set[str]:
    return set(sorted(sources)[: round(len(sources) * VALIDATION_SHARE)])


def _whole_sources(sources: dict[str, str]) -> set[str]:
    """The digests of a fifth of the sources, picked by a hash of their names."""
    names = sorted(set(sources.values()), key=lambda name: _digest(name.encode(errors="backslashreplace")))
    if len(names) < FEWEST_SOURCES:
        return set()
    held_out = names[: round(len(names) * VALIDATION_SHARE_OF_SOURCES)]
    return {digest for digest, name in sources.items() if name in held_out}


def _read(read: Callable[[Path], np.ndarray], path: Path) -> tuple[Path, str, np.ndarray]:
    pixels = read(path)
    if min(pixels.shape[:2]) > MAX_SHORT_SIDE:
        pixels = resize_short_side(pixels, MAX_SHORT_SIDE)
    return path, _digest(path.read_bytes()), pixels


def _split(held_out: bool) -> str:
    return "validation" if held_out else "training"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
