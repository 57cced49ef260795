import numpy as np

import batten as bt

from .smoothing import noisy_wave

MODELS = {
    "given knots": lambda: bt.RegressionSpline(knots=np.linspace(0.1, 0.9, 9)),
    "placed knots": lambda: bt.NaturalSpline(9),
    "chosen knots": bt.RegressionSpline,
    "10-fold search": lambda: bt.RegressionSpline(range(1, 21), cv=10),
    "polynomial": lambda: bt.PolynomialRegression(5),
    "steps": bt.StepRegression,
    "penalised": bt.PenalizedSpline,
    "functions": lambda: bt.BasisRegression(bt.FunctionBasis([np.square, np.sqrt])),
}


class Fit:
    params = list(MODELS), (100, 10_000, 1_000_000), ("sorted", "shuffled")
    param_names = "model", "n", "order"

    def setup(self, model, n, order):
        rows = np.random.default_rng(1).permutation(n) if order == "shuffled" else np.arange(n)
        self.x, self.y = (column[rows] for column in noisy_wave(n))

    def time_fit(self, model, n, order):
        MODELS[model]().fit(self.x, self.y)


class Large:
    def setup(self):
        self.x, self.y = noisy_wave(1_000_000)
        self.basis = bt.BSplineBasis(n_knots=100).fit(self.x)
        self.basis.transform([0.5], sparse=True)

    def time_sparse_design(self):
        self.basis.transform(self.x, sparse=True)

    def time_interpolate(self):
        bt.interpolate(self.x, self.y)

    def peakmem_given_knots(self):
        MODELS["given knots"]().fit(self.x, self.y)
