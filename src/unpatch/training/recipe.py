"""All that decides a detector, beside its pictures. The defaults made the shipped one."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from unpatch import defaults
from unpatch.progress import Progress
from unpatch.synthesis.recipe import SceneRecipe
from unpatch.synthesis.sampling import Range
from unpatch.synthesis.styles import STYLES, Style


@dataclass(frozen=True)
class VerifierRecipe:
    """The verifier's encoder, windows and heads."""

    encoder: str = "vit_base_patch14_dinov2.lvd142m"
    """One of timm's vision transformers. It stays frozen: fine-tuned on so few patches, it carries over less."""
    side: int = 112
    """Of a window, in pixels."""
    context: float = 1.15
    """A window's side, over its outline's."""
    blocks: int = 7
    """No more fit within 60 MB."""
    early_blocks: int = 3
    """After these, a window that is plainly harmless or plainly a patch leaves."""
    scene_sides: tuple[int, ...] = (160, 192, 224)
    harmless_tries: tuple[int, ...] = (1, 2, 4)
    """Of this many harmless scenes, the most suspect gives the window."""
    whole_pictures: float = 0.3
    """The share of harmless windows that come from a whole clean picture in place of scenes."""
    noisy_wholes: float = 0.2
    whole_sides: Range = (200, 480)
    least_cover: float = 0.3
    """Of a window's middle. A sliver of a patch is neither a patch nor harmless."""
    hidden: int = 160
    dropout: float = 0.3
    epochs: int = 15
    weight_decay: float = 0.1
    verified_share: float = 0.4
    """Of clean pictures."""
    smallness_slope: float = 2.0
    grain_slope: float = 2.0
    """With these two, large and noisy validation pictures raise about as many false alarms as the rest."""


@dataclass(frozen=True)
class Recipe:
    """All that decides a detector, beside its pictures."""

    bank: int = defaults.BANK_PATCHES
    """Patches to optimise."""
    steps: int = defaults.LOCALISER_STEPS
    """Of the localiser's training."""
    windows: int = defaults.VERIFIER_WINDOWS
    """Examples for the verifier. With 0 there is none."""
    seed: int = defaults.SEED
    outlines: float = 0.9
    """Examples for the outliner, for each of the verifier's."""
    false_alarm_rate: float = 0.005
    styles: dict[str, Style] = field(default_factory=STYLES.copy)
    scenes: SceneRecipe = field(default_factory=SceneRecipe)
    verifier: VerifierRecipe = field(default_factory=VerifierRecipe)


@dataclass(frozen=True)
class Run:
    """What every stage of one training is given."""

    recipe: Recipe
    work: Path
    """The folder that keeps its progress."""
    device: torch.device
    progress: Progress
