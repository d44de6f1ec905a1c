"""Randomness that depends on what a sample is, not on when or where it is made."""

import hashlib
import json

import numpy as np

type Seed = int | np.random.Generator


def rng_for(seed: int, *keys: str | int | None) -> np.random.Generator:
    """A generator of its own for each seed and keys, such as (photo, patch, noise)."""
    digest = hashlib.sha256(json.dumps([seed, *keys], default=int).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))
