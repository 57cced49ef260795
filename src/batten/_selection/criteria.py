"""The criteria that a search can minimise."""

from __future__ import annotations

from typing import Any

from .._input.parameters import check_choice
from .._kernels import kernels

CRITERIA = {
    "auto": kernels.Criterion.AUTO,
    "gcv": kernels.Criterion.GCV,
    "loocv": kernels.Criterion.LOOCV,
    "reml": kernels.Criterion.REML,
    "kfold": kernels.Criterion.KFOLD,
}


def check_criterion(criterion: Any, cv: Any) -> str:
    """The criterion in force: giving `cv` alone asks for K-fold."""
    criterion = check_choice(criterion, "criterion", CRITERIA)
    if cv is not None and criterion not in ("auto", "kfold"):
        raise ValueError(f"cv and criterion={criterion!r} conflict: cv is for criterion='kfold'")
    return str(criterion) if cv is None else "kfold"
