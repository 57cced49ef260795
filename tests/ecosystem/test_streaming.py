"""Rows in chunks give the fit of all rows at once."""

import multiprocessing
import os
import signal
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import batten as bt
import batten.dask
from batten.xarray import smooth
from tests.samples import additive_table, long_curves, messy_wave, wide_curves

X, Y, W = messy_wave(600)
Y[::50], W[7] = np.nan, 0
GRID, KNOTS = np.linspace(-0.1, 1.1, 25), [0.2, 0.4, 0.6, 0.8]
FIXED = {
    "regression": partial(bt.RegressionSpline, knots=[0.2, 0.5, 0.5]),
    "quintic": partial(bt.RegressionSpline, knots=KNOTS, degree=5),
    "natural": partial(bt.NaturalSpline, knots=KNOTS),
    "line": partial(bt.NaturalSpline, 0),
    "polynomial": partial(bt.PolynomialRegression, 9),
    "steps": partial(bt.StepRegression, cuts=[0.25, 0.5]),
    "penalised": partial(bt.PenalizedSpline, knots=np.arange(1, 20) / 20),
    "reml": partial(bt.PenalizedSpline, knots=KNOTS, criterion="reml"),
    "periodic": partial(bt.PenalizedSpline, 9, period=0.9, spacing="even", df=5),
    "spline basis": partial(bt.BasisRegression, bt.BSplineBasis(KNOTS)),
    "dense basis": partial(bt.BasisRegression, bt.FourierBasis(2.0) + bt.FunctionBasis([np.exp])),
}


def assert_same(fit, expected, at=GRID, tolerance=1e-7):
    found, wanted = fit.band(at), expected.band(at)
    assert_allclose(
        [found.mean, found.se], [wanted.mean, wanted.se], rtol=tolerance, atol=tolerance
    )
    for name in "n_", "n_missing_", "df_", "rmse_", "intercept_", "coef_":
        assert_allclose(getattr(fit, name, 0), getattr(expected, name, 0), rtol=100 * tolerance)


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
@pytest.mark.parametrize("name", FIXED)
def test_partial_fit(name, order):
    rows, model = np.argsort(X) if order == "sorted" else np.arange(600), FIXED[name]()
    for chunk in np.split(rows, [1, 2, 2, 30, 400]):
        model.partial_fit(X[chunk], Y[chunk] + 1e3, W[chunk])
    assert_same(model, FIXED[name]().fit(X, Y + 1e3, W))
    model.summary(), model.plot()


def test_a_range_gives_even_knots_and_times_keep_their_clock():
    times, model = (
        np.datetime64("2024-01-01") + np.rint(X * 4000).astype("m8[s]"),
        bt.NaturalSpline(4),
    )
    for chunk in np.array_split(np.argsort(-X), 4):
        model.partial_fit(times[chunk], Y[chunk], x_range=[times.min(), times.max()])
    assert_same(model, bt.NaturalSpline(4, spacing="even").fit(times, Y), times[:20])


def test_a_rough_range_serves_a_penalised_spline():
    for x_range in (-0.5, 1.7), (0.01, 0.99):
        fit = bt.PenalizedSpline(lam=1e-2).partial_fit(X, Y, x_range=x_range)
        assert_allclose(
            fit.predict(GRID[3:-3]),
            bt.SmoothingSpline(1e-2).fit(X, Y).predict(GRID[3:-3]),
            atol=1e-3,
        )


def test_partial_fit_says_what_it_needs_and_loses_nothing():
    model = FIXED["natural"]().partial_fit(X[X < 0.3], Y[X < 0.3])
    for ask, message in [
        (lambda: model.predict(GRID), "so far cannot be fitted.*knot at 0.8"),
        (lambda: model.partial_fit([np.inf], [0]), "must be finite"),
        (lambda: bt.NaturalSpline(3).partial_fit(X, Y), "give x_range"),
        (lambda: bt.PolynomialRegression().partial_fit(X, Y), "give it one value"),
        (lambda: bt.PenalizedSpline(cv=5).partial_fit(X, Y, x_range=(0, 1)), "all rows at once"),
        (lambda: FIXED["line"]().fit(X, Y).partial_fit(X, Y), "cannot add to the rows of fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()
    assert_same(model.partial_fit(X[X >= 0.3], Y[X >= 0.3]), FIXED["natural"]().fit(X, Y))


@pytest.mark.parametrize("model", [*FIXED.values(), partial(bt.NaturalSpline, df=5)])
def test_one_curve_on_dask(model):
    arrays = da.from_array(X, 37), da.from_array(Y, 100), da.from_array(W, 600)
    assert_same(batten.dask.fit(model(), *arrays), model().fit(X, Y, W))
    frame = dd.from_pandas(pd.DataFrame({"dose": X, "y": Y}), 5)
    fit = batten.dask.fit(model(), frame.dose, frame.y)
    assert_same(fit, model().fit(X, Y))
    assert "y on dose" in str(fit.summary())


def sorted_table():
    """Early partitions lack some levels, and one has no complete row."""
    table = pd.DataFrame(additive_table(900)).sort_values("group", ignore_index=True)
    table.loc[200:299, "a"] = np.nan
    return table.assign(
        when=np.datetime64("2024-01-01") + (table.c * 1e6).to_numpy().astype("m8[s]")
    )


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "nb", "labels"])
def test_additive_models_on_dask(family):
    table, terms = (
        sorted_table(),
        bt.s("a", 8, by="group") + bt.te("b", "when", k=4) + bt.factor("group"),
    )
    table["y"] = (
        np.where(table.y > 0, "b", "a") if family == "labels" else np.ceil(np.exp(2 * table.y))
    )
    model = partial(bt.LogisticGAM, terms) if family == "labels" else partial(bt.GAM, terms, family)
    frame = dd.from_pandas(table, 9)
    with dask.config.set(scheduler="sync"):
        fit = batten.dask.fit(model(), frame, frame.y, frame.w, offset=frame.c)
    expected = model().fit(table, table.y, table.w, table.c)
    assert_same(fit, expected, table, 1e-5)
    assert_array_equal(fit.predict(table[:9]) == "a", expected.predict(table[:9]) == "a")
    fit.summary(), fit.plot()


def test_default_terms_on_a_dask_array():
    table = sorted_table().dropna()
    x = np.column_stack([table.a, table.group == "q"])
    fit = batten.dask.fit(bt.GAM(), da.from_array(x, (100, 1)), da.from_array(table.y.to_numpy()))
    assert_same(fit, bt.GAM().fit(x, table.y), x)


@pytest.mark.parametrize("model", [bt.SmoothingSpline, partial(bt.Loess, 0.5, robust=True)])
def test_many_curves_on_dask(model):
    x, y = wide_curves(40, 23, gaps=0.1)
    fit, expected = batten.dask.fit(model(), x, da.from_array(y, (15, 5))), model().fit(x, y)
    assert_array_equal(fit.predict(GRID), expected.predict(GRID))
    assert_array_equal(fit.groups_, expected.groups_)
    table = pd.DataFrame(dict(zip("xywg", long_curves([30] * 25, decimals=9), strict=True)))
    frame = dd.from_pandas(table, 4)
    fit = batten.dask.fit(model(), frame.x, frame.y, frame.w, by=frame.g)
    expected = model().fit(table.x, table.y, table.w, by=table.g)
    assert_array_equal(fit.table().label, expected.groups_)
    assert_array_equal(fit.curve("curve 7").predict(GRID), expected.predict(GRID, by="curve 7"))


def die_once(block, marker, block_id=None):
    if block_id == (11,) and multiprocessing.parent_process() and not os.path.exists(marker):
        open(marker, "x").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return block


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_survives_the_death_of_a_worker(tmp_path):
    model, marker = FIXED["penalised"], str(tmp_path / "died")
    x, y = da.from_array(X, 30), da.from_array(Y, 30)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster):
        fit = batten.dask.fit(model(), x, y.map_blocks(die_once, marker, meta=y._meta))
        additive = batten.dask.fit(bt.GAM(), x[:, None], y)
    assert os.path.exists(marker)
    assert_same(fit, model().fit(X, Y))
    assert_same(additive, bt.GAM().fit(X[:, None], Y), GRID[:, None])


def cube():
    x, y = wide_curves(30, 12, gaps=0.1)
    y[:, 5] = np.nan
    times = np.datetime64("2024-01-01", "ns") + np.rint(x * 1e6).astype("m8[s]")
    values = y.reshape(30, 3, 4).transpose(1, 0, 2)
    return xr.DataArray(
        values, {"time": times, "lat": [1, 2, 3]}, ("lat", "time", "lon"), "ndvi", {"units": "1"}
    )


def test_a_cube_is_smoothed_along_time():
    array = cube()
    found = smooth(array)
    assert (found.dims, found.name, found.attrs) == (array.dims, "ndvi", array.attrs)
    assert found.coords.equals(array.coords)
    assert_array_equal(
        found[2, :, 1], bt.SmoothingSpline().fit(array.time, array[2, :, 1]).predict(array.time)
    )
    assert found.isnull().sum() == 30
    assert smooth(array.to_dataset().assign(mask=array[:, 0, :].drop_vars("time"))).ndvi.identical(
        found
    )


def test_a_chunked_cube_stays_lazy():
    array, model = cube(), bt.NaturalSpline(2)
    at, weights = (
        array.time.values[:7] + np.timedelta64(1, "h"),
        xr.DataArray(np.arange(1.0, 31), dims="time"),
    )
    with dask.config.set(scheduler=pytest.fail):
        lazy = smooth(array.chunk(lat=1, time=9), "time", model, at=at, deriv=1, weights=weights)
    assert lazy.chunks
    assert_array_equal(lazy.time, at)
    assert_allclose(lazy[0, :, 3], model.fit(array.time, array[0, :, 3], weights).predict(at, 1))


def test_a_curve_that_outgrows_the_default_knots():
    rng = np.random.default_rng(0)
    x = rng.random(30_000)
    y = np.sin(300 * x) + 0.1 * rng.standard_normal(len(x))
    fit = batten.dask.fit(bt.PenalizedSpline(), da.from_array(x, 9000), da.from_array(y, 9000))
    assert fit.n_knots is None
    assert len(fit.knots_) > 3 * fit.df_
    assert_allclose(fit.predict(x), np.sin(300 * x), atol=0.1)
    with pytest.warns(bt.BattenWarning, match="n_knots=800"):
        bt.PenalizedSpline().partial_fit(x, y, x_range=(0, 1))
