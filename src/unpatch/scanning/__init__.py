"""Many files or frames: batches, events, resuming and evaluation."""

from unpatch.detector.findings import Finding, Region
from unpatch.detector.scanner import Scanner
from unpatch.scanning.batch import Scanned, scan_files, scan_stream
from unpatch.scanning.calibration import calibrate
from unpatch.scanning.cleaning_files import CleanedFile, clean_files
from unpatch.scanning.evaluation import Evaluation, evaluate
from unpatch.scanning.events import Event, find_events

__all__ = [
    "CleanedFile",
    "Evaluation",
    "Event",
    "Finding",
    "Region",
    "Scanned",
    "Scanner",
    "calibrate",
    "clean_files",
    "evaluate",
    "find_events",
    "scan_files",
    "scan_stream",
]
