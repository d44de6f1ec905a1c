"""Find adversarial patches in pictures and remove them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unpatch.errors import UnpatchError

if TYPE_CHECKING:
    from unpatch.scanning import Finding, Region, Scanner, calibrate, evaluate

__all__ = ["Finding", "Region", "Scanner", "UnpatchError", "calibrate", "evaluate"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `unpatch --help` does not wait for OpenCV and ONNX Runtime.
    if name in __all__:
        return getattr(import_module("unpatch.scanning"), name)
    raise AttributeError(f"module 'unpatch' has no attribute {name!r}")
