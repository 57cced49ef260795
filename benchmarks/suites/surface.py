import tempfile
from pathlib import Path

import matplotlib

from ..surface import INPUTS, MODELS, SIZES, calls, clean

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
