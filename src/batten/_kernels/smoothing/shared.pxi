# Curves with one x, one w and one λ share the costs e to d of every state: the factorisation.
#
# The costs are recorded once. Later sweeps take the usual steps and then overwrite the costs from
# the record, so the compiler drops the work of finding them and the digits stay the same.

cdef struct Costs:
    double e, c, b, a, d

cdef struct SharedKnot:
    Costs left, right  # on reaching the knot
    double gap, omega

cdef struct Pulls:
    lanes M, U, G, S, y


cdef inline Costs costs_of(Side s) noexcept nogil:
    return Costs(lane(&s.e)[0], lane(&s.c)[0], lane(&s.b)[0], lane(&s.a)[0], lane(&s.d)[0])


cdef inline void set_costs(Side* s, const Costs* costs) noexcept nogil:
    s.e, s.c, s.b = splat(costs.e), splat(costs.c), splat(costs.b)
    s.a, s.d = splat(costs.a), splat(costs.d)


cdef void record_costs(
    const double* gap, const double* w, Py_ssize_t count, double precision, const Side* ends,
    SharedKnot* knots,
) noexcept nogil:
    cdef Side left = ends[0], right = ends[1]
    cdef Py_ssize_t i, mirror
    for i in range(count):
        mirror = count - 1 - i
        cross_gap(&left, splat(gap[i]))
        cross_gap(&right, splat(gap[mirror + 1]))
        knots[i].left, knots[mirror].right = costs_of(left), costs_of(right)
        knots[i].gap, knots[i].omega = gap[i], w[i] * precision
        take_knot(&left, splat(w[i] * precision), splat(0))
        take_knot(&right, splat(w[mirror] * precision), splat(0))
        keep_in_range(&left)
        keep_in_range(&right)


cdef void join_shared(
    const SharedKnot* knots, Py_ssize_t count, double last_gap, const double* y,
    const Py_ssize_t* first, const Side* ends, Pulls* pulls, lanes* totals,
) noexcept nogil:
    """Sweep a curve in each lane. Each knot's derivatives replace its `pulls`."""
    cdef Side left = ends[0], right = ends[1]
    cdef lanes df = splat(0), rss = splat(0), h = splat(last_gap), values, omega
    cdef Py_ssize_t i
    for i in range(count):
        values = gather(y + i, first)
        cross_gap(&left, splat(knots[i].gap))
        set_costs(&left, &knots[i].left)
        pulls[i] = Pulls(left.M, left.U, left.G, left.S, values)
        take_knot(&left, splat(knots[i].omega), values)
        keep_in_range(&left)
    for i in range(count - 1, -1, -1):
        cross_gap(&right, h)
        set_costs(&right, &knots[i].right)
        set_costs(&left, &knots[i].left)
        left.M, left.U, left.G, left.S = pulls[i].M, pulls[i].U, pulls[i].G, pulls[i].S
        h, omega, values = splat(knots[i].gap), splat(knots[i].omega), pulls[i].y
        join_sides(&left, &right, omega, values, True, <lanes*>&pulls[i], &df, &rss)
        take_knot(&right, omega, values)
        keep_in_range(&right)
    totals[0], totals[1] = df, rss


# The search puts a λ in each lane. It keeps the costs of the first rounds that a run of such
# curves tries, as most of the others will try the same.

cdef enum:
    KEPT_ROUNDS = 24
    MOST_KEPT_KNOTS = 2048

cdef enum Sharing:
    ALONE
    RECORD
    REPLAY

cdef struct LaneCosts:
    lanes e, c, b, d

cdef struct KeptRounds:
    Py_ssize_t pattern, count
    double precision[KEPT_ROUNDS][LANES]
    Buffer costs[KEPT_ROUNDS]


cdef inline void share_costs(Side* s, LaneCosts* kept, Sharing sharing) noexcept nogil:
    if sharing == RECORD:
        kept[0] = LaneCosts(s.e, s.c, s.b, s.d)
    elif sharing == REPLAY:
        s.e, s.c, s.b, s.a, s.d = kept.e, kept.c, kept.b, splat(0), kept.d


cdef int find_round(
    KeptRounds* kept, const Frame* f, const double* precision, bint worth_keeping,
    LaneCosts** costs,
) except -1 nogil:
    """Point `costs` at a round's record, or at room for it. Return the Sharing."""
    cdef Py_ssize_t k = 0
    if kept.pattern != f.pattern:
        kept.pattern, kept.count = f.pattern, 0
    while k < kept.count and memcmp(kept.precision[k], precision, sizeof(lanes)):
        k += 1
    if k == KEPT_ROUNDS or (k == kept.count and not worth_keeping):
        return ALONE
    costs[0] = <LaneCosts*>reserve(&kept.costs[k], 2 * f.count, sizeof(LaneCosts))
    if k < kept.count:
        return REPLAY
    memcpy(kept.precision[k], precision, sizeof(lanes))
    kept.count += 1
    return RECORD
