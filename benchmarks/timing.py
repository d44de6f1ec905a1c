"""Stopwatches for functions and for whole commands."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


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


def mean_ms(work, inputs):
    """The first input is run once before, to warm up."""
    work(inputs[0])
    return 1000 * statistics.mean(seconds(work, each) for each in inputs)


def resident_mb(pid, figure="VmRSS"):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{figure}:")[1].split()[0]) // 1024


def processor_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


# A child's peak memory starts from its parent's, so a small process stands between this one and the command.
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def python(*arguments, cores=None, repeats=1):
    """A Python process's mean seconds and its peak megabytes. Linux only."""
    chosen, runs = sorted(os.sched_getaffinity(0))[:cores], []
    for _ in range(repeats):
        call = [sys.executable, "-c", _WATCHER, sys.executable, *map(str, arguments)]
        done = subprocess.run(call, capture_output=True, text=True, preexec_fn=lambda: os.sched_setaffinity(0, chosen))
        status, elapsed, peak = done.stdout.split()
        if int(status) not in (0, 1) or "Traceback" in done.stderr:
            raise RuntimeError(done.stderr)
        runs.append((float(elapsed), int(peak)))
    return statistics.mean(elapsed for elapsed, _ in runs), max(peak for _, peak in runs)


def command(*arguments, **options):
    return python("-m", "unpatch", *arguments, **options)
