"""Additive models."""

from __future__ import annotations

import warnings
from abc import ABC
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from .._errors import BattenWarning, NotFittedError
from .._estimator import Estimator
from .._gam.effects import Effect, find_block, term_effect, term_inverse
from .._gam.families import Family, NegativeBinomial, read_family
from .._gam.solution import AdditiveSolution, CleanTable, fit_additive
from .._gam.terms import Terms
from .._gam.variables import finite_or_missing, read_terms
from .._input.columns import check_length, column_name, read_numbers
from .._input.parameters import check_choice, check_threads
from .._input.tables import Columns
from .._report import bands
from .._report.anova import Footing
from .._report.bands import Band
from .._report.inverse import Inverse
from .._report.summary import Summary
from .._report.table import Table
from .._typing import Data, Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CRITERIA = {"reml": "reml", "auto": "reml", "gcv": "gcv", "ubre": "gcv"}


class AdditiveModel(Estimator, ABC):
    """What `GAM` and `LogisticGAM` share."""

    terms: Terms | None
    criterion: str
    select: bool
    n_threads: int | None

    def _read_criterion(self, family: Family) -> str:
        criterion = _CRITERIA[check_choice(self.criterion, "criterion", _CRITERIA)]
        if isinstance(family, NegativeBinomial) and not family.fixed and criterion != "reml":
            raise ValueError("θ can be estimated only by criterion='reml': use that, or give theta")
        return criterion

    def _fit(self, X: Data, y: Data, w: Data, offset: Data, family: Family, y_name: str) -> Self:
        n_threads, table = check_threads(self.n_threads), Columns(X)
        criterion, terms = self._read_criterion(family), read_terms(self.terms, table)
        data = CleanTable.read(table, terms, y, w, offset, family)
        solution = fit_additive(terms, data, family, criterion, bool(self.select), n_threads)
        return self._keep(solution, table, y_name)

    def _keep(self, solution: AdditiveSolution, table: Columns, y_name: str) -> Self:
        for note in solution.notes:
            warnings.warn(note, BattenWarning, stacklevel=4)
        self._fitted, self._y_name, self.n_features_in_ = solution, y_name, table.count
        vars(self).pop("feature_names_in_", None)
        if table.names and all(isinstance(name, str) for name in table.names):
            self.feature_names_in_ = np.array(table.names, object)
        return self

    @property
    def _solution(self) -> AdditiveSolution:
        try:
            return self._fitted
        except AttributeError:
            raise NotFittedError.of(self) from None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    def _footing(self) -> Footing:
        solution = self._solution
        # As in mgcv, a smooth whose λ was chosen is charged its reference df.
        chosen = [bool(np.isnan(block.lam).any()) and block.df is None for block in solution.blocks]
        left = self.n_ - np.where(chosen, solution.reference_df, solution.edf).sum()
        scale = None if solution.family.known_scale else self.scale_
        deviance = self.deviance_
        if not getattr(solution.family, "fixed", True):  # deviances at different θ do not compare
            deviance = -2 * solution.figures.log_likelihood
        return Footing(
            solution.family.name,
            self.n_,
            solution.figures.weight,
            solution.sample.y,
            left,
            deviance,
            scale,
        )

    def _by_label(self, values: Any) -> dict[str, Any]:
        return {b.label: v for b, v in zip(self._solution.blocks[1:], values[1:], strict=True)}

    @property
    def edf_(self) -> dict[str, float]:
        """Each term's effective degrees of freedom, by its label."""
        return self._by_label(self._solution.edf.tolist())

    @property
    def p_values_(self) -> dict[str, float]:
        """Each term's p-value against being zero, by its label."""
        return self._by_label([test.p for test in self._solution.tests])

    @property
    def lam_(self) -> dict[str, Any]:
        """Each penalised term's λ, or an array of them if it has several penalties."""
        counts = np.cumsum([len(block.lam) for block in self._solution.blocks])
        each = self._by_label(np.split(self._solution.lam, counts[:-1]))
        return {
            k: lam.item() if len(lam) == 1 else lam.copy() for k, lam in each.items() if len(lam)
        }

    @property
    def df_(self) -> float:
        """The total effective degrees of freedom, the intercept included."""
        return float(self._solution.edf.sum())

    @property
    def deviance_(self) -> float:
        """The deviance: for the Gaussian family, the weighted residual sum of squares."""
        return self._solution.figures.deviance

    @property
    def null_deviance_(self) -> float:
        """The deviance of an intercept and the offset alone."""
        return self._solution.figures.null_deviance

    @property
    def deviance_explained_(self) -> float:
        """The share of the null deviance that the terms remove."""
        return 1 - self.deviance_ / self.null_deviance_ if self.null_deviance_ else 1.0

    @property
    def scale_(self) -> float:
        """The dispersion: σ² for the Gaussian family, and 1 where the family fixes it."""
        return self._solution.figures.scale

    @property
    def sigma_(self) -> float:
        """The root of `scale_`."""
        return float(np.sqrt(self.scale_))

    @property
    def rmse_(self) -> float:
        """The root of the weighted mean squared residual, on the scale of y."""
        return float(np.sqrt(self._solution.figures.squared_error / self._solution.figures.weight))

    @property
    def aic_(self) -> float:
        """Minus twice the log likelihood, plus twice `df_` and any estimated scale or θ."""
        family = self._solution.family
        extra = not family.known_scale or not getattr(family, "fixed", True)
        return 2 * (self.df_ + extra - self._solution.figures.log_likelihood)

    @property
    def n_(self) -> int:
        """The number of rows fitted."""
        return self._solution.figures.n

    @property
    def n_missing_(self) -> int:
        """The number of rows left out for a missing value."""
        return self._solution.figures.n_missing

    @property
    def converged_(self) -> bool:
        """Whether the search converged. If not, `fit` gave a warning."""
        return self._solution.figures.converged

    @property
    def intercept_(self) -> float:
        """The constant, on the scale of the link, where every linear term's column is 0."""
        return float(self.coefficients().estimate[0])

    def coefficients(self) -> Table:
        """List the intercept, the linear terms and the factors' levels.

        Returns
        -------
        Table
            ``name``, ``estimate``, ``se``, ``statistic`` and ``p``.
        """
        from .._report.gam_summary import coefficient_table

        return coefficient_table(self._solution)

    def _link(self, X: Data, offset: Data, with_errors: bool = False) -> tuple[Floats, Any]:
        solution, table = self._solution, Columns(X)
        if table.names is None and table.count != self.n_features_in_:
            raise ValueError(
                f"X has {table.count} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        eta, errors = solution.link(
            solution.read(table), with_errors, check_threads(self.n_threads)
        )
        if offset is not None:
            shift = finite_or_missing(read_numbers(offset, "offset"), "offset")
            if np.ndim(offset):
                check_length(eta, shift, "offset")
            eta += shift
        return eta, errors

    def _mean(self, eta: Floats, scale: str) -> Floats:
        if check_choice(scale, "scale", ("response", "link")) == "link":
            return eta
        with np.errstate(over="ignore"):
            return self._solution.family.mean(eta)

    def band(
        self,
        X: Data,
        level: float = 0.95,
        *,
        kind: str = "confidence",
        scale: str = "response",
        offset: Data = None,
        sample_weight: Data = 1.0,
    ) -> Band:
        """Predict the mean, with its uncertainty.

        Parameters
        ----------
        X : frame or array_like of shape (n, columns)
            As in `fit`. A row with a missing value gives NaN.
        level : float
            The probability that the band is meant to hold.
        kind : {"confidence", "prediction"}
            A band for the mean or, in the Gaussian family, for a new row.
        scale : {"response", "link"}
            The limits are found on the link's scale, so on the response's they stay in range.
        offset : float or array_like of shape (n,), optional
            Added on the link's scale. By default 0, whatever the fit had.
        sample_weight : float or array_like of shape (n,)
            The weights of the new rows of a prediction band.

        Returns
        -------
        Band
        """
        solution = self._solution
        if np.isnan(self.scale_):
            bands.warn_of_unknown_band()
        multiplier = bands.pointwise_multiplier(bands.check_level(level), solution.scale_df)
        eta, se = self._link(X, offset, with_errors=True)
        if check_choice(kind, "kind", bands.KINDS[:2]) == "prediction":
            if solution.family.link_name != "identity":
                raise ValueError("kind='prediction' is for the Gaussian family")
            se = np.sqrt(se * se + self.scale_ / bands.new_weights(sample_weight, eta))
        mean, lower, upper = (
            self._mean(eta + k * multiplier * se if k else eta, scale) for k in (0, -1, 1)
        )
        with np.errstate(over="ignore"):
            return Band(
                mean, se if scale == "link" else se * solution.family.slope(eta), lower, upper
            )

    def effect(self, term: Hashable, x: Data = None, deriv: Any = 0, level: float = 0.95) -> Effect:
        """Evaluate one term on the scale of the link, with its band.

        Parameters
        ----------
        term : str
            A label from `edf_`, or the name of a column that only one term uses.
        x : array_like, frame or tuple, optional
            Values of the term's column; for `te`, a tuple with those of each, which broadcast.
            By default a grid over the data, or every level.
        deriv : int or tuple of int
            The order of the derivative; for `te`, one along each column.
        level : float
            The probability that the band is meant to hold at each x.

        Returns
        -------
        Effect
        """
        return term_effect(self._solution, find_block(self._solution, term), x, deriv, level)

    def inverse(
        self, y: Data, term: Hashable = None, at: Data = None, level: float = 0.95
    ) -> Inverse:
        """Find where along a monotone term the mean has given values, with intervals.

        Parameters
        ----------
        y : float or array_like of shape (n,)
            Values of the mean, such as the probability 0.5 for an ED50.
        term : str, optional
            As in `effect`. By default, the only one that is linear, increasing or decreasing.
        at : mapping, optional
            The value of each other column of the model.
        level : float
            The probability that an interval is meant to hold.

        Returns
        -------
        Inverse
        """
        return term_inverse(self._solution, y, term, at, level)

    def summary(self) -> Summary:
        """Describe the fit, test each term, and say what looks amiss.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.
        """
        from .._report.gam_summary import summarise

        return summarise(self)

    def plot(self, ax: Any = None, level: float = 0.95, *, terms: Any = None) -> NDArray[Any]:
        """Draw each term on the scale of the link, with its band and a rug of the data.

        Parameters
        ----------
        ax : array of matplotlib.axes.Axes, optional
            One for each term. By default, a new figure.
        level : float
            As in `band`.
        terms : sequence of str, optional
            The terms to draw, as in `effect`. By default all, up to 36.

        Returns
        -------
        ndarray of matplotlib.axes.Axes
        """
        from .._report.gam_plots import plot_terms

        return plot_terms(self._solution, ax, level, terms)

    def plot_residuals(self) -> Figure:
        """Draw four checks of the deviance residuals, on at most 5,000 rows of the fit.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from .._report.gam_plots import plot_checks

        return plot_checks(self._solution, self._y_name)


class GAM(AdditiveModel):
    """A generalised additive model: ``link(mean of y) = β₀ + f₁(x₁) + f₂(x₂) + …``.

    Parameters
    ----------
    terms : Terms, optional
        A sum of `s`, `te`, `linear`, `factor`, `random` and `term`. By default each column of
        numbers or times with enough distinct values is a smooth, and every other is a factor.
    family : {"gaussian", "binomial", "poisson", "quasipoisson", "negative_binomial", "gamma"}
        The link is the identity for the first, the logit for the second and the log for the rest.
    criterion : {"reml", "gcv"}
        What chooses each λ. Where the scale is known, "gcv" means UBRE.
    select : bool
        Also penalise the straight part of each smooth, so that a whole term can shrink away.
    theta : float, optional
        Fixes the negative binomial's θ, which is otherwise estimated.
    n_threads : int, optional
        By default, the cores that the process may use. Results do not depend on it.

    Examples
    --------
    >>> from batten import factor, s
    >>> table = {"x": [0, 1, 2, 3, 4, 5], "side": ["a", "b"] * 3}
    >>> fit = GAM(s("x") + factor("side")).fit(table, [0, 12, 4, 16, 8, 20])
    >>> fit.predict({"x": [2.5], "side": ["b"]}).round(6)
    array([15.])
    """

    def __init__(
        self,
        terms: Terms | None = None,
        family: str = "gaussian",
        criterion: str = "reml",
        *,
        select: bool = False,
        theta: float | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.terms, self.family, self.criterion = terms, family, criterion
        self.select, self.theta, self.n_threads = select, theta, n_threads

    def fit(self, X: Data, y: Data, sample_weight: Data = None, offset: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : frame, mapping or array_like of shape (n, columns)
            Columns that no term names are never looked at.
        y : array_like of shape (n,)
            The response. Rows with any missing value are left out.
        sample_weight : array_like of shape (n,), optional
            Precision weights, which for the binomial family are the numbers of trials.
        offset : array_like of shape (n,), optional
            A known part of the linear predictor, such as the log of an exposure.

        Returns
        -------
        self
        """
        family = read_family(self.family, self.theta)
        return self._fit(X, y, sample_weight, offset, family, column_name(y, "y"))

    @property
    def theta_(self) -> float | None:
        """The negative binomial's θ, or None for other families."""
        return getattr(self._solution.family, "theta", None)

    def predict(self, X: Data, *, scale: str = "response", offset: Data = None) -> Floats:
        """Predict the mean of y.

        Parameters
        ----------
        X, scale, offset
            As in `band`.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self._mean(self._link(X, offset)[0], scale)

    def score(self, X: Data, y: Data, sample_weight: Data = None, offset: Data = None) -> float:
        """Compute R², the share of the variance of y that the predictions explain.

        Parameters
        ----------
        X, y, sample_weight, offset
            As in `fit`.

        Returns
        -------
        float
        """
        from .._report.scores import explained_shares, scored_weights

        fitted, ys = self.predict(X, offset=offset), finite_or_missing(read_numbers(y, "y"), "y")
        check_length(fitted, ys, "y")
        return float(explained_shares(ys, fitted, scored_weights(sample_weight, fitted), 0)[0])
