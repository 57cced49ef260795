# Banded least squares in square-root form, with a problem in each lane.
#
# A sum of squares is held as Σⱼ weightⱼ·(βⱼ + Σₖ uⱼₖ·βⱼ₊ₖ - zⱼ)², which is the LDLᵀ factor of its
# normal equations. Row j is stored as
#
#     weight | z | u₁ … u_(width - 1)
#
# and `width` blank rows follow the last, so that no loop has an edge case.

cdef enum:
    MAX_WIDTH = 24

cdef struct Band:
    lanes* rows
    Py_ssize_t n, width


cdef inline Py_ssize_t band_size(Py_ssize_t n, Py_ssize_t width) noexcept nogil:
    return (n + width) * (width + 1)


cdef inline lanes* band_row(const Band* band, Py_ssize_t j) noexcept nogil:
    return band.rows + j * (band.width + 1)


cdef inline lanes rotate_in(
    lanes* row, Py_ssize_t stride, Py_ssize_t width, lanes weight, lanes* x, lanes y
) noexcept nogil:
    """Add weight·(x·β - y)² from `row` on, and return the part that no β can explain.

    These are Givens rotations in Gentleman's form, without square roots. x is overwritten.
    Squares must arrive in order of their first column, or they would fill in beyond the band.
    """
    cdef lanes total, empty, inverse, keep, take, entry
    cdef Py_ssize_t i, k
    for i in range(width):
        total = row[0] + weight * x[i] * x[i]
        empty = lanes_max(TINY - total, splat(0))  # makes 0/0 keep the row as it is
        inverse = 1 / (total + empty)
        keep, take = (row[0] + empty) * inverse, weight * x[i] * inverse
        row[0], weight = total, weight * keep
        row[1], y = keep * row[1] + take * y, y - x[i] * row[1]
        for k in range(1, width - i):
            entry = x[i + k]
            x[i + k] = entry - x[i] * row[1 + k]
            row[1 + k] = keep * row[1 + k] + take * entry
        row += stride
    return weight * y * y


cdef inline lanes add_square(
    Band* band, Py_ssize_t first, lanes weight, lanes* x, lanes y
) noexcept nogil:
    if band.width == 4:  # a constant unrolls the loops
        return rotate_in(band_row(band, first), 5, 4, weight, x, y)
    return rotate_in(band_row(band, first), band.width + 1, band.width, weight, x, y)


cdef inline void unpack_row(const lanes* row, Py_ssize_t width, lanes* x) noexcept nogil:
    cdef Py_ssize_t k
    x[0] = splat(1)
    for k in range(1, width):
        x[k] = row[1 + k]


cdef lanes add_bands(Band* total, const Band* a, const Band* b, lanes times) noexcept nogil:
    """total = a + times·b. Return how much its least value exceeds the sum of theirs."""
    cdef lanes x[MAX_WIDTH]
    cdef lanes excess = splat(0)
    cdef const lanes* row
    cdef Py_ssize_t j
    memset(total.rows, 0, band_size(total.n, total.width) * sizeof(lanes))
    for j in range(total.n):
        row = band_row(b, j)
        unpack_row(row, total.width, x)
        excess += add_square(total, j, times * row[0], x, row[1])
        row = band_row(a, j)
        unpack_row(row, total.width, x)
        excess += add_square(total, j, row[0], x, row[1])
    return excess


cdef bint cholesky(Band* band) noexcept nogil:
    """Factor normal equations laid out as the rows are. Return whether they are definite."""
    cdef Py_ssize_t j, i, k, width = band.width
    cdef lanes* row
    cdef lanes* below
    cdef lanes inverse, ratio
    for j in range(band.n):
        row = band_row(band, j)
        if not lane(row)[0] > 0:
            return False
        inverse = 1 / row[0]
        for i in range(1, width):
            below, ratio = band_row(band, j + i), row[1 + i] * inverse
            below[0] -= ratio * row[1 + i]
            below[1] -= ratio * row[1]
            for k in range(1, width - i):
                below[1 + k] -= ratio * row[1 + i + k]
            row[1 + i] = ratio
        row[1] *= inverse
    return True


cdef void back_substitute(const Band* band, lanes* beta) noexcept nogil:
    """`beta` needs n + width entries."""
    cdef Py_ssize_t j, k
    cdef const lanes* row
    cdef lanes value
    memset(beta + band.n, 0, band.width * sizeof(lanes))
    for j in range(band.n - 1, -1, -1):
        row = band_row(band, j)
        value = row[1]
        for k in range(band.width - 1, 0, -1):
            value -= row[1 + k] * beta[j + k]
        beta[j] = value


cdef lanes sum_of_squares(const Band* band, const lanes* beta) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef const lanes* row
    cdef lanes miss, total = splat(0)
    for j in range(band.n):
        row = band_row(band, j)
        miss = beta[j] - row[1]
        for k in range(1, band.width):
            miss += row[1 + k] * beta[j + k]
        total += row[0] * miss * miss
    return total


# The band of the inverse, also in square-root form. Window j is the covariance of βⱼ to
# βⱼ₊width₋₁, as `width` independent parts. Part c is stored as a row of a band over the window's
# columns in reverse: its variance, a blank, and its entries after a leading 1 at place c.

cdef inline Py_ssize_t window_size(Py_ssize_t width) noexcept nogil:
    return width * (width + 1)


cdef inline lanes part_dot(
    const lanes* window, Py_ssize_t width, Py_ssize_t c, const lanes* x
) noexcept nogil:
    """Part c's share of the error in x·(βⱼ, βⱼ₊₁, …), for a part of unit variance."""
    cdef const lanes* part = window + c * (width + 1)
    cdef lanes total = x[width - 1 - c]
    cdef Py_ssize_t k
    for k in range(1, width - c):
        total += part[1 + k] * x[width - 1 - c - k]
    return total


cdef inline lanes variance_of(const lanes* window, Py_ssize_t width, const lanes* x) noexcept nogil:
    cdef lanes share, total = splat(0)
    cdef Py_ssize_t c
    for c in range(width):
        share = part_dot(window, width, c, x)
        total += window[c * (width + 1)] * share * share
    return total


cdef inline void slide_windows(const Band* band, Py_ssize_t width, lanes* windows) noexcept nogil:
    cdef lanes x[MAX_WIDTH]
    cdef lanes* window = windows + band.n * window_size(width)
    cdef const lanes* old
    cdef const lanes* row
    cdef Py_ssize_t j, c, k, stride = width + 1
    memset(window, 0, window_size(width) * sizeof(lanes))
    for j in range(band.n - 1, -1, -1):
        old, row = window, band.rows + j * stride
        window -= window_size(width)
        # Drop the old window's last column: its part's other entries join the remaining parts.
        for c in range(width - 1):
            for k in range(width - c):
                window[c * stride + k] = old[(c + 1) * stride + k]
            x[c] = old[2 + c]
        rotate_in(window, stride, width - 1, old[0], x, splat(0))
        # βⱼ follows the later coefficients through row j, with an error of its own.
        x[0] = splat(0)
        for k in range(1, width):
            x[k] = -row[1 + k]
        for c in range(width - 1):
            window[c * stride + width - c] = splat(0)
            window[c * stride + width - c] = part_dot(window, width, c, x)
        window[(width - 1) * stride], window[(width - 1) * stride + 1] = 1 / row[0], splat(0)


cdef void invert_band(const Band* band, lanes* windows) noexcept nogil:
    """`windows` needs room for n + 1 of them."""
    if band.width == 4:
        slide_windows(band, 4, windows)
    else:
        slide_windows(band, band.width, windows)
