"""ONNX graphs, run on ONNX Runtime."""

import ctypes
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import onnxruntime

from unpatch import defaults
from unpatch.errors import DamagedFileError, OutOfMemoryError, UnpatchError

type Network = Callable[[np.ndarray], np.ndarray]
"""From a batch of pictures to a graph's first output."""


class Stages(Protocol):
    """A detector's networks. Inputs beside the pictures choose the stage."""

    inputs: dict[str, np.ndarray]

    def __call__(self, pictures: np.ndarray, **others: np.ndarray) -> np.ndarray: ...


_TYPES = {"tensor(bool)": np.bool_, "tensor(uint8)": np.uint8}


class Graph:
    """A graph whose input `pictures` takes uint8 batches. It may be shared between threads, and survives a fork."""

    def __init__(self, path: Path, threads: int = 1, device: str = defaults.SCAN_DEVICE) -> None:
        self.path = path
        self.threads = threads
        self.device = device
        self._session: onnxruntime.InferenceSession | None = open_session(path, threads, device)
        self.inputs = {
            entry.name: np.zeros(entry.shape, _TYPES.get(entry.type, np.float32))
            for entry in self._session.get_inputs()
            if entry.name != "pictures" and all(isinstance(length, int) for length in entry.shape)
        }
        """The other inputs, each with the zeros that it gets unless it is given."""
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        if threads > 1:
            _WITH_THREADS.add(self)

    def __call__(self, pictures: np.ndarray, **others: np.ndarray) -> np.ndarray:
        """Of `others`, the graph gets those that it has an input for."""
        session = self._session = self._session or open_session(self.path, self.threads, self.device)
        feeds = {name: others.get(name, zeros) for name, zeros in self.inputs.items()}
        try:
            output = session.run(None, {"pictures": pictures, **feeds})[0]
        except Exception as error:  # ONNX Runtime's errors share no base class.
            if isinstance(error, MemoryError) or "alloc" in str(error).lower():
                raise OutOfMemoryError("there is not enough memory to scan the picture") from error
            raise DamagedFileError(f"{self.path} is damaged: it cannot be run ({error})") from error
        if not np.isfinite(output.sum()):
            raise DamagedFileError(f"{self.path} is damaged: its output is not a number")
        return output

    def rest(self) -> None:
        """Frees its memory until it is next called."""
        self._session = None

    def _abandon_session(self) -> None:
        """In a forked child its threads are gone, and freeing it would wait for them for ever."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        self._session = None


_WITH_THREADS: weakref.WeakSet[Graph] = weakref.WeakSet()


def _after_fork() -> None:
    for graph in _WITH_THREADS:
        graph._abandon_session()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def open_session(path: Path, threads: int, device: str = defaults.SCAN_DEVICE) -> onnxruntime.InferenceSession:
    if device not in {"cpu", "cuda"}:
        raise UnpatchError(f"unknown device {device!r}; choose cpu or cuda")
    if not path.is_file():
        raise UnpatchError(f"{path}: no such model file")
    no_cuda = UnpatchError("CUDA cannot be used: it needs an NVIDIA GPU, and onnxruntime-gpu in place of onnxruntime")
    provider = f"{device.upper()}ExecutionProvider"
    if provider not in onnxruntime.get_available_providers():
        raise no_cuda
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Plans are kept for each input size, and photos come in endless sizes.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        session = onnxruntime.InferenceSession(path, options, providers=[provider])
    except Exception as error:
        raise DamagedFileError(f"{path} is damaged, or is not an ONNX file ({error})") from error
    if provider not in session.get_providers():  # It falls back to the CPU where the driver is missing.
        raise no_cuda
    return session
