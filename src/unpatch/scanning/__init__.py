"""Many files or frames: batches, events, resuming and evaluation."""

from unpatch.detector import Finding, Region, Scanner
from unpatch.media import Box
from unpatch.scanning.batch import Scanned, scan_files, scan_stream
from unpatch.scanning.calibration import calibrate
from unpatch.scanning.cleaning_files import CleanedFile, annotate_files, clean_files
from unpatch.scanning.evaluation import Evaluation, evaluate
from unpatch.scanning.events import find_events
from unpatch.scanning.following import Event
from unpatch.scanning.teaching import Lesson, teach

__all__ = [
    "Box",
    "CleanedFile",
    "Evaluation",
    "Event",
    "Finding",
    "Lesson",
    "Region",
    "Scanned",
    "Scanner",
    "annotate_files",
    "calibrate",
    "clean_files",
    "evaluate",
    "find_events",
    "scan_files",
    "scan_stream",
    "teach",
]
