"""The language in which `records` says what a file holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_DTYPES = {"f": np.float64, "i": np.intp, "c": np.int32, "b": np.bool_}


def need(condition: Any, complaint: str) -> None:
    """Refuse a file unless a condition holds throughout."""
    if not np.all(condition):
        raise ValueError(complaint)


@dataclass(frozen=True)
class Record:
    """How a class is stored. `fields` maps each attribute to what it must be.

    That is a type, a tuple of them, a list of one for a list, or for an array a string such as
    "f n 4": its kind and then its shape, in which a name stands for one length throughout and "_"
    for any. A leading "?" allows None. `check` sees the fields, and `make` may replace the default
    of setting them on a new object. Fields in `optional` need not be there.
    """

    name: str
    cls: type
    fields: dict[str, Any]
    check: Callable[[Any], object] | None = None
    make: Callable[..., Any] | None = None
    optional: dict[str, Any] = field(default_factory=dict)

    def take_apart(self, value: Any) -> dict[str, Any]:
        """The fields of an object."""
        names = [*self.fields, *(name for name in self.optional if hasattr(value, name))]
        return {name: getattr(value, name) for name in names}

    def put_together(self, parts: dict[str, Any]) -> Any:
        """Check the fields, and make the object."""
        specs, lengths = self.fields | self.optional, {}  # type: ignore[var-annotated]
        need(
            self.fields.keys() <= parts.keys() <= specs.keys(),
            f"a {self.name} has the wrong fields",
        )
        for name, part in parts.items():
            need(
                _fits(part, specs[name], lengths),
                f"{name} of a {self.name} has the wrong type or shape",
            )
        if self.check is not None:
            try:
                self.check(_Fields(parts))
            except ValueError as error:
                raise ValueError(f"a {self.name} is inconsistent: {error}") from None
        if self.make is not None:
            return self.make(**parts)
        made: Any = object.__new__(self.cls)
        for name, part in parts.items():
            object.__setattr__(made, name, part)
        return made


class _Fields:
    def __init__(self, parts: dict[str, Any]) -> None:
        self._parts = parts

    def __getattr__(self, name: str) -> Any:
        return self._parts.get(name)


def _fits(value: Any, spec: Any, lengths: dict[str, int]) -> bool:
    if isinstance(spec, list):
        return isinstance(value, list) and all(_fits(item, spec[0], lengths) for item in value)
    if isinstance(spec, tuple):
        return any(_fits(value, choice, lengths) for choice in spec)
    if not isinstance(spec, str):
        return (
            value is None
            if spec is None
            else isinstance(value, int | float if spec is float else spec)
        )
    if value is None or not isinstance(value, np.ndarray):
        return value is None and spec[0] == "?"
    kind, *shape = spec.lstrip("?").split()
    if value.ndim != len(shape) or (kind != "*" and value.dtype != _DTYPES[kind]):
        return False
    return all(
        name == "_" or length == (int(name) if name.isdigit() else lengths.setdefault(name, length))
        for name, length in zip(shape, value.shape, strict=True)
    )
