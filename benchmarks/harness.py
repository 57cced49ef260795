"""Timing whole public calls beside their peers."""

import importlib.util
import shutil
import subprocess
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass
class Call:
    """`run` is timed. `read` turns its result into the array whose error is measured."""

    run: Callable
    read: Callable = np.asarray
    needs: str = "numpy"
    # A slow peer may do only a share of the work, and its time is then scaled up.
    share: float = 1.0

    def available(self):
        return importlib.util.find_spec(self.needs) is not None

    def measure(self):
        with warnings.catch_warnings(action="ignore"):
            start = time.perf_counter()
            values = self.run()
            first = time.perf_counter() - start
            values = self.read(values)
            if first > 2:
                return first / self.share, values
            calls = 1 + int(0.03 / min(timeit.repeat(self.run, number=1, repeat=2)))
            times = timeit.repeat(self.run, number=calls, repeat=15 if first < 0.1 else 3)
        return float(np.median(times)) / calls / self.share, values


@dataclass
class RCall:
    """The same in R, where `data` become variables and the timed value is `fit`."""

    run: str
    read: str
    data: dict
    setup: str = ""
    share: float = 1.0

    def available(self):
        return shutil.which("Rscript") is not None

    def measure(self):
        with tempfile.TemporaryDirectory() as folder:
            lines = []
            for name, values in self.data.items():
                np.asarray(values, float).ravel("F").tofile(Path(folder, name))
                lines.append(f'{name} <- readBin("{name}", "double", {np.size(values)})')
            lines += [
                self.setup,
                "times <- c()",
                "while (sum(times[-1]) < 0.5 && sum(times) < 3) {",
                f"  start <- Sys.time(); fit <- {self.run}",
                "  times <- c(times, as.numeric(Sys.time() - start, units = 'secs'))",
                "}",
                f'writeBin(c(median(times), as.numeric({self.read})), "result")',
            ]
            Path(folder, "run.R").write_text("\n".join(lines))
            subprocess.run(["Rscript", "run.R"], cwd=folder, check=True, capture_output=True)
            result = np.fromfile(Path(folder, "result"))
        return result[0] / self.share, result[1:]


@dataclass
class Case:
    """`ours` maps n_threads to a Call. Errors are the largest distance from `truth`."""

    title: str
    ours: Callable
    truth: np.ndarray
    peers: dict = field(default_factory=dict)
    error: str = "max"

    def distance(self, values):
        miss = np.ravel(values) - np.ravel(self.truth)[: np.size(values)]
        return np.abs(miss).max() if self.error == "max" else np.sqrt(np.mean(miss**2))


def show_time(seconds):
    for unit, size in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= size or unit == "µs":
            return f"{seconds / size:.3g} {unit}"


def report(case):
    """Print one Markdown row for batten, and one for each peer that is installed."""
    one, _ = case.ours(1).measure()
    every, values = case.ours(None).measure()
    ours = f"{show_time(every)} ({show_time(one)})"
    print(f"| {case.title} | batten | {ours} | | {case.distance(values):.2g} |", flush=True)
    for name, peer in case.peers.items():
        if not peer.available():
            continue
        try:
            seconds, values = peer.measure()
        except Exception as failure:
            print(f"| | {name} | fails: {type(failure).__name__} | | |", flush=True)
            continue
        ratio = f"{seconds / every:,.1f}× ({seconds / one:,.1f}×)"
        print(f"| | {name} | {show_time(seconds)} | {ratio} | {case.distance(values):.2g} |")
