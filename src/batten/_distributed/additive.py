"""Additive models over partitions. Each pass reads a partition afresh, so none is kept."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from .._gam.blocks import Block, Encoding, column_sums
from .._gam.design import Design, Sums
from .._gam.families import Binomial, Family, read_family
from .._gam.fitting import Fitter
from .._gam.passes import Rows
from .._gam.solution import MOST_SAMPLED_ROWS, CleanTable, Sample, build_terms, check_enough, solve
from .._gam.terms import Term
from .._gam.variables import Variable, read_terms
from .._input.columns import column_name
from .._input.labels import find_labels, read_labels
from .._input.tables import Columns
from .._models.gam import GAM, AdditiveModel
from .._models.logistic import check_classes
from .._typing import Data
from .partitions import add_up, aligned, surveyed


@dataclass(slots=True)
class Reader:
    """Cleans a partition and, once all `variables` are known, reads it in their terms."""

    terms: list[Term]
    family: Family
    classes: Any = None
    variables: list[Variable] | None = None

    def __call__(self, table: Data, y: Data, w: Data, offset: Data) -> CleanTable:
        if self.classes is not None:
            codes = read_labels(y, "y").numbered_as(self.classes, "y")
            y = np.where(codes < 0, np.nan, codes)
        data = CleanTable.read(Columns(table), self.terms, y, w, offset, self.family)
        if self.variables is not None and len(data.y):
            data.source.values = _translated(
                data.source.values, data.source.variables, self.variables
            )
        return data


def _translated(values: list[Any], own: list[Variable], common: list[Variable]) -> list[Any]:
    moved = []
    for column, old, new in zip(values, own, common, strict=True):
        if old.levels is not None and new.levels is not None:
            column = find_labels(new.levels, old.levels)[column]
        elif old.clock and new.clock:
            column = column + (old.clock.origin - new.clock.origin)
        moved.append(column)
    return moved


@dataclass(slots=True)
class Survey:
    """What placing knots and levels needs: a table whose columns are distinct values."""

    data: CleanTable
    n: int
    sample: Sample | None

    @classmethod
    def of(cls, read: Reader, *partition: Data) -> Survey:
        """Survey one partition."""
        data = read(*partition)
        n, sample = len(data.y), data.sample() if len(data.y) else None
        data.source.values = [_distinct(column) for column in data.source.values]
        data.source.table, data.y, data.w, data.offset = None, np.empty(0), None, None  # type: ignore[assignment]
        return cls(data, n, sample)

    def __add__(self, other: Survey) -> Survey:
        parts, n = [part for part in (self, other) if part.sample], self.n + other.n
        first = parts[0] if parts else self
        data = dataclasses.replace(first.data, n_missing=self.data.n_missing + other.data.n_missing)
        if len(parts) < 2:
            return Survey(data, n, first.sample)
        common = list(
            map(_common_variable, self.data.source.variables, other.data.source.variables)
        )
        values, samples = [], []
        for part in parts:
            own, sample = part.data.source.variables, cast(Sample, part.sample)
            values.append(_translated(part.data.source.values, own, common))
            rows = np.random.default_rng(0).permutation(len(sample.y))[
                : 1 + MOST_SAMPLED_ROWS * part.n // n
            ]
            columns = *_translated(sample.values, own, common), sample.y, sample.w, sample.offset
            samples.append([column[rows] for column in columns])
        data.source = type(data.source)(data.source.table)
        data.source.variables = common
        data.source.values = [_distinct(np.concatenate(pair)) for pair in zip(*values, strict=True)]
        *columns_of_x, y, w, offset = map(np.concatenate, zip(*samples, strict=True))
        ranges = np.array([(column[0], column[-1]) for column in data.source.values], float)
        return Survey(data, n, Sample(columns_of_x, y, w, offset, ranges))


def _distinct(column: Any) -> Any:
    return surveyed(column) if column.dtype.kind == "f" else np.unique(column)


def _common_variable(a: Variable, b: Variable) -> Variable:
    if a.levels is not None and b.levels is not None:
        return dataclasses.replace(a, levels=np.union1d(a.levels, b.levels))
    return b if a.clock and b.clock and b.clock.origin < a.clock.origin else a


class PartitionedRows:
    """Puts each of the questions of `Rows` to every partition, and adds the answers."""

    def __init__(
        self, partitions: list[Any], read: Reader, encodings: list[Encoding], blocks: list[Block]
    ) -> None:
        self.partitions, self.read, self.encodings, self.blocks = (
            partitions,
            read,
            encodings,
            blocks,
        )

    def set_blocks(self, blocks: list[Block]) -> None:
        """Say which combinations of the raw columns are fitted."""
        self.blocks = blocks

    def __getattr__(self, question: str) -> Callable[..., Sums]:
        def ask(*arguments: Any, **keywords: Any) -> Sums:
            visit = partial(
                _answer, self.read, self.encodings, self.blocks, question, arguments, keywords
            )
            return cast(Sums, add_up(visit, self.partitions, _add_sums))

        return ask


def _answer(
    read: Reader,
    encodings: list[Encoding],
    blocks: list[Block],
    question: str,
    arguments: Any,
    keywords: Any,
    *partition: Data,
) -> Sums | None:
    data = read(*partition)
    if len(data.y) == 0:
        return None
    design = Design(encodings, blocks, data.source.values, len(data.y), 1, tally=True)
    return cast(
        Sums, getattr(Rows(design, data.y, data.w, data.offset), question)(*arguments, **keywords)
    )


def _add_sums(a: Sums | None, b: Sums | None) -> Sums | None:
    if a is None or b is None:
        return a or b
    return Sums(
        a.figures + b.figures, a.vectors + b.vectors, None if a.gram is None else a.gram + b.gram
    )


def _centring_sums(read: Reader, encodings: list[Encoding], *partition: Data) -> Any:
    data = read(*partition)
    return (
        np.concatenate([column_sums(e, data.source.values) for e in encodings])
        if len(data.y)
        else 0
    )


def _default_terms(table: Data) -> list[Term]:
    return read_terms(None, Columns(table))


def _smooth_where_either_is(a: list[Term], b: list[Term]) -> list[Term]:
    return [one if one.kind == "s" else other for one, other in zip(a, b, strict=True)]


def _labels(y: Data) -> list[Any]:
    return [levels] if len(levels := read_labels(y, "y").levels[:5]) else []


def fit(model: AdditiveModel, x: Data, y: Data, w: Data, offset: Data) -> None:
    """Survey the partitions, centre the smooths, and then fit as in memory."""
    partitions, classes = aligned(x, y, w, offset), None
    if isinstance(model, GAM):
        family = read_family(model.family, model.theta)
    else:
        family, found = Binomial(), add_up(_labels, aligned(y))
        check_classes(classes := np.unique(np.concatenate(found)) if found else np.empty(0))
    criterion = model._read_criterion(family)
    table = Columns(x._meta if hasattr(x, "columns") else np.empty((0, *x.shape[1:])))
    if model.terms is None:
        terms = add_up(_default_terms, aligned(x), _smooth_where_either_is)
    else:
        terms = read_terms(model.terms, table)
    survey = add_up(partial(Survey.of, Reader(terms, family, classes)), partitions)
    check_enough(survey.n)
    read = Reader(terms, family, classes, survey.data.source.variables)

    # A first build only finds which columns need their sums, so that one pass gives them all.
    wanted: list[Encoding] = []

    def stand_in(encoding: Encoding, values: Any) -> Any:
        wanted.append(dataclasses.replace(encoding))
        return np.ones(encoding.per_level)

    build_terms(terms, survey.data, bool(model.select), 1, stand_in)
    total = add_up(partial(_centring_sums, read, wanted), partitions) if wanted else np.empty(0)
    sums = iter(np.split(total, np.cumsum([encoding.per_level for encoding in wanted])))
    encodings, blocks, notes = build_terms(
        terms, survey.data, bool(model.select), 1, lambda *_: next(sums)
    )

    rows = cast(Rows, PartitionedRows(partitions, read, encodings, blocks))
    fitter = Fitter(rows, blocks, family, criterion == "reml")
    solution = solve(fitter, encodings, survey.data, survey.sample, criterion, notes)
    model._keep(solution, table, column_name(y._meta, "y"))
    if classes is not None:
        vars(model)["classes_"] = classes
