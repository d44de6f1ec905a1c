"""Sets of patches: a folder of pictures, or ImageNet-Patch (Pintor et al. 2023, CC BY 4.0)."""

import gzip
import hashlib
import http.client
import io
import math
import os
import pickle
import urllib.request
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from unpatch.errors import UnpatchError
from unpatch.media import list_pictures, read_rgba, resize, write_png
from unpatch.storage.tables import from_text, read_table, write_table
from unpatch.storage.writing import write_bytes
from unpatch.threats.pasting import as_rgba

ARCHIVE_URL = (
    "https://raw.githubusercontent.com/pralab/ImageNet-Patch/"
    "1a8600c6aa20b640bc179cbb812b20fb5b11ae29/assets/imagenet_patch.gz"
)
ARCHIVE_SHA256 = "8652d39277ea9cb9a59025240d16b2ae399eb8f33ef5bd55076c4e23c7c99aea"
TARGETS_FILE = "targets.csv"
_ARCHIVE_LIMIT = 1 << 20  # bytes; the real one has a quarter of that


@dataclass(frozen=True, eq=False)
class Patch:
    """A patch, with its `name` and its pixels as `rgba`."""

    name: str
    rgba: np.ndarray
    target: int | None = None
    """The class that it was made to be taken for, where that is known."""

    def resized(self, long_side: int) -> Patch:
        """A copy whose longer side is `long_side` pixels."""
        height, width = (max(1, round(side * long_side / max(self.rgba.shape[:2]))) for side in self.rgba.shape[:2])
        return replace(self, rgba=resize(self.rgba, width, height))


def load_patches(source: str | os.PathLike[str] | None = None) -> list[Patch]:
    """Reads a set of patches.

    Args:
        source: a folder of pictures, one picture, or ImageNet-Patch's archive. Without it, that archive is downloaded
            once, to `~/.cache/unpatch`. A folder's `targets.csv`, with the columns file and class_index, gives the
            targets.

    Returns:
        The patches, in name order.

    Raises:
        UnpatchError: if one cannot be read or is wholly transparent, or the download fails.
    """
    path = _downloaded_archive() if source is None else Path(source)
    if path.suffix == ".gz" and path.is_file():
        return _read_archive(path)
    files = list_pictures(path)
    names = [file.relative_to(path).as_posix() if path.is_dir() else file.name for file in files]
    stems = [name.rpartition(".")[0] or name for name in names]
    patches = {
        name: Patch(stem if stems.count(stem) == 1 else name, read_rgba(file))
        for file, name, stem in zip(files, names, stems, strict=True)
    }
    for name, patch in patches.items():
        if not patch.rgba[..., 3].any():
            raise UnpatchError(f"the patch {name} is wholly transparent")
    if (table := path / TARGETS_FILE).is_file():
        for line, row in read_table(table, {"file": ["file"], "target": ["class_index"]}):
            name = from_text(row["file"])
            target = row["target"].removesuffix(".0")
            if name not in patches:
                raise UnpatchError(f"{table}, line {line}: the folder has no patch {name!r}")
            if target and not target.isdecimal():
                raise UnpatchError(f"{table}, line {line}: the class index {target!r} is not a whole number")
            patches[name] = replace(patches[name], target=int(target) if target else None)
    return list(patches.values())


def save_patches(folder: Path, patches: Sequence[Patch]) -> None:
    """Writes a folder that `load_patches` reads."""
    for patch in patches:
        write_png(folder / f"{patch.name}.png", patch.rgba)
    write_table(folder / TARGETS_FILE, ({"file": f"{p.name}.png", "class_index": p.target} for p in patches))


def fingerprint(arrays: Iterable[np.ndarray]) -> str:
    """A hash of the arrays' shapes and contents."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _downloaded_archive() -> Path:
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "unpatch" / "imagenet_patch.gz"
    if not path.exists():
        advice = f"Download {ARCHIVE_URL} yourself, and give that file as --patches"
        try:
            with urllib.request.urlopen(ARCHIVE_URL, timeout=30) as response:
                content = response.read(_ARCHIVE_LIMIT)
        except (OSError, http.client.HTTPException) as error:
            raise UnpatchError(f"ImageNet-Patch could not be downloaded ({error}). {advice}") from error
        if hashlib.sha256(content).hexdigest() != ARCHIVE_SHA256:
            raise UnpatchError(f"the download of ImageNet-Patch is incomplete or altered. {advice}")
        write_bytes(path, content)
    return path


def _read_archive(path: Path) -> list[Patch]:
    with path.open("rb") as file:
        content = file.read(_ARCHIVE_LIMIT)
    if hashlib.sha256(content).hexdigest() != ARCHIVE_SHA256:
        raise UnpatchError(f"{path} is not ImageNet-Patch's archive: its SHA-256 differs, so it is not opened")
    canvases, targets, _ = _TensorsAsArrays(io.BytesIO(gzip.decompress(content))).load()
    middles = canvases[:, :, 87:137, 87:137].transpose(0, 2, 3, 1)  # Each is 50 px, in the middle of 224.
    pixels = np.ascontiguousarray((middles * 255).round().astype(np.uint8))
    return [Patch(f"patch{i}", as_rgba(pixels[i]), int(targets[i])) for i in range(len(pixels))]


class _TensorsAsArrays(pickle.Unpickler):
    """Reads the two torch tensors of that one archive without torch."""

    def find_class(self, module: str, name: str) -> Any:
        return {"_rebuild_tensor_v2": self._tensor, "_load_from_bytes": bytes, "OrderedDict": dict}[name]

    @staticmethod
    def _tensor(storage: bytes, _offset: int, shape: tuple[int, ...], *_: object) -> np.ndarray:
        dtype = np.dtype("<f4" if b"FloatStorage" in storage[:400] else "<i8")
        return np.frombuffer(storage[-math.prod(shape) * dtype.itemsize :], dtype).reshape(shape)
