"""Confidence, prediction and simultaneous bands."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._typing import Floats

KINDS = ("confidence", "prediction", "simultaneous")


@dataclass(frozen=True, slots=True, eq=False)
class Band:
    """A fitted curve with its uncertainty.

    Attributes
    ----------
    mean : ndarray
        The fitted values.
    se : ndarray
        Their standard errors. In a prediction band these include the noise of a new row.
    lower, upper : ndarray
        The band's limits.
    """

    mean: Floats
    se: Floats
    lower: Floats
    upper: Floats


def pointwise_multiplier(level: float, residual_df: Floats) -> Floats:
    """How many standard errors a band at one point spans to each side: Student's quantile."""
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(residual_df, (1 - level) / 2))


def simultaneous_multiplier(
    level: float, residual_df: Floats, length: Floats, parts: Floats
) -> Floats:
    """The same for a whole curve at once, from Hotelling's tube formula.

    The standardised error passes c with a chance of at most
    ``parts·P(|t| > c) + length/π·(1 + c²/ν)^(-ν/2)``, which is close to exact at usual levels.
    """
    from scipy.special import stdtr

    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        low = pointwise_multiplier(level, residual_df)
        # P(|t| > c) is itself below (1 + c²/ν)^(-ν/2), so `high` is wide enough.
        excess = np.log((length / np.pi + parts) / (1 - level))
        high = np.sqrt(residual_df * np.expm1(2 * excess / residual_df))
        for _ in range(30):
            middle = np.sqrt(low * high)
            chance = 2 * parts * stdtr(residual_df, -middle)
            chance += length / np.pi * np.exp(-residual_df / 2 * np.log1p(middle**2 / residual_df))
            too_narrow = chance > 1 - level
            low, high = np.where(too_narrow, middle, low), np.where(too_narrow, high, middle)
    return np.asarray(high)
