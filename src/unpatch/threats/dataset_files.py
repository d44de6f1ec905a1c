"""A dataset on disk: lossless images, masks, a manifest and a contact sheet. See docs/formats.md."""

import json
import os
from dataclasses import asdict
from functools import partial
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from unpatch.errors import UnpatchError
from unpatch.media import read_picture, write_png
from unpatch.parallel import Mapper, ordered_map
from unpatch.progress import Progress, silent
from unpatch.storage.tables import from_text, read_table, write_table
from unpatch.storage.writing import SETTINGS_FILE, claim_folder
from unpatch.threats.dataset import Dataset, Sample
from unpatch.threats.noise import NOISES
from unpatch.threats.pasting import Pasted

FORMAT_VERSION = 1
MANIFEST = "manifest.csv"
_COLUMNS = ("file", "photo", "split", "patch", "noise", "mask")


def write_dataset(
    dataset: Dataset,
    out: str | os.PathLike[str],
    workers: int | None = None,
    progress: Progress = silent,
    cluster: Mapper | None = None,
) -> None:
    """Writes a dataset's images, masks, contact sheet and, last, its manifest.

    Args:
        dataset: such as a `PatchDataset`.
        out: the folder. Images that are already there are kept, so the same call resumes.
        workers: how many cores to use. All of them if left out.
        progress: called with the stage, the units done and their total.
        cluster: what `ray_cluster` yields, to share the work out.

    Raises:
        UnpatchError: if `out` holds anything else.
    """
    folder = Path(out)
    claim_folder(folder, "dataset", FORMAT_VERSION, dataset.settings)
    patch_folders = {"": "clean"} | {name: f"patch{index}" for index, name in enumerate(dataset.patch_names)}
    by_photo = []
    for number, (_, samples) in enumerate(groupby(dataset.samples, lambda sample: sample.photo)):
        by_photo.append([(sample, _file_name(sample, number, patch_folders)) for sample in samples])

    done = 0
    mapper = cluster or partial(ordered_map, workers=workers)
    for count in mapper(partial(_write_images, dataset, folder.absolute()), by_photo):
        done += count
        progress("Writing images", done, len(dataset))
    write_png(folder / "contact-sheet.png", contact_sheet(dataset))
    rows = (
        {"file": f"images/{name}", **asdict(sample), "mask": f"masks/{name}" if sample.patch else ""}
        for entries in by_photo
        for sample, name in entries
    )
    write_table(folder / MANIFEST, rows)


def _file_name(sample: Sample, number: int, patch_folders: dict[str, str]) -> str:
    return f"{sample.split}/{patch_folders[sample.patch]}/{sample.noise or 'none'}/{number:06}.png"


def _write_images(dataset: Dataset, folder: Path, entries: list[tuple[Sample, str]]) -> int:
    for sample, name in entries:
        if not (path := folder / "images" / name).exists():
            image = dataset.render(sample)
            if sample.patch:
                write_png(folder / "masks" / name, image.mask)
            write_png(path, image.picture)
    return len(entries)


class SavedDataset(Dataset):
    """A dataset on disk.

    Args:
        folder: one that `write_dataset` wrote.

    Raises:
        UnpatchError: if it is unfinished, or of a newer format.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        try:
            self.settings = json.loads((self.folder / SETTINGS_FILE).read_bytes())
            version = self.settings.pop("format_version")
            del self.settings["kind"]
        except (OSError, KeyError, ValueError) as error:
            raise UnpatchError(f"{folder} has no readable {SETTINGS_FILE} of a dataset") from error
        if version > FORMAT_VERSION:
            raise UnpatchError(f"{folder} has the newer format {version}; upgrade unpatch")
        rows = read_table(self.folder / MANIFEST, {name: [name] for name in _COLUMNS})
        self._files = {}
        for _, row in rows:
            sample = Sample(from_text(row["photo"]), row["split"], from_text(row["patch"]), row["noise"])
            self._files[sample] = row["file"], row["mask"]
        self.samples = list(self._files)

    def render(self, sample: Sample) -> Pasted:
        """Read from its files."""
        file, mask = self._files[sample]
        picture = read_picture(self.folder / file)
        if not mask:
            return Pasted(picture, np.zeros(picture.shape[:2], bool))
        return Pasted(picture, read_picture(self.folder / mask)[..., 0] > 0)


def contact_sheet(dataset: Dataset) -> np.ndarray:
    """A column for a clean photo and for each of the first ten patches; a row for no noise and for each noise."""
    tested = [sample for sample in dataset.samples if sample.split == "test" and not sample.noise]
    columns = []
    for index, patch in enumerate(["", *dataset.patch_names[:10]]):
        photos = [sample.photo for sample in tested if sample.patch == patch]
        tiles = []
        for noise in ("", *NOISES):
            picture = dataset.render(Sample(photos[index % len(photos)], "test", patch, noise)).picture
            tile = cv2.copyMakeBorder(picture, 24, 4, 2, 2, cv2.BORDER_CONSTANT, value=(255, 255, 255))
            caption = " + ".join(filter(None, [patch or "clean", noise]))
            tiles.append(cv2.putText(tile, caption, (2, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1, cv2.LINE_AA))
        columns.append(np.vstack(tiles))
    return np.hstack(columns)
