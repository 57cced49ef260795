"""bt.interpolate against SciPy's CubicSpline."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import batten as bt
from tests.oracles import exact_smoothing_spline
from tests.samples import SPACINGS, wave


@pytest.mark.parametrize("boundary", ["natural", "not-a-knot", "clamped", "periodic"])
@pytest.mark.parametrize("n", [2, 3, 4, 5, 200])
def test_matches_scipy(boundary, n):
    x, y = wave(n)
    y[-1] = y[0] if boundary == "periodic" else y[-1]
    grid = np.r_[x, np.linspace(*((x[0], x[-1]) if boundary == "natural" else (-0.01, 1.01)), 99)]
    ours, theirs = bt.interpolate(x[::-1], y[::-1], boundary), CubicSpline(x, y, bc_type=boundary)
    for deriv in range(3):
        expected = theirs(grid, deriv)
        assert_allclose(ours(grid, deriv), expected, atol=1e-10 * max(np.abs(expected).max(), 1))


@pytest.mark.parametrize("spacing", SPACINGS)
def test_exact_on_awkward_x(spacing):
    x, y = wave(500, spacing)
    spline = bt.interpolate(x, y)
    for deriv, exact in enumerate(exact_smoothing_spline(x, y, 0)):
        assert_allclose(spline(x, deriv), exact, rtol=0, atol=1e-12 * np.abs(exact).max())


def test_slopes_tails_gaps_and_copies():
    spline = bt.interpolate([0, 1, None, 3, 1], [1, 2, 7, 0, 2], "clamped", slopes=(2, -5))
    assert_allclose([spline([0, 3], deriv=1), spline([1, 3])], [[2, -5], [2, 0]], atol=1e-14)
    assert bt.interpolate([0, 1, 3], [1, 2, 0])(50, deriv=2) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1, 1], [1, 2, 3]), "x = 1.0 has different y"),
        (([0, 1, 2], [1, 2, 3], "periodic"), "equal y at both ends"),
        (([1, 1], [2, 2]), "2 distinct x"),
        (([0, 1], [1, 2], "free"), "boundary must be one of"),
        (([0, 1e-200, 1], [1, 2, 3]), "out of range"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        bt.interpolate(*arguments)
