"""Choosing a number of knots or steps, or a degree."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._bases.family import Family
from .._kernels import kernels
from .._typing import Indices
from .criteria import check_criterion, describe_swings
from .result import Selection

# Every count up to 12, and then steps of a fifth, to about 10,000.
_KNOT_COUNTS = np.r_[0:12, np.rint(12 * 1.2 ** np.arange(38))].astype(np.intp)
_DEGREES = np.arange(1, kernels.MAX_DEGREE + 1)


def check_size_criterion(criterion: Any, cv: Any, one_se: Any) -> str:
    """The criterion in force. The one-standard-error rule alone asks for K-fold."""
    if criterion == "auto" and cv is None and not one_se:
        return "auto"
    criterion = check_criterion(criterion, cv)
    if criterion == "reml":
        raise ValueError("criterion='reml' is for penalised models, such as PenalizedSpline")
    if one_se and criterion == "gcv":
        raise ValueError("one_se and criterion='gcv' conflict: use 'kfold' or 'loocv'")
    return "kfold" if one_se and criterion == "auto" else str(criterion)


def choose_sizes(
    fitter: kernels.SplineFitter, family: Family, n_rows: Indices, criterion: str, one_se: bool
) -> tuple[Indices, Selection, tuple[str, ...]]:
    """Each curve's size, the record of the search, and any notes on it."""
    if isinstance(family.wanted, np.ndarray):
        sizes = family.wanted
        usual = most = np.full(len(n_rows), sizes[-1])
    elif family.degree == kernels.ANY_DEGREE:
        sizes, most = _DEGREES, fitter.count_distinct() - 1
        usual = np.minimum(most, 10)
    else:
        sizes = _KNOT_COUNTS[int(family.degree == 0) :]
        n_basic = 2 if family.ends is kernels.Ends.NATURAL else family.degree + 1
        most = np.minimum(n_rows // 2, fitter.count_distinct() - n_basic)
        usual = np.minimum(n_rows // 3, 200)
    scores, errors, df, swings = fitter.score_sizes(sizes, usual, most)

    n_tried = (~np.isnan(scores)).sum(axis=1)
    curves, lowest = (
        np.arange(len(n_rows)),
        np.where(np.isnan(scores), np.inf, scores).argmin(axis=1),
    )
    # Of scores that are equal but for rounding, the smallest size wins.
    allowed = scores[curves, lowest] * (1 + 1e-12)
    if one_se:
        allowed += np.nan_to_num(errors[curves, lowest])
    best = (scores <= allowed[:, None]).argmax(axis=1)
    values, tried = (
        sizes + family.shift,
        slice(None if isinstance(family.wanted, np.ndarray) else n_tried.max()),
    )
    selection = Selection(
        family.parameter,
        criterion,
        values[tried],
        scores[:, tried],
        df[:, tried],
        values[best],
        (best == 0) | (best == n_tried - 1),
        errors[:, tried] if criterion in ("kfold", "loocv") else None,
    )
    return sizes[best], selection, describe_swings(swings, best)
