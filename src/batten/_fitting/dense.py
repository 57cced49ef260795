"""Least squares on any basis, by LAPACK's QR of a block of rows at a time."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

import numpy as np

from .._bases.basis import MAX_DENSE_COLUMNS, Basis
from .._errors import BattenWarning
from .._input.columns import refuse_first
from .._input.curves import Dataset
from .._input.parameters import check_integer
from .._spline.pieces import Tails
from .._typing import Floats, Indices
from .solution import Solution

_BLOCK_ENTRIES = 1 << 16


def _triangle(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


class DenseSolution(Solution):
    """One curve: `level` plus the basis's columns, less their `centres`, times `weights`.

    Its error is σ times [1, centred columns] times `error_factor` times standard normals.
    """

    def __init__(self, data: Dataset, basis: Basis, tails: Tails) -> None:
        rows, self.basis, self.tails, self.selection = data.curves, basis, tails, None
        self.rows, self.row_offsets = rows.sample(), rows.offsets
        self.ends = rows.x.min(), rows.x.max()
        names = basis._names()
        self.width = check_integer(len(names), "A dense basis's columns", 0, MAX_DENSE_COLUMNS)
        triangle = self._factor(data)

        # A column is redundant if what is left of it is rounding, in it or in the centring.
        sizes = np.linalg.norm(triangle[:, :-1], axis=0)
        noise = 1e-11 * sizes + 1e-14 * abs(triangle[0, 0]) * np.abs(np.r_[0, self.centres])
        kept = [j for j in range(self.width + 1) if j != 1 or not basis._spans_constant]
        redundant = []
        while True:
            reduced = _triangle(triangle[:, [*kept, -1]])
            weak = np.flatnonzero(np.abs(reduced.diagonal()[:-1]) <= noise[kept])
            if len(weak) == 0:
                break
            redundant.append(names[kept.pop(weak[0]) - 1])
        if redundant:
            warnings.warn(
                f"On these x, {', '.join(map(repr, redundant))} can be made from the constant and "
                "the basis functions before, and so get the coefficient 0",
                BattenWarning,
                stacklevel=4,
            )
        self.error_factor = np.zeros((self.width + 1, len(kept)))
        self.error_factor[kept] = np.linalg.inv(reduced[:-1, :-1])
        self.weights = np.zeros(self.width + 1)
        self.weights[kept] = np.linalg.solve(reduced[:-1, :-1], reduced[:-1, -1])
        self.statistics = np.array([[0, len(kept), abs(reduced[-1, -1]), triangle[0, 0] ** 2]])

    def _blocks(self, count: int) -> Iterator[slice]:
        size = max(_BLOCK_ENTRIES // (self.width + 2), 4 * self.width)
        return (slice(start, start + size) for start in range(0, count, size))

    def _factor(self, data: Dataset) -> Floats:
        """R of the weighted rows [1, centred columns, y - level]."""
        rows = data.curves
        numbers = np.arange(len(rows.x)) if data.kept is None else np.flatnonzero(data.kept)
        triangle = np.zeros((self.width + 2, self.width + 2))
        for block in self._blocks(len(rows.x)):
            design = self.basis._checked_design(rows.x[block], 0, numbers[block])
            if block.start == 0:
                self.centres, self.level = design.mean(axis=0), rows.y[0]
            stack = np.empty((len(triangle) + len(design), len(triangle)), order="F")
            stack[: len(triangle)], new = triangle, stack[len(triangle) :]
            new[:, 0], new[:, 1:-1], new[:, -1] = (
                1,
                design - self.centres,
                rows.y[block] - self.level,
            )
            if rows.w is not None:
                new *= np.sqrt(rows.w[block, None])
            triangle = _triangle(stack)
        return triangle

    @property
    def coefficients(self) -> Floats:
        """The intercept, and then the coefficient of each column as the basis gives it."""
        slopes = self.weights[1:]
        intercept = self.level + self.weights[0] - self.centres @ slopes
        if self.basis._spans_constant:
            return np.concatenate([[0], slopes + intercept])
        return np.concatenate([[intercept], slopes])

    def _times(self, matrix: Floats, x: Floats, deriv: int, lengths: bool = False) -> Floats:
        """Rows of the design, tails included, times a matrix; or the length of each such row."""
        refuse_first(np.isinf(x), x, "x", "must be finite")
        outside = (x < self.ends[0]) | (x > self.ends[1])
        if self.tails.rule == "raise":
            refuse_first(outside, x, "x", "must lie within the data when extrapolate='raise'")
        at = x if self.tails.rule == "extend" else np.clip(x, *self.ends)
        out = np.empty(len(x) if lengths else (len(x), *matrix.shape[1:]))
        for block in self._blocks(len(x)):
            numbers, beyond = np.arange(*block.indices(len(x))), outside[block]
            design = self.basis._checked_design(at[block], deriv, numbers)
            if self.tails.rule == "linear" and deriv == 0 and beyond.any():
                slopes = self.basis._checked_design(at[block][beyond], 1, numbers[beyond])
                design[beyond] += slopes * (x - at)[block][beyond, None]
            if deriv >= self.tails.terms:
                design[beyond] = np.nan if self.tails.terms < 0 else 0
            rows = (
                design @ matrix[1:] if deriv else (design - self.centres) @ matrix[1:] + matrix[0]
            )
            out[block] = np.sqrt(np.einsum("ij,ij->i", rows, rows)) if lengths else rows
        return out

    def evaluate(self, x: Floats, shares: Indices | None, deriv: int, n_threads: int) -> Floats:
        """The curve, or a derivative."""
        return self._times(self.weights, x, deriv) + (0 if deriv else self.level)

    def unit_errors(self, x: Floats, shares: Indices | None, deriv: int, n_threads: int) -> Floats:
        """The standard errors of `evaluate`, for σ = 1."""
        return self._times(self.error_factor, x, deriv, lengths=True)

    def tube(self, deriv: int, n_threads: int) -> tuple[Floats, Floats]:
        """The path's length along a fine grid, which takes in any jumps."""
        path = self._times(self.error_factor, self.outline(0, 500 + 10 * self.width), deriv)
        path = path[path.any(axis=1)]
        path /= np.linalg.norm(path, axis=1, keepdims=True)
        cosines = np.abs(np.einsum("ij,ij->i", path[1:], path[:-1]))
        return np.arccos(np.minimum(cosines, 1)).sum(keepdims=True), np.ones(1)

    def outline(self, curve: int, n_points: int) -> Floats:
        """An even grid."""
        return np.linspace(*self.ends, n_points)
