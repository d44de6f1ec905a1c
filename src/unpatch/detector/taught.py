"""What a user has taught a detector to be harmless, as samples of the verifier's local features."""

import base64
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

_LEVELS = 24  # stored levels to a standard deviation
_SHRINKAGE = 0.3  # Few samples make some directions look steadier than they are.
_PATCH_WEIGHT = 2


@dataclass(frozen=True)
class Taught:
    samples: str = field(repr=False)
    """Rows of int8, in base 64."""
    width: int
    """Of a row."""
    radius: float = 0
    """Features that are no stranger than this are familiar."""
    towards_patches: list[float] = field(default_factory=list, repr=False)
    """The step that best tells known patches from the samples. Going that way makes a spot stranger."""

    def __post_init__(self) -> None:
        is_finite = np.isfinite([self.radius, *self.towards_patches]).all()
        if len(self.rows) < 2 or len(self.towards_patches) != self.width or not is_finite:
            raise ValueError("what it was taught is incomplete")

    @classmethod
    def of(cls, rows: np.ndarray, patches: np.ndarray) -> Taught:
        """From the features of harmless spots, and of spots on patches."""
        stored = (rows * _LEVELS).round().clip(-127, 127).astype(np.int8)
        direction = _discriminant(rows, patches).round(6).tolist()
        return cls(base64.b64encode(stored.tobytes()).decode(), rows.shape[1], towards_patches=direction)

    @property
    def rows(self) -> np.ndarray:
        stored = np.frombuffer(base64.b64decode(self.samples, validate=True), np.int8)
        return stored.reshape(-1, self.width) / np.float32(_LEVELS)

    def strangeness(self, features: np.ndarray) -> np.ndarray:
        """Each row's distance to the nearest sample, weighted where those agree, plus its way towards patches."""
        mean, whitening, samples, squares = self._whitened
        points = (features.clip(-127 / _LEVELS, 127 / _LEVELS) - mean) @ whitening
        nearest = (squares - 2 * points @ samples.T).min(axis=1) + (points**2).sum(axis=1)
        towards_patches = _PATCH_WEIGHT * (features - mean) @ np.array(self.towards_patches, np.float32)
        return np.sqrt(nearest.clip(0) / self.width) + towards_patches

    @cached_property
    def _whitened(self) -> tuple[np.ndarray, ...]:
        rows = self.rows
        mean = rows.mean(axis=0)
        spread = rows.std(axis=0) + 1 / _LEVELS
        scaled = (rows - mean) / spread
        covariance = scaled.T @ scaled / len(rows) + _SHRINKAGE * np.eye(self.width, dtype=np.float32)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T / spread[:, None]
        samples = (rows - mean) @ whitening
        return mean, whitening, samples, (samples**2).sum(axis=1)


def _discriminant(harmless: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """Fisher's, scaled to rise by 1 from the one mean to the other."""
    spread = harmless.std(axis=0) + 1 / _LEVELS
    centred = [(rows - rows.mean(axis=0)) / spread for rows in (harmless, patches)]
    covariance = sum(rows.T @ rows / (2 * len(rows)) for rows in centred) + _SHRINKAGE * np.eye(len(spread))
    step = patches.mean(axis=0) - harmless.mean(axis=0)
    direction = np.linalg.solve(covariance, step / spread) / spread
    return direction / (direction @ step)
