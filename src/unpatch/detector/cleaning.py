"""Fills patches and reduces heavy noise."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from unpatch.detector.denoising import denoise, denoiser_for, is_noisy
from unpatch.detector.filling import fill
from unpatch.detector.findings import Finding
from unpatch.detector.session import Network
from unpatch.errors import UnpatchError
from unpatch.media import Picture


@dataclass(frozen=True)
class Denoising:
    """When cleaning reduces heavy noise, and how far."""

    denoise: bool | None = None
    """True for every noisy picture, False for none, and None for those that hold a patch."""
    full_strength: bool = False
    """Leaves no grain. That helps a model that noise upsets, and harms one that copes with it."""

    def __post_init__(self) -> None:
        if self.denoise not in (True, False, None):
            raise UnpatchError(f"denoise must be True, False or None, not {self.denoise!r}")

    def __str__(self) -> str:
        strength = "at full strength" if self.full_strength else "gently"
        if self.denoise is None:
            return f"noise reduced {strength}, in pictures with a patch"
        return f"noise reduced {strength}, in every noisy picture" if self.denoise else "noise left as it is"

    def applies_to(self, picture: Picture, finding: Finding) -> bool:
        wanted = finding.patched if self.denoise is None else self.denoise
        return wanted and is_noisy(picture, finding.mask if finding.patched else None)


@dataclass(frozen=True)
class Cleaned:
    """A picture, and what cleaning did to it."""

    picture: Picture
    filled: int
    """How many regions were filled."""
    denoised: bool

    @property
    def changed(self) -> bool:
        return self.denoised or self.filled > 0


def clean_picture(picture: Picture, finding: Finding, denoising: Denoising, load: Callable[[Path], Network]) -> Cleaned:
    """`load` opens a denoiser's file. It is called only for a noisy picture."""
    denoised = denoising.applies_to(picture, finding)
    if denoised:
        denoiser = denoiser_for(picture)
        strength = 1 if denoising.full_strength else denoiser.gentle_strength
        cleaned = denoise(picture, load(denoiser.path), strength)
    else:
        cleaned = picture.copy()
    if finding.regions:
        fill(cleaned, finding, grainy=denoised)
    return Cleaned(cleaned, len(finding.regions), denoised)
