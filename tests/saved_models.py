"""A fit of every kind that a file can hold. ``python -m tests.saved_models`` saves new ones.

Files that are there are never written again, as later releases must open them as they are.
"""

import datetime as dt
from pathlib import Path

import numpy as np

import batten as bt
from batten._storage.files import FORMAT
from tests.samples import MODELS, additive_table, long_curves, messy_wave, wide_curves

FOLDER = Path(__file__).parent / "reference" / "saved"
FUNCTIONS = [np.exp, np.square]
X, Y, W = messy_wave(40)
GRID, TABLE = np.linspace(-0.1, 1.1, 7), additive_table(80)
START = np.datetime64("2024-01-01T00:00:00")
TERMS = bt.s("a", 5, by="group") + bt.te("b", "c", k=3, period=(None, 1)) + bt.factor("group")
OTHER_TERMS = bt.term("a", bt.FourierBasis(1.0, 1)) + bt.term("b", bt.NaturalBasis(df=2))
OTHER_TERMS += bt.linear("c") + bt.random("group")


def as_times(x):
    return START + np.rint(x * 86400).astype("m8[s]")


def long_fit(model):
    x, y, w, labels = long_curves([20, 25])
    return model.fit(x, y, w, by=labels)


# Each gives a fit, and the x at which to ask it.
FITS = {
    **{name: lambda model=model: (model().fit(X, Y, W), GRID) for name, model in MODELS.items()},
    "times": lambda: (
        bt.PenalizedSpline(6, period=dt.timedelta(days=1)).fit(as_times(X), Y),
        as_times(GRID),
    ),
    "functions": lambda: (
        bt.BasisRegression(bt.FunctionBasis(FUNCTIONS) + bt.StepBasis([0.5])).fit(X, Y),
        GRID,
    ),
    "folds": lambda: (bt.NaturalSpline(range(4), one_se=True).fit(X, Y), GRID),
    "robust loess": lambda: (bt.Loess(0.6, robust=True).fit(X, Y), GRID),
    "robust": lambda: (bt.SmoothingSpline(robust=True).fit(X, Y), GRID),
    "shape": lambda: (bt.PenalizedSpline(6, shape="decreasing", robust=True).fit(X, Y), GRID),
    "stream": lambda: (bt.RegressionSpline(2).partial_fit(X, Y, x_range=(0, 1)), GRID),
    "wide": lambda: (
        bt.SmoothingSpline(df=bt.PerCurve({0: 3, 1: 5})).fit(*wide_curves(20, 2)),
        GRID,
    ),
    "long": lambda: (long_fit(bt.PenalizedSpline(5, common=True)), GRID),
    "long dense": lambda: (long_fit(bt.BasisRegression(bt.PolynomialBasis())), GRID),
    "gam": lambda: (bt.GAM(TERMS).fit(TABLE, TABLE["y"]), TABLE),
    "counts": lambda: (
        bt.GAM(OTHER_TERMS, "nb").fit(TABLE, np.round(np.exp(2 * TABLE["y"]))),
        TABLE,
    ),
    "classifier": lambda: (
        bt.LogisticGAM(bt.s("a", 5, shape="decreasing")).fit(TABLE, TABLE["y"] > 0),
        TABLE,
    ),
}


def answers(fit, at):
    """What a loaded fit must give again."""
    band = fit.band(at)
    return np.concatenate([np.ravel(part) for part in (band.mean, band.upper, fit.df_, fit.rmse_)])


if __name__ == "__main__":
    for name, make in FITS.items():
        path = FOLDER / f"format{FORMAT}" / f"{name.replace(' ', '_')}.npz"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            fit, at = make()
            bt.save(fit, path)
            np.savetxt(path.with_suffix(".txt"), answers(fit, at), "%.12g")
