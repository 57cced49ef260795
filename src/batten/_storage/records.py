"""Format 1: every record that a file can hold.

A change to a name or a meaning here needs a new format, and a migration from this one. The checks
cover whatever a kernel would take on trust.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._bases import functions, splines
from .._bases.basis import Basis, SumBasis
from .._bases.family import Family
from .._fitting.banded import BandedSolution
from .._fitting.batch import BatchSolution
from .._fitting.dense import DenseSolution
from .._fitting.joined import JoinedSolution
from .._fitting.local import LocalSolution
from .._fitting.smoothing import SmoothingSolution
from .._fitting.solution import FAILURES, Solution
from .._fitting.summaries import RowSummary
from .._gam import families
from .._gam.blocks import Block, Encoding
from .._gam.margins import DenseMargin, PiecewiseMargin
from .._gam.solution import AdditiveSolution, Figures, Sample
from .._gam.terms import Term, Terms
from .._gam.variables import Variable
from .._input.curves import Curves, Source
from .._input.per_curve import OwnValues, PerCurve
from .._input.shapes import Shape
from .._input.times import Clock
from .._kernels import kernels
from .._models import regression
from .._models.basis_regression import BasisRegression
from .._models.gam import GAM
from .._models.loess import Loess
from .._models.logistic import LogisticGAM
from .._models.penalized import PenalizedSpline
from .._models.smoothing import SmoothingSpline
from .._models.streaming import Stream
from .._selection.result import Selection
from .._spline.pieces import PieceTable, Tails
from .._spline.spline import Spline
from .schema import Record, need

__all__ = ["RECORDS", "ROOTS", "Record", "need"]


def _steps_within(values: Any, offsets: Any) -> Any:
    """The rise to each value from the one before, and whether that is in the same curve."""
    need(
        len(offsets) > 1 and offsets[0] == 0 and offsets[-1] == len(values), "offsets miss the rows"
    )
    need(np.diff(offsets) >= 0, "offsets fall")
    inner = np.ones(len(values) + 1, np.bool_)
    inner[offsets] = False
    with np.errstate(all="ignore"):
        return np.diff(values, prepend=0), inner[:-1]


def _check_curves(c: Any) -> None:
    rises, inner = _steps_within(c.x, c.offsets)
    need(
        [np.isfinite(column).all() for column in (c.x, c.y, c.w) if column is not None],
        "rows are not finite",
    )
    need(c.w is None or c.w > 0, "weights are not positive")
    if c.distinct_offsets is not None:
        need(rises[inner] >= 0, "rows are out of order")
        counted = np.concatenate([[0], np.cumsum((rises > 0) | ~inner)])[c.offsets]
        need(counted == c.distinct_offsets, "distinct x are miscounted")
    if c.repeats is not None:
        counts = np.diff(c.offsets)
        need(len(c.repeats) == len(counts) and not c.repeats[0], "repeats miss the curves")
        need((counts == np.roll(counts, 1))[c.repeats], "repeated curves differ in length")
        rows = np.flatnonzero(np.repeat(c.repeats, counts))
        need(
            c.x[rows] == c.x[rows - np.repeat(counts, counts)[rows]], "repeated curves differ in x"
        )


def _check_pieces(p: Any) -> None:
    rises, inner = _steps_within(p.breaks, p.offsets)
    need(np.isfinite(p.breaks).all() and (rises[inner] >= 0).all(), "breaks are out of order")
    need(1 <= p.table.shape[1] <= kernels.MAX_TERMS, "the degree is out of range")
    lone = p.offsets[:-1][np.diff(p.offsets) == 1]
    need(np.isnan(p.table[lone, 0]), "a curve has one break")


def _check_solution(s: Any) -> None:
    need(
        len(s.row_offsets) == len(s.statistics) + 1 and s.statistics.shape[1] >= 4,
        "statistics miss the curves",
    )
    need(np.isin(s.statistics[:, 0], [0, *FAILURES]), "a status is unknown")
    need(s.pieces is None or len(s.pieces.offsets) == len(s.row_offsets), "pieces miss the curves")
    need(
        s.selection is None or np.shape(s.selection.best) == (len(s.statistics),),
        "the selection misses the curves",
    )
    need(s.trust is None or len(s.trust) == len((s.shown or s.rows).x), "weights miss the rows")


def _check_sorted_solution(s: Any) -> None:
    _check_solution(s)
    need(
        s.rows.distinct_offsets is not None and np.array_equal(s.rows.offsets, s.row_offsets),
        "rows miss the curves",
    )
    if s.pieces is not None:
        need(np.array_equal(s.pieces.offsets, s.rows.distinct_offsets), "pieces miss the knots")
        need(s.pieces.table.shape[1] == 4, "pieces are not cubic")
    else:
        need(
            0 <= s.degree <= 2 and ((s.spans > 0) & (s.spans <= 1e6)).all(),
            "a setting is out of range",
        )
        need(len(s.values) == len(s.rows.x), "values miss the rows")


def _check_banded(s: Any) -> None:
    _check_solution(s)
    need(
        s.errors.shape[::2] == s.pieces.table.shape and 0 < s.errors.shape[1] <= kernels.MAX_TERMS,
        "errors miss the pieces",
    )
    need(0 <= 2 * s._most_knots < s.statistics.shape[1] - 4, "knots miss the statistics")


def _check_selection(s: Any) -> None:
    need(
        s.df.shape == s.scores.shape and (s.errors is None or s.errors.shape == s.df.shape),
        "scores are ragged",
    )
    need(s.scores.shape in ((0,), (*np.shape(s.best), len(s.values))), "scores miss the values")


def _check_dense(s: Any) -> None:
    _check_solution(s)
    need(s.centres.shape[1] == s.width == s.weights.shape[1] - 1, "weights miss the basis")
    need(s.width == (len(s.basis.columns_) if s.basis else 0), "the basis has other columns")


def _make_batch(parts: list[Solution], statistics: Any, **rest: Any) -> BatchSolution:
    batch = object.__new__(BatchSolution)
    JoinedSolution.__init__(batch, parts)
    need(
        batch.statistics.shape == statistics.shape and len(parts) == len(rest["blocks"]),
        "parts miss the curves",
    )
    for part, rows in zip(parts, rest["blocks"], strict=True):
        need(
            np.array_equal(part.row_offsets, rows.offsets) and rows.repeats is not None,
            "rows miss their part",
        )
    need(np.isin(statistics[:, 0], [0, *FAILURES]), "a status is unknown")
    vars(batch).update(rest, statistics=statistics)
    return batch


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


def _check_margin(m: Any) -> None:
    need(
        len(m.first) == len(m.breaks) + 1 > 2 and np.isfinite(m.breaks).all(),
        "pieces miss the breaks",
    )
    need(np.diff(m.breaks) > 0, "breaks are out of order")
    need(m.table.size > 0 and m.table.shape[2] % 4 == 0, "strips are not whole")
    need((m.first >= 0) & (m.first < 10**6), "columns are out of range")


def _check_additive(s: Any) -> None:
    need(sum(block.size for block in s.blocks) == len(s.beta), "blocks miss the coefficients")
    need(sum(len(block.lam) for block in s.blocks) == len(s.lam), "blocks miss their λ")
    need(
        len(s.sample.values) == len(s.variables) == len(s.sample.ranges),
        "the sample misses the variables",
    )
    for variable, values in zip(s.variables, s.sample.values, strict=True):
        need(
            values.shape == s.sample.y.shape
            and (variable.levels is None) == (values.dtype.kind == "f"),
            "the sample is ragged",
        )
        need(
            variable.levels is None or (values >= 0) & (values < len(variable.levels)),
            "levels are out of range",
        )
    for e in s.encodings:
        need(
            {*e.variables, e.level, e.scale} <= {None, *range(len(s.variables))},
            "a variable is missing",
        )
        need(len(e.margins) == len(e.variables) <= 3, "margins miss their variables")
        need(
            len(e.margins) < 2 or all(m.table.shape[2] == 4 for m in e.margins),
            "a tensor is not cubic",
        )
        need(
            e.n_levels == (1 if e.level is None else len(s.variables[e.level].levels)) > 0,
            "levels are miscounted",
        )
        need(e.per_level * e.n_levels < 10**6, "a term is too large")
    for block in s.blocks:
        e = s.encodings[block.encoding]
        size = e.per_level * (e.n_levels if block.level is None else 1)
        need(
            size == (block.size if block.transform is None else len(block.transform)),
            "a block misses its term",
        )
        need(
            0 <= (block.level or 0) < e.n_levels
            and set(block.variables) <= set(range(len(s.variables))),
            "a block is out of range",
        )


def _check_stream(s: Any) -> None:
    if s.summary is not None and isinstance(s.space, Family):
        need(s.summary.fits(s.space), "the summary misses its spans")


def _make_family(ends: int, spacing: int, degree: int, **rest: Any) -> Family:
    need(
        kernels.ANY_DEGREE <= degree <= 5 and np.shape(rest["bounds"]) == (2,),
        "a family is out of range",
    )
    given, wanted = rest["given"], rest["wanted"]
    if spacing == kernels.Spacing.GIVEN:
        most = kernels.MAX_DEGREE if degree == kernels.ANY_DEGREE else 0
        need(0 <= wanted <= most if given is None else wanted == len(given), "knots are miscounted")
        need(
            given is None or (np.isfinite(given).all() and (np.diff(given) >= 0).all()),
            "knots are out of order",
        )
    return Family(kernels.Ends(ends), degree, kernels.Spacing(spacing), **rest)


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


_CLOCK = (Clock, None)
_SOLUTION = {
    "statistics": "f m _",
    "row_offsets": "i _",
    "rows": Curves,
    "selection": (Selection, None),
    "trust": "?f _",
    "notes": tuple,
    "shown": (Curves, None),
}
_SPLINE_BASIS = {
    "_clock": _CLOCK,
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
        {"_pieces": PieceTable, "_clock": _CLOCK},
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
    _configurable(SumBasis, {"_clock": _CLOCK, "parts_": [Basis]}),
    _configurable(
        functions.PolynomialBasis,
        {"_clock": _CLOCK, "_centre": float, "_start": float, "_recurrence": [tuple]},
    ),
    _configurable(functions.GaussianBasis, {"_clock": _CLOCK, "_centers": "f _", "width_": float}),
    _configurable(
        functions.FourierBasis,
        {"_clock": _CLOCK, "_start": float, "_length": float, "_rates": "f _"},
    ),
    _configurable(
        functions.FunctionBasis,
        {
            "_clock": _CLOCK,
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
_CURVE_RECORDS = [
    Record(
        "Clock",
        Clock,
        {"kind": str, "origin": int},
        lambda c: need(c.kind in ("naive", "aware", "duration"), "its kind is unknown"),
    ),
    Record(
        "Source",
        Source,
        {
            "x_name": str,
            "y_name": str,
            "clock": _CLOCK,
            "n_missing": int,
            "trust": (np.ndarray, None),
        },
    ),
    Record(
        "Tails",
        Tails,
        {"rule": str, "terms": int},
        lambda t: need(
            Tails.named(t.rule) and -1 <= t.terms <= kernels.MAX_TERMS, "terms are out of range"
        ),
        Tails,
    ),
    Record("Shape", Shape, {"rise": int, "bend": int}, make=Shape),
    Record("PerCurve", PerCurve, {"values": object}),
    Record("OwnValues", OwnValues, {"values": "* _"}),
    Record(
        "Rows",
        Curves,
        {
            "x": "f n",
            "y": "f n",
            "w": "?f n",
            "offsets": "i m",
            "distinct_offsets": "?i m",
            "repeats": "?b _",
        },
        _check_curves,
        Curves,
    ),
    Record(
        "Pieces",
        PieceTable,
        {"breaks": "f r", "table": "f r _", "tails": Tails, "offsets": "i _"},
        _check_pieces,
        PieceTable,
    ),
    Record(
        "Selection",
        Selection,
        {
            "parameter": str,
            "criterion": str,
            "values": "* _",
            "scores": np.ndarray,
            "df": np.ndarray,
            "best": (float, "* m"),
            "at_bound": (bool, "b m"),
            "errors": (np.ndarray, None),
        },
        _check_selection,
    ),
    Record(
        "SplineFamily",
        Family,
        {
            "ends": int,
            "degree": int,
            "spacing": int,
            "parameter": str,
            "wanted": (int, "i _", OwnValues, None),
            "shift": int,
            "given": "?f _",
            "bounds": tuple,
        },
        make=_make_family,
    ),
    Record(
        "SmoothingFit",
        SmoothingSolution,
        _SOLUTION | {"lam": "f m", "pieces": PieceTable},
        _check_sorted_solution,
    ),
    Record(
        "LocalFit",
        LocalSolution,
        _SOLUTION | {"degree": int, "tails": Tails, "spans": "f m", "values": "f _"},
        _check_sorted_solution,
    ),
    Record(
        "BandedFit",
        BandedSolution,
        _SOLUTION
        | {
            "family": Family,
            "sizes": "i m",
            "lam": "?f m",
            "errors": "f _ _ _",
            "_most_knots": int,
            "shape": (Shape, None),
            "pieces": PieceTable,
        },
        _check_banded,
        optional={"basis": splines.SplineBasis},
    ),
    Record(
        "DenseFit",
        DenseSolution,
        _SOLUTION
        | {
            "basis": (Basis, None),
            "tails": Tails,
            "width": int,
            "_ends": "f m 2",
            "centres": "f m _",
            "level": "f m",
            "error_factor": "f m p p",
            "weights": "f m p 1",
        },
        _check_dense,
    ),
    Record("JoinedFits", JoinedSolution, {"parts": [Solution]}, make=JoinedSolution),
    Record(
        "BatchFit",
        BatchSolution,
        {
            "parts": [Solution],
            "statistics": "f m 4",
            "groups": "* m",
            "n_missing": "i m",
            "blocks": [Curves],
            "settings": dict,
            "selection": (Selection, None),
        },
        make=_make_batch,
    ),
    Record(
        "RowSummary",
        RowSummary,
        {
            "breaks": "?f _",
            "triangles": "f _ p p",
            "origin": "f p",
            "ranges": "f 3 2",
            "n": int,
            "sample": "f 2 _",
        },
    ),
    Record(
        "Stream",
        Stream,
        {
            "space": (Family, Basis),
            "source": Source,
            "summary": (RowSummary, None),
            "obstacle": str,
        },
        _check_stream,
    ),
]
_ADDITIVE_RECORDS = [
    Record("Term", Term, {"kind": str, "columns": tuple, "settings": dict}),
    Record(
        "Terms",
        Terms,
        {"_terms": tuple},
        lambda t: need([isinstance(term, Term) for term in t._terms], "a term is missing"),
    ),
    *(
        Record(
            f"{name} family",
            cls,
            {"theta": float, "fixed": bool} if cls is families.NegativeBinomial else {},
        )
        for name, cls in families.FAMILIES.items()
    ),
    Record(
        "Variable",
        Variable,
        {"key": object, "position": int, "clock": _CLOCK, "levels": "?* _", "allows_unseen": bool},
    ),
    Record(
        "PiecewiseMargin",
        PiecewiseMargin,
        {"breaks": "f _", "table": "f r _ _", "first": "c r", "periodic": bool},
        _check_margin,
    ),
    Record(
        "DenseMargin",
        DenseMargin,
        {"basis": Basis, "centres": "f _"},
        lambda m: need(len(m.centres) == len(m.basis.columns_), "centres miss the basis"),
    ),
    Record(
        "Encoding",
        Encoding,
        {
            "margins": [(PiecewiseMargin, DenseMargin)],
            "variables": [int],
            "level": (int, None),
            "n_levels": int,
            "scale": (int, None),
            "centre": float,
        },
        make=Encoding,
    ),
    Record(
        "Block",
        Block,
        {
            "label": str,
            "kind": str,
            "variables": [int],
            "transform": "?f _ p",
            "penalties": "f p k",
            "lam": "f k",
            "df": (float, None),
            "level": (int, None),
            "can_grow": bool,
            "encoding": int,
            "shape": (Shape, None),
        },
        make=Block,
    ),
    Record(
        "Sample",
        Sample,
        {"values": [("f n", "c n")], "y": "f n", "w": "f n", "offset": "f n", "ranges": "f _ 2"},
    ),
    Record(
        "Figures",
        Figures,
        {"n": int, "n_missing": int, "converged": bool, "n_passes": int}
        | dict.fromkeys(
            [
                "weight",
                "deviance",
                "null_deviance",
                "pearson",
                "squared_error",
                "scale",
                "log_likelihood",
            ],
            float,
        ),
    ),
    Record(
        "AdditiveFit",
        AdditiveSolution,
        {
            "variables": [Variable],
            "encodings": [Encoding],
            "blocks": [Block],
            "family": families.Family,
            "criterion": str,
            "beta": "f p",
            "covariance": "f p p",
            "gram": "f p p",
            "ridge": "f p",
            "lam": "f _",
            "figures": Figures,
            "sample": Sample,
            "notes": [str],
        },
        _check_additive,
    ),
]

ROOTS = {record.cls for record in _ROOT_RECORDS}
RECORDS = {record.name: record for record in (*_ROOT_RECORDS, *_CURVE_RECORDS, *_ADDITIVE_RECORDS)}
