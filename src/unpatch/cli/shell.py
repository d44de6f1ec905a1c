"""What the commands share: errors, progress, safe text and common options."""

import functools
import io
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from unpatch import defaults
from unpatch.errors import UnpatchError, naming_the_cause
from unpatch.parallel import Mapper, usable_cores
from unpatch.progress import Progress

if TYPE_CHECKING:
    from unpatch.detector import Scanner

# Exit statuses
FOUND = 1
FAILED = 2

MEGAPIXELS = defaults.MAX_PIXELS / 1e6
_LOG_EVERY = 30  # seconds

Model = Annotated[str | None, Option(metavar="FILE", help="A detector file, in place of the shipped one.")]
FalseAlarmRate = Annotated[float | None, Option(help="The share of clean pictures to flag, such as 0.01.")]
Threads = Annotated[int | None, Option(min=1, help="How many cores to use. All by default.")]
Seed = Annotated[int, Option(min=0, help="Decides everything random.")]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
ScanDevice = Annotated[str, Option(help="cpu or cuda.")]
Precision = Annotated[str, Option(help="float32, or bfloat16, which is faster where the hardware has it.")]
Patches = Annotated[
    Path | None, Option(help="A folder of patches, or ImageNet-Patch's archive. Downloaded by default.")
]
KnownPatches = Annotated[Path | None, Option(help="A folder of patches to check recall with, in place of our own.")]
AcceptLoss = Annotated[bool, Option("--accept-loss", help="Write it even if recall falls by more than five points.")]
OutDetector = Annotated[Path, Option(metavar="FILE.onnx", help="The detector file to write.")]
OutFolder = Annotated[Path, Option(metavar="DIR", help="The folder to write. The same call again resumes in it.")]
MaxMegapixels = Annotated[float, Option(min=0, help="Larger pictures are refused.")]
MaxFrames = Annotated[int, Option(min=1, help="Longer animations and multi-page files are refused.")]
_WHEN = "Reduce heavy noise in every picture, or in none. By default, in those that hold a patch."
Denoise = Annotated[bool | None, Option("--denoise/--no-denoise", help=_WHEN, show_default=False)]
FullStrength = Annotated[bool, Option("--full-strength", help="Leave no grain, for a model that noise upsets.")]
CleanCount = Annotated[int, Option(min=2, help="How many photos stay clean.")]
PatchedCount = Annotated[int, Option(min=2, help="How many other photos take each patch.")]
Cache = Annotated[Path | None, Option(metavar="DIR", help="Where features are kept. In the output folder by default.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Share the work out on a Ray cluster; 'local' starts one.")]


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Whatever goes wrong exits with 2, since 1 means that a patch was found."""

    @functools.wraps(function)
    def command(*arguments: Any, **options: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
        try:
            with _stopping_as_on_ctrl_c(), naming_the_cause():
                return function(*arguments, **options)
        except typer.Exit:
            raise
        except BrokenPipeError:  # As with `| head`. Python would complain again on its last flush.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (UnpatchError, OSError) as error:
            say(f"unpatch: {error}")
        except Exception:
            traceback.print_exc()
        raise typer.Exit(FAILED)

    return command


@contextmanager
def _stopping_as_on_ctrl_c() -> Iterator[None]:
    """SIGTERM is how Docker and systemd stop a program, and it should leave whole outputs too."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def load_scanner(
    model: str | None,
    false_alarm_rate: float | None,
    threads: int | None,
    device: str = defaults.SCAN_DEVICE,
    max_megapixels: float = MEGAPIXELS,
    max_frames: int = defaults.MAX_FRAMES,
) -> Scanner:
    """Commands give each picture one core, so they need no session for several."""
    from unpatch.detector import Scanner

    scanner = Scanner(model, false_alarm_rate, 1, device, round(max_megapixels * 1e6), max_frames)
    scanner.workers = threads or usable_cores()
    return scanner


def one_thread_for_opencv() -> None:
    """For a process that already keeps each core busy, where OpenCV's own threads would only spin."""
    import cv2

    cv2.setNumThreads(1)


def printable(text: object) -> str:
    """Spells out control characters, so that a file's name cannot steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def say(message: str) -> None:
    """A line on standard error; standard output is for results."""
    print(printable(message), file=sys.stderr)


def say_totals(totals: str, passed_over: int) -> None:
    say(totals + (f"; other files passed over: {passed_over}" if passed_over else ""))


def print_records(records: Sequence[Mapping[str, object]]) -> None:
    """An aligned table, under the first record's keys."""
    cells = [[key.upper() for key in records[0]]]
    cells += [[f"{v:.3f}" if isinstance(v, float) else printable(v) for v in record.values()] for record in records]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


@contextmanager
def progress_display() -> Iterator[Progress]:
    """A bar on a terminal, and a line every half minute in a log."""
    if not sys.stderr.isatty():
        due = time.monotonic() + _LOG_EVERY

        def log(stage: str, done: int, total: int | None) -> None:
            nonlocal due
            if time.monotonic() > due:
                due = time.monotonic() + _LOG_EVERY
                say(f"{stage}: {done}" + (f" of {total}" if total else ""))

        yield log
        return
    from rich import console, progress

    columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
    counts = progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    screen = console.Console(stderr=True, soft_wrap=True)
    with progress.Progress(
        *columns, *counts, console=screen, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        tasks: dict[str, progress.TaskID] = {}

        def show(stage: str, done: int, total: int | None) -> None:
            if stage not in tasks:
                tasks[stage] = bar.add_task(printable(stage), total=total)
            bar.update(tasks[stage], completed=done, total=total, visible=done != total)

        yield show


@contextmanager
def cluster_at(address: str | None) -> Iterator[Mapper | None]:
    if address is None:
        yield None
        return
    from unpatch.integrations.ray import ray_cluster

    with ray_cluster(address) as cluster, _stopping_as_on_ctrl_c():  # Ray sets a handler of its own.
        yield cluster
