"""The labels of ImageNet's validation photos, as its makers distribute them."""

import io
import tarfile
from pathlib import Path, PurePosixPath

from scipy.io import loadmat

from unpatch.errors import UnpatchError

_GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"
_CLASSES = "meta.mat"


def is_devkit(path: Path) -> bool:
    """Whether it is named as the archive, its unpacked folder or the list within it would be."""
    return path.is_dir() or path.name == _GROUND_TRUTH or path.name.endswith((".tar", ".tar.gz", ".tgz"))


def read_devkit(path: Path) -> list[tuple[int, str, str]]:
    """Each photo's line, name and WordNet id. The list's own numbers are in an order that no model uses."""
    try:
        files = _files(path)
        synsets = loadmat(io.BytesIO(files[_CLASSES]), simplify_cells=True)["synsets"]
        names = {int(synset["ILSVRC2012_ID"]): synset["WNID"] for synset in synsets}
        labels = [names[int(number)] for number in files[_GROUND_TRUTH].split()]
    except Exception as error:  # The readers of archives and of MATLAB files raise many types.
        raise UnpatchError(
            f"{path} is neither a table nor ImageNet's whole development kit, with {_GROUND_TRUTH} and {_CLASSES}"
        ) from error
    return [(line, f"ILSVRC2012_val_{line:08}", label) for line, label in enumerate(labels, 1)]


def _files(path: Path) -> dict[str, bytes]:
    wanted = (_GROUND_TRUTH, _CLASSES)
    if path.is_dir() or path.name == _GROUND_TRUTH:
        folder = path if path.is_dir() else path.parent
        return {name: next(folder.rglob(name)).read_bytes() for name in wanted}
    files = {}
    with tarfile.open(path) as archive:
        for member in archive:
            name = PurePosixPath(member.name).name
            if name in wanted and (file := archive.extractfile(member)):
                files[name] = file.read()
    return files
