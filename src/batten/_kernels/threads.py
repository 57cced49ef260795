"""One pool of threads for all kernels. OpenMP is avoided because it hangs after a fork."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

MAX_THREADS = 256


@cache
def _pool() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="batten")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def default_threads() -> int:
    """Count the cores that this process may use, or fewer if ``OMP_NUM_THREADS`` says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.getenv("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores or 1, int(limit) if limit.isdecimal() and int(limit) else MAX_THREADS)


def run_tasks(task: Callable[[int], object], n_tasks: int, n_threads: int) -> None:
    """Call ``task(0)`` to ``task(n_tasks - 1)`` on up to `n_threads` threads (0: the default).

    The calling thread works too, so Ctrl-C is seen between tasks and a busy pool cannot block.
    Of several errors the first task's is raised, as it would be on one thread.
    """
    pending = iter(range(n_tasks))
    failures: dict[int, BaseException] = {}  # by task; an interrupt counts as -1

    def work() -> None:
        index = -1
        try:
            while not failures and (index := next(pending, -1)) >= 0:
                task(index)
        except BaseException as failure:
            failures[index if isinstance(failure, Exception) else -1] = failure

    helpers = []
    try:
        for _ in range(min(n_threads or default_threads(), n_tasks) - 1):
            helpers.append(_pool().submit(work))
    except RuntimeError:  # no new threads once the interpreter starts to exit; this one will do
        pass
    except BaseException as failure:
        failures[-1] = failure
    work()
    # Tasks write to the caller's buffers, so even an interrupt has to wait for them.
    while helpers:
        try:
            if not helpers[-1].cancel():
                helpers[-1].result()
            helpers.pop()
        except KeyboardInterrupt as interrupt:
            failures[-1] = interrupt
    if failures:
        raise failures[min(failures)]
