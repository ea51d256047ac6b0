"""Posterior draws of some quantities, with their table, ranks and contrasts."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from html import escape
from itertools import combinations
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from twopart import limits
from twopart.errors import LimitError, ModelError, choices, printable
from twopart.results.batches import map_blocks
from twopart.results.letters import letter_groups
from twopart.results.order import moments_and_ranks
from twopart.tables import label, with_warning, write_csv
from twopart.tables.labels import matching
from twopart.tables.text import table_text

COLUMNS = ("estimate", "mean", "sd", "lower", "upper")
_ADDED = (
    "rank",
    "p_best",
    "versus",
    "letters",
    "rows",
    "share_zero",
    "expected_loss",
)  # by derived tables
UNTRUSTED = "UNRELIABLE FIT"


def checked_interval(interval: Any) -> float:
    if not isinstance(interval, Real) or not 0 < float(interval) < 1:
        raise ModelError(f"interval is a probability such as 0.95, and not {interval!r}.")
    return float(interval)


def summarise(values: np.ndarray, interval: float = 0.95) -> np.ndarray:
    """`COLUMNS` for each row of (row, draw). A row with an undefined draw is undefined."""
    interval = checked_interval(interval)
    places = np.array([0.5, (1 - interval) / 2, (1 + interval) / 2]) * (values.shape[1] - 1)
    found = moments_and_ranks(values, np.floor(places), np.ceil(places))
    moments, below, above = np.split(found, [2, 2 + len(places)], axis=1)
    with np.errstate(all="ignore"):
        points = np.where(below == above, below, below + (above - below) * (places % 1))
        points = np.where(below == -np.inf, below, points)
    return np.column_stack([points[:, 0], moments, points[:, 1:]])


def flagged(table: pd.DataFrame, warning: str | None) -> pd.DataFrame:
    """A table from a fit that cannot be trusted says so in its corner, however it is shown."""
    if warning:
        table.attrs["warning"], table.columns.name = warning, UNTRUSTED
    return table


def check_scale(scale: str, *others: str) -> None:
    if scale not in (known := ["difference", "ratio", *others]):
        raise ModelError(f"scale cannot be {scale!r}. {choices(scale, known)}")


def refuse_size(rows: int, draws: int) -> None:
    """Before all the draws of a table are held at once."""
    if rows * draws > limits.ESTIMATE_VALUES:
        raise LimitError(
            f"This needs {rows:,} rows of {draws:,} draws at once, and the limit is "
            f"{limits.ESTIMATE_VALUES:,} values. Ask about fewer groups or values, or use "
            "fit.thinned(200)."
        )


def compared(values: np.ndarray, reference: np.ndarray, scale: str) -> np.ndarray:
    """A ratio over a reference that can be 0 is undefined."""
    with np.errstate(all="ignore"):
        if scale == "difference":
            return values - reference
        return np.where((reference == 0).any(axis=-1, keepdims=True), np.nan, values / reference)


def _compared_title(scale: str, title: str) -> str:
    return f"{scale} {'in' if scale == 'difference' else 'of'} the {title}"


def row_name(keys: Any) -> str:
    """Of a row, from its one key or its several."""
    return ", ".join(map(label, keys)) if isinstance(keys, tuple | list) else label(keys)


def _is_weights(given: Any) -> bool:
    if not isinstance(given, Mapping) or not given:
        return False
    return all(isinstance(each, Real) and np.isfinite(float(each)) for each in given.values())


def _weighted(values: np.ndarray, weights: np.ndarray, scale: str) -> np.ndarray:
    if scale == "difference":
        return weights @ values
    with np.errstate(all="ignore"):
        above, below = (np.prod(values.T ** np.maximum(w, 0), axis=1) for w in (weights, -weights))
    return compared(above, below, scale)


def _pairs_compared(values: np.ndarray, pairs: np.ndarray, scale: str, rows: slice) -> np.ndarray:
    return compared(values[pairs[rows, 0]], values[pairs[rows, 1]], scale)


class EstimateData:
    """Rows of draws, (row, draw): given whole, or worked out a block at a time by `rows(slice)`.

    Ranks and contrasts are taken among the rows that agree in the key columns `within`. `notes`
    are caveats, and `inputs` are the files that it must not be written over.
    """

    interval = 0.95  # of its table

    def __init__(
        self,
        keys: pd.DataFrame,
        rows: np.ndarray | Callable[[Any], np.ndarray],
        shape: tuple[int, ...],
        title: str,
        warning: str | None = None,
        within: Sequence[str] = (),
        notes: Sequence[str] = (),
        inputs: Sequence[Path] = (),
    ) -> None:
        taken = {name: f"{name}_" for name in keys if name in (*COLUMNS, *_ADDED)}
        self.keys = keys.rename(columns=taken).reset_index(drop=True) if taken else keys
        self.title, self.warning, self.notes, self._inputs = title, warning, tuple(notes), inputs
        self._shape, self._within = shape, [taken.get(name, name) for name in within]
        if isinstance(rows, np.ndarray):
            self.values, rows = rows, rows.__getitem__
        self._rows: Callable[[Any], np.ndarray] = rows

    def __len__(self) -> int:
        return len(self.keys)

    def _gathered(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        blocks = map_blocks(
            lambda rows: function(self._rows(rows)), len(self), int(np.prod(self._shape))
        )
        return np.concatenate([*blocks] or [function(np.empty((0, np.prod(self._shape))))])

    @cached_property
    def values(self) -> np.ndarray:
        """The draws as (row, draw), chain after chain."""
        size = int(np.prod(self._shape))
        if 2 * len(self) * size > limits.STORED_VALUES:
            raise LimitError(
                f"{len(self):,} rows of {size:,} draws are too many to hold. Use .table or "
                ".prob(), which never hold them, or ask for fewer rows."
            )
        values = np.empty((len(self), size))
        for _ in map_blocks(
            lambda rows: np.copyto(values[rows], self._rows(rows)), len(self), size
        ):
            pass
        self._rows = values.__getitem__
        return values

    @property
    def draws(self) -> np.ndarray:
        """(chain, draw, row)"""
        return self.values.T.reshape(*self._shape, len(self))

    def summary(self, interval: float = 0.95) -> pd.DataFrame:
        """The keys, the posterior median, mean and sd, and an equal-tailed interval."""
        numbers = self._gathered(lambda values: summarise(values, interval))
        table = pd.concat([self.keys, pd.DataFrame(numbers, columns=COLUMNS)], axis=1)
        if self.notes:
            table.attrs["notes"] = self.notes
        return flagged(table, self.warning)

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.summary(self.interval)

    def prob(self, above: float | None = None, below: float | None = None) -> np.ndarray:
        """For each row, the probability of being strictly above, below, or between."""
        given = [bound for bound in (above, below) if bound is not None]
        if not given or not all(isinstance(bound, Real) for bound in given):
            raise ModelError("prob() needs a number for above=, for below=, or for both.")

        def share(values: np.ndarray) -> np.ndarray:
            inside = (above is None or values > above) & (below is None or values < below)
            return np.where(np.isnan(values).any(axis=1), np.nan, np.mean(inside, axis=1))

        return self._gathered(share)

    def _held(self) -> np.ndarray:
        if "values" not in vars(self):
            refuse_size(len(self), int(np.prod(self._shape)))
        return self.values

    def _sets(self) -> list[np.ndarray]:
        if not self._within:
            return [np.arange(len(self))]
        return list(self.keys.groupby(self._within, sort=False, observed=True).indices.values())

    def rank(self, best: str = "lowest") -> pd.DataFrame:
        """The table with each row's rank by its estimate, and its probability of being best.

        Rows that tie share a rank, and share the credit for a draw in which they tie for best.
        """
        if best not in ("lowest", "highest"):
            raise ModelError(f"best cannot be {best!r}. {choices(best, ['lowest', 'highest'])}")
        all_values = self._held()
        table, sign = self.table.copy(), 1 if best == "lowest" else -1
        ranks, chances = np.empty(len(self)), np.empty(len(self))
        for rows in self._sets():
            ranks[rows] = (sign * table["estimate"].iloc[rows]).rank(method="min")
            values = all_values if len(rows) == len(self) else all_values[rows]
            winners = values == (np.fmin if best == "lowest" else np.fmax).reduce(values, axis=0)
            credit = 1 / np.maximum(winners.sum(axis=0), 1) / winners.shape[1]
            chances[rows] = np.einsum("rd,d->r", winners, credit)
        chances[np.isnan(ranks)] = np.nan
        return table.assign(
            rank=ranks if np.isnan(ranks).any() else ranks.astype(int), p_best=chances
        )

    def _own_keys(self) -> tuple[list[str], list[str]]:
        """The key columns that tell the rows of a set apart, and each row's name by those."""
        own = [name for name in self.keys if name not in self._within]
        return own, [row_name(row) for row in self.keys[own].itertuples(index=False)]

    def _row_named(self, wanted: Any, rows: np.ndarray, own: list[str], names: list[str]) -> int:
        among, name = [names[row] for row in rows], row_name(wanted)
        if not (found := matching(among, name)):
            known = choices(name, among)
            raise ModelError(f"There is no {', '.join(own)} {name!r} to compare with. {known}")
        return int(rows[found[0]])

    def combine(
        self, contrasts: Mapping[str, Mapping[Any, float]], scale: str = "difference"
    ) -> Self:
        """Weighted sums of rows, by name: {"mix against parts": {"AB": 1, "A": -0.5, "B": -0.5}}.

        On the ratio scale the sum is of logarithms, so that example is AB / √(A · B).
        """
        check_scale(scale)
        given = list(contrasts.values()) if isinstance(contrasts, Mapping) else []
        if not given or not all(map(_is_weights, given)):
            raise ModelError('Name each contrast and its weights: {"A - B": {"A": 1, "B": -1}}.')
        (own, names), held, firsts, sums = self._own_keys(), self._held(), [], []
        for rows in self._sets():
            for weights in given:
                values = held[[self._row_named(key, rows, own, names) for key in weights]]
                sums.append(_weighted(values, np.array(list(weights.values()), float), scale))
                firsts.append(rows[0])
        keys = self.keys[self._within].iloc[firsts].reset_index(drop=True)
        keys["contrast"] = np.resize(np.array(list(contrasts), object), len(keys))
        return self._derived(keys, np.array(sums), _compared_title(scale, self.title))

    def letters(self, interval: float = 0.95, best: str = "lowest") -> pd.DataFrame:
        """The table with letter groups. Rows that share no letter clearly differ.

        The intervals behind that hold for all pairs at once. The `best` end gets the letter a.
        """
        table, held = self.rank(best), self._held()
        groups = np.full(len(self), "", dtype=object)
        for rows in self._sets():
            rows = rows[np.argsort(table["rank"].to_numpy()[rows], kind="stable")]
            rows = rows[table["estimate"].notna().to_numpy()[rows]]
            groups[rows] = letter_groups(held[rows], checked_interval(interval))
        return self.summary(interval).assign(letters=groups)

    def contrasts(self, scale: str = "difference", reference: Any = None) -> Self:
        """Each row against each earlier row, or against the row that `reference` names."""
        check_scale(scale)
        own, names = self._own_keys()
        pairs: list[tuple[int, int]] = []
        for rows in self._sets():
            if reference is None:
                if len(rows) > limits.FACTOR_LEVELS:
                    raise LimitError(f"{len(rows):,} rows have too many pairs. Give reference=.")
                pairs += [(later, first) for first, later in combinations(rows, 2)]
                continue
            base = self._row_named(reference, rows, own, names)
            pairs += [(row, base) for row in rows if row != base]
        places = np.array(pairs, dtype=int).reshape(-1, 2)
        versus = self.keys[own[0]].to_numpy() if len(own) == 1 else np.array(names or [""])
        keys = (
            self.keys.iloc[places[:, 0]].reset_index(drop=True).assign(versus=versus[places[:, 1]])
        )
        title = _compared_title(scale, self.title)
        return self._derived(keys, partial(_pairs_compared, self._held(), places, scale), title)

    def transformed(self, function: Callable[[np.ndarray], np.ndarray], title: str) -> Self:
        """A function of the quantity, draw by draw."""
        return self._derived(self.keys, function(self._held()), title)

    def _derived(self, keys: pd.DataFrame, rows: Any, title: str) -> Self:
        result = type(self)(
            keys[[]], rows, self._shape, title, self.warning, (), self.notes, self._inputs
        )
        result.keys, result._within = keys, self._within  # these have been renamed already
        result.interval = self.interval
        return result

    def to_csv(self, path: Any) -> None:
        write_csv(with_warning(self.table, self.warning), path, self._inputs)

    def _shown(self) -> tuple[str, pd.DataFrame, list[str]]:
        count = len(self) if len(self) <= 100 else 10
        if count == len(self):
            table = self.table
        else:
            firsts = summarise(self._rows(slice(0, count)), self.interval)
            table = self.keys[:count].assign(**dict(zip(COLUMNS, firsts.T, strict=True)))
        notes = [f"… and {len(self) - count:,} more rows in .table"] if count < len(self) else []
        if table["estimate"].isna().any() and not self.notes:
            notes.append("A ratio is undefined where its reference can be 0.")
        title = self.title[:1].upper() + self.title[1:]
        heading = f"{title}: posterior median and {100 * self.interval:g}% interval"
        return heading, table, [*notes, *self.notes, *filter(None, [self.warning])]

    def __repr__(self) -> str:
        heading, table, notes = self._shown()
        return printable("\n".join([heading, table_text(table, exact=list(self.keys)), *notes]))

    def _repr_html_(self) -> str:
        heading, table, notes = self._shown()
        body = table.to_html(index=False, na_rep="undefined", float_format="{:.4g}".format)
        said = "".join(f"<p>{escape(note)}</p>" for note in notes)
        return printable(f"<p>{escape(heading)}</p>{body}{said}")
