"""Defences against patches, behind one interface: ours, and baselines written from their papers."""

from unpatch.defences.baselines import Jpeg, LocalGradientSmoothing
from unpatch.defences.guarding import MaskingGuard, Unpatch
from unpatch.defences.interface import Answer, Defence
from unpatch.defences.loading import DefenceSpec, load_defence
from unpatch.defences.patchcleanser import PatchCleanser

__all__ = [
    "Answer",
    "Defence",
    "DefenceSpec",
    "Jpeg",
    "LocalGradientSmoothing",
    "MaskingGuard",
    "PatchCleanser",
    "Unpatch",
    "load_defence",
]
