"""A lazy frame reduced by its own engine to cells, and the cells to rows that stand in for it."""

from collections.abc import Collection
from itertools import combinations_with_replacement

import narwhals as nw
import numpy as np
import pandas as pd

from twopart.analyses.experiments.covariates import safe_log
from twopart.analyses.experiments.events import Events
from twopart.analyses.experiments.scales import Scale, Survey
from twopart.errors import LimitError
from twopart.tables.frames import in_memory

MOST_CELLS = 1_000_000
_MOST_VALUES = 100_000_000  # cells × the sums of each
_EXACT_COUNTS = 200  # larger counts share a cell with those within 2%
_SHARE_OF_SQUARES = 1e-3  # an outcome this large is kept by itself, in case it drives the result
# The kinds of cell that hold more than one value. In the others, the kind is that value.
NEGATIVE, FRACTIONS, AMOUNTS = -1.0, -2.0, -3.0
STATISTICS = "log y", "(log y)²", "log(1 − y)"  # what a body can call sufficient, but for y


def _origin(scale: Scale) -> float:
    """Products are summed about this, so that they keep their digits."""
    return scale.typical if scale.least > 0 else 0.0


def _kind(counts: bool) -> nw.Expr:
    y = nw.col("y")
    if counts:
        large = ((safe_log(y) * 50).floor() / 50).exp().ceil()
        positive = nw.when(y > _EXACT_COUNTS).then(large).otherwise(y)
    else:
        inside = nw.when(y < 1).then(FRACTIONS).otherwise(AMOUNTS)
        positive = nw.when((y == 0) | (y == 1)).then(y).otherwise(inside)
    return nw.when(y < 0).then(NEGATIVE).otherwise(positive)


def _scattered(events: Events, survey: Survey) -> dict[str, float]:
    """The columns that vary within a cell, each with its origin."""
    names = events.frame.collect_schema().names()
    origins = {name: 0.0 for name in ("y", "per") if name in names}
    scales = {plain: survey.scales[name] for name, plain in events.numbers.items()}
    return origins | {plain: _origin(scale) for plain, scale in scales.items() if not scale.listed}


def cells_of(events: Events, survey: Survey, stepped: Collection[str]) -> pd.DataFrame:
    """Each cell's keys and sums. Its `w` counts its rows, and a number is its least there.

    The `stepped` numbers are cut finely enough to serve as strata.
    """
    y, w, names = nw.col("y"), nw.col("w"), events.frame.collect_schema().names()
    keys = {
        name: nw.col(name) for name in ("arm", "cluster", *events.labels.values()) if name in names
    }
    keys["kind"] = _kind(survey.whole)
    keys["size"] = nw.col("log").floor()  # so that the cells keep the outcome's skewness
    keys["large"] = nw.when(y * y > _SHARE_OF_SQUARES * survey.squares).then(y).otherwise(0.0)
    for name, plain in events.numbers.items():
        keys[f"{plain} key"] = survey.scales[name].key(nw.col(plain), nw.col(f"{plain} size"))
        if name in stepped:
            keys[f"{plain} step"] = (nw.col(plain) / survey.scales[name].step).floor()
    centred = {name: nw.col(name) - origin for name, origin in _scattered(events, survey).items()}
    sums = {"w": w} | {f"{name} sum": own * w for name, own in centred.items()}
    for first, second in combinations_with_replacement(centred, 2):
        sums[f"{first} × {second}"] = centred[first] * centred[second] * w
    if not survey.whole:
        log, rest = nw.col("log"), nw.when((y > 0) & (y < 1)).then(1 - y).log()
        sums |= dict(zip(STATISTICS, (log * w, log * log * w, rest * w), strict=True))
    sums |= {name: nw.col(name) for name in names if name.endswith("varies")}
    least = list(events.numbers.values())
    sizes = {
        f"{plain} size": survey.scales[n].size(nw.col(plain)) for n, plain in events.numbers.items()
    }
    grouped = (
        events.frame.with_columns(log=safe_log(y.abs()), **sizes)
        .select(*least, **keys, **sums)
        .group_by(*keys)
    )
    query = grouped.agg(nw.col(*sums).sum(), *(nw.col(name).min() for name in least))
    most = min(MOST_CELLS, _MOST_VALUES // len(sums))
    # Dask's head would look at the first partition alone.
    dask = "dask" in type(query.to_native()).__module__
    cells = in_memory(query if dask else query.head(most + 1))
    if len(cells) > most:
        raise LimitError(
            f"These columns make over {most:,} cells. Drop a covariate with many values, or sum "
            "each cluster's rows with unit=."
        )
    numbers = [name for name in cells if name not in ("cluster", *events.labels.values())]
    cells = cells.astype(dict.fromkeys(numbers, float))
    cells[list(sums)] = cells[list(sums)].fillna(0)
    return cells.sort_values(list(keys), ignore_index=True)


def cell_means(cells: pd.DataFrame, events: Events, survey: Survey) -> pd.DataFrame:
    """Of the columns that vary within a cell."""
    origins = _scattered(events, survey)
    return pd.DataFrame(
        {name: cells[f"{name} sum"] / cells["w"] + origins[name] for name in origins}
    )


def stand_ins(
    cells: pd.DataFrame, events: Events, survey: Survey
) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Rows with each cell's means and covariances: their cells, their weights and their values.

    Two rows lie either side of the mean along each axis of the cell's scatter. A regression needs
    no more than these moments, so it gives the same answer on them as on the real rows.
    """
    means, sizes = cell_means(cells, events, survey), cells["w"].to_numpy()
    names = list(means)
    firsts = cells[[f"{name} sum" for name in names]].to_numpy() / sizes[:, None]
    seconds = np.empty((len(cells), len(names), len(names)))
    for j, k in combinations_with_replacement(range(len(names)), 2):
        seconds[:, j, k] = seconds[:, k, j] = cells[f"{names[j]} × {names[k]}"] / sizes
    covariance = seconds - firsts[:, :, None] * firsts[:, None]
    variances = np.einsum("cjj->cj", covariance)
    real = variances > 1e-12 * np.einsum("cjj->cj", seconds)  # and not the rounding of sums
    sds = np.sqrt(np.where(real, variances, 0))
    inverse = np.divide(1, sds, out=np.zeros_like(sds), where=real)
    lengths, axes = np.linalg.eigh(covariance * inverse[:, :, None] * inverse[:, None])
    cell, axis = np.nonzero(lengths > 1e-10)
    rank = np.bincount(cell, minlength=len(cells))
    shifts = axes[cell, :, axis] * sds[cell] * np.sqrt(rank[cell] * lengths[cell, axis])[:, None]
    points = np.flatnonzero(rank == 0)
    owners = np.concatenate([cell, cell, points])
    shifts = np.vstack([shifts, -shifts, np.zeros((len(points), len(names)))])
    weights = (sizes / np.maximum(2 * rank, 1))[owners]
    return owners, weights, means.iloc[owners].reset_index(drop=True) + shifts
