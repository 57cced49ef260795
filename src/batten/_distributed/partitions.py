"""Lining up the partitions of several collections, and adding up what comes of them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._typing import Data, Floats

MOST_SURVEYED = 100_000
FAN_IN = 8

delayed: Any = dask.delayed


def aligned(*columns: Data) -> list[tuple[Any, ...]]:
    """For each partition, that of every column, delayed. None stays None."""
    given = [column for column in columns if column is not None]
    if not all(map(dask.is_dask_collection, given)):
        raise TypeError("The rows must all be in Dask arrays, series or frames")
    rows = given[0].chunks[0] if isinstance(given[0], da.Array) else (np.nan,)
    split = []
    for column in columns:
        if isinstance(column, da.Array):
            known = not np.isnan(sum(rows) + column.shape[0])
            if known and column.shape[0] != sum(rows):
                raise ValueError(
                    f"x has {sum(rows)} rows, but another has {column.shape[0]}: lengths must match"
                )
            column = column.rechunk(
                {k: -1 for k in range(1, column.ndim)} | ({0: rows} if known else {})
            )
            split.append(column.to_delayed().ravel().tolist())
        else:
            split.append(None if column is None else column.to_delayed())
    counts = {len(parts) for parts in split if parts is not None}
    if len(counts) > 1:
        raise ValueError(
            f"The arguments must be partitioned alike, but they have {sorted(counts)} partitions"
        )
    return list(zip(*(parts or [None] * max(counts) for parts in split), strict=True))


def add_up(
    visit: Callable[..., Any],
    partitions: Sequence[tuple[Any, ...]],
    combine: Callable[[Any, Any], Any] = operator.add,
) -> Any:
    """Visit every partition, and combine the results in a fixed tree."""
    # One key for the function, so that it and its data travel once and are never searched.
    shared = delayed(visit, traverse=False, pure=False)
    level = [delayed(_call)(shared, *partition) for partition in partitions]
    while len(level) > 1:
        groups = (level[first : first + FAN_IN] for first in range(0, len(level), FAN_IN))
        level = [delayed(_combine)(combine, *group) for group in groups]
    return level[0].compute()


def _call(visit: Callable[..., Any], *columns: Any) -> Any:
    return visit(*columns)


def _combine(combine: Callable[[Any, Any], Any], *parts: Any) -> Any:
    return reduce(combine, parts)


def surveyed(values: Floats) -> Floats:
    """At most MOST_SURVEYED distinct values: the extremes, and those whose bits hash lowest.

    The choice does not depend on how the values were partitioned.
    """
    values = np.unique(values)
    if len(values) <= MOST_SURVEYED:
        return values
    keys = values.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    keys[[0, -1]] = 0
    return np.asarray(values[np.sort(np.argpartition(keys, MOST_SURVEYED)[:MOST_SURVEYED])])
