"""How good the chosen λ and the bands are: ``python -m benchmarks.simulation``."""

import itertools

import numpy as np

import batten as bt

CURVES = {
    "slow wave": lambda x: np.sin(2 * np.pi * x),
    "fast wave": lambda x: np.sin(20 * x),
    "bump": lambda x: np.exp(-(((x - 0.5) / 0.08) ** 2)),
    "two bumps": lambda x: x**11 * (10 * (1 - x)) ** 6 / 5 + 1e4 * x**3 * (1 - x) ** 10,
    "sigmoid": lambda x: np.tanh(10 * (x - 0.4)),
    "growth": lambda x: np.exp(3 * x),
    "chirp": lambda x: np.sin(2 / (x + 0.15)),
}
NOISE_LEVELS = 0.1, 0.3, 1.0  # in standard deviations of the curve
CRITERIA = "auto", "gcv", "loocv", "reml", "kfold"


def samples(n, repeats):
    """x, y, the curve and its noise level, over all curves, noise levels, and even and random x."""
    rng = np.random.default_rng(n)
    for curve, noise, even, _ in itertools.product(
        CURVES.values(), NOISE_LEVELS, (True, False), range(repeats)
    ):
        x = np.linspace(0, 1, n) if even else np.sort(rng.random(n))
        sigma = noise * curve(np.linspace(0, 1, 500)).std()
        yield x, curve(x) + sigma * rng.standard_normal(n), curve, sigma


def inefficiencies(x, y, truth):
    """Each criterion's mean squared error over that of the best λ."""

    def error(**settings):
        return np.mean((bt.SmoothingSpline(**settings).fit(x, y).predict(x) - truth) ** 2)

    grid = len(x) * np.logspace(-13, 1, 29)
    centre = grid[np.argmin([error(lam=lam) for lam in grid])]
    errors = [error(criterion=criterion) for criterion in CRITERIA]
    best = min(*errors, *(error(lam=lam) for lam in centre * np.logspace(-0.5, 0.5, 21)))
    return np.array(errors) / best


def coverages(x, y, curve, sigma, rng):
    fit = bt.SmoothingSpline().fit(x, y)
    truth, slope = curve(x), (curve(x + 1e-6) - curve(x - 1e-6)) / 2e-6

    def inside(values, **settings):
        band = fit.band(x, **settings)
        return (band.lower <= values) & (values <= band.upper)

    return (
        inside(truth).mean(),
        inside(slope, deriv=1).mean(),
        inside(truth + sigma * rng.standard_normal(len(x)), kind="prediction").mean(),
        inside(truth, kind="simultaneous").all(),
    )


if __name__ == "__main__":
    print("| n |", " | ".join(CRITERIA), "|\n" + "|---" * 6 + "|")
    for n in 20, 200, 1000:
        ratios = [inefficiencies(x, y, curve(x)) for x, y, curve, _ in samples(n, 100)]
        cells = (f"{m:.2f} / {p:.1f}" for m, p in np.percentile(ratios, [50, 99], axis=0).T)
        print(f"| {n} |", " | ".join(cells), "|", flush=True)
    print("\n| n | curve | slope | new rows | whole curve |\n" + "|---" * 5 + "|")
    for n in 20, 200, 1000:
        rng = np.random.default_rng(0)
        shares = np.mean([coverages(*sample, rng) for sample in samples(n, 50)], axis=0)
        print(f"| {n} |", " | ".join(f"{share:.1%}" for share in shares), "|", flush=True)
