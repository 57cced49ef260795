"""The smoothing spline: a knot at every distinct x."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._input.curves import Curves, Dataset
from .._kernels import kernels
from .._selection.criteria import CRITERIA
from .._selection.folds import sorted_with_folds
from .._selection.penalty import PenaltyRule
from .._spline.pieces import PieceTable, Tails
from .._typing import Floats, Indices
from .piecewise import PiecewiseSolution


class SmoothingSolution(PiecewiseSolution):
    """Smoothing splines, with the sorted rows from which their errors are found on demand."""

    def __init__(
        self, data: Dataset, rule: PenaltyRule, cv: Any, tails: Tails, n_threads: int
    ) -> None:
        data, folds = sorted_with_folds(data, cv, rule.uses_folds, n_threads)
        self.rows, knot_offsets, spare = data.curves, data.curves.distinct_offsets, data.spare
        assert knot_offsets is not None
        assert spare is not None
        knots = _pool(self.rows, knot_offsets)
        n_curves = len(knot_offsets) - 1
        self.lam, self.selection = rule.decide(
            n_curves, lambda name: kernels.SmoothingSearch(knots, CRITERIA[name], *folds, n_threads)
        )
        table = spare.reshape(-1, 4)[: knot_offsets[-1]]
        self.statistics = np.empty((n_curves, kernels.Statistic.N_STATISTICS))
        kernels.solve_smoothing(knots, self.lam, table, self.statistics, n_threads)
        self.pieces = PieceTable(knots.distinct_x, table, tails, knot_offsets)
        self.row_offsets = self.rows.offsets

    def error_polynomials(self, rows: Indices, n_threads: int) -> tuple[Floats, Indices]:
        """Sweep the data again, and keep only the pieces that are asked for."""
        slot, count = kernels.assign_slots(rows, len(self.pieces.table))
        errors = np.zeros((count, 4, 4))
        knots = _pool(self.rows, self.pieces.offsets)
        kernels.smoothing_errors(knots, self.lam, slot, errors, n_threads)
        return errors, slot

    def count_jumps(self, deriv: int) -> Indices:
        """The third derivative jumps at every inner knot."""
        return np.where(deriv == 3, np.diff(self.pieces.offsets) - 2, 0)


def _pool(rows: Curves, knot_offsets: Indices) -> kernels.Knots:
    return kernels.Knots(rows.x, rows.y, rows.w, rows.offsets, knot_offsets, rows.repeats)
