"""Types of the compiled module. The AVX2 build has the same."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from .._typing import Flags, Floats, Indices, Labels

MAX_TERMS: int
NAN_TAILS: int
SAW_OUTSIDE: int
SAW_INFINITE: int

class Status(IntEnum):
    FITTED = 0
    TOO_FEW_X = 1
    DF_TOO_LARGE = 2
    OUT_OF_RANGE = 3

class Statistic(IntEnum):
    STATUS = 0
    DF = 1
    ROOT_RSS = 2
    WEIGHT = 3
    N_STATISTICS = 4

class Criterion(IntEnum):
    AUTO = 0
    GCV = 1
    REML = 2
    LOOCV = 3
    KFOLD = 4

def avx2_usable() -> bool: ...
def rows_are_clean(x: Floats, y: Floats, w: Floats | None) -> bool: ...
def sort_curves(
    x: Floats,
    y: Floats,
    w: Floats | None,
    offsets: Indices,
    sorted_x: Floats,
    sorted_y: Floats,
    sorted_w: Floats | None,
    distinct_offsets: Indices,
    scratch: Floats,
    n_threads: int,
) -> None: ...

class Pieces:
    def __init__(
        self,
        breaks: Floats,
        table: Floats,
        terms: int,
        tail_terms: int,
        offsets: Indices,
        first_break: Indices,
    ) -> None: ...
    def evaluate(
        self, x: Floats, offsets: Indices | None, deriv: int, n_threads: int
    ) -> tuple[Floats, int]: ...
    def locate(
        self, x: Floats, offsets: Indices | None, n_threads: int
    ) -> tuple[Indices, Floats, NDArray[np.int8]]: ...
    def integrate(self, n_rows: int) -> Floats: ...

class Crossings:
    def __init__(self, pieces: Pieces, deriv: int, level: float) -> None: ...
    @property
    def found(self) -> Floats: ...

def assign_slots(row: Indices, n_rows: int) -> tuple[Indices, int]: ...
def error_sizes(
    errors: Floats,
    slot: Indices,
    row: Indices,
    dx: Floats,
    terms: NDArray[np.int8],
    deriv: int,
    n_threads: int,
) -> Floats: ...
def path_lengths(pieces: Pieces, errors: Floats, deriv: int) -> Floats: ...

class Search:
    def minimize(self) -> tuple[Floats, Flags]: ...
    def path(self) -> Floats: ...
    def match_df(self, target: Floats) -> Floats: ...
    def score(self, lam: Floats) -> Floats: ...

def df_cost(n: float) -> float: ...

class Knots:
    def __init__(
        self, x: Floats, y: Floats, w: Floats | None, row_offsets: Indices, knot_offsets: Indices
    ) -> None: ...
    @property
    def distinct_x(self) -> Floats: ...

class SmoothingSearch(Search):
    def __init__(
        self,
        knots: Knots,
        criterion: Criterion,
        labels: Labels | None,
        n_folds: int,
        n_threads: int,
    ) -> None: ...

def solve_smoothing(
    knots: Knots, lam: Floats, table: Floats, statistics: Floats, n_threads: int
) -> None: ...
def smoothing_errors(
    knots: Knots, lam: Floats, slot: Indices, errors: Floats, n_threads: int
) -> None: ...
