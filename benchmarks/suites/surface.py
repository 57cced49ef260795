import tempfile
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
from matplotlib import pyplot

import batten as bt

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


CALLS = "fit", "predict", "slope", "band", "simultaneous band", "summary", "plot", "save", "load"


class EveryCall:
    params = list(MODELS), SIZES, [*CALLS, "fit, gcv", "fit, loocv", "fit, reml", "fit, kfold"]
    param_names = "model", "n", "call"

    def setup(self, model, n, call):
        matplotlib.use("Agg")
        self.folder = tempfile.TemporaryDirectory()
        every = calls(MODELS[model], *clean(n), Path(self.folder.name, "fit.npz"))
        self.call = every[call]
        try:
            every["save"](), self.call()
        except (TypeError, ValueError) as error:
            raise NotImplementedError from error  # which asv takes as "does not apply"

    def time_call(self, model, n, call):
        self.call()


class AwkwardInput:
    params = list(MODELS), SIZES, list(INPUTS)
    param_names = "model", "n", "input"

    def setup(self, model, n, kind):
        self.arguments = tuple(INPUTS[kind](*clean(n)))

    def time_fit(self, model, n, kind):
        MODELS[model]().fit(*self.arguments)
