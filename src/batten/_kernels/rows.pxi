# Checking rows of data in one pass.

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
