# Noticing detail that is finer than a fit's knots, which the fit itself can only take for noise.

cdef enum:
    MOST_BINS = 8192  # their sums stay in cache
    ROWS_PER_BIN = 4

cdef struct Bins:
    Rows rows
    double low, per_x
    Py_ssize_t count, n_chunks
    double* sums  # for each chunk of rows: each bin's Σw and Σw·y, and then Σw·y²


cdef int fill_bins(void* context, Py_ssize_t chunk) except -1 nogil:
    cdef Bins bins = (<Bins*>context)[0]
    cdef Rows rows = bins.rows
    cdef double* sums = bins.sums + chunk * (2 * bins.count + 1)
    cdef double w, y, squares = 0
    cdef Py_ssize_t i, row, place, quarter = ceil_div(rows.n, 4 * bins.n_chunks)
    memset(sums, 0, 16 * bins.count)
    for i in range(4 * quarter):
        row = (4 * chunk + (i & 3)) * quarter + (i >> 2)  # sorted rows would each wait for the last
        if row < rows.n:
            w = 1 if rows.w == NULL else rows.w[row] * rows.w_scale
            y = (rows.y[row] - rows.level) * rows.y_scale
            place = 2 * <Py_ssize_t>((rows.x[row] - bins.low) * bins.per_x)
            sums[place] += w
            sums[place + 1] += w * y
            squares += w * y * y
    sums[2 * bins.count] = squares
    return 0


cdef int bins_fit_better(
    SplineFitter fitter, double rss, double df, Py_ssize_t n_bins, Buffer* room
) except -1 nogil:
    """Whether means in equal bins of x beat the fit in an F test, and by enough to matter."""
    cdef Range x = fitter.ranges[0]
    cdef Py_ssize_t i, chunk, size = 2 * n_bins + 1
    cdef Py_ssize_t n_chunks = max(1, min(fitter.rows.n // (16 * MOST_BINS), MOST_CHUNKS))
    cdef double* sums = <double*>reserve(room, n_chunks * size, 8)
    cdef double per_x = n_bins * (1 - 1e-12) / (x.high - x.low), n = fitter.rows.n
    cdef Bins bins = Bins(fitter.rows, x.low, per_x, n_bins, n_chunks, sums)
    spread(fill_bins, &bins, n_chunks, 2 * n, fitter.n_threads)
    for chunk in range(1, n_chunks):
        for i in range(size):
            sums[i] += sums[chunk * size + i]
    cdef double squares = sums[size - 1], explained = 0, n_filled = 0
    for i in range(n_bins):
        n_filled += sums[2 * i] > 0
        explained += sums[2 * i + 1] ** 2 / (sums[2 * i] + TINY)
    cdef double noise = (max(squares - explained, 0) + 1e-10 * squares) / (n - n_filled)
    cdef double chance = 6 * sqrt(2 * n_filled * n / (n - n_filled))
    return rss > noise * (n - df + max(chance, 0.02 * n))


def misses_detail(
    SplineFitter fitter not None, const Py_ssize_t[::1] sizes not None,
    const double[:, ::1] records not None,
):
    """For each curve, whether bins that are much narrower than its spans follow the rows better."""
    found = zero_array(fitter.n_curves, np.bool_)
    cdef unsigned char[::1] missed = found
    cdef Buffer room = Buffer(NULL, 0)
    cdef Py_ssize_t curve, n_bins
    cdef double rss
    with nogil:
        for curve in range(fitter.n_curves):
            n_bins = (fitter.offsets[curve + 1] - fitter.offsets[curve]) // ROWS_PER_BIN
            n_bins = min(n_bins, MOST_BINS)
            if n_bins > sizes[curve] and records[curve, <int>STATUS] == <int>FITTED:
                fitter.turn_to(curve)
                rss = (records[curve, <int>ROOT_RSS] * fitter.rows.y_scale) ** 2
                missed[curve] = bins_fit_better(
                    fitter, rss * fitter.rows.w_scale, records[curve, <int>DF], n_bins, &room
                )
        release(&room, sizeof(room))
    return found
