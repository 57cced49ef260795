"""The compiled kernels, in the fastest build that this CPU runs.

``BATTEN_KERNELS`` in the environment names another.
"""

import os
from typing import TYPE_CHECKING

from . import _baseline as kernels

USABLE_BUILDS = ("baseline", "avx2", "avx512")[: 1 + kernels.vector_level()]
BUILD = os.getenv("BATTEN_KERNELS") or USABLE_BUILDS[-1]
if BUILD not in USABLE_BUILDS:
    raise ImportError(f"BATTEN_KERNELS is {BUILD!r}, but this CPU runs only {USABLE_BUILDS}")

if not TYPE_CHECKING:
    if BUILD == "avx2":
        from . import _avx2 as kernels
    elif BUILD == "avx512":
        from . import _avx512 as kernels

__all__ = ["kernels"]
