"""Choosing a bounded number of rows to stand for all."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from .._typing import Floats, Indices

MOST_PLOTTED_ROWS = 20_000


def spread_rows(n: int, most: int = MOST_PLOTTED_ROWS) -> Indices:
    """All of n rows or, if they are too many, one from each of equal stretches, in order.

    Its place in the stretch moves by the golden ratio, as a stride can fall in step with the data.
    """
    if n <= most:
        return np.arange(n)
    stretches, places = _golden(most)
    length = n / most
    reach = min(length, 2.5 * (length - 1))  # any further, and a row could be taken twice
    return (stretches * length + places * reach).astype(np.intp)


@lru_cache(maxsize=4)
def _golden(count: int) -> tuple[Floats, Floats]:
    stretches = np.arange(count, dtype=float)
    return stretches, stretches * 0.6180339887498949 % 1
