"""The step of descent, and the learning rate, that every network here trains with."""

import math

import torch


def learning_rate(peak: float, step: int, steps: int) -> float:
    """A short warm-up, then half a cosine."""
    return peak * min(1, (step + 1) / (0.02 * steps)) * (0.505 + 0.495 * math.cos(math.pi * step / steps))


def descend(adam: torch.optim.Optimizer, loss: torch.Tensor, rate: float, max_norm: float | None = None) -> None:
    [group] = adam.param_groups
    group["lr"] = rate
    adam.zero_grad()
    loss.backward()
    if max_norm:
        torch.nn.utils.clip_grad_norm_(group["params"], max_norm)
    adam.step()
