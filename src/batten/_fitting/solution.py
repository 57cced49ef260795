"""What every fit of one predictor leaves behind, for any number of curves."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from .._input.curves import Curves, Dataset
from .._kernels import kernels
from .._selection.result import Selection
from .._spline.pieces import PieceTable
from .._typing import Floats, Indices

FAILURES = {
    kernels.Status.TOO_FEW_X: "At least 2 distinct x are needed",
    kernels.Status.DF_TOO_LARGE: (
        "df is too large: it cannot exceed the number of distinct x, or of basis functions"
    ),
    kernels.Status.OUT_OF_RANGE: (
        "The data is out of range: the span of x must lie within 1e±50, the largest |y| and the "
        "largest weight within 1e±100, and y / span^degree within 1e±280; "
        "gaps below 1e-23 of the span cannot be interpolated"
    ),
    kernels.Status.UNDETERMINED: "There are too few distinct x to determine every coefficient",
    kernels.Status.KNOT_OUTSIDE: "Every knot must lie strictly inside the range of x",
}


class Solution(ABC):
    """Fitted curves. Results come curve by curve, at all of x or at each curve's share of it.

    `statistics` has a row for each curve and starts with the columns of ``kernels.Statistic``.
    `rows` is the data to plot, and `selection` is None if nothing was searched for.
    """

    statistics: Floats
    row_offsets: Indices
    rows: Curves
    selection: Selection | None

    @abstractmethod
    def evaluate(self, x: Floats, shares: Indices | None, deriv: int, n_threads: int) -> Floats:
        """The curves, or a derivative."""

    @abstractmethod
    def unit_errors(self, x: Floats, shares: Indices | None, deriv: int, n_threads: int) -> Floats:
        """The standard errors of `evaluate`, for σ = 1."""

    @abstractmethod
    def tube(self, deriv: int, n_threads: int) -> tuple[Floats, Floats]:
        """The length of each curve's standardised error path, and the number of its parts."""

    @abstractmethod
    def outline(self, curve: int, n_points: int) -> Floats:
        """Values of x, across the data, at which to draw a curve."""

    def has_rows_of(self, other: Solution) -> bool:
        """Whether both are fits of one curve to the same rows, as far as they remember."""
        if not len(self.n_rows) == len(other.n_rows) == 1 or self.n_rows != other.n_rows:
            return False
        weight, other_weight = (s.statistics[0, kernels.Statistic.WEIGHT] for s in (self, other))
        mine, theirs = np.sort(self.rows.y), np.sort(other.rows.y)
        sampled = min(len(mine), len(theirs)) < self.n_rows[0]
        return bool(np.isclose(weight, other_weight, atol=0)) and (
            sampled or np.array_equal(mine, theirs)
        )

    def explain_failure(self, data: Dataset) -> str:
        """Why a lone curve could not be fitted."""
        return FAILURES[kernels.Status(int(self.statistics[0, kernels.Statistic.STATUS]))]

    @property
    def n_rows(self) -> Indices:
        """Each curve's number of rows."""
        return self.row_offsets[1:] - self.row_offsets[:-1]

    @property
    def df(self) -> Floats:
        """Each curve's effective degrees of freedom."""
        return self.statistics[:, kernels.Statistic.DF]

    @property
    def root_rss(self) -> Floats:
        """The root of each curve's weighted residual sum of squares."""
        return self.statistics[:, kernels.Statistic.ROOT_RSS]

    @property
    def band_df(self) -> Floats:
        """Rows less df, or NaN where so little is left that Student's quantile is absurd."""
        left = self.n_rows - self.df
        return np.where(left >= 0.5, left, np.nan)

    @property
    def sigma(self) -> Floats:
        """Each curve's residual standard deviation, or NaN if it passes through every row."""
        left = self.n_rows - self.df
        return self.root_rss / np.sqrt(np.where(left > 1e-12 * self.n_rows, left, np.nan))

    @property
    def rmse(self) -> Floats:
        """The root of each curve's weighted mean squared residual."""
        return self.root_rss / np.sqrt(self.statistics[:, kernels.Statistic.WEIGHT])


class PiecewiseSolution(Solution):
    """Curves that are piecewise polynomials, as their errors then are too."""

    pieces: PieceTable

    @abstractmethod
    def error_polynomials(self, rows: Indices, n_threads: int) -> tuple[Floats, Indices]:
        """Polynomials whose squares sum to se², for at least the given rows of `pieces`.

        Those of row i are at ``polynomials[slot[i]]``. If all rows are asked for, slot[i] is i.
        """

    @abstractmethod
    def count_jumps(self, deriv: int) -> Indices:
        """At how many breaks each curve's derivative is discontinuous."""

    def evaluate(self, x: Floats, shares: Indices | None, deriv: int, n_threads: int) -> Floats:
        """The curves, or a derivative."""
        return self.pieces.evaluate(x, shares, deriv, n_threads)

    def unit_errors(self, x: Floats, shares: Indices | None, deriv: int, n_threads: int) -> Floats:
        """The standard errors of `evaluate`, for σ = 1."""
        row, dx, terms = self.pieces.kernel.locate(self.pieces.wrap(x), shares, n_threads)
        errors, slot = self.error_polynomials(row, n_threads)
        return kernels.error_sizes(errors, slot, row, dx, terms, deriv, n_threads)

    def tube(self, deriv: int, n_threads: int) -> tuple[Floats, Floats]:
        """The length of each curve's standardised error path, and the number of its parts."""
        errors, _ = self.error_polynomials(np.arange(len(self.pieces.table)), n_threads)
        lengths = kernels.path_lengths(self.pieces.kernel, errors, deriv)
        return lengths, np.asarray(self.count_jumps(deriv) + 1, float)

    def outline(self, curve: int, n_points: int) -> Floats:
        """An even grid, and both sides of enough breaks to show steps and crowded stretches."""
        first = self.pieces.first_break[curve]
        count = self.pieces.offsets[curve + 1] - self.pieces.offsets[curve]
        breaks = self.pieces.breaks[first : first + count]
        some = breaks[1 : -1 : 1 + count // n_points]
        grid = np.linspace(breaks[0], breaks[-1], n_points)
        return np.unique(np.concatenate([grid, some, np.nextafter(some, -np.inf)]))
