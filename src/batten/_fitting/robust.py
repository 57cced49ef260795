"""Discounting outliers by Tukey's bisquare, for any model. Rows are in order of curve and x."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._input.curves import Curves, Dataset
from .._kernels import kernels
from .._selection.folds import for_sorted_rows, sorted_with_folds
from .._typing import Floats
from .piecewise import PiecewiseSolution

P = TypeVar("P", bound=PiecewiseSolution)

CUTOFF = 6.0  # median absolute residuals, which is about four standard deviations
DISCOUNTED_BELOW = 0.5  # the trust at which summaries and plots point a row out
LEAST_TRUST = 1e-14  # a rejected row keeps its knot, with a weight that no fit can feel
FEWEST_ROUNDS, MOST_ROUNDS = 2, 7


class Screening:
    """A start that no outlier can move, however large: each row against its neighbours' median.

    `roughness` is each curve's median distance from those, which bounds the scale of its noise.
    """

    def __init__(self, rows: Curves) -> None:
        _, self.trust, self.roughness = kernels.screen_rows(rows.y, rows.w, rows.offsets)


def bisquare(
    rows: Curves, fitted: Floats, standardised: bool, least: Floats | None = None
) -> tuple[Floats, Floats]:
    """How far each row is trusted, from 0 to 1; and each curve's robust sum of squares.

    `standardised` allows for the rows' weights, and `least` is a floor on each median residual.
    """
    return kernels.bisquare(
        rows.y, fitted, rows.w if standardised else None, rows.offsets, CUTOFF, least
    )


def fit_robustly(data: Dataset, cv: Any, solve: Callable[[Dataset, Any], P], n_threads: int) -> P:
    """Reweight and refit, λ included, until no row changes sides. `solve` also takes the ``cv``."""
    cv = for_sorted_rows(cv, data)
    data = sorted_with_folds(data, None, False, n_threads)[0]
    rows, start = data.curves, Screening(data.curves)
    trust, settled = start.trust, np.zeros(len(rows.offsets) - 1, np.bool_)
    repeats = None if rows.repeats is None else np.zeros_like(rows.repeats)
    for turn in range(MOST_ROUNDS + 1):
        y, w = kernels.discount(rows.y, rows.w, trust, rows.offsets, LEAST_TRUST)
        ranges = None if repeats is not None else kernels.clean_ranges(rows.x, y, w, n_threads)
        weighted = dataclasses.replace(rows, y=y, w=w, ranges=ranges, repeats=repeats)
        solution = solve(Dataset(weighted, data.source, None, data.spare), cv)
        fitted = solution.evaluate(rows.x, rows.offsets, 0, n_threads)
        renewed, squares = bisquare(rows, fitted, True, start.roughness / 2)
        if turn >= FEWEST_ROUNDS:
            settled |= ~kernels.changed_sides(trust, renewed, rows.offsets)
            if settled.all() or turn == MOST_ROUNDS:
                break
            renewed = np.where(np.repeat(settled, np.diff(rows.offsets)), trust, renewed)
        trust = renewed
    solution.statistics[:, kernels.Statistic.ROOT_RSS] = np.where(
        solution.fitted, np.sqrt(squares), np.nan
    )
    solution.trust, solution.shown = trust, rows
    return solution
