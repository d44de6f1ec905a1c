"""The one loop that makes patches, for audits and for the training bank alike."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from unpatch.attack.pasting import paste_differentiably
from unpatch.threats import Placement

Scene = tuple[Tensor, Sequence[Placement]]
"""One step's batch of pictures, and where the patch goes on each."""


def optimise(
    design: nn.Module,
    scenes: Iterable[Scene],
    loss: Callable[[Tensor], Tensor],
    *,
    steps: int,
    step_size: float,
    penalty: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """Lowers `loss(patched pictures) + penalty(patches)` with Adam, a scene a step, and returns the patches."""
    adam = torch.optim.Adam(design.parameters(), step_size, betas=(0.8, 0.99), eps=1e-12)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps, step_size / 5)
    for _, (pictures, placements) in zip(range(steps), scenes, strict=False):
        patches = design()
        total = loss(paste_differentiably(pictures, patches, placements))
        if penalty is not None:
            total = total + penalty(patches)
        adam.zero_grad()
        total.backward(inputs=list(design.parameters()))
        adam.step()
        schedule.step()
    return design().detach()


def roughness(patches: Tensor) -> Tensor:
    """Total variation: printers and cameras lose what changes from one pixel to the next."""
    return patches.diff(dim=2).abs().mean() + patches.diff(dim=3).abs().mean()
