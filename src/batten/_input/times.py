"""Times and durations as seconds."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._typing import Floats

TimeKind = Literal["naive", "aware", "duration"]

_DESCRIPTIONS = {
    None: "numbers",
    "naive": "times without a time zone",
    "aware": "times with a time zone",
    "duration": "durations",
}
_SUBSECOND_UNITS = {"ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12, "fs": 10**15, "as": 10**18}


@dataclass(frozen=True, slots=True)
class Clock:
    """How a column of times became numbers: seconds since `origin`, itself a Unix time."""

    kind: TimeKind
    origin: int = 0

    @classmethod
    def starting_at(cls, times: NDArray[Any], kind: TimeKind) -> Clock:
        """The clock that starts at the earliest of `times`. Durations start at zero."""
        earliest = np.fmin.reduce(times, axis=None) if times.size else None
        if kind == "duration" or earliest is None or np.isnat(earliest):
            return cls(kind)
        return cls(kind, int(earliest.astype("M8[s]").astype(np.int64)))

    def seconds(self, times: NDArray[Any], name: str) -> Floats:
        """Count in integers first, so that the unit that stores the times makes no difference."""
        unit = np.datetime_data(times.dtype)[0]
        if self.kind == "duration" and unit in ("Y", "M"):
            raise ValueError(f"{name} is in years or months, which have no fixed length in seconds")
        per_second = _SUBSECOND_UNITS.get(unit, 1)
        times = times.astype(f"{times.dtype.kind}8[{unit if per_second > 1 else 's'}]", copy=False)
        ticks = times.view(np.int64)
        whole = ticks // per_second
        seconds = (ticks - whole * per_second) / per_second + (whole - self.origin)
        return np.where(np.isnat(times), np.nan, seconds)

    def show(self, seconds: float) -> str:
        """One time, as a message quotes it."""
        return str(self.times(np.array([seconds]))[0])

    def times(self, seconds: Floats, zoned: bool = True) -> NDArray[Any]:
        """Turn seconds back into times. Aware ones are in UTC, and say so if `zoned`."""
        seconds = np.where(np.isinf(seconds), np.nan, seconds)
        # Nanoseconds where a double still holds them, and their calendar reaches.
        fine = not (np.abs(seconds) > 1e6).any() and abs(self.origin) < 9e9
        unit, per_second = ("ns", 1e9) if fine and self.kind != "aware" else ("us", 1e6)
        elapsed: NDArray[Any] = np.rint(np.asarray(seconds) * per_second).astype(f"m8[{unit}]")
        if self.kind == "duration":
            return elapsed
        times: NDArray[Any] = np.datetime64(self.origin, "s") + elapsed
        if self.kind == "naive" or not zoned:
            return times
        instants = [time and time.replace(tzinfo=dt.UTC) for time in times.ravel().tolist()]
        return np.array(instants, object).reshape(times.shape)


def describe(kind: TimeKind | None) -> str:
    """Name what a column holds, for an error message."""
    return _DESCRIPTIONS[kind]


def read_time(value: object) -> tuple[Any, TimeKind] | None:
    """A Python, pandas or NumPy time as a NumPy scalar and its kind; None for anything else."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value, "naive" if isinstance(value, np.datetime64) else "duration"
    if type(value).__name__ == "Period":
        value = value.to_timestamp()  # type: ignore[attr-defined]
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value.replace(tzinfo=None)) - dt.datetime.min
    # pandas' own conversion keeps nanoseconds.
    convert = getattr(value, "to_numpy", None)
    if isinstance(value, dt.timedelta):
        return convert() if convert else np.timedelta64(value), "duration"
    if isinstance(value, dt.datetime) and value.utcoffset() is not None:
        instant = value.astimezone(dt.UTC).replace(tzinfo=None)
        return convert() if convert else np.datetime64(instant), "aware"
    if isinstance(value, dt.date):
        return convert() if convert else np.datetime64(value), "naive"
    return None
