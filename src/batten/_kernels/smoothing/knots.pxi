# From sorted rows to knots: ties pooled, y's trend taken out, and everything scaled to about 1.

# Scaled gaps are no smaller than this, which keeps every product in the sweep within range.
cdef double FINEST_GAP = 1e-40

cdef struct Frame:
    # One curve's share of the rows and knots, and its scaling. The sweep sees
    # x·x_scale, w·w_scale and (y - level - slope·(x - centre))·y_scale.
    Py_ssize_t first_row, n_rows, first, count
    Py_ssize_t pattern  # the same for consecutive curves with one x and w
    Py_ssize_t n_followers  # how many of those come after this one
    Status status
    double x_scale, y_scale, w_scale, centre, level, slope
    # All scaled:
    double height  # the range of y
    double weight, x_scatter  # Σw and Σw(x - centre)²
    double tie_scatter  # Σw(y - its knot's mean)²
    double rounding  # a sum of squares that rounding in y alone could cause
    double least_lam, most_lam  # beyond these, λ is 0 or ∞ to all digits
    bint too_fine  # whether reaching λ = 0 would overflow the sweep


cdef class Knots:
    """The distinct x of some curves, whose rows are sorted.

    Curve j has rows row_offsets[j]:row_offsets[j + 1], and knots likewise. `x` gets the knots.
    `repeats` tells which curves have the x and w of the one before, or is None.
    """

    cdef const double[::1] row_x, row_y, row_w
    cdef double[::1] x, y, w
    cdef double[::1] gap  # from the previous knot; 0 before a curve's first and after its last
    cdef Py_ssize_t[::1] knot_row  # each knot's first row, if there are ties
    cdef Frame* frames
    cdef Py_ssize_t n_curves
    cdef bint weighted, tied

    def __init__(
        self, const double[::1] x not None, const double[::1] y not None, const double[::1] w,
        const Py_ssize_t[::1] row_offsets not None, const Py_ssize_t[::1] knot_offsets not None,
        const unsigned char[::1] repeats,
    ):
        self.n_curves = row_offsets.shape[0] - 1
        cdef Py_ssize_t curve, n_knots = knot_offsets[self.n_curves]
        cdef Frame* frame
        self.row_x, self.row_y, self.row_w, self.weighted = x, y, w, w is not None
        self.tied = n_knots != row_offsets[self.n_curves]
        cdef double[:, ::1] work = np.empty((3, n_knots + 1))
        self.gap, self.y, self.w = work[0], work[1], work[2]
        self.y[n_knots] = self.w[n_knots] = 0  # a blank knot, to pad lanes with
        if self.tied:
            self.x, self.knot_row = np.empty(n_knots), np.empty(n_knots + 1, np.intp)
        self.frames = <Frame*>allocate(self.n_curves, sizeof(Frame))
        with nogil:
            for curve in range(self.n_curves):
                frame = &self.frames[curve]
                frame.first_row, frame.first = row_offsets[curve], knot_offsets[curve]
                frame.n_rows = row_offsets[curve + 1] - frame.first_row
                frame.count = knot_offsets[curve + 1] - frame.first
                frame.pattern = curve
                if repeats is not None and repeats[curve]:
                    frame.pattern = self.frames[curve - 1].pattern
                self.prepare(frame)
            for curve in range(self.n_curves - 1, 0, -1):
                if self.frames[curve].pattern != curve:
                    self.frames[curve - 1].n_followers = self.frames[curve].n_followers + 1

    def __dealloc__(self):
        PyMem_RawFree(self.frames)

    @property
    def distinct_x(self):
        return np.asarray(self.x) if self.tied else np.asarray(self.row_x)

    cdef inline Py_ssize_t first_row_of(self, Py_ssize_t knot) noexcept nogil:
        return self.knot_row[knot] if self.tied else knot

    cdef inline const double* positions(self, const Frame* f) noexcept nogil:
        return span(self.x, f.first, f.count) if self.tied else span(self.row_x, f.first, f.count)

    cdef inline bint has_strays(self, const Frame* f) noexcept nogil:
        return has_strays(span(self.row_x, f.first_row, f.n_rows), f.n_rows)

    cdef inline double row_weight(self, const Frame* f, Py_ssize_t row) noexcept nogil:
        return self.row_w[row] * f.w_scale if self.weighted else 1.0

    cdef inline double row_value(self, const Frame* f, Py_ssize_t row) noexcept nogil:
        return detrended(f, self.row_x[row], self.row_y[row])

    cdef void prepare(self, Frame* f) noexcept nogil:
        cdef Py_ssize_t i, knot = f.first, stop = f.first_row + f.n_rows
        if self.tied:
            for i in range(f.first_row, stop):
                if i == f.first_row or self.row_x[i] != self.row_x[i - 1]:
                    self.x[knot], self.knot_row[knot] = self.row_x[i], i
                    knot += 1
            self.knot_row[knot] = stop
        self.gap[f.first] = self.gap[f.first + f.count] = 0
        f.status = self.measure(f) if f.count >= 2 else TOO_FEW_X
        if f.status != FITTED:
            return
        self.pool(f, NULL, 0)

        cdef const double* x = self.positions(f)
        cdef double* gap = writable_span(self.gap, f.first, f.count)
        cdef double x_scale = f.x_scale, floor = FINEST_GAP
        for i in range(1, f.count):
            gap[i] = max((x[i] - x[i - 1]) * x_scale, floor)
        cdef double finest = value_range(gap + 1, f.count - 1).low
        # The penalty's largest eigenvalue is at most 48 / (w·gap³).
        f.least_lam *= 1e-19 * finest * finest * finest
        f.too_fine, f.least_lam = f.least_lam < 1e-90, max(f.least_lam, 1e-90)
        f.most_lam = 1e20 * f.weight

    cdef Status measure(self, Frame* f) noexcept nogil:
        """Choose the scales, and fit the line that is taken out of y."""
        cdef Py_ssize_t n = f.n_rows
        cdef const double* x = span(self.row_x, f.first_row, n)
        cdef const double* y = span(self.row_y, f.first_row, n)
        cdef const double* w = span(self.row_w, f.first_row, n) if self.weighted else NULL
        cdef Range y_range = value_range(y, n)
        cdef Range w_range = value_range(w, n) if self.weighted else Range(1, 1)
        cdef double width = x[n - 1] - x[0], height = y_range.high - y_range.low
        cdef double size = max(fabs(y_range.low), fabs(y_range.high))
        if check_ranges(Range(x[0], x[n - 1]), y_range, w_range) != FITTED:
            return OUT_OF_RANGE
        f.x_scale, f.y_scale = unit_scale(width), unit_scale(height or size)
        f.height = height * f.y_scale
        f.w_scale = unit_scale(w_range.high) if self.weighted else 1
        f.least_lam = w_range.low * f.w_scale

        cdef LineSums sums = line_sums(x, y, w, n, x[0], y[0])
        f.centre, f.level = x[0] + sums.x / sums.w, y[0] + sums.y / sums.w
        sums = line_sums(x, y, w, n, f.centre, f.level)
        sums.xx -= sums.x * sums.x / sums.w  # the centre is rounded
        f.slope = sums.xy / sums.xx
        if not fabs(f.slope) * width <= 4 * height:  # it would add more rounding than it saves
            f.slope = 0
        f.weight, f.x_scatter = sums.w * f.w_scale, sums.xx * f.w_scale * f.x_scale * f.x_scale
        f.rounding = f.weight * (4 * DBL_EPSILON * max(size * f.y_scale, 0.5)) ** 2
        return FITTED

    cdef void pool(self, Frame* f, const int32_t* label, Py_ssize_t fold) noexcept nogil:
        """Set each knot's weight and mean from its rows, or from those that train a fold."""
        cdef Py_ssize_t knot, row, first, stop
        cdef double weight, total, shift, origin, scatter = 0
        cdef Frame frame = f[0]
        if label == NULL and not self.tied:
            for row in range(f.first, f.first + f.count):
                self.y[row] = self.row_value(&frame, row)
            for row in range(f.first, f.first + f.count):
                self.w[row] = self.row_weight(&frame, row)
            return
        for knot in range(f.first, f.first + f.count):
            first, stop = self.first_row_of(knot), self.first_row_of(knot + 1)
            # Differences from one of the rows make the scatter of equal rows exactly 0.
            origin, total, shift = self.row_y[first], 0, 0
            for row in range(first, stop):
                weight = self.row_weight(&frame, row) * (label == NULL or trains(label[row], fold))
                total += weight
                shift += weight * (self.row_y[row] - origin)
            if stop - first > 1:
                shift /= total + TINY
                for row in range(first, stop):
                    scatter += self.row_weight(&frame, row) * (
                        (self.row_y[row] - origin - shift) * frame.y_scale
                    ) ** 2
            self.w[knot] = total
            self.y[knot] = self.row_value(&frame, first) + shift * frame.y_scale
        if label == NULL:
            f.tie_scatter = scatter


cdef inline double detrended(const Frame* f, double x, double y) noexcept nogil:
    return (y - f.level - f.slope * (x - f.centre)) * f.y_scale


cdef inline double lam_scale(const Frame* f) noexcept nogil:
    return f.w_scale * f.x_scale * f.x_scale * f.x_scale


cdef inline double precision_at(const Frame* f, double lam) noexcept nogil:
    """1/λ in the sweep's units, for λ in the user's."""
    return 1 / max(min(lam * lam_scale(f), f.most_lam), f.least_lam)


cdef struct Units:
    # From f to f‴ in the sweep's units to Taylor coefficients in the user's.
    lanes factor[4]
    lanes level, slope, scaled_slope, centre


cdef inline void set_units(
    Units* units, Py_ssize_t k, const Frame* f, double precision
) noexcept nogil:
    cdef double per_y = 1 / f.y_scale
    cdef double bend = per_y * f.x_scale * f.x_scale / 2 * (precision != 1 / f.most_lam)
    lane(&units.level)[k], lane(&units.slope)[k] = f.level, f.slope
    lane(&units.scaled_slope)[k], lane(&units.centre)[k] = f.slope * f.y_scale, f.centre
    lane(units.factor)[k], lane(units.factor + 1)[k] = per_y, per_y * f.x_scale
    lane(units.factor + 2)[k], lane(units.factor + 3)[k] = bend, bend * f.x_scale / 3


cdef inline void to_taylor_units(const Units* units, double x, lanes* joined) noexcept nogil:
    joined[0] = multiply_add(units.scaled_slope, x - units.centre, joined[0])
    joined[0] = multiply_add(joined[0], units.factor[0], units.level)
    joined[1] = multiply_add(joined[1], units.factor[1], units.slope)
    joined[2], joined[3] = joined[2] * units.factor[2], joined[3] * units.factor[3]


cdef struct LineSums:
    double w, x, y, xx, xy


cdef inline LineSums line_sums(
    const double* x, const double* y, const double* w, Py_ssize_t n, double x0, double y0
) noexcept nogil:
    """Weighted sums of x - x0, y - y0 and their products. w may be NULL."""
    cdef lanes sw = splat(0), sx = sw, sy = sw, sxx = sw, sxy = sw, weight, dx, dy
    cdef Py_ssize_t group, i, k
    for group in range(ceil_div(n, LANES)):
        i = group * LANES
        if i + LANES <= n:
            weight = splat(1) if w == NULL else load(w + i)
            dx, dy = load(x + i) - x0, load(y + i) - y0
        else:
            weight = dx = dy = splat(0)
            for k in range(n - i):
                lane(&weight)[k] = 1 if w == NULL else w[i + k]
                lane(&dx)[k], lane(&dy)[k] = x[i + k] - x0, y[i + k] - y0
        sw += weight
        sx += weight * dx
        sy += weight * dy
        sxx += weight * dx * dx
        sxy += weight * dx * dy
    return LineSums(lane_sum(sw), lane_sum(sx), lane_sum(sy), lane_sum(sxx), lane_sum(sxy))
