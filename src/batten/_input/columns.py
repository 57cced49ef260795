"""One argument, however it is held, as a float64 array with NaN for what is missing."""

from __future__ import annotations

import decimal
import math
import numbers
import re
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._kernels import kernels
from .._typing import Data, Flags, Floats
from .times import Clock, TimeKind, describe, read_time

FLOAT = np.dtype(np.float64)
# Some messages use the words that scikit-learn's checks look for.
_MUST_BE_REAL = "must be real (Complex data not supported)"


def read_numbers(values: Data, name: str) -> Floats:
    """Read an argument that cannot hold times. The result may be the caller's own array."""
    if type(values) is np.ndarray and values.dtype is FLOAT:
        return values
    array, kind = _unwrap(values, name)
    if kind is not None:
        raise ValueError(f"{name} must hold numbers, but it holds {describe(kind)}")
    return array


def read_predictor(values: Data, name: str) -> tuple[Floats, Clock | None]:
    """Read the x of a fit. Times start a clock."""
    array, kind = _unwrap(values, name)
    if kind is None:
        return array, None
    clock = Clock.starting_at(array, kind)
    return clock.seconds(array, name), clock


def read_points(values: Data, name: str, clock: Clock | None) -> Floats:
    """Read new values of x, which must be of the same kind as those of the fit."""
    if clock is None and type(values) is np.ndarray and values.dtype is FLOAT:
        return values
    array, kind = _unwrap(values, name)
    expected = clock.kind if clock else None
    if kind == expected:
        return clock.seconds(array, name) if clock else array
    if np.isnan(array).all():
        return np.full(array.shape, np.nan)
    raise ValueError(
        f"{name} holds {describe(kind)}, but the curve was fitted on {describe(expected)}"
    )


def as_vector(array: NDArray[Any], name: str) -> NDArray[Any]:
    """Accept the shapes (n,) and (n, 1)."""
    if array.ndim == 1 or (array.ndim == 2 and array.shape[1] == 1):
        return array.ravel()
    raise ValueError(f"{name} must have shape (n,) or (n, 1), but it has shape {array.shape}")


def sorted_copy(x: Floats) -> Floats:
    """NumPy's sort takes as long when x is already in order."""
    copy = x.copy()
    if not kernels.ascends(copy):
        copy.sort()
    return copy


def check_length(x: NDArray[Any], column: NDArray[Any], name: str) -> None:
    """Refuse a column that does not have a row for each x."""
    if len(column) != len(x):
        raise ValueError(f"x has {len(x)} rows, but {name} has {len(column)}: lengths must match")


def column_name(values: Data, default: str) -> str:
    """The label of a series, or of a frame's only column."""
    if type(values) is np.ndarray:
        return default
    if hasattr(type(values), "name"):  # asking the type is much quicker than asking a series
        name = values.name
    else:
        columns: Any = getattr(values, "column_names", getattr(values, "columns", ()))
        name = columns[0] if len(columns) == 1 else None
    return default if name is None or name == "" else str(name)


def refuse_first(bad: Flags, array: NDArray[Any], name: str, requirement: str) -> None:
    """Raise an error that points at the first bad value, if there is one."""
    if bad.any():
        _refuse(array, int(bad.argmax()), name, requirement)


def refuse_extrapolation(outside: Flags) -> None:
    """Point at the first x outside the data. Its value is left out, as times are seconds here."""
    if outside.any():
        raise ValueError(
            "x must lie within the data when extrapolate='raise', "
            f"but row {outside.argmax()} does not"
        )


def _refuse(array: NDArray[Any], position: int, name: str, requirement: str) -> NoReturn:
    value = array.flat[position]
    shown = repr(value.item() if isinstance(value, np.generic) else value)
    row, column = divmod(position, math.prod(array.shape[1:]))
    place = f"row {row}, column {column}" if math.prod(array.shape[1:]) > 1 else f"row {row}"
    raise ValueError(f"{name} {requirement}, but {place} is {shown}")


def _unwrap(values: Data, name: str) -> tuple[NDArray[Any], TimeKind | None]:
    """Floats, or NumPy times with their kind."""
    if type(values) is np.ndarray:
        return (values, None) if values.dtype is FLOAT else _convert(values, name)
    if values is None:
        raise ValueError(
            f"{name} is required. Expected array-like (array or non-string sequence), got None"
        )
    if isinstance(values, np.ma.MaskedArray):
        return _unmask(values, name)
    if isinstance(values, list | tuple | range | numbers.Number | np.generic):
        return _from_sequence(values, name)
    if hasattr(type(values), "tocsr"):
        raise TypeError(f"{name} is a sparse matrix, but dense data is required")

    from .frames import from_frame_library

    array, aware = from_frame_library(values)
    return (array, "aware") if aware else _convert(array, name)


def _from_sequence(values: Data, name: str) -> tuple[NDArray[Any], TimeKind | None]:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths") from error
    # NumPy would turn numbers into the text or times beside them.
    return _convert(np.array(values, object) if array.dtype.kind in "USmM" else array, name)


def _unmask(values: np.ma.MaskedArray[Any, Any], name: str) -> tuple[NDArray[Any], TimeKind | None]:
    shown = ~np.ma.getmaskarray(values)
    hidden_as_none = values.dtype.kind not in "biufmM"
    array, kind = _convert(
        np.where(shown, values.data.astype(object), np.array(None))
        if hidden_as_none
        else values.data,
        name,
    )
    return np.where(shown, array, np.array("NaT" if kind else np.nan, array.dtype)), kind


def _convert(array: NDArray[Any], name: str) -> tuple[NDArray[Any], TimeKind | None]:
    code = array.dtype.kind
    if code in "biuf" or array.size == 0:
        return np.asarray(array, FLOAT) if array.size else np.empty(array.shape), None
    if code in "mM":
        return array, "naive" if code == "M" else "duration"
    if code == "c":
        position = int((array.imag != 0).argmax())
        _refuse(array, position, name, _MUST_BE_REAL)
    return _from_objects(array, name)


def _from_objects(array: NDArray[Any], name: str) -> tuple[NDArray[Any], TimeKind | None]:
    values: list[Any] = []
    first_of_kind: dict[TimeKind | None, int] = {}
    for position, value in enumerate(array.flat):
        if is_missing(value):
            values.append(None)
            continue
        time = read_time(value)
        if time is None and not isinstance(value, numbers.Real | decimal.Decimal | np.bool_):
            _refuse_object(array, position, name)
        value, kind = time or (as_float(value), None)
        first_of_kind.setdefault(kind, position)
        if len(first_of_kind) > 1:
            mixture = " with ".join(map(describe, first_of_kind))
            _refuse(array, position, name, f"must not mix {mixture}")
        values.append(value)
    kind = next(iter(first_of_kind), None)
    if kind is None:
        return np.array(values, FLOAT).reshape(array.shape), None
    code = "m8" if kind == "duration" else "M8"
    times = np.array(values, code)
    if np.datetime_data(times.dtype)[0] == "ns":  # which wrap around, silently, after 292 years
        coarse = np.array(values, f"{code}[us]")
        times = coarse if (times.astype(coarse.dtype) != coarse)[~np.isnat(coarse)].any() else times
    return times.reshape(array.shape), kind


def as_float(number: Any) -> float:
    """A real number as a float. An integer too large for one is infinite."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def is_missing(value: object) -> bool:
    """Tell whether one Python object stands for a missing value."""
    if value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return True
    scalars = float | np.floating | np.datetime64 | np.timedelta64 | decimal.Decimal
    return isinstance(value, scalars) and bool(value != value)


def _refuse_object(array: NDArray[Any], position: int, name: str) -> NoReturn:
    if isinstance(array.flat[position], numbers.Complex):
        _refuse(array, position, name, _MUST_BE_REAL)
    if not isinstance(array.flat[position], str | bytes):
        kind = type(array.flat[position]).__name__
        raise TypeError(
            f"{name} holds a {kind}, but this argument must be "
            "free of objects and strings: it takes numbers"
        )
    # One stray "n/a" makes a reader keep a whole column as text, so that is the value to show.
    for later in range(position, array.size):
        try:
            float(array.flat[later])
        except ValueError:
            position = later
            break
        except TypeError:
            continue
    if re.match(r"\d{4}-\d\d\b", str(array.flat[position])):
        _refuse(array, position, name, "must not hold times as text (pandas.to_datetime reads it)")
    _refuse(array, position, name, "must hold numbers and not text")
