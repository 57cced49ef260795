"""The rows of a fit: checked, with the missing ones left out."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .._kernels import kernels
from .._typing import Data, Flags, Floats, Indices
from .columns import as_vector, column_name, read_numbers, read_predictor, refuse_first
from .times import Clock

MOST_PLOTTED_ROWS = 20_000


@dataclass(slots=True)
class Curves:
    """Finite rows with positive weights. Curve j has rows ``offsets[j]:offsets[j + 1]``.

    The arrays may be the caller's own: never write to them, and copy what must be kept.
    """

    x: Floats
    y: Floats
    w: Floats | None
    offsets: Indices
    ranges: tuple[float, ...] | None = None  # of a lone curve's x, y and w, if they are known

    def ordered_x(self) -> Floats:
        """Each curve's x in order. The rows of a batch are sorted already."""
        ordered = len(self.offsets) > 2 or kernels.ascends(self.x)
        return self.x if ordered else np.sort(self.x)

    def sample(self) -> Curves:
        """Rows to keep for plots: a copy of a bounded share of one curve, or all of a batch."""
        if len(self.offsets) > 2:
            return self
        step = 1 + (len(self.x) - 1) // MOST_PLOTTED_ROWS
        x, y = (self.x, self.y) if step == 1 else (self.x[::step], self.y[::step])
        return Curves(x.copy(), y.copy(), None, _one_curve(len(x)))

    def sorted(self, n_threads: int) -> tuple[Curves, Indices, Floats]:
        """A copy with each curve in order of x, and offsets that count its distinct x.

        The sort's scratch, four doubles a row, is returned for reuse. All of it is one block,
        because fresh pages from the system can cost more than the fit that fills them.
        """
        size = len(self.x)
        memory = np.empty((6 if self.w is None else 7, size))
        x, y, w = memory[4], memory[5], None if self.w is None else memory[6]
        scratch, distinct_offsets = memory[:4].ravel(), np.zeros(len(self.offsets), np.intp)
        kernels.sort_curves(
            self.x, self.y, self.w, self.offsets, x, y, w, distinct_offsets, scratch, n_threads
        )
        return Curves(x, y, w, self.offsets), distinct_offsets, scratch


@dataclass(slots=True)
class Source:
    """What a fit remembers about where its rows came from."""

    x_name: str
    y_name: str
    clock: Clock | None
    n_missing: int


@dataclass(slots=True)
class Dataset:
    """Clean rows, their source, and which of the given rows they are (None for all)."""

    curves: Curves
    source: Source
    kept: Flags | None


def read_dataset(x: Data, y: Data, sample_weight: Data, n_threads: int = 0) -> Dataset:
    """Check the arguments of ``fit``."""
    xs, clock = read_predictor(x, "x")
    curves, n_missing, kept = clean_rows(as_vector(xs, "x"), y, sample_weight, n_threads)
    if len(curves.x) == 0:
        reason = " that are not missing or of zero weight" if xs.size else ""
        raise ValueError(f"There are no rows{reason}; at least 2 distinct x are needed")
    source = Source(column_name(x, "x"), column_name(y, "y"), clock, n_missing)
    return Dataset(curves, source, kept)


def clean_rows(
    x: Floats, y: Data, sample_weight: Data, n_threads: int
) -> tuple[Curves, int, Flags | None]:
    """The rows that count, how many were missing, and which were kept."""
    ys = _beside(x, y, "y")
    w = None if sample_weight is None else _beside(x, sample_weight, "sample_weight")
    if ranges := kernels.clean_ranges(x, ys, w, n_threads):
        return Curves(x, ys, w, _one_curve(len(x)), ranges), 0, None

    missing = np.zeros(len(x), np.bool_)
    for name, column in ("x", x), ("y", ys), ("sample_weight", w):
        if column is not None:
            refuse_first(np.isinf(column), column, name, "must be finite")
            missing |= np.isnan(column)
    kept = ~missing
    if w is not None:
        refuse_first(w < 0, w, "sample_weight", "must not be negative")
        kept &= w != 0
        missing &= w != 0
        w = w[kept]
    x, ys = x[kept], ys[kept]
    ranges = kernels.clean_ranges(x, ys, w, n_threads)
    return Curves(x, ys, w, _one_curve(len(x)), ranges), int(missing.sum()), kept


@lru_cache(maxsize=64)
def _one_curve(n_rows: int) -> Indices:
    """Shared between fits, as making even a tiny array is a twentieth of a small fit."""
    return np.array((0, n_rows), np.intp)


def _beside(x: Floats, values: Data, name: str) -> Floats:
    column = as_vector(read_numbers(values, name), name)
    if len(column) != len(x):
        raise ValueError(f"x has {len(x)} rows, but {name} has {len(column)}: lengths must match")
    return column
