"""The penalised spline."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._bases.family import FREE, MAX_SPLINE_DEGREE, PERIODIC, Family, read_knots, read_period
from .._fitting.banded import BandedSolution, fit_penalised
from .._input.curves import Dataset
from .._input.parameters import check_integer
from .._selection.penalty import PenaltyRule
from .._spline.pieces import Tails
from .regression import SplineModel


class PenalizedSpline(SplineModel):
    """The spline on given knots that minimises ``Σ wᵢ(yᵢ − f(xᵢ))² + λ∫f″²``.

    It is close to the smoothing spline but smaller, and can be periodic.

    Parameters
    ----------
    n_knots : int, optional
        The number of interior knots. By default there are at least 40, where x has that many
        values, and at least three for each degree of freedom of the fit.
    knots : array_like, optional
        The interior knots, distinct. There need be no data between them.
    degree : int
        From 2 to 5.
    lam, df, criterion, cv, common, n_threads
        As in `SmoothingSpline`.
    period : float, duration or pair, optional
        Makes the curve periodic: the length of a cycle that starts at 0, or its start and end.
    spacing : {"quantile", "even"}
        How knots are placed.
    extrapolate : {"extend", "linear", "constant", "nan", "raise"}
        What a curve without a period does outside the data.
    """

    _title = "Penalised spline"

    def __init__(
        self,
        n_knots: int | None = None,
        knots: Any = None,
        degree: int = 3,
        lam: Any = None,
        df: Any = None,
        period: Any = None,
        *,
        spacing: str = "quantile",
        criterion: str = "auto",
        cv: Any = None,
        common: bool = False,
        extrapolate: str = "extend",
        n_threads: int | None = None,
    ) -> None:
        self.n_knots, self.knots, self.degree, self.spacing = n_knots, knots, degree, spacing
        self.lam, self.df, self.period, self.criterion, self.cv = lam, df, period, criterion, cv
        self.common, self.extrapolate, self.n_threads = common, extrapolate, n_threads

    def _solve(self, data: Dataset, n_threads: int) -> BandedSolution:
        clock, tails = data.source.clock, Tails.of_model(self.extrapolate)
        degree = check_integer(self.degree, "degree", 2, MAX_SPLINE_DEGREE)
        settings = degree, self.n_knots, self.knots, None, self.spacing, clock
        if self.period is None:
            family = Family.of_splines(FREE, *settings)
        elif self.extrapolate == "extend":
            family = Family.of_splines(PERIODIC, *settings, read_period(self.period, clock))
            tails = Tails.named("periodic")
        else:
            raise ValueError("period and extrapolate conflict: a periodic curve repeats")
        if isinstance(family.wanted, np.ndarray):
            raise TypeError(
                "n_knots must be one number: in a PenalizedSpline, λ does the smoothing"
            )
        if self.knots is not None:
            read_knots(self.knots, "knots", clock, most_repeats=1)
        least_df = 2 if self.period is None else 1
        rule = PenaltyRule.read(self.lam, self.df, self.criterion, self.cv, least_df)
        return fit_penalised(data, family, rule, self.cv, tails, n_threads)

    def _describe(self) -> dict[str, str]:
        start, end = self._lone("period").family.bounds
        period = {} if np.isnan(start) else {"Period": f"{end - start:.6g}"}
        return {**super()._describe(), **period, "λ": f"{self.lam_:.6g}"}

    def _smoothness(self) -> dict[str, Any]:
        return {**super()._smoothness(), "lam": self.lam_}

    @property
    def lam_(self) -> Any:
        """The λ of the fit."""
        return self._learned(lambda solution: np.asarray(solution.lam))
