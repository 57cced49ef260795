"""The folds of K-fold cross-validation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._input.curves import Curves, Dataset
from .._input.parameters import check_integer
from .._typing import Indices, Labels

DEFAULT_FOLDS = 10
MAX_SPLITS = 1_000


class Folds(NamedTuple):
    """Rounds of `n_folds` folds each. `labels` has a row for each round and a column for each row.

    A label is the fold that holds the row out, `n_folds` if the row only trains, or -1 if it takes
    no part. Splits that partition the rows make one round, so that their sums can be shared.
    """

    labels: Labels | None
    n_folds: int

    def of_rows(self, rows: Indices | slice) -> Folds:
        """The same folds for some of the rows, or for the rows in another order."""
        if self.labels is None:
            return self
        return Folds(np.ascontiguousarray(self.labels[:, rows]), self.n_folds)


NO_FOLDS = Folds(None, 0)


def is_fold_count(cv: Any) -> bool:
    """Tell whether ``cv=`` is meant as a number of folds, and not as the splits themselves."""
    return isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable))


def split_rows(cv: Any, data: Dataset) -> Folds:
    """Read ``cv=``: a number of folds, a scikit-learn splitter, or pairs of indices."""
    if isinstance(cv, Folds):
        return cv
    if is_fold_count(cv):
        n_folds = check_integer(DEFAULT_FOLDS if cv is None else cv, "cv", 2, MAX_SPLITS)
        return _seeded_folds(data.curves, n_folds)
    # Splits that are spelled out number the rows as given. A splitter sees the clean rows.
    kept = data.kept if not hasattr(cv, "split") or hasattr(cv, "test_fold") else None
    splits = cv.split(data.curves.x[:, None], data.curves.y) if hasattr(cv, "split") else cv
    rounds: list[Labels] = []
    for split in splits:
        if len(rounds) == MAX_SPLITS:
            raise ValueError(
                f"cv must have at most {MAX_SPLITS:,} splits. "
                "criterion='loocv' leaves out every row in turn, at any size"
            )
        labels = np.full(len(data.curves.x if kept is None else kept), -1, np.int32)
        try:
            train, test = split
            labels[train], labels[test] = 1, 0
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"cv must give pairs of (train, test) indices, and one does not match the "
                f"{len(labels)} rows: {error}"
            ) from error
        if (labels == 1).sum() < 2:
            raise ValueError(f"Split {len(rounds)} of cv trains on fewer than 2 rows")
        rounds.append(labels if kept is None else labels[kept])
    table = np.array(rounds)
    times_held_out = (table == 0).sum(axis=0)
    if not times_held_out.any():
        raise ValueError("cv holds no rows out")
    if table.min() < 0 or times_held_out.max() > 1:
        return Folds(table, 1)
    fold = np.where(times_held_out, table.argmin(axis=0), len(table))
    return Folds(fold.astype(np.int32)[None], len(table))


def for_sorted_rows(cv: Any, data: Dataset) -> Any:
    """A ``cv`` that gives the same folds once the rows are in order of x."""
    if is_fold_count(cv):
        return cv
    return split_rows(cv, data).of_rows(data.curves.order())


def sorted_with_folds(
    data: Dataset, cv: Any, uses_folds: bool, n_threads: int
) -> tuple[Dataset, Folds]:
    """The rows in order of x, unless they are a batch's and so already; and their folds."""
    folds = split_rows(cv, data) if uses_folds else NO_FOLDS
    if data.curves.distinct_offsets is not None:
        return data, folds
    rows, distinct_offsets, spare = data.curves.sorted(n_threads)
    rows.distinct_offsets = distinct_offsets
    if uses_folds:
        folds = folds.of_rows(data.curves.order())
    return Dataset(rows, data.source, data.kept, spare), folds


def _seeded_folds(curves: Curves, n_folds: int) -> Folds:
    """Deal each run of `n_folds` neighbours in x to the folds, in a seeded random order.

    A row's fold depends only on its rank within its curve: not on the order of the rows, and not
    on other curves.
    """
    lengths = np.diff(curves.offsets)
    draws = np.random.default_rng(0).random((-(-lengths.max() // n_folds), n_folds))
    starts = np.repeat(curves.offsets[:-1], lengths)
    order = curves.order()
    x = curves.x[order]
    if ((x[1:] == x[:-1]) & (starts[1:] == starts[:-1])).any():
        order = np.lexsort(
            [key for key in (curves.w, curves.y, curves.x, starts) if key is not None]
        )
    fold = np.empty((1, len(starts)), np.int32)
    fold[0, order] = draws.argsort(axis=1).ravel()[np.arange(len(starts)) - starts]
    return Folds(fold, n_folds)
