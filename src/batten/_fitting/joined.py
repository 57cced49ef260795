"""Solutions for consecutive blocks of curves, as one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._kernels import kernels
from .._kernels.threads import run_tasks
from .._typing import Floats, Indices
from .solution import Places, Solution, running_total


class JoinedSolution(Solution):
    """Each question goes to the parts, which answer on a thread each."""

    def __init__(self, parts: Sequence[Solution]) -> None:
        self.parts = parts
        self.starts = running_total([len(part.statistics) for part in parts])
        width = kernels.Statistic.N_STATISTICS
        self.statistics = np.concatenate([part.statistics[:, :width] for part in parts])
        self.row_offsets = running_total(np.concatenate([part.n_rows for part in parts]))
        self.notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))

    def collect(self, read: Callable[[Any], Any]) -> Any:
        """Rows of different widths are padded with NaN."""
        found = [part.collect(read) for part in self.parts]
        if found[0].ndim == 1:
            return np.concatenate(found)
        joined = np.full((len(self.statistics), max(rows.shape[1] for rows in found)), np.nan)
        for start, rows in zip(self.starts, found, strict=False):
            joined[start : start + len(rows), : rows.shape[1]] = rows
        return joined

    def _ask(self, question: Callable[[Solution, int], Any], n_threads: int) -> list[Any]:
        answers: list[Any] = [None] * len(self.parts)
        inner_threads = n_threads if len(self.parts) == 1 else 1

        def ask(index: int) -> None:
            answers[index] = question(self.parts[index], inner_threads)

        run_tasks(ask, len(self.parts), n_threads)
        return answers

    def _at_points(
        self, method: str, x: Floats, shares: Indices | None, n_threads: int, *deriv: int
    ) -> Floats:
        bounds = self.starts * len(x) if shares is None else shares[self.starts]
        out, asked = np.empty(bounds[-1]), np.flatnonzero(np.diff(bounds))
        inner_threads = n_threads if len(asked) == 1 else 1

        def ask(turn: int) -> None:
            index = asked[turn]
            own, own_x, own_shares = slice(bounds[index], bounds[index + 1]), x, None
            if shares is not None:
                own_x = x[own]
                own_shares = shares[self.starts[index] : self.starts[index + 1] + 1] - own.start
            out[own] = getattr(self.parts[index], method)(own_x, own_shares, *deriv, inner_threads)

        run_tasks(ask, len(asked), n_threads)
        return out

    def evaluate(self, x: Floats, shares: Indices | None, deriv: int, n_threads: int) -> Floats:
        """The curves, or a derivative."""
        return self._at_points("evaluate", x, shares, n_threads, deriv)

    def unit_errors(self, x: Floats, shares: Indices | None, deriv: int, n_threads: int) -> Floats:
        """The standard errors of `evaluate`, for σ = 1."""
        return self._at_points("unit_errors", x, shares, n_threads, deriv)

    def unit_leverages(self, x: Floats, shares: Indices | None, n_threads: int) -> Floats:
        """The leverages of rows of weight 1."""
        return self._at_points("unit_leverages", x, shares, n_threads)

    def band_scale(self, n_threads: int) -> tuple[Floats, Floats]:
        """σ for bands, and its degrees of freedom."""
        sigma, df = np.hstack(self._ask(lambda part, n: part.band_scale(n), n_threads))
        return sigma, df

    def tube(self, deriv: int, n_threads: int) -> tuple[Floats, Floats]:
        """The length of each curve's standardised error path, and the number of its parts."""
        lengths, parts = np.hstack(self._ask(lambda part, n: part.tube(deriv, n), n_threads))
        return lengths, parts

    @property
    def ends(self) -> Floats:
        """Each curve's first and last x."""
        return np.concatenate([part.ends for part in self.parts])

    def integrate(self, low: Floats, high: Floats, n_threads: int) -> Floats:
        """Each curve in turn, between each pair of limits."""
        return np.concatenate(self._ask(lambda part, n: part.integrate(low, high, n), n_threads))

    def turns(self, deriv: int, n_threads: int) -> Places:
        """The local extrema of a derivative."""
        found = self._ask(lambda part, n: part.turns(deriv, n), n_threads)
        for start, places in zip(self.starts, found, strict=False):
            places.curve[:] += start
        return Places(*map(np.concatenate, zip(*found, strict=True)))

    def peaks(self, deriv: int, sign: int, n_threads: int) -> Floats:
        """Where `sign` times a derivative is greatest, and the derivative there."""
        return np.hstack(self._ask(lambda part, n: part.peaks(deriv, sign, n), n_threads))
