"""Discounting outliers by Tukey's bisquare, for any model. Rows are in order of curve and x."""

from __future__ import annotations

import numpy as np

from .._input.curves import Curves
from .._kernels import kernels
from .._typing import Floats

CUTOFF = 6.0  # median absolute residuals, which is about four standard deviations
DISCOUNTED_BELOW = 0.5  # the trust at which summaries and plots point a row out


def bisquare(
    rows: Curves, fitted: Floats, standardised: bool = True, cutoff: float = CUTOFF
) -> Floats:
    """How far each row is trusted, from 0 to 1. `standardised` allows for the rows' weights."""
    residuals = rows.y - fitted
    # Where most rows are met exactly, their rounding must not pass for the size of the noise.
    noise = 1e-12 * (np.abs(fitted) + np.abs(rows.y))
    if standardised and rows.w is not None:
        roots = np.sqrt(rows.w)
        residuals, noise = residuals * roots, noise * roots
    typical = kernels.median_sizes(residuals, rows.offsets)
    if (typical <= noise.max(initial=0)).any():
        typical = np.maximum(typical, kernels.median_sizes(noise, rows.offsets))
    with np.errstate(all="ignore"):
        shares = np.square(residuals / np.repeat(cutoff * typical, np.diff(rows.offsets)))
    # As in Cleveland's rule, the last thousandth at each end is rounded to it.
    return np.where(
        shares > 0.999**2, 0, np.where(shares > 0.001**2, np.square(1 - np.minimum(shares, 1)), 1)
    )


def first_trust(rows: Curves) -> Floats:
    """A start that no outlier can move, however large: each row against its neighbours' median.

    It only removes rows, and only those far out, since a median also cuts off true peaks.
    """
    trust = bisquare(rows, kernels.neighbour_medians(rows.y, rows.offsets), cutoff=1.25 * CUTOFF)
    return np.asarray(trust > 0, float)
