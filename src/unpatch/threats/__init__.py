"""Patches and noise, put on pictures. Nothing here needs a model, and everything random takes a seed."""

from unpatch.threats.dataset import PatchDataset
from unpatch.threats.dataset_files import SavedDataset, write_dataset
from unpatch.threats.noise import NOISES, add_noise
from unpatch.threats.pasting import Pasted, paste, paste_all
from unpatch.threats.patch_sets import Patch, load_patches
from unpatch.threats.placement import Placement, paper_crop, paper_placement, random_placement
from unpatch.threats.printing import photograph, print_patch
from unpatch.threats.seeds import Seed, rng_for

__all__ = [
    "NOISES",
    "Pasted",
    "Patch",
    "PatchDataset",
    "Placement",
    "SavedDataset",
    "Seed",
    "add_noise",
    "load_patches",
    "paper_crop",
    "paper_placement",
    "paste",
    "paste_all",
    "photograph",
    "print_patch",
    "random_placement",
    "rng_for",
    "write_dataset",
]
