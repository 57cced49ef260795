# Checking rows of data, and saying what became of them.

cpdef enum Status:
    FITTED
    TOO_FEW_X
    DF_TOO_LARGE
    OUT_OF_RANGE
    UNDETERMINED
    KNOT_OUTSIDE

# The columns of a table of results, which has a row for each curve.
cpdef enum Statistic:
    STATUS
    DF
    ROOT_RSS
    WEIGHT
    N_STATISTICS


cdef Status check_ranges(Range x, Range y, Range w) noexcept nogil:
    cdef double size = max(fabs(y.low), fabs(y.high))
    if not x.low < x.high:
        return TOO_FEW_X
    if 1e-50 < x.high - x.low < 1e50 and 1e-100 < w.high < 1e100:
        if 1e-100 < size < 1e100 or size == 0:
            return FITTED
    return OUT_OF_RANGE


cdef inline Py_ssize_t past_near_ties(const double* x, Py_ssize_t n, Py_ssize_t i) noexcept nogil:
    """The first of the distinct x after x[i] that does not nearly tie with it.

    Near-ties stand well apart from other x, and span next to nothing: 1e-11 of the whole range
    or, for a pair, 1e-7 of the gaps beside them. Far clusters are wider than that.
    """
    cdef Py_ssize_t last = i
    cdef double reach = 1e-11 * (x[n - 1] - x[0]), before = x[i] - x[i - 1] if i else INFINITY
    if i + 1 == n or n == 2 or (x[i + 1] - x[i]) * 1e3 > before:
        return i + 1
    while last + 1 < n and x[last + 1] - x[i] < min(reach, 1e-3 * before):
        last += 1
    cdef double ratio = 1e3 if last > i else 1e7
    last = max(last, i + 1)
    cdef double after = x[last + 1] - x[last] if last + 1 < n else INFINITY
    return last + 1 if (x[last] - x[i]) * ratio < min(before, after) else i + 1


cdef inline bint all_finite(const double* values, Py_ssize_t count) noexcept nogil:
    # v - v is 0 for a finite v and NaN otherwise. Two sums hide the latency of the addition.
    cdef lanes even = splat(0), odd = splat(0), value
    cdef double rest = 0
    cdef Py_ssize_t i, pairs = count // (2 * LANES)
    for i in range(pairs):
        value = load(values + 2 * i * LANES)
        even += value - value
        value = load(values + (2 * i + 1) * LANES)
        odd += value - value
    for i in range(pairs * 2 * LANES, count):
        rest += values[i] - values[i]
    return lane_sum(even + odd) + rest == 0


def rows_are_clean(const double[::1] x not None, const double[::1] y not None, const double[::1] w):
    """Tell whether every value is finite and every weight positive."""
    cdef Py_ssize_t n = x.shape[0]
    cdef bint clean, weighted = w is not None
    with nogil:
        clean = all_finite(span(x, 0, n), n) and all_finite(span(y, 0, n), n)
        if clean and weighted:
            clean = all_finite(span(w, 0, n), n) and value_range(span(w, 0, n), n).low > 0
    return clean


def range_status(const double[::1] x not None, const double[::1] y not None, const double[::1] w):
    """The Status that one curve's ranges allow."""
    cdef Py_ssize_t n = x.shape[0]
    cdef Range w_range = Range(1, 1)
    if w is not None:
        w_range = value_range(span(w, 0, n), n)
    return check_ranges(value_range(span(x, 0, n), n), value_range(span(y, 0, n), n), w_range)
