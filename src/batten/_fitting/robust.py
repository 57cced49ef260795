"""Discounting outliers by Tukey's bisquare, for any model. Rows are in order of curve and x."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from .._input.curves import Curves, Dataset
from .._input.per_curve import OwnValues
from .._kernels import kernels
from .._selection.folds import Folds, for_sorted_rows, sorted_with_folds
from .._selection.penalty import PenaltyRule
from .._typing import Floats
from .piecewise import PiecewiseSolution

P = TypeVar("P", bound=PiecewiseSolution)

CUTOFF = 6.0  # median absolute residuals, which is about four standard deviations
DISCOUNTED_BELOW = 0.5  # the trust at which summaries and plots point a row out
LEAST_TRUST = 1e-14  # a rejected row keeps its knot, with a weight that no fit can feel
MOST_ROUNDS = 6


class Screening:
    """A start that no outlier can move, however large: each row against its neighbours' median.

    `roughness` is each curve's median distance from those, which bounds the scale of its noise.
    """

    def __init__(self, rows: Curves) -> None:
        tied = rows.distinct_offsets is None or rows.distinct_offsets[-1] < len(rows.x)
        order = kernels.mixed_order(rows.x, rows.y, rows.offsets) if tied else slice(None)
        y, w = rows.y[order], None if rows.w is None else rows.w[order]
        medians, trust, self.roughness = kernels.screen_rows(y, w, rows.offsets)
        # An outlier can hide among others, so the rows that passed are screened among themselves.
        if len(passed := np.flatnonzero(trust > 0)) < len(y):
            offsets, w = np.searchsorted(passed, rows.offsets), None if w is None else w[passed]
            trust[passed] = kernels.screen_rows(y[passed], w, offsets)[1]
        self.trust, self.medians = trust, medians
        if tied:
            self.trust[order], self.medians[order] = trust.copy(), medians.copy()


def bisquare(rows: Curves, fitted: Floats, start: Screening | None) -> tuple[Floats, Floats]:
    """How far each row is trusted, from 0 to 1; and each curve's robust sum of squares.

    After a screening, the rows' weights, their roughness and stretches of greater noise are allowed
    for. Without one, the rule is R's.
    """
    w, least, medians = (rows.w, start.roughness / 2, start.medians) if start else (None,) * 3
    return kernels.bisquare(rows.x, rows.y, fitted, w, rows.offsets, CUTOFF, least, medians)


def fit_robustly(
    data: Dataset,
    rule: PenaltyRule,
    cv: Any,
    solve: Callable[[Dataset, PenaltyRule, Any], P],
    n_threads: int,
) -> P:
    """Fit the rows that are not outliers, λ included, until they stay the same; and then reweight.

    λ is never chosen with the bisquare's own weights, which would favour the fit that gave them.
    """
    cv = for_sorted_rows(cv, data)
    data = sorted_with_folds(data, None, False, n_threads)[0]
    rows, start = data.curves, Screening(data.curves)
    kept, settled = start.trust, np.zeros(len(rows.offsets) - 1, np.bool_)

    def reweigh(solution: P) -> tuple[Floats, Floats]:
        return bisquare(rows, solution.evaluate(rows.x, rows.offsets, 0, n_threads), start)

    for _ in range(MOST_ROUNDS):
        some, folds = _without_rejected(data, kept, cv, n_threads)
        chosen = solve(some, rule, folds)
        trust = reweigh(chosen)[0]
        settled |= ~kernels.changed_sides(kept, trust, rows.offsets)
        if settled.all():
            break
        kept = np.where(np.repeat(settled, np.diff(rows.offsets)), kept, trust > 0)
    if chosen.selection is not None:
        rule = PenaltyRule("lam", OwnValues(cast(Any, chosen).lam), rule.criterion)
    solution = solve(_weighted(data, trust, n_threads), rule, None)
    root_rss = np.where(solution.fitted, np.sqrt(reweigh(solution)[1]), np.nan)
    solution.statistics[:, kernels.Statistic.ROOT_RSS] = root_rss
    weight = solution.statistics[:, kernels.Statistic.WEIGHT]
    filled = np.flatnonzero(np.diff(rows.offsets))
    weight[filled] = (
        np.diff(rows.offsets)[filled]
        if rows.w is None
        else np.add.reduceat(rows.w, rows.offsets[filled])
    )  # as that RSS stands for all rows
    solution.trust, solution.shown, solution.selection = trust, rows, chosen.selection
    return solution


def _weighted(data: Dataset, trust: Floats, n_threads: int) -> Dataset:
    rows = data.curves
    y, w = kernels.discount(rows.y, rows.w, trust, rows.offsets, LEAST_TRUST)
    repeats = None if rows.repeats is None else np.zeros_like(rows.repeats)
    ranges = None if repeats is not None else kernels.clean_ranges(rows.x, y, w, n_threads)
    return Dataset(
        dataclasses.replace(rows, y=y, w=w, ranges=ranges, repeats=repeats),
        data.source,
        None,
        data.spare,
    )


def _without_rejected(data: Dataset, kept: Floats, cv: Any, n_threads: int) -> tuple[Dataset, Any]:
    """Criteria count rows, so rejected ones must go. A curve's ends stay, to hold its range."""
    weighted, offsets = _weighted(data, kept, n_threads), data.curves.offsets
    rows, stays, filled = weighted.curves, kept > 0, np.diff(offsets) > 0
    if stays.all():
        return weighted, cv
    first, last, places = offsets[:-1][filled], offsets[1:][filled] - 1, np.flatnonzero(stays)
    stays[first] |= rows.x[places.take(places.searchsorted(first), mode="clip")] != rows.x[first]
    stays[last] |= rows.x[places[places.searchsorted(last, "right") - 1]] != rows.x[last]
    assert rows.w is not None
    places = np.flatnonzero(stays)
    fewer = Curves(
        rows.x[places],
        rows.y[places],
        rows.w[places],
        np.searchsorted(places, offsets),
        rows.ranges,
    )
    return Dataset(fewer, data.source, None), cv.of_rows(places) if isinstance(cv, Folds) else cv
