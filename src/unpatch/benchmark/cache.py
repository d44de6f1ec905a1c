"""Features on disk, so that each image is encoded once and a killed run loses one batch at most."""

import io
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import torch

from unpatch import defaults
from unpatch.benchmark.images import content_hashes
from unpatch.media import Picture
from unpatch.models.compute import fast_precision, pick_device, to_tensor, wants_bfloat16
from unpatch.models.encoders import Encoder
from unpatch.parallel import Mapper
from unpatch.progress import Progress, silent

BATCH = 8
_CHUNK = 512  # images whose features are in memory together while scoring


class FeatureCache:
    """Features on disk, keyed by the image's content and by the encoder's weights, preprocessing and precision.

    Args:
        folder: for the files.
        device: "auto", "cpu" or "cuda".
        precision: "float32", or "bfloat16" where the hardware has it.
        progress: called with the stage, the units done and their total.
        cluster: what `ray_cluster` yields, to share the encoding out.
    """

    def __init__(
        self,
        folder: Path,
        device: str = defaults.LAB_DEVICE,
        precision: str = defaults.PRECISION,
        progress: Progress = silent,
        cluster: Mapper | None = None,
    ) -> None:
        self.folder = folder
        self.device = pick_device(device)
        self.progress = progress
        self.precision = precision if wants_bfloat16(precision, self.device) else "float32"
        self.cluster = cluster
        self.encoded = 0
        """How many images missed the cache."""

    def features(self, encoder: Encoder, pooling: str, pictures: Sequence[Picture]) -> np.ndarray:
        """A row for each picture."""
        return np.concatenate(list(self.chunks(encoder, pooling, pictures)))

    def chunks(self, encoder: Encoder, pooling: str, pictures: Sequence[Picture]) -> Iterator[np.ndarray]:
        """The features in order, a few hundred images at a time."""
        hashes = self.fill(encoder, pictures)
        with closing(self._connect(encoder)) as store:
            query = "SELECT array FROM features WHERE image = ? AND pooling = ?"
            for start in range(0, len(hashes), _CHUNK):
                rows = (store.execute(query, (image, pooling)).fetchone() for image in hashes[start : start + _CHUNK])
                yield np.stack([np.load(io.BytesIO(blob)) for (blob,) in rows], dtype=np.float32)

    def score(
        self, encoder: Encoder, pooling: str, pictures: Sequence[Picture], scorer: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """What `scorer` makes of the features, without holding them all."""
        return np.concatenate([scorer(chunk) for chunk in self.chunks(encoder, pooling, pictures)])

    def fill(self, encoder: Encoder, pictures: Sequence[Picture]) -> list[str]:
        """Encodes the pictures that are missing, and returns all their keys."""
        hashes = content_hashes(pictures)
        with closing(self._connect(encoder)) as store:
            known = {image for (image,) in store.execute("SELECT DISTINCT image FROM features")}
            missing = list({image: index for index, image in enumerate(hashes) if image not in known}.values())
            batches = list(batched(missing, BATCH))
            parts = ([pictures[index] for index in batch] for batch in batches)
            encoded = (self.cluster or map)(partial(encode, encoder, self.device, self.precision), parts)
            for done, (batch, features) in enumerate(zip(batches, encoded, strict=True)):
                rows = (
                    (hashes[index], pooling, _blob(row))
                    for pooling, values in features.items()
                    for index, row in zip(batch, values, strict=True)
                )
                with store:
                    store.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", rows)
                self.encoded += len(batch)
                self.progress(f"Encoding with {encoder.name}", done * BATCH + len(batch), len(missing))
        return hashes

    def _connect(self, encoder: Encoder) -> sqlite3.Connection:
        self.folder.mkdir(parents=True, exist_ok=True)
        store = sqlite3.connect(self.folder / f"{encoder.fingerprint[:32]}-{self.precision}.sqlite", timeout=60)
        store.executescript(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS features (image TEXT, pooling TEXT, array BLOB, UNIQUE (image, pooling));"
        )
        return store


def encode(
    encoder: Encoder, device: torch.device, precision: str, pictures: Sequence[Picture]
) -> dict[str, np.ndarray]:
    """One batch, in every pooling."""
    with torch.no_grad(), fast_precision(device, precision == "bfloat16"):
        features = encoder.to(device)(to_tensor(pictures, device))
    # NumPy has no bfloat16. Half precision is kept where an encoder chose it to save disk.
    return {name: (v if v.dtype == torch.float16 else v.float()).cpu().numpy() for name, v in features.items()}


def _blob(array: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()
