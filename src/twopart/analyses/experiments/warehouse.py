"""A lazy frame reduced by its own engine to cells, and the cells to rows that fit alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twopart.errors import DataError, LimitError, ModelError, warn
from twopart.families import Observations, check_outcome, get_family, suggest_family
from twopart.families.body import Body
from twopart.tables import Source
from twopart.tables.blanks import ask_about_blanks, zeros_note
from twopart.tables.frames import in_memory, narwhals_frame, selected
from twopart.tables.labels import find_columns

WEIGHT = "rows represented"
MOST_CELLS = 1_000_000
_BINNED_CELLS = 2000
_STATISTICS: dict[str, Callable[[Any], Any]] = {  # those that a body can call sufficient
    "y": lambda y: y,
    "log y": lambda y: y.log(),
    "(log y)²": lambda y: y.log() ** 2,
    "log(1 − y)": lambda y: (1 - y).log(),
}


@dataclass(frozen=True)
class Cells:
    """Rows with the data's own likelihood. Their outcomes' mean and variance are kept apart."""

    frame: pd.DataFrame
    y: np.ndarray
    variance: np.ndarray
    family: str
    notes: list[str]


def lazy_frame(source: Source) -> Any:
    """The data as a narwhals lazy frame, or None if they are in memory or in a file."""
    if source.is_file or isinstance(source.data, pd.DataFrame | dict | list):
        return None
    frame = narwhals_frame(source.data)
    return frame if hasattr(frame, "collect") else None


@dataclass(frozen=True)
class _Columns:
    """What the engine calls each column. The outcome is y."""

    alias: dict[str, str]
    binned: list[str]  # numeric covariates
    plain: list[str]  # columns whose every value gets cells of its own
    weights: str | None

    @property
    def numbers(self) -> list[str]:
        return ["y", *self.binned, *filter(None, [self.weights])]


def _prepared(
    nw: Any, frame: Any, outcome: str, labels: list[str], covariates: list[str], weights: str | None
) -> tuple[Any, _Columns]:
    """The wanted columns under plain names, with numbers as floats and NaN as null."""
    wanted = list(dict.fromkeys([outcome, *labels, *covariates, *filter(None, [weights])]))
    frame = selected(frame, find_columns(frame.collect_schema().names(), wanted, ()))
    frame = frame.rename({"c0": "y"})
    schema = frame.collect_schema()
    alias = dict(zip(wanted, schema.names(), strict=True))
    for name in (outcome, *filter(None, [weights])):
        if not (schema[alias[name]].is_numeric() or schema[alias[name]] == nw.Boolean):
            raise DataError(f"Column {name!r} must hold numbers. Cast it in the lazy frame.")
    binned = [alias[n] for n in covariates if n not in labels and schema[alias[n]].is_numeric()]
    plain = [alias[n] for n in dict.fromkeys([*labels, *covariates]) if alias[n] not in binned]
    columns = _Columns(alias, list(dict.fromkeys(binned)), plain, alias.get(weights or ""))
    frame = frame.with_columns(nw.col(name).cast(nw.Float64) for name in columns.numbers)
    floats = [name for name, kind in frame.collect_schema().items() if kind.is_float()]
    without_nan = (nw.when(~nw.col(n).is_nan()).then(nw.col(n)).alias(n) for n in floats)
    return frame.with_columns(without_nan), columns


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
    return in_memory(frame.select(*wanted)).iloc[0].astype(float)


def _family(overview: pd.Series, given: str | None, outcome: str) -> str:
    """A few values that stand for the outcome's support let the usual checks speak."""
    least, most = overview["y min"], overview["y max"]
    examples = [least, most, *[0.0] * bool(overview["zero"]), *[1.0] * bool(overview["one"])]
    if overview["whole"] < overview["kept"] and least == np.floor(least):
        examples.append(0.5)
    family = get_family(given or suggest_family(examples))
    if not (family.body.sufficient or family.body.discrete):
        raise ModelError(
            f"A {family.body.name.title()} body has no sufficient statistics, so it cannot be "
            "fitted to a lazy frame. Use hurdle_gamma or hurdle_lognormal, or collect the data "
            "first."
        )
    if family.body.discrete and overview["whole"] < overview["kept"]:
        raise DataError(f"{outcome!r} is not all whole counts. Use {suggest_family(examples)}.")
    check_outcome(
        family, Observations.exact(np.array(examples)), outcome, lambda _: "the lazy frame"
    )
    return family.name


def _grouped(nw: Any, frame: Any, columns: _Columns, overview: pd.Series, body: type[Body]) -> Any:
    """The query for each cell's sums."""
    count = _bin_count(columns)
    y, weight = nw.col("y"), nw.col(columns.weights) if columns.weights else nw.col("y") * 0 + 1
    inside = (y > 0) & (y < body.upper) if body.upper == 1 else y > 0
    # Counts are tallied by value. Otherwise zeros, ones and the rest each get cells of their own.
    keys = {"kind": y if body.discrete else nw.when(inside).then(-1.0).otherwise(y)}
    for name in columns.binned:
        least, most, mean, sd = (overview[f"{name} {how}"] for how in ("min", "max", "mean", "std"))
        start, end = max(least, mean - 3 * sd), min(most, mean + 3 * sd)
        scale = count / (end - start) if end > start else 0.0
        keys[f"{name} bin"] = ((nw.col(name) - start) * scale).floor().clip(0, count - 1)
    safe = nw.when(inside).then(y).otherwise(0.5)
    sums = {"n": weight, "y": y * weight, "square": y * y * weight}
    sums |= {
        f"mean {k}": _STATISTICS[name](safe) * weight for k, name in enumerate(body.sufficient)
    }
    sums |= {name: nw.col(name) * weight for name in columns.binned}
    grouped = frame.select(*columns.plain, **keys, **sums).group_by(*columns.plain, *keys)
    return grouped.agg(*(nw.col(name).sum() for name in sums))


def _bin_count(columns: _Columns) -> int:
    return int(np.clip(_BINNED_CELLS ** (1 / max(len(columns.binned), 1)), 2, 40))


def _count(nw: Any, frame: Any) -> int:
    return int(frame.select(nw.len().alias("n")).collect().item())


def _cells(nw: Any, grouped: Any, columns: _Columns, rows: float) -> pd.DataFrame:
    """Each numeric covariate takes the mean of its bin."""
    if rows > MOST_CELLS and _count(nw, grouped) > MOST_CELLS:
        raise LimitError(
            f"These columns make over {MOST_CELLS:,} cells. Drop a covariate with many values, or "
            "reduce each cluster to one row in the lazy frame."
        )
    order = [*columns.plain, "kind", *(f"{name} bin" for name in columns.binned)]
    cells = in_memory(grouped).query("n > 0").sort_values(order, ignore_index=True)
    for name in columns.binned:
        bins = cells.groupby(f"{name} bin")
        means = bins[name].transform("sum") / bins["n"].transform("sum")
        cells[name] = means.map("{:.12g}".format).astype(float)
    return cells


def _refuse_wild_numbers(overview: pd.Series, columns: _Columns) -> None:
    for name, own in columns.alias.items():
        if own in columns.numbers[1:]:
            least, most = overview[f"{own} min"], overview[f"{own} max"]
            if not np.isfinite([least, most]).all() or (own == columns.weights and least < 0):
                raise DataError(
                    f"Column {name!r} runs from {least:g} to {most:g}. Mend it in the lazy frame."
                )


def _as_rows(
    cells: pd.DataFrame, table: pd.DataFrame, outcome: str, family: str
) -> tuple[Any, ...]:
    """A cell of amounts becomes two rows. Also each row's own cell's mean and variance."""
    amounts = cells["kind"] < 0
    mean = np.where(amounts, cells["y"] / cells["n"], cells["kind"])
    variance = np.where(amounts, np.maximum(cells["square"] / cells["n"] - mean**2, 0), 0)
    twice = np.flatnonzero(amounts)
    rows = np.append(np.arange(len(cells)), twice)
    outcomes = cells["kind"].to_numpy(float)[rows]
    if len(twice):
        first, second = ((cells[f"mean {k}"] / cells["n"]).to_numpy()[twice] for k in (0, 1))
        outcomes[twice], outcomes[len(cells) :] = get_family(family).body.twins(first, second)
    weights = np.where(amounts, cells["n"] / 2, cells["n"])[rows]
    frame = table.iloc[rows].reset_index(drop=True).assign(**{outcome: outcomes, WEIGHT: weights})
    return frame, mean[rows], variance[rows]


def summarise_lazily(
    frame: Any,
    outcome: str,
    labels: list[str],
    covariates: list[str],
    family: str | None,
    weights: str | None,
    blanks: str | None,
) -> Cells:
    """Numeric covariates are binned. Labels are read, and rows dropped, as they are in memory."""
    import narwhals as nw

    frame, columns = _prepared(nw, frame, outcome, labels, covariates, weights)
    whole, total, notes = frame, _count(nw, frame), []
    if blanks == "zero" and (blank := _count(nw, frame.filter(nw.col("y").is_null()))):
        frame, notes = frame.with_columns(nw.col("y").fill_null(0)), [zeros_note(outcome, blank)]
    frame = frame.drop_nulls()
    roles = dict.fromkeys(covariates, "either") | dict.fromkeys(labels, "label")
    while True:
        overview = _overview(nw, frame, columns.numbers)
        if blanks is None and overview["kept"] < total and not overview["zero"] > 0:
            ask_about_blanks(outcome, _count(nw, whole.filter(nw.col("y").is_null())), total)
        if not overview["kept"]:
            raise DataError("The table has no complete rows.")
        _refuse_wild_numbers(overview, columns)
        chosen = _family(overview, family, outcome)
        grouped = _grouped(nw, frame, columns, overview, get_family(chosen).body)
        cells = _cells(nw, grouped, columns, total)
        named = pd.DataFrame({name: cells[columns.alias[name]] for name in roles})
        table, _ = Source.of_rows(named).read(roles, roles=roles)
        # Only the reader knows which labels mean "missing". If any do, the engine starts again.
        gaps = {columns.alias[n]: named[n][table[n].isna()].unique().tolist() for n in roles}
        if not any(gaps.values()):
            break
        frame = frame.filter(*(~nw.col(name).is_in(own) for name, own in gaps.items() if own))
    if dropped := total - overview["kept"]:
        notes.append(f"{dropped:,.0f} of {total:,.0f} rows dropped for missing values.")
    for note in notes:
        warn(note)
    if columns.binned:
        notes.append(f"Numeric covariates were cut into at most {_bin_count(columns)} bins each.")
    rows, mean, variance = _as_rows(cells, table, outcome, chosen)
    return Cells(rows, mean, variance, chosen, notes)
