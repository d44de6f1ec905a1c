"""The paper's detection study: train on one patch, then test on it, on the others, and under noise."""

from unpatch.benchmark.cache import FeatureCache
from unpatch.benchmark.methods import make_methods
from unpatch.benchmark.pairs import save_pairs
from unpatch.benchmark.protocol import Detector, Method, Result, run_benchmark
from unpatch.benchmark.reporting import write_benchmark

__all__ = [
    "Detector",
    "FeatureCache",
    "Method",
    "Result",
    "make_methods",
    "run_benchmark",
    "save_pairs",
    "write_benchmark",
]
