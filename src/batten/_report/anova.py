"""F tests between nested fits."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .table import Table


class Footing(NamedTuple):
    """What a fit brings to a comparison. `y` may be a sample, and a known `scale` is None."""

    family: str
    n: int
    weight: float
    y: Any
    residual_df: float
    deviance: float
    scale: float | None

    def shares_rows_with(self, other: Footing) -> bool:
        """As far as both remember them."""
        if self[:2] != other[:2] or not np.isclose(self.weight, other.weight, atol=0):
            return False
        sampled = min(len(self.y), len(other.y)) < self.n
        return sampled or np.array_equal(np.sort(self.y), np.sort(other.y))


def anova(*fits: Any) -> Table:
    """Test each fit against the one before, as R's ``anova`` does.

    Parameters
    ----------
    *fits
        Two or more fits of the same rows, from the simplest up. Each must be a special case of
        the next. The tests are exact for least squares at sizes fixed in advance, and approximate
        for penalised or chosen fits.

    Returns
    -------
    Table
        A row for each fit, with ``model``, ``residual_df``, ``rss``, and against the row before
        ``df``, ``sum_sq``, ``F`` and ``p``. Every test takes the scale from the largest fit. Beyond
        the Gaussian family the sums are ``deviance`` and ``change``, and where the scale is known
        the test is χ² and there is no ``F``. With θ estimated, ``deviance`` is minus twice the
        log likelihood.
    """
    from scipy.special import chdtrc, fdtrc

    if len(fits) < 2 or not all(hasattr(fit, "_footing") for fit in fits):
        raise TypeError("anova takes two or more fitted models, as in anova(small, large)")
    footings = [fit._footing() for fit in fits]
    if all(footings) and len({footing.n for footing in footings}) > 1:
        raise ValueError(
            f"anova needs fits on the same rows, but they have {[f.n for f in footings]}. "
            "Each leaves out the rows in which one of its own columns is missing"
        )
    if not all(footing and footing.shares_rows_with(footings[0]) for footing in footings):
        raise ValueError("anova needs fits of one curve each, on the same rows, weights and family")
    residual_df, deviance = np.array([(f.residual_df, f.deviance) for f in footings]).T
    df, change = -np.diff(residual_df, prepend=np.nan), -np.diff(deviance, prepend=np.nan)
    # With each λ chosen afresh, a further term can leave an additive model no richer than before.
    if not all(hasattr(fit, "edf_") for fit in fits):
        if (df <= 0).any():
            raise ValueError("The fits must come in order of increasing degrees of freedom")
        if (change < -1e-9 * deviance[0]).any():
            raise ValueError("The fits are not nested: a larger one has the larger RSS")
    names = ("rss", "sum_sq") if footings[0].family == "gaussian" else ("deviance", "change")
    table = Table(model=np.array([repr(fit) for fit in fits]), residual_df=residual_df)
    table |= {names[0]: deviance, "df": df, names[1]: change}
    gain, spent = (
        np.maximum(change * np.sign(df), 0),
        np.where(np.abs(df) > 1e-3, np.abs(df), np.nan),
    )
    if footings[-1].scale is None:
        table["p"] = chdtrc(spent, gain)
        return table
    richest = footings[residual_df.argmin()]
    with np.errstate(divide="ignore", invalid="ignore"):
        table["F"] = gain / spent / richest.scale
    table["p"] = fdtrc(spent, richest.residual_df, table["F"])
    return table
