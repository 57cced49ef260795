"""Fast, exact curve fitting with splines."""

from ._errors import BattenWarning, NotFittedError
from ._models.smoothing import SmoothingSpline
from ._report.bands import Band
from ._report.summary import Summary
from ._selection.result import Selection
from ._spline.spline import Extrema, Spline

__version__ = "0.1.0"

__all__ = [
    "Band",
    "BattenWarning",
    "Extrema",
    "NotFittedError",
    "Selection",
    "SmoothingSpline",
    "Spline",
    "Summary",
]
