# Solving for the curve: both sweeps, joined at every knot.
#
# A problem (one curve at one λ) is cut into segments that fit in cache. A first pass leaves the
# state of each side at the ends of every segment. After it the segments are independent, whether
# they come from one long curve or from many short ones, and they fill lanes and threads alike.

cdef enum:
    SEGMENT = 256
    SIDE_SIZE = 9

cdef enum Goal:
    COEFFICIENTS
    ONE_OUT_LOSS
    HELD_OUT_LOSS

cdef struct Segment:
    const Frame* frame
    Py_ssize_t problem, first, count
    double precision
    double sides[2][SIDE_SIZE]  # from the left and the right, as they left the adjoining knots
    double df, loss

cdef struct Run:
    # The first pass over one problem, in one direction.
    Segment* segment
    Py_ssize_t step, remaining

cdef struct Strip:
    # A segment to a lane. Lanes that end early are padded with steps that change nothing.
    lanes gap[SEGMENT + 1]
    lanes omega[SEGMENT]
    lanes y[SEGMENT]


cdef inline void load_side(Side* side, Py_ssize_t k, const double* values) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(SIDE_SIZE):
        (<double*>side)[i * LANES + k] = values[i]


cdef inline void save_side(Side side, Py_ssize_t k, double* values) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(SIDE_SIZE):
        values[i] = (<double*>&side)[i * LANES + k]


cdef class Solver:
    """Collects problems on one set of knots, and solves them together."""

    cdef Knots knots
    cdef Segment* segments
    cdef Run* runs
    cdef Py_ssize_t n_segments, n_runs, n_problems, n_steps
    cdef int n_threads
    cdef Goal goal
    cdef double[:, ::1] table
    cdef const int8_t* role

    def __cinit__(self, Knots knots not None, Py_ssize_t most_segments, int n_threads):
        self.knots, self.n_threads = knots, n_threads
        self.segments = <Segment*>allocate(most_segments, sizeof(Segment))
        self.runs = <Run*>allocate(most_segments, sizeof(Run))

    def __dealloc__(self):
        PyMem_RawFree(self.segments)
        PyMem_RawFree(self.runs)

    cdef void reset(self) noexcept nogil:
        self.n_segments = self.n_runs = self.n_problems = self.n_steps = 0

    cdef void add(self, const Frame* f, Py_ssize_t problem, double lam) noexcept nogil:
        cdef Py_ssize_t i, count = ceil_div(f.count, SEGMENT), length = ceil_div(f.count, count)
        cdef Segment* first = self.segments + self.n_segments
        count = ceil_div(f.count, length)
        memset(first, 0, count * sizeof(Segment))
        for i in range(count):
            first[i].frame, first[i].problem, first[i].precision = f, problem, precision_at(f, lam)
            first[i].first, first[i].count = f.first + i * length, min(length, f.count - i * length)
        first[0].sides[0][0] = first[count - 1].sides[1][0] = 1
        if count > 1:
            self.runs[self.n_runs] = Run(first, 1, count - 1)
            self.runs[self.n_runs + 1] = Run(first + count - 1, -1, count - 1)
            self.n_runs += 2
        self.n_segments += count
        self.n_steps += f.count

    cdef int solve(self, Goal goal) except -1 nogil:
        self.goal = goal
        cdef double ns = 6.0 * self.n_steps
        spread(run_to_segments, <void*>self, ceil_div(self.n_runs, LANES), ns, self.n_threads)
        spread(join_segments, <void*>self, ceil_div(self.n_segments, LANES), ns, self.n_threads)
        return 0

    cdef void pack(
        self, Strip* strip, Py_ssize_t k, const Segment* segment, Py_ssize_t step, Py_ssize_t length
    ) noexcept nogil:
        """Fill lane k, from the segment's right end if `step` is -1."""
        cdef Py_ssize_t i, n = segment.count, start = 0 if step > 0 else n - 1
        cdef const double* gap = span(self.knots.gap, segment.first, n + 1) + start + (step < 0)
        cdef const double* w = span(self.knots.w, segment.first, n) + start
        cdef const double* y = span(self.knots.y, segment.first, n) + start
        cdef double precision = segment.precision
        for i in range(n):
            lane(&strip.gap[i])[k] = gap[i * step]
            lane(&strip.omega[i])[k] = w[i * step] * precision
            lane(&strip.y[i])[k] = y[i * step]
        lane(&strip.gap[n])[k] = gap[n * step]
        for i in range(n, length):
            lane(&strip.gap[i + 1])[k] = lane(&strip.omega[i])[k] = lane(&strip.y[i])[k] = 0

    cdef void run_lanes(self, Run* runs, Py_ssize_t n_runs) noexcept nogil:
        cdef Strip strip
        cdef Side side
        cdef Py_ssize_t i, k, length
        memset(&strip, 0, sizeof(Strip))
        clear_side(&side, 1)
        while True:
            length = 0
            for k in range(n_runs):
                if runs[k].remaining:
                    length = max(length, runs[k].segment.count)
            if length == 0:
                return
            for k in range(n_runs):
                if runs[k].remaining:
                    self.pack(&strip, k, runs[k].segment, runs[k].step, length)
                    lane(&strip.gap[runs[k].segment.count])[k] = 0
            for i in range(length):
                cross_gap(&side, strip.gap[i])
                take_knot(&side, strip.omega[i], strip.y[i])
                keep_in_range(&side)
            for k in range(n_runs):
                if runs[k].remaining:
                    runs[k].segment += runs[k].step
                    runs[k].remaining -= 1
                    save_side(side, k, runs[k].segment.sides[runs[k].step < 0])

    cdef void join_lanes(self, Segment* segments, Py_ssize_t n_lanes) noexcept nogil:
        cdef Strip strip
        cdef Side arrived[SEGMENT]
        cdef Side ends[2]
        cdef Py_ssize_t i, k, length = 0
        cdef const Segment* segment
        for k in range(n_lanes):
            length = max(length, segments[k].count)
        for k in range(LANES):
            segment = segments + min(k, n_lanes - 1)
            self.pack(&strip, k, segment, 1, length)
            load_side(&ends[0], k, segment.sides[0])
            load_side(&ends[1], k, segment.sides[1])

        cdef Side left = ends[0], right = ends[1]
        for i in range(length):
            cross_gap(&left, strip.gap[i])
            arrived[i] = left
            take_knot(&left, strip.omega[i], strip.y[i])
            keep_in_range(&left)

        # Each knot's results overwrite the state that arrived there.
        cdef lanes omega, y, without, variance, value, inverse, residual
        cdef lanes df = splat(0), rss = splat(0)
        cdef lanes* out
        cdef bint coefficients = self.goal == COEFFICIENTS
        for i in range(length - 1, -1, -1):
            cross_gap(&right, strip.gap[i + 1])
            left, omega, y, out = arrived[i], strip.omega[i], strip.y[i], <lanes*>&arrived[i]
            # These three leave the knot's own rows out, so 1 - leverage is not a difference.
            without = determinant(&left, &right)
            variance = value_variance(&left, &right)
            value = value_part(&left, &right) + value_part(&right, &left)
            inverse = 1 / (without + omega * variance)
            if coefficients:
                residual = (y * without - value) * inverse
                rss += omega * residual * residual
                df += omega * variance * inverse
                take_knot(&left, omega, y)
                out[0] = (value + omega * y * variance) * inverse
                out[1] = (slope_part(&left, &right) - slope_part(&right, &left)) * inverse
                out[2] = (second_part(&left, &right) + second_part(&right, &left)) * inverse
                out[3] = (third_part(&left, &right) - third_part(&right, &left)) * inverse
            else:
                out[0], out[1], out[2] = value * inverse, without * inverse, variance * inverse
            take_knot(&right, omega, y)
            keep_in_range(&right)

        for k in range(n_lanes):
            if coefficients:
                segments[k].df = lane(&df)[k]
                segments[k].loss = lane(&rss)[k] / segments[k].precision
                self.write_table(segments + k, <double*>arrived + k)
            else:
                segments[k].loss = self.validation_loss(segments + k, <double*>arrived + k)

    cdef void write_table(self, const Segment* segment, const double* joined) noexcept nogil:
        """Turn derivatives in the sweep's units into Taylor coefficients in the user's."""
        cdef Frame f = segment.frame[0]
        cdef const double* x = self.knots.positions(&f) + (segment.first - f.first)
        cdef double unit = 1 / f.y_scale, per_x = unit * f.x_scale
        cdef double per_x2 = per_x * f.x_scale / 2, per_x3 = per_x2 * f.x_scale / 3
        cdef double* row
        cdef Py_ssize_t i
        if segment.precision == 1 / f.most_lam:
            per_x2 = per_x3 = 0
        for i in range(segment.count):
            row = &self.table[segment.first + i, 0]
            row[0] = f.level + (f.slope * (x[i] - f.centre) + joined[0] * unit)
            row[1] = f.slope + joined[LANES] * per_x
            row[2] = joined[2 * LANES] * per_x2
            row[3] = joined[3 * LANES] * per_x3
            joined += SIDE_SIZE * LANES

    cdef double validation_loss(self, const Segment* segment, const double* joined) noexcept nogil:
        """The weighted squared error of predicting rows from a fit that did not see them."""
        cdef const Frame* f = segment.frame
        cdef Py_ssize_t knot, row, other, first, stop
        cdef double loss = 0, value, slack, variance, w, y, rest, rest_gap, weight
        for knot in range(segment.first, segment.first + segment.count):
            value, slack, variance = joined[0], joined[LANES], joined[2 * LANES] * segment.precision
            joined += SIDE_SIZE * LANES
            first, stop = self.knots.first_row_of(knot), self.knots.first_row_of(knot + 1)
            w, y = self.knots.w[knot], self.knots.y[knot]
            if self.goal == HELD_OUT_LOSS:
                for row in range(first, stop):
                    if self.role[row] == TEST:
                        loss += self.knots.row_weight(f, row) * (
                            self.knots.row_value(f, row) - value - variance * w * y
                        ) ** 2
                continue
            if stop - first == 1:
                loss += w * (y - value / slack) ** 2
                continue
            for row in range(first, stop):
                # The other rows at this knot: their weight, and their weighted distance from ours.
                weight, y = self.knots.row_weight(f, row), self.knots.row_value(f, row)
                rest, rest_gap = w - weight, w * (y - self.knots.y[knot])
                if rest < 0.01 * w:  # those differences have cancelled
                    rest = rest_gap = 0
                    for other in range(first, stop):
                        w = self.knots.row_weight(f, other) * (other != row)
                        rest += w
                        rest_gap += w * (y - self.knots.row_value(f, other))
                    w = self.knots.w[knot]
                loss += weight * (
                    (slack * y - value + variance * rest_gap) / (slack + variance * rest)
                ) ** 2
        return loss


cdef int run_to_segments(void* solver, Py_ssize_t task) except -1 nogil:
    cdef Py_ssize_t first = task * LANES, count = (<Solver>solver).n_runs - first
    (<Solver>solver).run_lanes((<Solver>solver).runs + first, min(count, LANES))
    return 0


cdef int join_segments(void* solver, Py_ssize_t task) except -1 nogil:
    cdef Py_ssize_t first = task * LANES, count = (<Solver>solver).n_segments - first
    (<Solver>solver).join_lanes((<Solver>solver).segments + first, min(count, LANES))
    return 0


# The columns of a table of results, which has a row for each curve.
cpdef enum Statistic:
    STATUS
    DF
    ROOT_RSS
    WEIGHT
    N_STATISTICS


def solve_smoothing(
    Knots knots not None, const double[::1] lam not None, double[:, ::1] table not None,
    double[:, ::1] statistics not None, int n_threads,
):
    """Fill a row of `table` for each knot and a row of `statistics` for each curve."""
    cdef Py_ssize_t i, curve, last
    cdef Solver solver = Solver(knots, table.shape[0] // SEGMENT + knots.n_curves, n_threads)
    cdef const Frame* f
    cdef Status status
    solver.table = table
    with nogil:
        for curve in range(knots.n_curves):
            f = &knots.frames[curve]
            status = f.status
            if status == FITTED and isnan(lam[curve]):
                status = DF_TOO_LARGE
            elif status == FITTED and f.has_floored_gap and lam[curve] * lam_scale(f) < 1e-60:
                status = OUT_OF_RANGE
            statistics[curve, <int>STATUS] = <int>status
            statistics[curve, <int>DF] = statistics[curve, <int>ROOT_RSS] = 0
            if status == FITTED:
                solver.add(f, curve, lam[curve])
        solver.solve(COEFFICIENTS)
        for i in range(solver.n_segments):
            statistics[solver.segments[i].problem, <int>DF] += solver.segments[i].df
            statistics[solver.segments[i].problem, <int>ROOT_RSS] += solver.segments[i].loss

        for curve in range(knots.n_curves):
            f = &knots.frames[curve]
            last = f.first + f.count - 1
            if statistics[curve, <int>STATUS] != <int>FITTED:
                statistics[curve, <int>DF] = statistics[curve, <int>ROOT_RSS] = NAN
                statistics[curve, <int>WEIGHT] = NAN
                table[f.first:last + 1, :] = NAN
                continue
            table[f.first, 2] = table[last, 2] = 0
            table[last, 3] = table[last - 1, 3]
            statistics[curve, <int>WEIGHT] = f.weight / f.w_scale
            statistics[curve, <int>ROOT_RSS] = sqrt(
                (statistics[curve, <int>ROOT_RSS] + f.tie_scatter) / f.w_scale
            ) / f.y_scale
