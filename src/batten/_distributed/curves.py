"""One curve from sums over partitions, and many curves a partition at a time."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._bases.family import read_bounds
from .._errors import DataError
from .._fitting.batch import BatchSolution
from .._input.batches import read_batch, read_matrix
from .._input.columns import as_vector, column_name, read_points, read_predictor
from .._input.curves import Source, clean_rows
from .._input.per_curve import PerCurve
from .._input.times import Clock
from .._models.curve_model import CurveModel
from .._models.streaming import Stream, StreamingModel
from .._typing import Data, Floats
from .partitions import MOST_SURVEYED, add_up, aligned, delayed


def _source(x: Data, y: Data) -> Source:
    """Times count from the earliest, as they do in memory."""
    clock = None
    kinds = [x.dtype] if isinstance(x, da.Array) or x.ndim == 1 else x.dtypes
    if any(dtype.kind not in "biuf" for dtype in kinds):
        clock = add_up(_first_clock, aligned(x), _earlier)
    names = (
        default if isinstance(c, da.Array) else column_name(c._meta, default)
        for c, default in ((x, "x"), (y, "y"))
    )
    return Source(next(names), next(names), clock, 0)


def _first_clock(x: Data) -> Clock | None:
    seconds, clock = read_predictor(x, "x")
    return None if np.isnan(seconds).all() else clock


def _earlier(a: Clock | None, b: Clock | None) -> Clock | None:
    return min(filter(None, (a, b)), key=lambda clock: clock.origin, default=None)


def fit_one(model: StreamingModel[Any], x: Data, y: Data, w: Data, x_range: Any) -> None:
    """Reduce each partition to a summary, and fit their total."""
    partitions, source = aligned(x, y, w), _source(x, y)
    typical = None if x_range is None else np.array(read_bounds(x_range, "x_range", source.clock))
    try:
        space = model._fixed_space(source.clock, typical)
    except DataError:
        typical = add_up(partial(_typical_x, source.clock), partitions, _merge_typical)[1]
        space = model._fixed_space(source.clock, typical)
    fresh: Any = partial(type(model), **model.get_params(deep=False))
    size = 0
    while True:
        stream = add_up(partial(Stream(space, source).of_rows, n_threads=1), partitions)
        fitted = fresh()._fit_stream(stream, False)
        if not hasattr(fitted, "_fitted"):
            raise ValueError(stream.obstacle)
        wanted = fitted._finer_size() or 0
        if wanted and typical is not None and len(typical) > 2:
            wanted = min(wanted, len(np.unique(typical)) - 2)
        if wanted <= size:
            break
        space, size = fresh(n_knots=wanted)._fixed_space(source.clock, typical), wanted
    vars(model).update(vars(fitted))


def _typical_x(clock: Clock | None, x: Data, y: Data, w: Data) -> tuple[int, Floats]:
    rows = clean_rows(as_vector(read_points(x, "x", clock), "x"), y, w, 1)[0]
    return len(rows.x), _quantiles(np.sort(rows.x), MOST_SURVEYED)


def _merge_typical(a: tuple[int, Floats], b: tuple[int, Floats]) -> tuple[int, Floats]:
    n = a[0] + b[0]
    shares = [_quantiles(x, 2 + MOST_SURVEYED * count // max(n, 1)) for count, x in (a, b)]
    return n, np.sort(np.concatenate(shares))


def _quantiles(ordered: Floats, count: int) -> Floats:
    if len(ordered) <= count:
        return ordered
    return ordered[np.linspace(0, len(ordered) - 1, count).round().astype(np.intp)]


def fit_many(model: CurveModel[Any], x: Data, y: Data, w: Data, by: Data) -> None:
    """Fit each partition's curves, and join the fits."""
    fresh = type(model)(**model.get_params(deep=False))
    if by is None:
        jobs, source = _by_columns(fresh, x, y, w)
    else:
        jobs, source = _by_labels(fresh, x, y, w, by)
    found = [part for part in dask.compute(*jobs) if part is not None]
    if not found:
        raise ValueError("There are no curves with rows; each needs at least 2 distinct x")
    if by is None and found[0][1] is not None:
        source.trust = np.hstack([trust for _, trust in found])
    model._keep_many(BatchSolution.of_batches([solution for solution, _ in found]), source)


def _by_columns(model: CurveModel[Any], x: Data, y: Data, w: Data) -> tuple[list[Any], Source]:
    if not isinstance(y, da.Array):
        raise TypeError("A matrix of curves must be a Dask array: use to_dask_array(lengths=True)")
    x, y = x.compute() if dask.is_dask_collection(x) else x, y.rechunk({0: -1})
    source = Source(column_name(x, "x"), "y", read_predictor(x, "x")[1], 0)
    for name, value in model.get_params(deep=False).items():
        if isinstance(value, PerCurve):
            own = value._for_groups(np.arange(y.shape[1]), name)
            model.set_params(**{name: PerCurve(dict(enumerate(own)))})
    blocks, starts = y.to_delayed().ravel(), np.cumsum([0, *y.chunks[1]])
    if np.shape(w) == y.shape:
        weights = da.asarray(w).rechunk(y.chunks).to_delayed().ravel()
    else:
        weights = [delayed(w)] * len(blocks)
    fit = delayed(partial(_fit_columns, model, x), traverse=False)
    return [fit(*job) for job in zip(blocks, weights, starts.tolist(), strict=False)], source


def _fit_columns(model: CurveModel[Any], x: Data, y: Data, w: Data, first: int) -> Any:
    batch = read_batch(x, y, read_matrix(y, "y"), w, None)
    batch.groups += first
    return model._solve_many(batch, True, False, 1), batch.source.trust


def _by_labels(
    model: CurveModel[Any], x: Data, y: Data, w: Data, by: Data
) -> tuple[list[Any], Source]:
    """Sorting by label brings each curve into one partition, and keeps the curves in order."""
    import dask.dataframe as dd

    settings = model.get_params(deep=False).values()
    if any(isinstance(value, PerCurve) and not hasattr(value.values, "keys") for value in settings):
        raise ValueError("With by= on Dask, PerCurve needs a mapping from labels")
    source = _source(x, y)
    tables = [delayed(_long_table)(source.clock, *part) for part in aligned(x, y, w, by)]
    meta = tables[0].iloc[:0].compute()
    table = dd.from_delayed(tables, meta, verify_meta=False)
    source.n_missing = int(table["by"].isna().sum().compute())
    ordered = table.dropna(subset=["by"]).set_index("by")
    fit = delayed(partial(_fit_table, model, source, w is not None), traverse=False)
    return [fit(part) for part in ordered.to_delayed()], source


def _long_table(clock: Clock | None, x: Data, y: Data, w: Data, by: Data) -> Any:
    import pandas as pd

    columns = {"x": read_points(x, "x", clock), "y": read_matrix(y, "y")}
    columns["w"] = np.ones(len(by)) if w is None else read_matrix(w, "sample_weight")
    labels = pd.Series(by).reset_index(drop=True)
    if isinstance(labels.dtype, pd.CategoricalDtype):
        labels = pd.Series(np.asarray(labels))
    return pd.DataFrame({name: as_vector(column, name) for name, column in columns.items()}).assign(
        by=labels
    )


def _fit_table(model: CurveModel[Any], source: Source, weighted: bool, table: Any) -> Any:
    if len(table) == 0:
        return None
    batch = read_batch(
        table["x"], None, table["y"].to_numpy(), table["w"] if weighted else None, table.index
    )
    batch.source = dataclasses.replace(source)
    return model._solve_many(batch, False, False, 1), None
