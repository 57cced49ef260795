"""Fitting a basis model from rows that come a chunk at a time."""

from __future__ import annotations

import dataclasses
import warnings
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._bases.basis import Basis
from .._bases.family import Family, read_bounds
from .._errors import BattenWarning, DataError, NotFittedError
from .._fitting.solution import Solution
from .._fitting.summaries import RowSummary
from .._input.columns import as_vector, column_name, read_points, read_predictor
from .._input.curves import Dataset, Source, clean_rows
from .._input.parameters import check_threads
from .._input.times import Clock
from .._typing import Data, Floats
from .curve_fit import S
from .curve_model import CurveModel


@dataclass(slots=True, eq=False)
class Stream:
    """The space that rows are reduced for, and what has come of them so far."""

    space: Family | Basis
    source: Source
    summary: RowSummary | None = None
    obstacle: str = "There are no rows"  # why there is no fit yet

    def of_rows(self, x: Data, y: Data, sample_weight: Data, n_threads: int) -> Stream:
        """The same stream with only these rows in it."""
        points = as_vector(read_points(x, "x", self.source.clock), "x")
        rows, n_missing, kept = clean_rows(points, y, sample_weight, n_threads)
        source = dataclasses.replace(self.source, n_missing=n_missing)
        if len(rows.x) == 0:
            return Stream(self.space, source)
        return Stream(
            self.space, source, RowSummary.of(Dataset(rows, source, kept), self.space, n_threads)
        )

    def __add__(self, other: Stream) -> Stream:
        parts = [stream.summary for stream in (self, other) if stream.summary]
        source = dataclasses.replace(
            self.source, n_missing=self.source.n_missing + other.source.n_missing
        )
        return Stream(self.space, source, RowSummary.total(parts, self.space) if parts else None)


class StreamingModel(CurveModel[S]):
    """A model on a fixed basis, which needs only sums over its rows."""

    @abstractmethod
    def _fixed_space(self, clock: Clock | None, typical: Floats | None) -> Family | Basis:
        """The space to fit on. `typical` is x in order, or its range, if either is known."""

    @abstractmethod
    def _solve_on(self, data: Dataset, space: Any, n_threads: int) -> S:
        """Fit rows that carry a summary for the space."""

    def _finer_size(self) -> int | None:
        """The size for another pass over the rows, if a default size has held this fit back."""
        return None

    def partial_fit(
        self, x: Data, y: Data, sample_weight: Data = None, *, x_range: Any = None
    ) -> Self:
        """Add rows to those of earlier calls, and refit. Memory does not grow with the rows.

        The size of the basis must be given, and λ is chosen by "auto", "gcv" or "reml". While the
        rows so far cannot determine the curve, asking for a result says so.

        Parameters
        ----------
        x, y, sample_weight : array_like of shape (n,)
            As in `fit`, for one curve.
        x_range : pair, optional
            Unless the knots are given, they are spaced evenly over this. Only the first call's
            counts.

        Returns
        -------
        self
        """
        n_threads, stream = check_threads(self.n_threads), getattr(self, "_stream", None)
        if stream is None:
            if hasattr(self, "_fitted"):
                raise ValueError(
                    "partial_fit cannot add to the rows of fit: use it for all of them"
                )
            clock = read_predictor(x if x_range is None else x_range, "x")[1]
            typical = None if x_range is None else np.array(read_bounds(x_range, "x_range", clock))
            source = Source(column_name(x, "x"), column_name(y, "y"), clock, 0)
            stream = Stream(self._fixed_space(clock, typical), source)
        self._fit_stream(stream + stream.of_rows(x, y, sample_weight, n_threads), True)
        if hasattr(self, "_fitted") and (size := self._finer_size()):
            message = f"The curve has outgrown the default knots: start again with n_knots={size}"
            warnings.warn(message, BattenWarning, stacklevel=2)
        return self

    def _fit_stream(self, stream: Stream, more_may_come: bool) -> Self:
        if stream.summary is not None:
            data, n_threads = (
                Dataset(stream.summary.as_rows(), stream.source, None),
                check_threads(self.n_threads),
            )
            try:
                solution = self._solve_on(data, stream.space, n_threads)
                solution.notes = () if more_may_come else solution.notes
                self._keep_one(solution, data)
            except DataError as error:
                stream.obstacle = str(error)
                vars(self).pop("_fitted", None)
        self._stream = stream
        return self

    def _results(self) -> tuple[Solution, Source]:
        if not hasattr(self, "_fitted") and hasattr(self, "_stream"):
            raise NotFittedError(f"The rows so far cannot be fitted. {self._stream.obstacle}")
        return super()._results()
