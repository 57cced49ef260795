"""Least squares on any basis."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from .._bases.basis import Basis
from .._bases.family import PERIODIC
from .._bases.splines import SplineBasis
from .._fitting.banded import BandedSolution, fit_least_squares
from .._fitting.dense import DenseSolution, fit_dense
from .._fitting.solution import FAILURES
from .._input.curves import Dataset
from .._kernels import kernels
from .._report.summary import Summary
from .._spline.pieces import Tails
from .._typing import Floats
from .curve_fit import plain_number
from .curve_model import CurveModel


class BasisRegression(CurveModel[BandedSolution | DenseSolution]):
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

    def _solve(self, data: Dataset, n_threads: int) -> Any:
        if not isinstance(self.basis, Basis):
            raise TypeError(f"basis must be a basis, such as FunctionBasis, not {self.basis!r}")
        tails, clock, rows = Tails.of_model(self.extrapolate), data.source.clock, data.curves
        lone = rows.repeats is None
        if lone and (status := kernels.survey_curves(rows.x, rows.y, rows.w, rows.offsets)[0][0]):
            raise ValueError(FAILURES[status][1])
        if isinstance(self.basis, SplineBasis):
            family = self.basis._family(clock)
            as_basis_does = tails.rule == "extend"
            # The banded fit needs ends that hold all the data.
            if as_basis_does if family.ends is PERIODIC else np.isnan(family.bounds[0]):
                basis = self.basis._fitted_copy(rows.x, clock) if lone else self.basis
                tails = Tails.named(basis._extrapolate) if as_basis_does else tails
                solution = fit_least_squares(data, family, "auto", None, False, tails, n_threads)
                solution.basis = basis
                return solution
        return fit_dense(data, self.basis, tails)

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
