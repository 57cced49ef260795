"""Fit the weights of 20 people on functions of their age, and save growth.png."""

import matplotlib.pyplot as plt
import numpy as np

import batten as bt

age = [35, 16, 22, 43, 5, 66, 20, 13, 52, 1, 39, 62, 45, 33, 8, 28, 71, 24, 18, 3]
weight = [85.19, 58.93, 64.27, 68.91, 21.27, 68.88, 60.07, 55.18, 88.08, 8.89]
weight += [82.31, 81.18, 80.76, 78.98, 37.55, 75.9, 72.39, 69.51, 62.04, 12.47]


def linear(x):
    """Give x itself."""
    return x


parabola = bt.BasisRegression(bt.FunctionBasis([np.square, linear])).fit(age, weight)
with_log = bt.BasisRegression(bt.FunctionBasis([np.square, linear, np.log])).fit(age, weight)

figure, panels = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
for fit, ax in zip([parabola, with_log], panels, strict=True):
    print(fit.summary(), end="\n\n")
    fit.plot(ax)
    ax.set(xlabel="age (years)", ylabel="weight (kg)", title=" + ".join(fit.basis_.columns_))
print(bt.anova(parabola, with_log))
figure.savefig("growth.png", dpi=110)
