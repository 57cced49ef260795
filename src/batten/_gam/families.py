"""Distributions of y, each with its link. Formulas are for a row of weight 1 and scale 1."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._input.columns import refuse_first
from .._input.parameters import check_choice, check_number
from .._typing import Floats


class Expansion(NamedTuple):
    """Each row's deviance, minus half its slope in η, and half its curvature."""

    deviance: Floats
    score: Floats
    weight: Floats


class Family(ABC):
    """By default the link is the logarithm and the scale is 1."""

    name: ClassVar[str]
    link_name: ClassVar[str] = "log"
    known_scale: ClassVar[bool] = True
    canonical: ClassVar[bool] = True  # whether the curvature is free of y
    limits: ClassVar[tuple[float, float]] = (0, np.inf)  # of y; the mean never reaches them

    def check(self, y: Floats) -> None:
        """Refuse a y that cannot occur."""
        refuse_first(y < 0, y, "y", f"must not be negative for the {self.name} family")

    def link(self, mean: Any) -> Any:
        """η, from the mean."""
        return np.log(mean)

    def mean(self, eta: Floats) -> Floats:
        """The mean, from η."""
        return np.exp(eta)

    def slope(self, eta: Floats) -> Floats:
        """The derivative of `mean`."""
        return np.exp(eta)

    @abstractmethod
    def variance(self, mean: Floats) -> tuple[Any, Any]:
        """The variance function, and its derivative."""

    @abstractmethod
    def expand(self, y: Floats, eta: Floats) -> Expansion:
        """The deviance to second order."""

    def weight_slope(self, y: Floats, eta: Floats) -> Floats:
        """The derivative in η of the expansion's weight."""
        return np.exp(eta)

    @abstractmethod
    def saturated(self, y: Floats, w: Floats, scale: float) -> float:
        """The log likelihood of a fit that passes through every row."""


class Gaussian(Family):
    """Normal errors."""

    name, link_name, known_scale, limits = "gaussian", "identity", False, (-np.inf, np.inf)

    def check(self, y: Floats) -> None:
        """Any y can occur."""

    def link(self, mean: Any) -> Any:
        """η is the mean."""
        return mean

    def mean(self, eta: Floats) -> Floats:
        """The mean is η."""
        return eta

    def slope(self, eta: Floats) -> Floats:
        """One."""
        return np.ones_like(eta)

    def variance(self, mean: Floats) -> tuple[Any, Any]:
        """A constant."""
        return 1.0, 0.0

    def expand(self, y: Floats, eta: Floats) -> Expansion:
        """It is exact."""
        residual = y - eta
        return Expansion(residual * residual, residual, np.ones(len(y)))

    def saturated(self, y: Floats, w: Floats, scale: float) -> float:
        """Weights are precisions."""
        return float(np.log(w).sum() - len(y) * np.log(2 * np.pi * scale)) / 2


class Binomial(Family):
    """Proportions, whose weights are their numbers of trials."""

    name, link_name, limits = "binomial", "logit", (0, 1)

    def check(self, y: Floats) -> None:
        """Refuse what is no proportion."""
        needed = "must lie from 0 to 1 for the binomial family, with the trials as sample_weight"
        refuse_first((y < 0) | (y > 1), y, "y", needed)

    def link(self, mean: Any) -> Any:
        """The log odds."""
        return np.log(mean / (1 - mean))

    def mean(self, eta: Floats) -> Floats:
        """The logistic function."""
        odds = np.exp(-np.abs(eta))
        return np.asarray(np.maximum(odds, eta > 0) / (1 + odds))

    def slope(self, eta: Floats) -> Floats:
        """μ(1 - μ), without cancellation."""
        odds = np.exp(-np.abs(eta))
        return np.asarray(odds / (1 + odds) ** 2)

    def variance(self, mean: Floats) -> tuple[Any, Any]:
        """μ(1 - μ)."""
        return mean * (1 - mean), 1 - 2 * mean

    def expand(self, y: Floats, eta: Floats) -> Expansion:
        """In terms of the less likely outcome, so that nothing overflows."""
        odds = np.exp(-np.abs(eta))
        total = 1 + odds
        likely = 1 / total
        unlikely, miss = odds * likely, (eta > 0) - y
        half = np.log(total) + miss * eta
        if (y * (1 - y)).any():
            half += _times_log(y, y) + _times_log(1 - y, 1 - y)
        return Expansion(half + half, np.copysign(unlikely, eta - 1e-300) - miss, unlikely * likely)

    def weight_slope(self, y: Floats, eta: Floats) -> Floats:
        """μ(1 - μ)(1 - 2μ)."""
        odds = np.exp(-np.abs(eta))
        total = 1 + odds
        return np.asarray(np.copysign(odds * (1 - odds) / (total * total * total), -eta))

    def saturated(self, y: Floats, w: Floats, scale: float) -> float:
        """Rows of 0 or 1 add nothing."""
        mixed = (y > 0) & (y < 1)
        if not mixed.any():
            return 0.0
        y, w = y[mixed], w[mixed]
        ways = _log_gamma(w + 1) - _log_gamma(w * y + 1) - _log_gamma(w * (1 - y) + 1)
        return float((ways + w * (y * np.log(y) + (1 - y) * np.log1p(-y))).sum())


class Poisson(Family):
    """Counts."""

    name = "poisson"

    def variance(self, mean: Floats) -> tuple[Any, Any]:
        """μ."""
        return mean, 1.0

    def expand(self, y: Floats, eta: Floats) -> Expansion:
        """The deviance to second order."""
        mean = np.exp(eta)
        miss = y - mean
        return Expansion(2 * (_times_log(y, y / mean) - miss), miss, mean)

    def saturated(self, y: Floats, w: Floats, scale: float) -> float:
        """Weights count rows."""
        return float((w * _by_value(lambda v: _times_log(v, v) - v - _log_gamma(v + 1), y)).sum())


class QuasiPoisson(Poisson):
    """Counts whose variance is a multiple of their mean."""

    name, known_scale = "quasipoisson", False

    def saturated(self, y: Floats, w: Floats, scale: float) -> float:
        """There is no likelihood."""
        return np.nan


class Gamma(Family):
    """Positive amounts whose standard deviation is a multiple of their mean."""

    name, known_scale, canonical = "gamma", False, False

    def check(self, y: Floats) -> None:
        """Refuse zero too."""
        refuse_first(y <= 0, y, "y", "must be positive for the gamma family")

    def variance(self, mean: Floats) -> tuple[Any, Any]:
        """μ²."""
        return mean * mean, 2 * mean

    def expand(self, y: Floats, eta: Floats) -> Expansion:
        """The deviance to second order."""
        ratio = y * np.exp(-eta)
        return Expansion(2 * (ratio - 1 - np.log(ratio)), ratio - 1, ratio)

    def weight_slope(self, y: Floats, eta: Floats) -> Floats:
        """-y/μ."""
        return -y * np.exp(-eta)

    def saturated(self, y: Floats, w: Floats, scale: float) -> float:
        """Row i has the shape wᵢ / scale."""
        each = _by_value(lambda shape: shape * (np.log(shape) - 1) - _log_gamma(shape), w / scale)
        return float((each - np.log(y)).sum())

    @staticmethod
    def rows_worth(w: Floats, scale: float) -> float:
        """How many normal rows would say as much about the scale."""
        from scipy.special import digamma

        shapes = np.minimum(w / scale, 1e6)
        return float(_by_value(lambda v: 2 * v * (np.log(v) - digamma(v)), shapes).sum())


@dataclass
class NegativeBinomial(Family):
    """Counts with the variance μ + μ²/θ."""

    theta: float = 1.0
    fixed: bool = False
    name, canonical = "negative_binomial", False

    def variance(self, mean: Floats) -> tuple[Any, Any]:
        """μ + μ²/θ."""
        return mean + mean * mean / self.theta, 1 + 2 * mean / self.theta

    def expand(self, y: Floats, eta: Floats) -> Expansion:
        """The deviance to second order."""
        mean, theta = np.exp(eta), self.theta
        inverse = 1 / (mean + theta)
        miss = (y - mean) * inverse
        half = _times_log(y, y / mean) - (y + theta) * np.log1p(miss)
        return Expansion(half + half, theta * miss, mean * theta * (1 + miss) * inverse)

    def weight_slope(self, y: Floats, eta: Floats) -> Floats:
        """The derivative in η of the expansion's weight."""
        mean, theta = np.exp(eta), self.theta
        return np.asarray(mean * theta * (y + theta) * (theta - mean) / (mean + theta) ** 3)

    def theta_slopes(self, y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """In log θ: two derivatives of the log likelihood, and one of the score and the weight."""
        from scipy.special import digamma, polygamma

        mean, theta = np.exp(eta), self.theta
        inverse = 1 / (mean + theta)
        miss = (y - mean) * inverse
        first = _by_value(lambda v: digamma(v + theta) - digamma(theta), y)
        first = theta * (first - np.log1p(mean / theta) - miss)
        second = _by_value(lambda v: polygamma(1, v + theta) - polygamma(1, theta), y)
        second = first + theta * theta * (second + (mean / theta + miss) * inverse)
        weight = mean * theta * inverse * inverse * (y + 2 * theta - 2 * theta * (1 + miss))
        return first, second, theta * mean * miss * inverse, weight

    def saturated(self, y: Floats, w: Floats, scale: float) -> float:
        """Weights count rows."""
        theta = self.theta

        def each(v: Floats) -> Any:
            ways = _log_gamma(v + theta) - _log_gamma(theta) - _log_gamma(v + 1)
            return ways + _times_log(v, v / (v + theta)) - theta * np.log1p(v / theta)

        return float((w * _by_value(each, y)).sum())


FAMILIES = {f.name: f for f in (Gaussian, Binomial, Poisson, QuasiPoisson, NegativeBinomial, Gamma)}
_OTHER_NAMES = dict.fromkeys(["nb", "negbin", "negativebinomial"], "negative_binomial")
_OTHER_NAMES["quasi_poisson"] = "quasipoisson"


def read_family(name: Any, theta: Any) -> Family:
    """Check ``family=`` and ``theta=``."""
    if isinstance(name, str):
        name = name.lower().replace("-", "_").replace(" ", "_")
        name = _OTHER_NAMES.get(name, name)
    family = FAMILIES[check_choice(name, "family", FAMILIES)]
    if theta is None:
        return family()
    if family is not NegativeBinomial:
        raise ValueError(f"theta and family={name!r} conflict: it is for 'negative_binomial'")
    return NegativeBinomial(check_number(theta, "theta", 1e-8, 1e8), True)


def _times_log(factor: Floats, values: Floats) -> Floats:
    """With 0·log 0 = 0."""
    return np.asarray(factor * np.log(np.fmax(values, 1e-300)))


def _log_gamma(values: Any) -> Any:
    from scipy.special import gammaln

    return gammaln(values)


def _by_value(function: Callable[[Floats], Any], values: Floats) -> Floats:
    """A slow function of counts or weights, which mostly have few distinct values."""
    distinct = np.unique(values)
    if 4 * len(distinct) > len(values):
        return np.asarray(function(values))
    return np.asarray(function(distinct)[np.searchsorted(distinct, values)])
