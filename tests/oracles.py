"""Answers found the textbook way, in enough precision that the method does not matter."""

import decimal
import itertools

import mpmath
import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import null_space


def exact_smoothing_spline(x, y, lam, w=None, digits=120):
    """Reinsch's five-band system by LDLᵀ. For distinct sorted x, give f, f′ and f″ there."""
    with decimal.localcontext(prec=digits):
        n = len(x)
        x, y = (list(map(decimal.Decimal, np.asarray(v, float).tolist())) for v in (x, y))
        weights = np.ones(n) if w is None else np.asarray(w, float)
        v = [decimal.Decimal(lam) / decimal.Decimal(wi) for wi in weights.tolist()]
        h = [b - a for a, b in itertools.pairwise(x)]
        r = [1 / gap for gap in h] + [0, 0]
        d, l1, l2, z = ([decimal.Decimal(0)] * (n + 1) for _ in range(4))
        for i in range(1, n - 1):
            q = -r[i - 1] - r[i]
            main = (h[i - 1] + h[i]) / 3 + v[i - 1] * r[i - 1] ** 2 + v[i] * q * q
            main += v[i + 1] * r[i] ** 2
            first = h[i] / 6 + r[i] * (v[i] * q - v[i + 1] * (r[i] + r[i + 1]))
            d[i] = main - l1[i - 1] ** 2 * d[i - 1] - l2[i - 2] ** 2 * d[i - 2]
            l1[i] = (first - l1[i - 1] * l2[i - 1] * d[i - 1]) / d[i]
            l2[i] = v[i + 1] * r[i] * r[i + 1] / d[i]
            z[i] = (y[i + 1] - y[i]) * r[i] - (y[i] - y[i - 1]) * r[i - 1]
            z[i] -= l1[i - 1] * z[i - 1] + l2[i - 2] * z[i - 2]
        gamma = [decimal.Decimal(0)] * (n + 1)
        for i in range(n - 2, 0, -1):
            gamma[i] = z[i] / d[i] - l1[i] * gamma[i + 1] - l2[i] * gamma[i + 2]
        third = [(gamma[i + 1] - gamma[i]) * r[i] for i in range(n)]
        g = [y[i] - v[i] * (third[i] - third[i - 1]) for i in range(n)]
        slope = [
            (g[i + 1] - g[i]) * r[i] - h[i] * (2 * gamma[i] + gamma[i + 1]) / 6
            for i in range(n - 1)
        ]
        slope.append(slope[-1] + h[-1] * gamma[n - 2] / 2)
        return np.array([g, slope, gamma[:n]], float)


def reinsch_matrices(knots):
    """Q and R, in the arithmetic of the knots."""
    h, n = np.diff(knots), len(knots)
    q, r = np.zeros((n, n - 2), knots.dtype), np.zeros((n - 2, n - 2), knots.dtype)
    for j in range(n - 2):
        q[j : j + 3, j] = 1 / h[j], -1 / h[j] - 1 / h[j + 1], 1 / h[j + 1]
        r[j, j] = (h[j] + h[j + 1]) / 3
        if j:
            r[j, j - 1] = r[j - 1, j] = h[j] / 6
    return q, r


def exact_unit_errors(knots, w, lam, points, deriv):
    """Standard errors for σ = 1 from the dense covariance (W + λK)⁻¹, in 100 digits."""

    def inverse(matrix):
        return np.array((mpmath.matrix(matrix.tolist()) ** -1).tolist())

    with mpmath.workdps(100):
        x, w, points = (np.array([mpmath.mpf(float(a)) for a in v]) for v in (knots, w, points))
        q, r = reinsch_matrices(x)
        n, identity = len(x), np.eye(len(x), dtype=int).astype(object)
        gamma = np.vstack([np.zeros(n, int), inverse(r) @ q.T, np.zeros(n, int)])
        covariance = inverse(np.diag(w) + q @ gamma[1:-1] * lam)
        errors = []
        for point in points:
            inside = min(max(point, x[0]), x[-1])
            i = min(int(np.sum(x <= inside)) - 1, n - 2)
            h, t = x[i + 1] - x[i], inside - x[i]
            third = (gamma[i + 1] - gamma[i]) / h
            slope = (identity[i + 1] - identity[i]) / h - (gamma[i] * 2 + gamma[i + 1]) * h / 6
            rows = [
                identity[i] + slope * t + gamma[i] * t**2 / 2 + third * t**3 / 6,
                slope + gamma[i] * t + third * t**2 / 2,
                gamma[i] + third * t,
                third * int(point == inside),
            ]
            rows[0] = rows[0] + rows[1] * (point - inside)
            errors.append(float(mpmath.sqrt(abs(rows[deriv] @ covariance @ rows[deriv]))))
    return np.array(errors)


def dense_scores(design, penalty, y, w, lam):
    """Each criterion and df for ‖y − Xβ‖² + λβᵀSβ, where S has a null space of dimension 2."""
    n, gram = len(y), design.T @ (design * w[:, None])
    system = gram + lam * penalty
    beta = np.linalg.solve(system, design.T @ (w * y))
    leverage = w * np.einsum("ij,ji->i", design, np.linalg.solve(system, design.T))
    squares, df = w * (y - design @ beta) ** 2, leverage.sum()
    log_det = np.linalg.slogdet(system)[1] - (len(system) - 2) * np.log(lam)
    return {
        "df": df,
        "gcv": n * squares.sum() / (n - df) ** 2,
        "loocv": np.mean(squares / (1 - leverage) ** 2),
        "reml": (squares.sum() + lam * beta @ penalty @ beta) * np.exp(log_det / (n - 2)),
    }


def smoothing_problem(x):
    """The design and penalty of the smoothing spline, for its values at the distinct x."""
    knots, which = np.unique(x, return_inverse=True)
    q, r = reinsch_matrices(knots)
    return np.eye(len(knots))[which], q @ np.linalg.solve(r, q.T)


def padded_knots(low, knots, high, degree=3):
    return np.r_[[low] * (degree + 1), knots, [high] * (degree + 1)]


def bspline_problem(x, breaks, degree=3, periodic=False):
    """SciPy's B-splines at x, and their penalty ∫f″² by Gauss quadrature."""
    knots = padded_knots(breaks[0], breaks[1:-1], breaks[-1], degree)
    basis = BSpline(knots, np.eye(len(knots) - degree - 1), degree)
    if periodic:
        ties = [basis(breaks[0], k) - basis(breaks[-1], k) for k in range(degree)]
        basis = BSpline(knots, null_space([tie / np.abs(tie).max() for tie in ties]), degree)
    nodes, weights = np.polynomial.legendre.leggauss(degree)
    halves = np.diff(breaks)[:, None] / 2
    curvature = basis((breaks[:-1, None] + halves * (1 + nodes)).ravel(), 2)
    return basis, basis(x), curvature.T * (halves * weights).ravel() @ curvature


def exact_spline_regression(x, y, w, knots, degree=3, lam=0):
    """Fitted values and their standard errors for σ = 1, from truncated powers in 200 digits."""
    with mpmath.workdps(200):
        x, y, w, knots = ([mpmath.mpf(float(a)) for a in v] for v in (x, y, w, knots))
        origin, end = min(x), max(x)
        columns = [(origin, k) for k in range(degree + 1)] + [(t, degree) for t in knots]
        design = np.array([[max(a - t, 0) ** k for t, k in columns] for a in x])
        system = design.T * w @ design
        if lam:  # cubic only: Simpson's rule is exact for a product of two linear pieces
            for low, high in itertools.pairwise([origin, *knots, end]):
                for at, share in (low, 1), ((low + high) / 2, 4), (high, 1):
                    row = np.array(
                        [k * (k - 1) * max(at - t, 0) ** max(k - 2, 0) for t, k in columns]
                    )
                    system = system + np.outer(row, row) * (lam * share * (high - low) / 6)
        spread = design @ np.array((mpmath.matrix(system.tolist()) ** -1).tolist())
        fitted = spread @ (design.T * w @ np.array(y))
        return fitted.astype(float), np.sqrt((spread * design).sum(axis=1).astype(float))


def local_weights(x, at, span, degree, w=None, deriv=0):
    """Local regression the slow way: a row of weights on y for each target, by QR."""
    w, rows = np.ones(len(x)) if w is None else w, []
    for target in at:
        distance = np.abs(x - target)
        radius = (
            np.sort(distance)[max(int(len(x) * min(span, 1) + 1e-5), 1) - 1] * max(span, 1) ** 0.5
        )
        inside = distance < radius * (1 - 1e-12)
        if inside.any():
            kernel = np.clip(1 - (distance / radius) ** 3, 0, 1) ** 3 * inside
        else:
            kernel = 1.0 * (distance <= radius * (1 + 1e-12))
        used = np.flatnonzero(kernel * w > 0)
        used = used[np.argsort(-(kernel * w)[used])]  # heavy rows first keeps QR stable
        order, row = min(degree, len(np.unique(x[used])) - 1), np.zeros(len(x))
        if deriv <= order:
            centre, root = x[used[0]], np.sqrt(kernel * w)[used]
            q, r = np.linalg.qr(np.vander(x[used] - centre, order + 1, True) * root[:, None])
            powers = [
                np.polynomial.Polynomial.basis(k).deriv(deriv)(target - centre)
                for k in range(order + 1)
            ]
            row[used] = q @ np.linalg.solve(r.T, powers) * root
        rows.append(row)
    return np.array(rows)
