"""All kernels as one module, so that they inline each other and load in one import."""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer  # no-cython-lint
from cpython.exc cimport PyErr_CheckSignals  # no-cython-lint
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree, PyMem_RawMalloc  # no-cython-lint
from libc.float cimport DBL_EPSILON  # no-cython-lint
from libc.math cimport (  # no-cython-lint
    INFINITY, M_PI, NAN, acos, cos, exp, fabs, isfinite, isinf, isnan, log, nextafter, sqrt, tgamma
)
from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t  # no-cython-lint
from libc.string cimport memcmp, memcpy, memset  # no-cython-lint

import numpy as np  # no-cython-lint

from batten._kernels.threads import run_tasks  # no-cython-lint

include "lanes.pxi"
include "tasks.pxi"
include "workspace.pxi"
include "rows.pxi"
include "sort.pxi"
include "selection.pxi"
include "labels.pxi"
include "gather.pxi"

include "pieces.pxi"
include "roots.pxi"
include "error_pieces.pxi"
include "design.pxi"
include "interpolation.pxi"
include "band.pxi"
include "search.pxi"
include "robust.pxi"

include "smoothing/knots.pxi"
include "smoothing/sweep.pxi"
include "smoothing/shared.pxi"
include "smoothing/solve.pxi"
include "smoothing/criteria.pxi"
include "smoothing/posterior.pxi"

include "regression/space.pxi"
include "regression/placement.pxi"
include "regression/passes.pxi"
include "regression/least_squares.pxi"
include "regression/fitter.pxi"
include "regression/shapes.pxi"
include "regression/results.pxi"
include "regression/detail.pxi"
include "regression/summaries.pxi"

include "additive/strips.pxi"
include "additive/products.pxi"

include "local/windows.pxi"
include "local/sliding.pxi"
include "local/condensed.pxi"
include "local/direct.pxi"
include "local/curves.pxi"
