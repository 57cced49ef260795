"""Series and frames of any library as NumPy arrays, through narwhals."""

from __future__ import annotations

from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from .._typing import Data


def from_frame_library(values: Data) -> tuple[NDArray[Any], bool]:
    """The values, and whether they are instants that had a time zone and are now in UTC."""
    if isinstance(getattr(values, "dtype", None), np.dtype):
        return np.asarray(values), False
    if type(values).__module__ == "pyarrow.lib" and hasattr(values, "buffers"):
        import pyarrow

        values = pyarrow.chunked_array([values])
    wrapped = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.Series):
        return _from_series(wrapped)
    if not isinstance(wrapped, nw.DataFrame) or not wrapped.columns:
        return np.asarray(values), False
    columns, aware = zip(*map(_from_series, wrapped.iter_columns()), strict=True)
    if len({column.dtype for column in columns}) > 1:
        columns = tuple(
            column if column.dtype.kind in "biuf" else column.astype(object) for column in columns
        )
    return np.array(columns).T, all(aware)


def _from_series(series: nw.Series[Any]) -> tuple[NDArray[Any], bool]:
    dtype = series.dtype
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        return series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy(), True
    if dtype in (nw.Categorical, nw.Enum):
        return np.array(series.to_list(), object), False
    return series.to_numpy(), False
