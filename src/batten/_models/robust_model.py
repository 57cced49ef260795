"""What models that can discount outliers have in common."""

from __future__ import annotations

from .._typing import Floats
from .curve_fit import S
from .curve_model import CurveModel


class RobustModel(CurveModel[S]):
    """A model with the setting `robust`."""

    robust: bool

    @property
    def robust_weights_(self) -> Floats | None:
        """How far each value of y was trusted, from 0 to 1, or None without ``robust=True``.

        It is shaped and ordered as y was, with NaN for what was left out.
        """
        weights = self._results()[1].trust
        return None if weights is None else weights.copy()
