"""The right build is in use, every build gives right answers, and importing is light."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from batten._kernels import BUILD, USABLE_BUILDS, kernels

CPU_INFO = Path("/proc/cpuinfo")


def python_with(build, *arguments, cwd=None):
    environment = {**os.environ, "BATTEN_KERNELS": build}
    return subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )


def test_the_fastest_usable_build_is_chosen():
    assert kernels.__name__.endswith("_" + os.getenv("BATTEN_KERNELS", USABLE_BUILDS[-1]))


@pytest.mark.skipif(not CPU_INFO.exists(), reason="needs Linux's list of the CPU's features")
def test_the_usable_builds_are_those_that_linux_reports():
    flags = set(CPU_INFO.read_text().split())
    assert ("avx2" in USABLE_BUILDS) == ({"avx2", "fma"} <= flags)
    assert ("avx512" in USABLE_BUILDS) == ({"avx512vl", "avx512dq", "avx512bw"} <= flags)


def test_a_build_that_cannot_run_is_refused():
    assert "BATTEN_KERNELS is 'sse9'" in python_with("sse9", "-c", "import batten").stderr


@pytest.mark.skipif(
    "BATTEN_KERNELS" in os.environ or BUILD == "baseline", reason="only one build is wanted"
)
def test_the_other_builds_pass_the_whole_suite(request):
    def run_suite(build):
        arguments = "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider"
        return python_with(build, *arguments, cwd=request.config.rootpath)

    with ThreadPoolExecutor() as pool:
        for run in pool.map(run_suite, USABLE_BUILDS[:-1]):
            assert run.returncode == 0, run.stdout[-3000:]


def test_importing_loads_no_optional_or_slow_library():
    code = "import sys, batten; print(*{m.partition('.')[0] for m in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "batten" in loaded.split()
    assert not {"scipy", "narwhals", "matplotlib", "pandas", "sklearn"} & set(loaded.split())
