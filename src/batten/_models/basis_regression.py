"""Least squares on any basis."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from .._bases.basis import Basis
from .._bases.family import PERIODIC, Family
from .._bases.splines import SplineBasis
from .._errors import DataError
from .._fitting.banded import BandedSolution, fit_least_squares
from .._fitting.dense import DenseSolution, fit_dense
from .._fitting.solution import FAILURES
from .._fitting.summaries import with_given_knots
from .._input.curves import Dataset
from .._input.times import Clock
from .._report.summary import Summary
from .._spline.pieces import Tails
from .._typing import Floats
from .curve_fit import plain_number
from .streaming import StreamingModel


class BasisRegression(StreamingModel[BandedSolution | DenseSolution]):
    """The least-squares fit of an intercept and the functions of a basis.

    Parameters
    ----------
    basis : Basis
        It is copied and fitted, and left as it is.
    extrapolate : {"extend", "linear", "constant", "nan", "raise"}
        What the curve does outside the data. "extend" evaluates the basis there.
    n_threads : int, optional
        By default, the cores that the process may use. Results do not depend on it.

    Examples
    --------
    >>> from batten import FunctionBasis
    >>> fit = BasisRegression(FunctionBasis([np.sqrt])).fit([1, 4, 9], [3, 5, 7])
    >>> round(fit.intercept_, 6), fit.coef_.round(6)
    (1.0, array([2.]))
    """

    _title = "Basis regression"

    def __init__(
        self, basis: Basis, *, extrapolate: str = "extend", n_threads: int | None = None
    ) -> None:
        self.basis, self.extrapolate, self.n_threads = basis, extrapolate, n_threads

    def _banded_family(self, clock: Clock | None) -> Family | None:
        """The basis's family if it is one space of splines, with ends that hold all the data."""
        if not isinstance(self.basis, Basis):
            raise TypeError(f"basis must be a basis, such as FunctionBasis, not {self.basis!r}")
        if not isinstance(self.basis, SplineBasis):
            return None
        family = self.basis._family(clock)
        fits = (
            self.extrapolate == "extend" if family.ends is PERIODIC else np.isnan(family.bounds[0])
        )
        return family if fits else None

    def _solve(self, data: Dataset, n_threads: int) -> Any:
        family = self._banded_family(data.source.clock)
        if family is not None:
            return self._solve_on(data, family, n_threads)
        if data.curves.repeats is None and (status := data.curves.survey()[0][0]):
            raise DataError(FAILURES[status][1])
        return fit_dense(data, self.basis, Tails.of_model(self.extrapolate), n_threads)

    def _fixed_space(self, clock: Clock | None, typical: Floats | None) -> Family | Basis:
        if (family := self._banded_family(clock)) is not None:
            return with_given_knots(family, typical)
        if typical is None and self.basis._depends_on_x:
            raise DataError("This basis must be known before the rows are: give x_range")
        x = np.array([0.5, 1.5]) if typical is None else typical
        return self.basis._fitted_copy(np.linspace(x[0], x[1], 1001) if len(x) == 2 else x, clock)

    def _solve_on(self, data: Dataset, space: Family | Basis, n_threads: int) -> Any:
        tails, rows, basis = Tails.of_model(self.extrapolate), data.curves, self.basis
        if isinstance(space, Basis):
            return DenseSolution(data, space, tails)
        assert isinstance(basis, SplineBasis)
        tails = Tails.named(basis._extrapolate) if tails.rule == "extend" else tails
        solution = fit_least_squares(data, space, "auto", None, False, tails, n_threads)
        if rows.repeats is None and solution.fitted[0]:
            basis = basis._on_knots(space, solution.knots[0], solution.ends[0], data.source.clock)
        solution.basis = basis
        return solution

    def _describe(self) -> dict[str, str]:
        return {"Basis": repr(self.basis_)}

    def _smoothness(self) -> dict[str, Any]:
        return {}

    def _coefficients(self) -> Floats:
        def read(solution: BandedSolution | DenseSolution) -> Floats:
            if isinstance(solution, DenseSolution):
                return solution.coefficients
            full = solution.coefficients[:, : int(np.fmax.reduce(solution.df, initial=1))]
            return solution.basis._read_coefficients(full, solution.pieces, solution.knots)

        return np.asarray(self._learned(read))

    @property
    def basis_(self) -> Basis:
        """The fitted basis."""
        basis = self._lone("basis_").basis
        assert basis is not None
        return basis

    @property
    def intercept_(self) -> Any:
        """The constant term. It is 0 for a spline basis whose own columns sum to one."""
        return plain_number(self._coefficients()[..., 0])

    @property
    def coef_(self) -> Floats:
        """The coefficient of each of the basis's columns."""
        return self._coefficients()[..., 1:]

    def summary(self) -> Summary:
        """Describe the fit, and list its coefficients.

        Returns
        -------
        Summary
        """
        if self._batch:
            return super().summary()
        names = ["intercept", *self.basis_.columns_]
        rows = [
            (name, f"{value:.6g}") for name, value in zip(names, self._coefficients(), strict=True)
        ]
        return dataclasses.replace(super().summary(), tables=[[("Function", "Coefficient"), *rows]])
