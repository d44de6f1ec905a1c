"""One picture: finding its patches with a detector file, and cleaning it."""

from unpatch.detector.cleaning import Cleaned, Denoising
from unpatch.detector.findings import Finding, Region
from unpatch.detector.scanner import Scanner

__all__ = ["Cleaned", "Denoising", "Finding", "Region", "Scanner"]
