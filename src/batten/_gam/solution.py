"""A fitted additive model, and how one comes from a table."""

from __future__ import annotations

import dataclasses
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import DataError
from .._input.columns import read_numbers, refuse_first
from .._input.tables import Columns
from .._input.thinning import spread_rows
from .._kernels.blas import serial_blas
from .._kernels.threads import run_tasks
from .._typing import Data, Floats
from . import significance
from .blocks import Block, Encoding, TermBuilder, check_size, column_sums, plain_block
from .design import PART_ROWS, Design, block_places
from .families import Family, Gaussian
from .fitting import Fitter
from .passes import Rows
from .terms import Term
from .variables import Variable, Variables, finite_or_missing, missing_rows, read_new_rows
from .working import Point

MOST_SAMPLED_ROWS = 5_000
MOST_INFLATION = 1e13


@dataclass(slots=True, eq=False)
class Sample:
    """Some rows of the fit, for plots and checks; and each variable's least and greatest value."""

    values: list[NDArray[Any]]
    y: Floats
    w: Floats
    offset: Floats
    ranges: Floats


@dataclass(slots=True)
class Figures:
    """What was measured on all rows."""

    n: int
    n_missing: int
    weight: float
    deviance: float
    null_deviance: float
    pearson: float
    squared_error: float
    scale: float
    log_likelihood: float
    converged: bool
    n_passes: int


@dataclass(eq=False)
class AdditiveSolution:
    """`covariance` is (`gram` + diag(`ridge`))⁻¹, for a scale of 1. Block 0 is the intercept."""

    variables: list[Variable]
    encodings: list[Encoding]
    blocks: list[Block]
    family: Family
    criterion: str
    beta: Floats
    covariance: Floats
    gram: Floats
    ridge: Floats
    lam: Floats
    figures: Figures
    sample: Sample
    notes: list[str]

    @cached_property
    def places(self) -> list[slice]:
        """Where each block's coefficients lie."""
        return block_places(self.blocks)

    @cached_property
    def edf(self) -> Floats:
        """Each block's effective degrees of freedom."""
        each = 1 - self.covariance.diagonal() * self.ridge
        return np.array([max(each[place].sum(), 0) for place in self.places])

    @cached_property
    def reference_df(self) -> Floats:
        """Each block's trace of 2F - F², which allows for the bias of smoothing."""
        each = 1 - self.ridge * (self.covariance**2 @ self.ridge)
        return np.array([each[place].sum() for place in self.places])

    @property
    def residual_df(self) -> float:
        """Rows less the degrees of freedom."""
        return float(self.figures.n - self.edf.sum())

    @property
    def scale_df(self) -> float:
        """The degrees of freedom on which the scale is known."""
        return np.inf if self.family.known_scale else self.residual_df

    @cached_property
    def tests(self) -> list[significance.Test]:
        """Each block's test against zero."""
        return [self._test(number) for number in range(len(self.blocks))]

    def _test(self, number: int) -> significance.Test:
        own, scale = self.places[number], self.figures.scale
        beta, covariance, ridge = self.beta[own], self.covariance[own, own], self.ridge[own]
        if len(beta) == 0 or not scale > 0:
            return significance.Test(np.nan, len(beta), np.nan)
        if not ridge.any():
            return significance.wald_test(beta, covariance * scale, self.scale_df)
        if ridge.all():
            return significance.variance_test(beta, covariance, ridge, scale, self.scale_df)
        rank = self.reference_df[number]
        return significance.smooth_test(
            beta, covariance * scale, self.gram[own, own], rank, self.scale_df
        )

    def read(self, table: Columns) -> list[NDArray[Any]]:
        """The variables in new rows. Columns go by name if both tables have names."""
        given = (table[v.position if table.names is None else v.key] for v in self.variables)
        return read_new_rows(self.variables, list(given))

    def link(
        self, values: list[NDArray[Any]], with_errors: bool, n_threads: int
    ) -> tuple[Floats, Any]:
        """η without the offset, and if asked its standard errors."""
        missing = missing_rows(values, [variable.argument for variable in self.variables])
        return self._evaluate(
            self.encodings, self.blocks, slice(None), values, missing, with_errors, n_threads
        )

    def effect(
        self, number: int, values: list[NDArray[Any]], derivs: tuple[int, ...]
    ) -> tuple[Floats, Floats]:
        """One block's function at values of its own variables, and its standard errors."""
        block, missing = self.blocks[number], missing_rows(values)
        encoding = self.encodings[block.encoding]
        if encoding.margins:
            encoding = Encoding(encoding.margins, encoding.variables)
        elif derivs[0] and block.kind != "linear":
            raise ValueError(f"{block.label} has levels, and so no derivative")
        elif derivs[0]:
            values = [np.where(missing, np.nan, 1.0 * (derivs[0] == 1))]
            encoding = dataclasses.replace(encoding, centre=0.0)
        alone = dataclasses.replace(block, encoding=0, level=None)
        if block.kind == "s" and derivs[0] > 1:  # lines do not bend, so keep their rounding out
            alone.transform = np.asarray(block.transform) * block.penalties[:, :1].any(axis=1)
        by_number = dict(zip(block.variables, values, strict=True))
        return self._evaluate(
            [encoding], [alone], self.places[number], by_number, missing, True, 1, derivs
        )

    def _evaluate(
        self,
        encodings: list[Encoding],
        blocks: list[Block],
        own: slice,
        values: Any,
        missing: NDArray[np.bool_],
        with_errors: bool,
        n_threads: int,
        derivs: tuple[int, ...] = (0, 0, 0),
    ) -> tuple[Floats, Any]:
        if len(missing) == 0:
            return np.empty(0), np.empty(0)
        design = Design(encodings, blocks, values, len(missing), n_threads, derivs=derivs)
        raw = design.to_raw(self.beta[own])
        eta = design.each_row(lambda part: design.times(raw, part))
        eta[missing] = np.nan
        if not with_errors:
            return eta, None
        with serial_blas(len(self.beta)):
            cells, scale = design.unfolded(self.covariance[own, own]), self.figures.scale
        errors = design.each_row(
            lambda part: np.sqrt(np.maximum(design.squares(cells, part), 0) * scale)
        )
        errors[missing] = np.nan
        return eta, errors


@dataclass(slots=True)
class CleanTable:
    """The rows that count, with each term's variables."""

    source: Variables
    uses: list[tuple[list[int], int | None]]
    y: Floats
    w: Floats | None
    offset: Floats | None
    n_missing: int

    @classmethod
    def read(
        cls, table: Columns, terms: list[Term], y: Data, w: Data, offset: Data, family: Family
    ) -> CleanTable:
        """Check the arguments of ``fit``."""
        source = Variables(table)
        source.factors = {
            table.key_of(t.columns[0]) for t in terms if t.kind in ("factor", "random")
        }
        uses = [source.of_term(term) for term in terms]
        y, w, offset = (
            None
            if values is None and name != "y"
            else finite_or_missing(read_numbers(values, name), name)
            for name, values in (("y", y), ("sample_weight", w), ("offset", offset))
        )
        beside = {
            n: c for n, c in (("y", y), ("sample_weight", w), ("offset", offset)) if c is not None
        }
        names = [*(variable.argument for variable in source.variables), *beside]
        missing = missing_rows([*source.values, *beside.values()], names)
        family.check(y)
        kept = ~missing
        if w is not None:
            refuse_first(w < 0, w, "sample_weight", "must not be negative")
            kept, missing = kept & (w != 0), missing & (w != 0)
        if not kept.all():
            source.keep(kept)
            y, w, offset = (None if column is None else column[kept] for column in (y, w, offset))
        return cls(source, uses, y, w, offset, int(missing.sum()))

    def sample(self) -> Sample:
        """Rows to keep for checks and plots."""
        rows = spread_rows(len(self.y), MOST_SAMPLED_ROWS)
        w = np.ones(len(rows)) if self.w is None else self.w[rows]
        offset = np.zeros(len(rows)) if self.offset is None else self.offset[rows]
        ranges = np.array([(column.min(), column.max()) for column in self.source.values], float)
        return Sample(
            [column[rows] for column in self.source.values], self.y[rows], w, offset, ranges
        )


def build_terms(
    terms: list[Term], data: CleanTable, select: bool, n_threads: int, sums_of: Any = column_sums
) -> tuple[list[Encoding], list[Block], list[str]]:
    """Place the knots and lay out the coefficients, after an intercept. Also return notes."""
    built: list[Any] = [None] * len(terms)

    def build(number: int) -> None:
        source = data.source
        builder = TermBuilder(
            terms[number], *data.uses[number], source.variables, source.values, sums_of
        )
        built[number] = builder.build(select)

    with serial_blas():
        run_tasks(build, len(terms), n_threads if len(data.y) > 2 * PART_ROWS else 1)
    encodings, blocks = [Encoding()], [plain_block("intercept", "intercept", [], np.ones((1, 1)))]
    seen, repeated = (
        Counter[str](),
        [term for term, count in Counter(map(repr, terms)).items() if count > 1],
    )
    notes = [
        f"{term} is given more than once, so its copies cannot be told apart" for term in repeated
    ]
    for encoding, own in built:
        for block in own:
            seen[block.label] += 1
            if (count := seen[block.label]) > 1:
                block.label += f"#{count}"
            block.encoding = len(encodings)
        encodings.append(encoding)
        blocks += own
    check_size(sum(block.size for block in blocks), "The model")
    return encodings, blocks, notes


def check_enough(n_rows: int) -> None:
    """Refuse a table without rows to fit."""
    if n_rows < 2:
        raise ValueError(
            f"At least 2 rows are needed that are not missing or of zero weight, "
            f"but n_samples={n_rows}"
        )


def fit_additive(
    terms: list[Term],
    data: CleanTable,
    family: Family,
    criterion: str,
    select: bool,
    n_threads: int,
) -> AdditiveSolution:
    """Fit rows that are in memory."""
    check_enough(len(data.y))
    encodings, blocks, notes = build_terms(terms, data, select, n_threads)
    design = Design(encodings, blocks, data.source.values, len(data.y), n_threads, tally=True)
    fitter = Fitter(Rows(design, data.y, data.w, data.offset), blocks, family, criterion == "reml")
    return solve(fitter, encodings, data, data.sample(), criterion, notes)


def solve(
    fitter: Fitter,
    encodings: list[Encoding],
    data: CleanTable,
    sample: Sample,
    criterion: str,
    notes: list[str],
) -> AdditiveSolution:
    """Run a fitter, and measure its fit."""
    with serial_blas(sum(block.size for block in fitter.blocks)):
        fitter.run()
        fitter.ease_interpolation()
        fitter.impose_shapes(encodings)
        point, figures = _appraise(fitter, data.n_missing)
        covariance = point.covariance
    lam = fitter.penalties.lam.copy()
    lam[fitter.penalties.open] = np.exp(point.rho)
    solution = AdditiveSolution(
        data.source.variables,
        encodings,
        fitter.blocks,
        fitter.family,
        criterion,
        fitter.point.beta,
        covariance,
        point.model.gram,
        point.ridge,
        lam,
        figures,
        sample,
        notes + fitter.notes,
    )
    _refuse_lost_digits(solution, point.inflation)
    if fitter.softenings:
        solution.notes.append(_describe_separation(solution, fitter))
    if not figures.converged:
        solution.notes.append(
            "The search for λ did not converge: this is the best fit that it reached"
        )
    return solution


def _appraise(fitter: Fitter, n_missing: int) -> tuple[Point, Figures]:
    """The point whose covariance is reported, which has the expected weights; and the figures."""
    point, family, n = fitter.point, fitter.family, fitter.n_rows
    deviance = max(point.deviance - point.model.floor, 0)
    likeliest = 1.0 if family.known_scale else point.deviance / n
    if isinstance(family, Gaussian):
        pearson = squared_error = deviance
        skew, saturated = 0, fitter.rows.saturated(family, likeliest).figures[0]
    else:
        sums = fitter.rows.appraise(family, point.beta, likeliest)
        # The last step is not checked, and a far row of no weight can swing wildly under it.
        if not sums.figures[0] < point.deviance + 1e-3 * point.scale:
            point.beta = point.model.origin
            sums = fitter.rows.appraise(family, point.beta, likeliest)
        deviance, pearson, skew, squared_error, saturated = sums.figures
        if sums.gram is not None:
            model = dataclasses.replace(point.model, gram=sums.gram, constraints=None)
            expected = Point(model, point.rho)
            point = expected if np.isfinite(expected.value) else point
    scale, left = 1.0, n - point.df
    if not family.known_scale:  # Fletcher's (2012) correction of Pearson's estimate
        scale = pearson / left / (1 + max(skew / n, -0.9)) if left > 1e-8 * n else np.nan
    return point, Figures(
        n=int(n),
        n_missing=n_missing,
        weight=float(fitter.weight),
        deviance=float(deviance),
        null_deviance=fitter.null_deviance(),
        pearson=float(pearson),
        squared_error=float(squared_error),
        scale=float(scale),
        log_likelihood=float(saturated - deviance / likeliest / 2),
        converged=fitter.converged,
        n_passes=fitter.n_passes,
    )


def _refuse_lost_digits(solution: AdditiveSolution, inflation: Floats) -> None:
    for block, place in zip(solution.blocks[:0:-1], solution.places[:0:-1], strict=True):
        if not inflation[place].max(initial=0) < MOST_INFLATION:
            raise DataError(
                f"{block.label} is so nearly undetermined that its fit would keep no digits. If a "
                "few of its values lie very far from the rest, transform it, as by a logarithm"
            )


def _describe_separation(solution: AdditiveSolution, fitter: Fitter) -> str:
    """Name the terms, or the levels, along which the likelihood had no maximum."""
    culprits: list[str] = []
    for direction, _ in fitter.softenings:
        gram, sizes = fitter.start.gram, []
        for place in solution.places[1:]:
            own = direction[place]
            sizes.append(own @ gram[place, place] @ own - (gram[0, place] @ own) ** 2 / gram[0, 0])
        for block, place, size in zip(solution.blocks[1:], solution.places[1:], sizes, strict=True):
            if size < 0.01 * max(sizes):
                continue
            levels = solution.variables[block.variables[0]].levels
            if levels is None or block.transform is None:
                culprits.append(block.label)
                continue
            moved = levels[np.abs(direction[0] + block.transform @ direction[place]) > 0.05]
            culprits += [f"level {str(level)!r} of {block.label}" for level in moved]
    culprits = list(dict.fromkeys(culprits))
    listed = ", ".join(culprits[:8]) + f" and {len(culprits) - 8} more" * (len(culprits) > 8)
    return (
        f"The rows are separated by {listed}: it has no events, or only events, or splits them "
        "perfectly. To keep the fit finite, those rows share a tenth of a contrary event, so "
        "its size and its test mean little"
    )
