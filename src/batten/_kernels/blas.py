"""Keeping BLAS to one thread while batten's own threads work."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

# Below this order, BLAS gains nothing from threads, and they spin on the cores that kernels need.
LEAST_THREADED_ORDER = 800


class _Limit:
    """BLAS has one setting for the process, which the first sets and the last restores."""

    def __init__(self) -> None:
        self.lock, self.holders = threading.Lock(), 0
        self.limiter: Any = None


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: vars(_limit).update(vars(_Limit())))


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401, as only libraries that are loaded can be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _end(limiter: Any) -> None:
    """Restore a limit. Until a block ends, threadpoolctl ignores all threads but its setter."""
    with limiter:
        pass


@contextmanager
def serial_blas(order: int = 0) -> Iterator[None]:
    """Within this, matrices of a given order are worked on by the calling thread alone."""
    if order >= LEAST_THREADED_ORDER:
        yield
        return
    with _limit.lock:
        if _limit.holders == 0:
            _limit.limiter = _libraries().limit(limits=1)
            _end(_libraries().limit())
        _limit.holders += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.holders -= 1
            if _limit.holders == 0:
                _end(_limit.limiter)
