"""The package's warnings and errors."""

import importlib
from types import ModuleType


class BattenWarning(UserWarning):
    """The base of every warning that batten gives."""


class NotFittedError(ValueError, AttributeError):
    """A model was asked for a result before ``fit`` was called."""

    @classmethod
    def of(cls, model: object) -> "NotFittedError":
        """The error for a given model."""
        return cls(f"This {type(model).__name__} is not fitted yet: call fit first")


class DataError(ValueError):
    """The settings are valid, but one curve's data cannot carry them."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"This needs {package}, which is part of batten's {extra!r} extra. "
            f"Install it with: pip install {package}"
        ) from error
