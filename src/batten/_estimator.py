"""scikit-learn's conventions, without importing it."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Self


class Estimator:
    """A model whose constructor only stores its arguments."""

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the constructor's arguments.

        Parameters
        ----------
        deep : bool
            Ignored, as no argument is itself a model.

        Returns
        -------
        dict
        """
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments. They take effect at the next fit.

        Parameters
        ----------
        **params
            New values, by name.

        Returns
        -------
        self
        """
        unknown = params.keys() - self._defaults().keys()
        if unknown:
            raise ValueError(f"{type(self).__name__} has no parameter {min(unknown)!r}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        shown = []
        for name, default in self._defaults().items():
            text = " ".join(repr(getattr(self, name)).split())
            if text != repr(default):
                shown.append(f"{name}={text if len(text) <= 60 else text[:57] + '...'}")
        return f"{type(self).__name__}({', '.join(shown)})"
