"""F tests between nested fits."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .table import Table

if TYPE_CHECKING:
    from .._models.curve_model import CurveModel


def anova(*fits: CurveModel[Any]) -> Table:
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
        ``df``, ``sum_sq``, ``F`` and ``p``. Every test takes σ from the last fit.
    """
    from scipy.special import fdtrc

    if len(fits) < 2 or not all(hasattr(fit, "_results") for fit in fits):
        raise TypeError("anova takes two or more fitted models, as in anova(small, large)")
    solutions = [fit._solution for fit in fits]
    if any(fit._batch for fit in fits) or not all(s.has_rows_of(solutions[0]) for s in solutions):
        raise ValueError("anova needs fits of one curve each, on the same rows and weights")
    residual_df = np.concatenate([solution.n_rows - solution.df for solution in solutions])
    rss = np.concatenate([solution.root_rss**2 for solution in solutions])
    df, sum_sq = -np.diff(residual_df, prepend=np.nan), -np.diff(rss, prepend=np.nan)
    if (df <= 0).any():
        raise ValueError("The fits must come in order of increasing degrees of freedom")
    if (sum_sq < -1e-9 * rss[0]).any():
        raise ValueError("The fits are not nested: a larger one has the larger RSS")
    with np.errstate(divide="ignore", invalid="ignore"):
        f = np.maximum(sum_sq, 0) / df / solutions[-1].sigma ** 2
    return Table(
        model=np.array([repr(fit) for fit in fits]),
        residual_df=residual_df,
        rss=rss,
        df=df,
        sum_sq=sum_sq,
        F=f,
        p=fdtrc(df, residual_df[-1], f),
    )
