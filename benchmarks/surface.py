"""Every public call, and fits to awkward input: ``python -m benchmarks.surface [n ...]``."""

import sys
import tempfile
import timeit
import warnings
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
from matplotlib import pyplot

import batten as bt

from .harness import show_time

SIZES = 30, 3_000, 1_000_000


class OnOneColumn(bt.GAM):
    def fit(self, x, y, w=None):
        return super().fit({0: x}, y, w)

    def predict(self, x):
        return super().predict({0: x})

    def band(self, x):
        return super().band({0: x})


MODELS = {
    "Smoothing": bt.SmoothingSpline,
    "Penalised": bt.PenalizedSpline,
    "Regression": bt.RegressionSpline,
    "Natural": bt.NaturalSpline,
    "Polynomial": bt.PolynomialRegression,
    "Steps": bt.StepRegression,
    "Gaussians": partial(bt.BasisRegression, bt.GaussianBasis(n_centers=6)),
    "Loess": bt.Loess,
    "GAM": partial(OnOneColumn, bt.s(0)),
}


def clean(n):
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(n))
    return x, np.sin(9 * x) + 0.3 * rng.standard_normal(n)


def shuffled(x, y):
    order = np.random.default_rng(1).permutation(len(x))
    return x[order], y[order]


INPUTS = {
    "unsorted": shuffled,
    "heavily tied": lambda x, y: shuffled(np.round(20 * x), y),
    "skewed": lambda x, y: (np.exp(12 * x), y),
    "weighted": lambda x, y: (x, y, 1 + x),
    "gappy": lambda x, y: (x, np.where(np.arange(len(y)) % 10, y, np.nan)),
    "float32": lambda x, y: (x.astype(np.float32), y.astype(np.float32)),
    "strided": lambda x, y: np.column_stack([x, y]).T,
    "datetime": lambda x, y: ((x * 1e15).astype("M8[ns]"), y),
    "pandas": lambda x, y: (pd.Series(x), pd.Series(y)),
    "Polars": lambda x, y: (pl.Series(x), pl.Series(y)),
}


def calls(model, x, y, path):
    """Each call by name. One that does not apply to a model raises TypeError or ValueError."""
    fit = model().fit(x, y)
    found = {"fit": lambda: model().fit(x, y)}
    for criterion in "gcv", "loocv", "reml", "kfold":
        found[f"fit, {criterion}"] = lambda c=criterion: model(criterion=c).fit(x, y)
    saved = bt.GAM(bt.s(0)).fit({0: x}, y) if isinstance(fit, bt.GAM) else fit
    return found | {
        "predict": lambda: fit.predict(x),
        "slope": lambda: fit.predict(x, 1),
        "band": lambda: fit.band(x),
        "simultaneous band": lambda: fit.band(x, kind="simultaneous"),
        "summary": fit.summary,
        "plot": lambda: (fit.plot(), pyplot.close()),
        "save": lambda: bt.save(saved, path),
        "load": lambda: bt.load(path),
    }


def seconds(call):
    first = timeit.timeit(call, number=1)
    return (
        first
        if first > 0.5
        else min(timeit.repeat(call, number=1, repeat=min(2 + int(0.1 / first), 30)))
    )


def print_table(corner, cells):
    print(f"\n| {corner} |", " | ".join(MODELS), "|\n" + "|---" * (len(MODELS) + 1) + "|")
    for name in cells[0]:
        print(f"| {name} |", " | ".join(column[name] for column in cells), "|", flush=True)


def timed_or_blank(call):
    try:
        return show_time(seconds(call))
    except (TypeError, ValueError):
        return ""


def slowdowns(model, x, y):
    usual = seconds(lambda: model().fit(x, y))
    arguments = {name: tuple(change(x, y)) for name, change in INPUTS.items()}
    return {
        name: f"{seconds(partial(model().fit, *given)) / usual:.1f}"
        for name, given in arguments.items()
    }


if __name__ == "__main__":
    matplotlib.use("Agg")
    warnings.simplefilter("ignore", bt.BattenWarning)
    for n in map(int, sys.argv[1:] or SIZES):
        with tempfile.TemporaryDirectory() as folder:
            each = (calls(model, *clean(n), Path(folder, "fit.npz")) for model in MODELS.values())
            print_table(f"n = {n:,}", [{k: timed_or_blank(v) for k, v in c.items()} for c in each])
        print_table(f"n = {n:,}", [slowdowns(model, *clean(n)) for model in MODELS.values()])
