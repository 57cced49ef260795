"""Format 1: the models, bases and splines that a file can hold, and the list of all records.

A change to a name or a meaning in any record needs a new format, and a migration from this one.
The checks cover whatever a kernel would take on trust.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._bases import functions, splines
from .._bases.basis import Basis, SumBasis
from .._fitting.solution import Solution
from .._gam.solution import AdditiveSolution
from .._input.curves import Source
from .._models import regression
from .._models.basis_regression import BasisRegression
from .._models.gam import GAM
from .._models.loess import Loess
from .._models.logistic import LogisticGAM
from .._models.penalized import PenalizedSpline
from .._models.smoothing import SmoothingSpline
from .._models.streaming import Stream
from .._spline.pieces import PieceTable
from .._spline.spline import Spline
from .additive_records import ADDITIVE_RECORDS
from .curve_records import CLOCK, CURVE_RECORDS
from .schema import Record, need


def _check_spline_basis(b: Any) -> None:
    if b._pieces is not None:
        need(
            b._series.shape[::2] == b._pieces.table.shape and len(b._pieces.offsets) == 2,
            "series miss the pieces",
        )
        need(len(b._first) >= 2 and np.isfinite(b._series).all(), "series are missing")
        need(
            (b._first >= 0) & (b._first + b._series.shape[1] <= len(b._places)),
            "columns are out of range",
        )
        need(np.sort(b._places) == np.arange(len(b._places)), "columns are misnumbered")


def _check_model(m: Any) -> None:
    if isinstance(m._fitted, tuple):
        need(
            len(m._fitted) == 2
            and isinstance(m._fitted[0], Solution)
            and isinstance(m._fitted[1], Source),
            "the fit is missing",
        )


def _configurable(cls: Any, learned: dict[str, Any], check: Any = None) -> Record:
    """Settings can be anything, as ``fit`` checks them."""
    return Record(
        cls.__name__, cls, dict.fromkeys(cls._defaults(), object), check, optional=learned
    )


_SPLINE_BASIS = {
    "_clock": CLOCK,
    "_first": "i r",
    "_series": "f r _ _",
    "_pieces": PieceTable,
    "_places": "i _",
    "_renumbered": bool,
    "_knots": "f _",
    "_degree": int,
    "_drops_first": bool,
}
_CURVE_MODEL = {"_fitted": tuple, "_stream": Stream, "_requests": dict}
_ADDITIVE_MODEL = {
    "_fitted": AdditiveSolution,
    "_y_name": str,
    "n_features_in_": int,
    "feature_names_in_": "* _",
    "classes_": "* 2",
    "_requests": dict,
}

_ROOT_RECORDS = [
    Record(
        "Spline",
        Spline,
        {"_pieces": PieceTable, "_clock": CLOCK},
        lambda s: need(len(s._pieces.offsets) == 2, "it has several curves"),
    ),
    *(
        _configurable(cls, _SPLINE_BASIS, _check_spline_basis)
        for cls in (
            splines.BSplineBasis,
            splines.TruncatedPowerBasis,
            splines.NaturalBasis,
            splines.PeriodicBasis,
            splines.StepBasis,
        )
    ),
    _configurable(SumBasis, {"_clock": CLOCK, "parts_": [Basis]}),
    _configurable(
        functions.PolynomialBasis,
        {"_clock": CLOCK, "_centre": float, "_start": float, "_recurrence": [tuple]},
    ),
    _configurable(functions.GaussianBasis, {"_clock": CLOCK, "_centers": "f _", "width_": float}),
    _configurable(
        functions.FourierBasis,
        {"_clock": CLOCK, "_start": float, "_length": float, "_rates": "f _"},
    ),
    _configurable(
        functions.FunctionBasis,
        {
            "_clock": CLOCK,
            "_functions": list,
            "_derivatives": (list, None),
            "_ends": "f 2",
            "_at_ends": "f 2 _",
        },
    ),
    *(
        _configurable(cls, _CURVE_MODEL, _check_model)
        for cls in (
            SmoothingSpline,
            PenalizedSpline,
            Loess,
            BasisRegression,
            regression.RegressionSpline,
            regression.NaturalSpline,
            regression.PolynomialRegression,
            regression.StepRegression,
        )
    ),
    _configurable(GAM, _ADDITIVE_MODEL),
    _configurable(LogisticGAM, _ADDITIVE_MODEL),
]

ROOTS = {record.cls for record in _ROOT_RECORDS}
RECORDS = {record.name: record for record in (*_ROOT_RECORDS, *CURVE_RECORDS, *ADDITIVE_RECORDS)}
