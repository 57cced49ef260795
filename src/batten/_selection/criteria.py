"""The criteria, and the folds of K-fold cross-validation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._input.curves import Dataset
from .._input.parameters import check_choice, check_integer
from .._kernels import kernels
from .._typing import Roles

CRITERIA = {
    "auto": kernels.Criterion.AUTO,
    "gcv": kernels.Criterion.GCV,
    "loocv": kernels.Criterion.LOOCV,
    "reml": kernels.Criterion.REML,
    "kfold": kernels.Criterion.KFOLD,
}
DEFAULT_FOLDS = 10
MAX_ROLES = 2**31


def check_criterion(criterion: Any, cv: Any) -> str:
    """The criterion in force: giving `cv` alone asks for K-fold."""
    criterion = check_choice(criterion, "criterion", CRITERIA)
    if cv is not None and criterion not in ("auto", "kfold"):
        raise ValueError(f"cv and criterion={criterion!r} conflict: cv is for criterion='kfold'")
    return str(criterion) if cv is None else "kfold"


def split_rows(cv: Any, data: Dataset) -> Roles:
    """Each row's role in each split, with the shape (splits, rows)."""
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        return _seeded_folds(data, check_integer(DEFAULT_FOLDS if cv is None else cv, "cv", 2))
    # Splits that are spelled out number the rows as given. A splitter sees the clean rows.
    spelled_out = not hasattr(cv, "split") or hasattr(cv, "test_fold")
    kept = data.kept if spelled_out else None
    n_rows = len(data.curves.x if kept is None else kept)
    roles: list[Roles] = []
    for train, test in (
        cv.split(data.curves.x[:, None], data.curves.y) if hasattr(cv, "split") else cv
    ):
        _check_size(len(roles) + 1, n_rows)
        role = np.zeros(n_rows, np.int8)
        try:
            role[train], role[test] = kernels.Role.TRAIN, kernels.Role.TEST
        except IndexError as error:
            raise ValueError(f"cv does not match the {n_rows} rows: {error}") from error
        roles.append(role if kept is None else role[kept])
    if not any((role == kernels.Role.TEST).any() for role in roles):
        raise ValueError("cv holds no rows out")
    return np.array(roles)


def _seeded_folds(data: Dataset, n_folds: int) -> Roles:
    """Deal each run of `n_folds` neighbours in x to the folds, in a seeded random order.

    A row's fold depends only on its rank within its curve: not on the order of the rows, and not
    on other curves.
    """
    curves = data.curves
    lengths = np.diff(curves.offsets)
    n_dealt = min(n_folds, int(lengths.max()))
    _check_size(n_dealt, len(curves.x))
    draws = np.random.default_rng(0).random((-(-lengths.max() // n_dealt), n_dealt))
    deals = draws.argsort(axis=1).ravel() if n_dealt < lengths.max() else np.arange(n_dealt)
    starts = np.repeat(curves.offsets[:-1], lengths)
    keys = (
        (curves.y, curves.x, starts) if curves.w is None else (curves.w, curves.y, curves.x, starts)
    )
    fold = np.empty(len(starts), np.intp)
    fold[np.lexsort(keys)] = deals[np.arange(len(starts)) - starts]
    held_out = fold == np.arange(n_dealt)[:, None]
    return np.where(held_out, np.int8(kernels.Role.TEST), np.int8(kernels.Role.TRAIN))


def _check_size(n_splits: int, n_rows: int) -> None:
    if n_splits * n_rows > MAX_ROLES:
        raise ValueError(
            f"cv is too large: splits times rows is limited to {MAX_ROLES:,}. "
            "criterion='loocv' leaves out every row in turn at any size"
        )
