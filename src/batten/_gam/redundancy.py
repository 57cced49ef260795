"""Finding columns that repeat others, where no penalty would tell them apart."""

from __future__ import annotations

import numpy as np

from .._typing import Flags, Floats
from .blocks import Block
from .design import block_places

LEAST_NEW_SHARE = 1e-11  # of a column's sum of squares; rounding leaves less


def drop_redundant(blocks: list[Block], gram: Floats, notes: list[str]) -> Flags:
    """Take such columns out of the blocks, and add notes. Return which of all columns are kept."""
    from scipy.linalg.lapack import dpotrf, dpotrs

    owner = np.repeat(np.arange(len(blocks)), [block.size for block in blocks])
    bare = np.concatenate([~block.penalties[:, block.lam != 0].any(axis=1) for block in blocks])
    # Of a smooth and a plain term that overlap, the smooth gives way.
    is_smooth = np.array([block.kind in ("s", "te") for block in blocks])[owner]
    columns = np.concatenate([np.flatnonzero(bare & ~is_smooth), np.flatnonzero(bare & is_smooth)])
    kept, partners = np.ones(len(owner), np.bool_), {}  # type: ignore[var-annotated]
    while True:
        sizes = np.sqrt(np.maximum(gram[columns, columns], 1e-300))
        cosines = gram[columns[:, None], columns] / sizes / sizes[:, None]
        factor, failed = dpotrf(cosines, lower=True)
        weak = np.flatnonzero(
            factor.diagonal()[: failed - 1 if failed else None] ** 2 < LEAST_NEW_SHARE
        )
        if not failed and len(weak) == 0:
            break
        j = weak[0] if len(weak) else failed - 1
        made_of = dpotrs(factor[:j, :j], cosines[:j, j], lower=True)[0]
        others = set(owner[columns[:j][np.abs(made_of) > 1e-4]].tolist())
        partners.setdefault(int(owner[columns[j]]), set()).update(others)
        kept[columns[j]], columns = False, np.delete(columns, j)

    for number, others in partners.items():
        named = [blocks[other].label for other in sorted(others - {0, number})]
        like = (
            f"overlaps with {' and '.join(named)}"
            if named
            else "has a part that the data cannot determine"
        )
        notes.append(
            f"{blocks[number].label} {like}. That part is left out, which changes no fitted value"
        )
    for block, place in zip(blocks, block_places(blocks), strict=True):
        if block.transform is not None and not (own := kept[place]).all():
            block.transform, block.penalties = (
                np.ascontiguousarray(block.transform[:, own]),
                block.penalties[own],
            )
    return kept
