# Telling outliers from noise, for curves whose rows are sorted.

cdef enum:
    NEIGHBOURS = 8


cdef double select_rank(double* values, Py_ssize_t n, Py_ssize_t rank) noexcept nogil:
    """The value of a given rank, from 0. Partitions are free of branches."""
    cdef Py_ssize_t i, below, up_to
    cdef double pivot, value
    cdef uint64_t draw = 88172645463325252ULL
    while n > 1:
        draw = draw * 6364136223846793005ULL + 1442695040888963407ULL
        value, pivot = values[(draw >> 20) % n], values[n // 2]
        pivot = max(min(value, pivot), min(max(value, pivot), values[0]))
        below = 0
        for i in range(n):
            value = values[i]
            values[i], values[below] = values[below], value
            below += value < pivot
        if rank < below:
            n = below
            continue
        up_to = below
        for i in range(below, n if below < n // 8 + 1 else below):
            value = values[i]
            values[i], values[up_to] = values[up_to], value
            up_to += value <= pivot
        if rank < up_to:
            return pivot
        values, n, rank = values + up_to, n - up_to, rank - up_to
    return values[0]


def median_sizes(const double[::1] values not None, const Py_ssize_t[::1] offsets not None):
    """Each curve's median of |values|, or NaN if it has none or they are not finite."""
    found = np.full(offsets.shape[0] - 1, NAN)
    cdef double[::1] median = found, sizes = np.abs(values)
    cdef Py_ssize_t curve, i, n, n_below
    cdef double* own
    cdef double upper, lower
    with nogil:
        for curve in range(median.shape[0]):
            n = offsets[curve + 1] - offsets[curve]
            own = writable_span(sizes, offsets[curve], n)
            if n and all_finite(own, n):
                upper, lower, n_below = select_rank(own, n, n // 2), 0, 0
                for i in range(n):
                    lower = max(lower, own[i] * (own[i] < upper))
                    n_below += own[i] < upper
                median[curve] = upper if n & 1 or n_below < n // 2 else (lower + upper) / 2
    return found


def neighbour_medians(const double[::1] y not None, const Py_ssize_t[::1] offsets not None):
    """For each row, the median y of its eight neighbours; in a short curve, its own."""
    found = np.array(y)
    cdef double[::1] median = found
    cdef double near[NEIGHBOURS]
    cdef Py_ssize_t curve, row, first, i, turn
    with nogil:
        for curve in range(offsets.shape[0] - 1):
            if offsets[curve + 1] - offsets[curve] <= NEIGHBOURS:
                continue
            for row in range(offsets[curve], offsets[curve + 1]):
                first = max(row - NEIGHBOURS // 2, offsets[curve])
                first = min(first, offsets[curve + 1] - NEIGHBOURS - 1)
                for i in range(NEIGHBOURS):
                    near[i] = y[first + i + (first + i >= row)]
                for turn in range(NEIGHBOURS // 2):  # an odd-even sorting network
                    for i in range(NEIGHBOURS // 2):
                        order_pair(near + 2 * i)
                    for i in range(NEIGHBOURS // 2 - 1):
                        order_pair(near + 2 * i + 1)
                median[row] = (near[NEIGHBOURS // 2 - 1] + near[NEIGHBOURS // 2]) / 2
    return found


cdef inline void order_pair(double* pair) noexcept nogil:
    cdef double first = pair[0], second = pair[1]
    pair[0], pair[1] = first if first < second else second, first if first > second else second
