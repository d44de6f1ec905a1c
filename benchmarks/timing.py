"""Stopwatches for functions and for whole commands."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    job: str
    interface: str
    value: float
    unit: str
    peak_mb: int | None = None
    baseline: str = ""
    baseline_value: float | None = None


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def median_ms(work, inputs):
    """The first call warms up."""
    work(inputs[0])
    return 1000 * statistics.median(seconds(work, each) for each in inputs)


# A child's peak memory starts from its parent's, so a small process stands between this one and the command.
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def python(*arguments, cores=None, repeats=1):
    """A Python process's median seconds and its peak megabytes. Linux only."""
    chosen, runs = sorted(os.sched_getaffinity(0))[:cores], []
    for _ in range(repeats):
        call = [sys.executable, "-c", _WATCHER, sys.executable, *map(str, arguments)]
        done = subprocess.run(call, capture_output=True, text=True, preexec_fn=lambda: os.sched_setaffinity(0, chosen))
        status, elapsed, peak = done.stdout.split()
        if int(status) not in (0, 1) or "Traceback" in done.stderr:
            raise RuntimeError(done.stderr)
        runs.append((float(elapsed), int(peak)))
    return sorted(runs)[repeats // 2]


def command(*arguments, **options):
    return python("-m", "unpatch", *arguments, **options)
