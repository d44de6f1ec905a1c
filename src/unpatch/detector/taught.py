"""What a user has taught a detector to be harmless, as samples of the verifier's local features."""

import base64
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

_LEVELS = 24  # stored levels to a standard deviation
_SHRINKAGE = 0.3  # Few samples make some directions look steadier than they are.


@dataclass(frozen=True)
class Taught:
    samples: str = field(repr=False)
    """Rows of int8, in base 64."""
    width: int
    """Of a row."""
    radius: float
    """Features within this distance of a sample are familiar."""

    def __post_init__(self) -> None:
        if len(self.rows) < 2 or not 0 <= self.radius < np.inf:
            raise ValueError("what it was taught is incomplete")

    @classmethod
    def of(cls, rows: np.ndarray, radius: float = 0) -> "Taught":
        stored = (rows * _LEVELS).round().clip(-127, 127).astype(np.int8)
        return cls(base64.b64encode(stored.tobytes()).decode(), rows.shape[1], radius)

    @property
    def rows(self) -> np.ndarray:
        stored = np.frombuffer(base64.b64decode(self.samples, validate=True), np.int8)
        return stored.reshape(-1, self.width) / np.float32(_LEVELS)

    def distances(self, features: np.ndarray) -> np.ndarray:
        """From each row to the nearest sample. Directions in which the samples hardly differ count most."""
        mean, whitening, samples, squares = self._whitened
        points = (features.clip(-127 / _LEVELS, 127 / _LEVELS) - mean) @ whitening
        nearest = (squares - 2 * points @ samples.T).min(axis=1) + (points**2).sum(axis=1)
        return np.sqrt(nearest.clip(0) / self.width)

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
