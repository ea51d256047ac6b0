"""The columns that an outcome is adjusted by.

Each number is a broken line through its knots, and each category has a column for each level.
Those make the `base`, in which a row has few entries. The columns of the regression are sums of
the base's, and come in kinds that are shrunk separately.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from twopart.analyses.experiments.rows import Number, Rows

# The kinds. A category with many levels is a kind by itself, numbered from LEVELS.
LINE, BEND, BY_ARM, LEVELS = range(4)
_FEW_LEVELS = 5
_MOST_LEVELS = 1000  # of all categories. The rarest beyond share one level
_MOST_LEVELS_BY_ARM = 30
_MOST_LISTED_LEVELS = 100
_TAME_UNITS = 10  # that the smallest arm should expect near a knot


@dataclass(frozen=True)
class Basis:
    base: sparse.csr_array  # (row, base column)
    columns: sparse.csc_array  # (base column, column)
    kind: np.ndarray  # of each column
    by_arm: np.ndarray  # whether it may also have a slope for each arm
    ordinary: np.ndarray  # whether a plain regression would have it

    def of_rows(self, base: sparse.csr_array) -> "Basis":
        return replace(self, base=base)


def _block(base: sparse.csr_array, *sets: tuple[np.ndarray, int, bool, bool]) -> Basis:
    """Each set is some columns, (column, base column), with what `Basis` says of them."""
    counts = [len(each[0]) for each in sets]
    marks = (np.repeat([each[k] for each in sets], counts) for k in (1, 2, 3))
    return Basis(base, sparse.csc_array(np.vstack([each[0] for each in sets]).T), *marks)


def _broken_line(number: Number, rows: Rows) -> Basis:
    """The base has a tent at each knot, then a column for exact zeros and one for gaps."""
    scale, count = number.scale, len(rows.y)
    knots, tents = scale.knots, len(scale.knots)
    piece, missing = scale.piece(number.anchors), np.isnan(number.anchors)
    along = (number.values - knots[piece]) / np.diff(knots)[piece]
    apart = missing | (scale.zero_apart & (number.anchors == 0))
    first, along = np.where(apart, tents + missing, piece), np.where(apart, 0, along)
    places = np.column_stack([first, np.where(apart, first, first + 1)])
    entries = np.column_stack([1 - along, along]).ravel(), places.ravel(), 2 * np.arange(count + 1)
    base = sparse.csr_array(entries, (count, tents + 2))
    mass = rows.units.weights @ base

    def line(at_knots: np.ndarray) -> np.ndarray:
        known = np.append(at_knots, at_knots[0])
        return np.append(known - known @ mass[:-1] / max(mass[:-1].sum(), 1e-300), 0)[None]

    # Each arm's own slope stops where the units thin out, so that it is never extrapolated.
    near = np.append(mass[0] + mass[tents], mass[1:tents])
    enough = _TAME_UNITS * rows.units.sizes.sum() / rows.units.sizes.min()
    inner = knots[(near.cumsum() >= enough) & (near[::-1].cumsum()[::-1] >= enough)]
    tame = np.clip(knots, inner[0], inner[-1]) if len(inner) else np.zeros(tents)
    alone = np.eye(tents + 2)
    lines = [(line(knots), LINE, np.array_equal(tame, knots), True)]
    if not np.array_equal(tame, knots):
        lines.append((line(tame), LINE, True, False))
    bends = alone[:-1] if scale.most - scale.least > 1 or not scale.listed else alone[:0]
    return _block(base, *lines, (alone[-1:], LINE, False, True), (bends, BEND, False, False))


def _levels(codes: np.ndarray, rows: Rows, most: int, kind: int, ordinary: bool) -> Basis:
    sizes = np.bincount(codes, rows.units.weights).round(6)
    commonest = np.argsort(-sizes, kind="stable")[:most]
    kept = np.sort(commonest[sizes[commonest] >= 2])
    place = np.full(len(sizes), len(kept))
    place[kept] = np.arange(len(kept))
    entries = np.ones(len(codes)), place[codes], np.arange(len(codes) + 1)
    base, alone = sparse.csr_array(entries, (len(codes), len(kept) + 1)), np.eye(len(kept) + 1)
    by_arm = ordinary and len(kept) <= _MOST_LEVELS_BY_ARM
    return _block(base, (alone, kind if len(kept) > _FEW_LEVELS else LINE, by_arm, ordinary))


def basis_of(rows: Rows, names: list[str]) -> Basis:
    categories = [name for name in names if name not in rows.numbers]
    widths = {name: len(rows.traits[name].cat.categories) for name in categories}
    wide = sum(width > _MOST_LEVELS_BY_ARM for width in widths.values())
    nothing = np.zeros((0, 1)), LINE, False, False
    blocks = [_block(sparse.csr_array((len(rows.y), 1)), nothing)]
    for kind, name in enumerate(names, LEVELS):
        if name in categories:
            codes, most = rows.traits[name].cat.codes.to_numpy(), _MOST_LEVELS // max(wide, 1)
            blocks.append(_levels(codes, rows, max(most, _MOST_LEVELS_BY_ARM), kind, True))
        elif (number := rows.numbers[name]).scale.most > number.scale.least:
            blocks.append(_broken_line(number, rows))
            # Days may differ in a way that no curve follows, as weekends do.
            codes = (
                np.unique(np.floor(number.anchors), return_inverse=True)[1]
                if number.scale.listed
                else [0]
            )
            if _FEW_LEVELS < np.max(codes) < _MOST_LISTED_LEVELS:
                blocks.append(_levels(np.asarray(codes), rows, _MOST_LEVELS, kind, False))
        else:  # one value and gaps, as when a flag is 1 or blank
            blocks.append(_levels(np.isnan(number.anchors).astype(int), rows, 2, kind, True))
    return Basis(
        sparse.hstack([each.base for each in blocks], format="csr"),
        sparse.block_diag([each.columns for each in blocks], format="csc"),
        *(
            np.concatenate([getattr(each, mark) for each in blocks])
            for mark in ("kind", "by_arm", "ordinary")
        ),
    )
