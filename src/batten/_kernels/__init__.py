"""The compiled kernels, in the widest build that this CPU runs.

``BATTEN_KERNELS=baseline`` in the environment keeps to the portable build.
"""

import os
from typing import TYPE_CHECKING

from . import _baseline as kernels

if not TYPE_CHECKING and kernels.avx2_usable() and os.getenv("BATTEN_KERNELS") != "baseline":
    from . import _avx2 as kernels

__all__ = ["kernels"]
