"""The one loop that makes patches, for audits and for the training bank alike."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn


def optimise(
    design: nn.Module, losses: Iterable[Callable[[Tensor], Tensor]], *, steps: int, step_size: float, decay: float = 5
) -> Tensor:
    """Takes a step of Adam down each loss of the patches, and returns them. The steps shrink by the factor `decay`."""
    adam = torch.optim.Adam(design.parameters(), step_size, betas=(0.8, 0.99), eps=1e-12)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps, step_size / decay)
    for _, loss in zip(range(steps), losses, strict=False):
        adam.zero_grad()
        loss(design()).backward(inputs=list(design.parameters()))
        adam.step()
        schedule.step()
    return design().detach()


def roughness(patches: Tensor) -> Tensor:
    """Total variation: printers and cameras lose what changes from one pixel to the next."""
    return patches.diff(dim=2).abs().mean() + patches.diff(dim=3).abs().mean()
