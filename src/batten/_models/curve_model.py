"""The interface that all models of one predictor share."""

from __future__ import annotations

import dataclasses
import warnings
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from .._errors import BattenWarning, NotFittedError
from .._estimator import Estimator
from .._fitting.solution import PiecewiseSolution, Solution
from .._input.columns import as_vector, read_numbers, read_points, refuse_first
from .._input.curves import Dataset, Source, clean_rows, read_dataset
from .._input.parameters import check_choice, check_integer, check_number, check_threads
from .._report import bands
from .._report.bands import Band
from .._report.summary import Summary
from .._selection.result import Selection
from .._spline.spline import Spline
from .._typing import Data, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

S = TypeVar("S", bound=Solution)
P = TypeVar("P", bound=PiecewiseSolution)


class CurveModel(Estimator, ABC, Generic[S]):
    """A model of y as a function of one x."""

    _title: ClassVar[str]
    n_threads: int | None

    @abstractmethod
    def _solve(self, data: Dataset, n_threads: int) -> S:
        """Check the settings and fit."""

    @abstractmethod
    def _describe(self) -> dict[str, str]:
        """The lines of the summary that are particular to the model."""

    def fit(self, x: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, 1)
            Numbers, times or durations, in any order. Ties are allowed.
        y : array_like of shape (n,)
            The response. Rows with a missing x, y or weight are left out.
        sample_weight : array_like of shape (n,), optional
            Precision weights: row i has variance ``σ² / sample_weight[i]``. Zero is no row.

        Returns
        -------
        self
        """
        n_threads = check_threads(self.n_threads)
        data = read_dataset(x, y, sample_weight, n_threads)
        solution = self._solve(data, n_threads)
        if solution.statistics[0, 0]:
            raise ValueError(solution.explain_failure(data))
        if solution.selection and np.isinf(solution.selection.scores).all() and solution.n_rows > 5:
            message = f"No {solution.selection.parameter} could be scored, so the smoothest is used"
            warnings.warn(message, BattenWarning, stacklevel=2)
        self._fitted = solution, data.source
        return self

    def _results(self) -> tuple[S, Source]:
        try:
            return self._fitted
        except AttributeError:
            name = type(self).__name__
            raise NotFittedError(f"This {name} is not fitted yet: call fit first") from None

    @property
    def _solution(self) -> S:
        return self._results()[0]

    def _per_curve(self, values: Any) -> Any:
        return values[0].item()

    @property
    def df_(self) -> Any:
        """The effective degrees of freedom, the constant included."""
        return self._per_curve(self._solution.df)

    @property
    def sigma_(self) -> Any:
        """The residual standard deviation, on ``n_ - df_``. NaN if that is zero."""
        return self._per_curve(self._solution.sigma)

    @property
    def rmse_(self) -> Any:
        """The root of the weighted mean of the squared residuals."""
        return self._per_curve(self._solution.rmse)

    @property
    def n_(self) -> Any:
        """The number of rows fitted."""
        return self._per_curve(self._solution.n_rows)

    @property
    def n_missing_(self) -> Any:
        """The number of rows left out for a missing value."""
        return self._results()[1].n_missing

    @property
    def selection_(self) -> Selection | None:
        """What was tried in choosing the smoothing parameter, or None if it was given."""
        found = self._solution.selection
        if found is None:
            return None
        best, at_bound = self._per_curve(found.best), self._per_curve(found.at_bound)
        return dataclasses.replace(found, best=best, at_bound=at_bound)

    def _points(self, x: Data) -> tuple[Floats, tuple[int, ...]]:
        """New x as a vector, and the shape that results take."""
        points = read_points(x, "x", self._results()[1].clock)
        if points.ndim == 0:
            return points.ravel(), ()
        return as_vector(points, "x"), points.shape[:1]

    def predict(self, x: Data, deriv: int = 0) -> Floats:
        """Evaluate the fitted curve or a derivative.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, 1)
            Of the same kind as in `fit`. A missing value gives NaN.
        deriv : int
            The order of the derivative. For times it is per second.

        Returns
        -------
        ndarray of shape (n,)
        """
        points, shape = self._points(x)
        deriv, n_threads = check_integer(deriv, "deriv", 0), check_threads(self.n_threads)
        values = self._solution.evaluate(points, None, deriv, n_threads)
        return values if shape else values[0]

    def band(
        self,
        x: Data,
        level: float = 0.95,
        deriv: int = 0,
        kind: str = "confidence",
        sample_weight: Data = 1.0,
    ) -> Band:
        """Evaluate the fitted curve or a derivative, with its uncertainty.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, 1)
            Of the same kind as in `fit`.
        level : float
            The probability that the band is meant to hold.
        deriv : int
            The order of the derivative.
        kind : {"confidence", "prediction", "simultaneous"}
            A band for the curve at each x; for a new row at each x; or for the whole curve at
            once, over the range of the data.
        sample_weight : float or array_like of shape (n,)
            The weights of the new rows of a prediction band.

        Returns
        -------
        Band
        """
        points, shape = self._points(x)
        if np.isnan(self._solution.band_df).any():
            message = "The fit all but passes through every row, so the band is unknown, and NaN"
            warnings.warn(message, BattenWarning, stacklevel=2)
        band = self._band(points, level, deriv, kind, sample_weight)
        return band if shape else Band(*(part[0] for part in dataclasses.astuple(band)))

    def _band(self, x: Floats, level: float, deriv: int, kind: str, weights: Data = 1.0) -> Band:
        solution, n_threads = self._solution, check_threads(self.n_threads)
        deriv, kind = check_integer(deriv, "deriv", 0), check_choice(kind, "kind", bands.KINDS)
        if check_number(level, "level", 0, 1) in (0, 1):
            raise ValueError(f"level must lie strictly between 0 and 1, but it is {level}")
        if kind == "prediction" and deriv:
            raise ValueError("A new row has no derivative: kind='prediction' needs deriv=0")
        mean = solution.evaluate(x, None, deriv, n_threads)
        se = solution.unit_errors(x, None, deriv, n_threads)
        if kind == "prediction":
            se = np.sqrt(se * se + 1 / _new_weights(weights, len(x)))
        se *= solution.sigma
        if kind == "simultaneous":
            tube = solution.tube(deriv, n_threads)
            multiplier = bands.simultaneous_multiplier(level, solution.band_df, *tube)
        else:
            multiplier = bands.pointwise_multiplier(level, solution.band_df)
        with np.errstate(invalid="ignore", over="ignore"):
            reach = se * multiplier
        return Band(mean, se, mean - reach, mean + reach)

    def leverage(self, x: Data, sample_weight: Data = 1.0) -> Floats:
        """Compute how much rows of the fit pull their own fitted values.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, 1)
            The rows' x.
        sample_weight : float or array_like of shape (n,)
            The rows' weights.

        Returns
        -------
        ndarray of shape (n,)
            The diagonal of the smoother matrix. Over all rows of the fit it sums to `df_`.
        """
        points, _ = self._points(x)
        self._solution.evaluate(points, None, 0, 0)  # refuses what `predict` refuses
        errors = self._solution.unit_errors(points, None, 0, check_threads(self.n_threads))
        return errors * errors * _new_weights(sample_weight, len(points), zero_allowed=True)

    def score(self, x: Data, y: Data, sample_weight: Data = None) -> float:
        """Compute R², the share of the variance of y that the predictions explain.

        Parameters
        ----------
        x, y, sample_weight : array_like
            As in `fit`.

        Returns
        -------
        float
            For a constant y, 1 if it is predicted exactly and 0 otherwise.
        """
        rows = clean_rows(self._points(x)[0], y, sample_weight, 1)[0]
        if len(rows.x) == 0:
            raise ValueError("There are no rows to score")
        fitted = self._solution.evaluate(rows.x, None, 0, check_threads(self.n_threads))
        error = np.average((rows.y - fitted) ** 2, weights=rows.w)
        shifted = rows.y - rows.y[0]
        spread = np.average((shifted - np.average(shifted, weights=rows.w)) ** 2, weights=rows.w)
        return float(1 - error / spread if spread else error == 0)

    def summary(self) -> Summary:
        """Describe the fit.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.
        """
        source, selection = self._results()[1], self.selection_
        left_out = f" ({self.n_missing_:,} more left out as missing)" if self.n_missing_ else ""
        facts = {"Rows": f"{self.n_:,}{left_out}", **self._describe()}
        notes = []
        if selection is not None:
            facts["Chosen by"] = f"{selection.criterion}, from {len(selection.values)} values"
            if selection.at_bound:
                notes.append(f"The best {selection.parameter} lies at an end of the range tried.")
        facts["Degrees of freedom"] = f"{self.df_:.5g}"
        facts["Residual σ"] = f"{self.sigma_:.5g} on {self.n_ - self.df_:,.1f} df"
        facts["RMSE"] = f"{self.rmse_:.5g}"
        return Summary(f"{self._title} of {source.y_name} on {source.x_name}", facts, notes=notes)

    def plot(
        self, ax: Axes | None = None, level: float = 0.95, deriv: int = 0, kind: str = "confidence"
    ) -> Axes:
        """Draw the data, the curve and its band. At most 20,000 rows are shown.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.
        level, deriv, kind
            As in `band`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from .._report.plots import new_axes, plot_curve

        solution, source = self._results()
        grid = solution.outline(0, 400)
        band = self._band(grid, level, deriv, kind)
        ax = new_axes(ax)
        plot_curve(ax, source, (solution.rows.x, solution.rows.y), grid, band, deriv)
        return ax


class PiecewiseModel(CurveModel[P]):
    """A model whose fit is a piecewise polynomial."""

    @property
    def spline_(self) -> Spline:
        """The fitted curve."""
        solution, source = self._results()
        return Spline._of(solution.pieces, source.clock)


def _new_weights(sample_weight: Data, n: int, zero_allowed: bool = False) -> Floats:
    w = read_numbers(sample_weight, "sample_weight")
    if w.ndim and len(w := as_vector(w, "sample_weight")) != n:
        raise ValueError(f"x has {n} rows, but sample_weight has {len(w)}: lengths must match")
    bad = np.isinf(w) | (w < 0 if zero_allowed else w <= 0)
    refuse_first(bad, w, "sample_weight", "must be finite and positive")
    return w
