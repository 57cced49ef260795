"""Threads change nothing but the time."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

from batten._kernels.blas import serial_blas
from batten._kernels.threads import default_threads, run_tasks
from tests.samples import MODELS, wave


def large_band(name, n_threads):
    x, y = wave(150_000)
    order = np.random.default_rng(0).permutation(len(x))
    fit = MODELS[name](n_threads=n_threads).fit(x[order], y[order])
    return np.r_[fit.band(x[order]).upper, fit.selection_.scores if fit.selection_ else []]


@pytest.mark.parametrize("name", MODELS)
def test_results_are_identical_on_any_number_of_threads(name):
    expected = large_band(name, 1)
    with ThreadPoolExecutor(3) as callers:
        for found in callers.map(large_band, [name] * 3, [2, 3, 16]):
            assert_array_equal(found, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_pool_survives_fork():
    expected = large_band("smoothing", 2)
    with multiprocessing.get_context("fork").Pool(1) as workers:
        assert_array_equal(workers.apply_async(large_band, ("smoothing", 2)).get(60), expected)
        assert workers.apply_async(two_tasks_meet).get(60)


def two_tasks_meet():
    barrier = threading.Barrier(2, timeout=30)
    run_tasks(lambda _: barrier.wait(), 2, 2)
    return not barrier.broken


def test_blas_is_limited_and_restored_by_any_thread():
    def blas_threads():
        return [found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"]

    def within():
        with serial_blas():
            return blas_threads()

    within()
    usual = blas_threads()
    with ThreadPoolExecutor(1) as other:
        assert set(other.submit(within).result()) == {1}
        first, last = serial_blas(), serial_blas()
        first.__enter__()
        other.submit(last.__enter__).result()
        first.__exit__(None, None, None)
        assert set(blas_threads()) == {1}
        other.submit(last.__exit__, None, None, None).result()
        assert blas_threads() == usual


def test_a_failing_task_stops_the_rest():
    done = []

    def task(index):
        if index == 3:
            raise KeyboardInterrupt
        done.append(index)

    with pytest.raises(KeyboardInterrupt):
        run_tasks(task, 10**7, 2)
    assert len(done) < 10**6


def test_the_first_tasks_error_is_raised():
    later_failed = threading.Event()

    def task(index):
        if index == 0:
            later_failed.wait(30)
        later_failed.set()
        raise ValueError(f"task {index}")

    with pytest.raises(ValueError, match="task 0"):
        run_tasks(task, 2, 2)


def test_a_thread_can_fit_after_the_main_one_has_ended():
    code = (
        "import threading, numpy, batten\n"
        "def fit():\n"
        "    threading.main_thread().join()\n"
        "    print(batten.SmoothingSpline(n_threads=2).fit(*[numpy.arange(2e5)] * 2).n_)\n"
        "threading.Thread(target=fit).start()"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "200000"


def test_omp_num_threads_is_obeyed(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert default_threads() == 1
