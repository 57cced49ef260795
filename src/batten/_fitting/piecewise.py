"""Fits that are piecewise polynomials."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from .._kernels import kernels
from .._spline.pieces import PieceTable
from .._typing import Floats, Indices
from .solution import Places, Solution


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

    @property
    def ends(self) -> Floats:
        """Each curve's first and last break."""
        return self.pieces.ends

    def integrate(self, low: Floats, high: Floats, n_threads: int) -> Floats:
        """Each curve in turn, between each pair of limits."""
        return self.pieces.integrate(low, high)

    def turns(self, deriv: int, n_threads: int) -> Places:
        """Where the next derivative changes sign."""
        curve, x, direction, _ = kernels.Crossings(self.pieces.kernel, deriv + 1, 0.0).found.T
        turning = direction != 0
        return Places(curve[turning].astype(np.intp), x[turning], direction[turning] < 0)

    def _edges(self, deriv: int) -> tuple[Indices, Floats]:
        """The ends, and both sides of each break if the derivative can jump."""
        curves, x = super()._edges(deriv)
        if not (self.count_jumps(deriv) > 0).any():
            return curves, x
        pieces = self.pieces
        owner = np.repeat(np.arange(len(self.statistics)), np.diff(pieces.offsets))
        breaks = np.where(self.fitted[owner], pieces.breaks, np.nan)
        before = np.maximum(np.nextafter(breaks, -np.inf), self.ends[owner, 0])
        return np.r_[curves, owner, owner], np.r_[x, breaks, before]

    def outline(self, n_points: int) -> Floats:
        """An even grid, and both sides of enough breaks to show steps and crowded stretches."""
        breaks, count = self.pieces.breaks, len(self.pieces.table)
        some = breaks[1 : -1 : 1 + count // n_points]
        grid = np.linspace(breaks[0], breaks[-1], n_points)
        return np.unique(np.concatenate([grid, some, np.nextafter(some, -np.inf)]))
