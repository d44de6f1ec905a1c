"""The learning rate that every network here trains with."""

import math


def learning_rate(peak: float, step: int, steps: int) -> float:
    """A short warm-up, then half a cosine."""
    return peak * min(1, (step + 1) / (0.02 * steps)) * (0.505 + 0.495 * math.cos(math.pi * step / steps))
