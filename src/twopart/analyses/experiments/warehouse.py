"""A lazy frame reduced by its own engine to cells, and the cells to rows that fit alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twopart.errors import DataError, LimitError, ModelError, warn
from twopart.families import get_family, suggest_family
from twopart.tables import read_table
from twopart.tables.labels import find_columns

WEIGHT = "rows represented"
MOST_CELLS = 1_000_000
_BINNED_CELLS = 2000


@dataclass(frozen=True)
class Cells:
    """Rows with the data's own likelihood. Their outcomes' mean and variance are kept apart."""

    frame: pd.DataFrame
    y: np.ndarray
    variance: np.ndarray
    family: str
    notes: list[str]


def lazy_frame(data: Any) -> Any:
    """The data as a narwhals lazy frame, or None if they are in memory or in a file."""
    if isinstance(data, pd.DataFrame | str | dict) or hasattr(data, "__fspath__"):
        return None
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    return frame if isinstance(frame, nw.LazyFrame) else None


def _collected(frame: Any) -> pd.DataFrame:
    return frame.collect().to_pandas()


def _overview(nw: Any, frame: Any, numbers: list[str]) -> pd.Series:
    y = nw.col("y")
    flags = {"whole": y == y.floor(), "zero": y == 0, "one": y == 1}
    frame = frame.with_columns(**{k: flag.cast(nw.Int64) for k, flag in flags.items()})
    wanted = [nw.len().alias("kept"), *(nw.col(name).sum() for name in flags)]
    for name in numbers:
        wanted += [
            getattr(nw.col(name), how)().alias(f"{name} {how}")
            for how in ("min", "max", "mean", "std")
        ]
    return _collected(frame.select(*wanted)).iloc[0].astype(float)


def _family(overview: pd.Series, given: str | None, outcome: str) -> str:
    """A few values that stand for the outcome's support let the usual checks speak."""
    least, most = overview["y min"], overview["y max"]
    examples = [least, most, *[0.0] * bool(overview["zero"]), *[1.0] * bool(overview["one"])]
    if overview["whole"] < overview["kept"] and least == np.floor(least):
        examples.append(0.5)
    family = get_family(given or suggest_family(examples))
    if family.body.name == "weibull":
        raise ModelError(
            "A Weibull body has no sufficient statistics, so it cannot be fitted to a lazy frame. "
            "Use hurdle_gamma or hurdle_lognormal, or collect the data first."
        )
    if family.body.discrete and overview["whole"] < overview["kept"]:
        raise DataError(f"{outcome!r} is not all whole counts. Use {suggest_family(examples)}.")
    family.check_outcome(examples, outcome, lambda _: "the lazy frame")
    return family.name


def _pairs(cells: pd.DataFrame, body: str) -> np.ndarray:
    """Two outcomes with the same mean statistics as each cell's own."""
    mean, log_mean = cells["y"] / cells["n"], cells["log"] / cells["n"]
    sign = np.array([[-1], [1]])
    if body == "lognormal":
        sd = np.sqrt(np.maximum(cells["second"] / cells["n"] - log_mean**2, 0))
        return np.exp(log_mean.to_numpy() + sign * sd.to_numpy())
    product = np.exp(2 * log_mean)
    if body == "beta":
        mean = (1 + product - np.exp(2 * cells["second"] / cells["n"])) / 2
    larger = mean + np.sqrt(np.maximum(mean**2 - product, 0))
    return np.array(
        [product / larger, np.minimum(larger, np.nextafter(1, 0) if body == "beta" else np.inf)]
    )


def summarise_lazily(
    frame: Any,
    outcome: str,
    labels: list[str],
    covariates: list[str],
    family: str | None,
    weights: str | None,
) -> Cells:
    """Numeric covariates are binned, and take their bin's mean."""
    import narwhals as nw

    schema = frame.collect_schema()
    wanted = list(dict.fromkeys([outcome, *labels, *covariates, *filter(None, [weights])]))
    own = {
        name: schema.names()[at] for name, at in find_columns(schema.names(), wanted, ()).items()
    }
    alias = {name: f"c{k}" for k, name in enumerate(wanted)} | {outcome: "y"}
    binned = [alias[n] for n in covariates if n not in labels and schema[own[n]].is_numeric()]
    amounts = [outcome, *filter(None, [weights])]
    for name in amounts:
        if not schema[own[name]].is_numeric():
            raise DataError(f"Column {name!r} must hold numbers. Cast it in the lazy frame.")
    numbers = [*binned, *(alias[name] for name in amounts)]
    frame = frame.select(
        (nw.col(own[n]).cast(nw.Float64) if alias[n] in numbers else nw.col(own[n])).alias(alias[n])
        for n in wanted
    )
    total = int(_collected(frame.select(nw.len().alias("n")))["n"].iloc[0])
    frame = frame.drop_nulls().filter(*(~nw.col(name).is_nan() for name in numbers))
    overview, notes = _overview(nw, frame, numbers), []
    if not overview["kept"]:
        raise DataError("The table has no complete rows.")
    if overview["kept"] < total:
        notes.append(
            f"{total - overview['kept']:,.0f} of {total:,} rows dropped for missing values."
        )
        warn(notes[0])
    for name in (name for name in wanted[1:] if alias[name] in numbers):
        least, most = overview[f"{alias[name]} min"], overview[f"{alias[name]} max"]
        if not np.isfinite([least, most]).all() or (name == weights and least < 0):
            raise DataError(
                f"Column {name!r} runs from {least:g} to {most:g}. Filter out such rows."
            )
    family = _family(overview, family, outcome)
    body = get_family(family).body

    count = int(np.clip(_BINNED_CELLS ** (1 / max(len(binned), 1)), 2, 40))
    y, weight = nw.col("y"), nw.col(alias[weights]) if weights else nw.col("y") * 0 + 1
    inside = (y > 0) & (y < body.upper) if body.upper == 1 else y > 0
    # Counts are tallied by value. Otherwise zeros, ones and the rest each get cells of their own.
    keys = {"kind": y if body.discrete else nw.when(inside).then(-1.0).otherwise(y)}
    for name in binned:
        least, most, mean, sd = (overview[f"{name} {how}"] for how in ("min", "max", "mean", "std"))
        start, end = max(least, mean - 3 * sd), min(most, mean + 3 * sd)
        scale = count / (end - start) if end > start else 0.0
        keys[f"{name} bin"] = ((nw.col(name) - start) * scale).floor().clip(0, count - 1)
    safe = nw.when(inside).then(y).otherwise(0.5)
    second = (1 - safe).log() if body.upper == 1 else safe.log() ** 2
    sums = {"n": weight, "y": y * weight, "square": y * y * weight}
    sums |= {"log": safe.log() * weight, "second": second * weight}
    sums |= {name: nw.col(name) * weight for name in binned}
    plain = [alias[name] for name in wanted if alias[name] not in numbers]
    grouped = frame.select(*plain, **keys, **sums).group_by(*plain, *keys)
    grouped = grouped.agg(*(nw.col(name).sum() for name in sums))
    large = (
        total > MOST_CELLS
        and _collected(grouped.select(nw.len().alias("n")))["n"].iloc[0] > MOST_CELLS
    )
    if large:
        raise LimitError(
            f"These columns make over {MOST_CELLS:,} cells. Drop a covariate with many values, or "
            "reduce each cluster to one row in the lazy frame."
        )
    cells = _collected(grouped).query("n > 0").sort_values([*plain, *keys], ignore_index=True)
    for name in binned:
        bins = cells.groupby(f"{name} bin")
        cells[name] = (
            (bins[name].transform("sum") / bins["n"].transform("sum"))
            .map("{:.12g}".format)
            .astype(float)
        )
    if binned:
        notes.append(f"Numeric covariates were cut into at most {count} bins each.")
    mean = np.where(cells["kind"] < 0, cells["y"] / cells["n"], cells["kind"])
    variance = np.where(cells["kind"] < 0, np.maximum(cells["square"] / cells["n"] - mean**2, 0), 0)
    twice = np.flatnonzero(cells["kind"] < 0)
    rows = np.append(np.arange(len(cells)), twice)
    outcomes = cells["kind"].to_numpy(float)[rows]
    outcomes[twice], outcomes[len(cells) :] = _pairs(cells.iloc[twice], body.name)
    table = pd.DataFrame(
        {name: cells[alias[name]].to_numpy()[rows] for name in wanted if name not in amounts}
    )
    table = read_table(table, labels=labels)
    table[outcome], table[WEIGHT] = (
        outcomes,
        np.where(cells["kind"] < 0, cells["n"] / 2, cells["n"])[rows],
    )
    return Cells(table, mean[rows], variance[rows], family, notes)
