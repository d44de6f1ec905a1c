"""Find adversarial patches in pictures and remove them."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from unpatch.errors import (
    DamagedFileError,
    DiskFullError,
    OutOfMemoryError,
    RecallLossError,
    TooLargeError,
    UnpatchError,
    UnsupportedFileError,
)

if TYPE_CHECKING:
    from unpatch.scanning import Box, Finding, Region, Scanner, calibrate, evaluate, teach

# ONNX Runtime's official builds report to Microsoft unless this is set before they load. Scanning is offline.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "Box",
    "DamagedFileError",
    "DiskFullError",
    "Finding",
    "OutOfMemoryError",
    "RecallLossError",
    "Region",
    "Scanner",
    "TooLargeError",
    "UnpatchError",
    "UnsupportedFileError",
    "calibrate",
    "evaluate",
    "teach",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `unpatch --help` does not wait for OpenCV and ONNX Runtime.
    if name in __all__:
        return getattr(import_module("unpatch.scanning"), name)
    raise AttributeError(f"module 'unpatch' has no attribute {name!r}")
