"""Noticing a column that was worked out from others, such as age2 from age.

Setting one of them while the other stays put describes rows that cannot exist, and gives an effect
that is simply wrong. Written inside the formula, the relation would have been followed. Relations
are looked for in a few hundred rows, and each one found is then confirmed in all of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from twopart.design.design import Design
from twopart.design.relations import (
    FORMS,
    Form,
    candidates,
    follows,
    is_smooth_in,
    power_product,
    product,
)
from twopart.errors import ModelError
from twopart.formulas.expressions import quote
from twopart.tables import label, ordered_levels

_SEARCHED_ROWS = 300
_RARE_ROWS = 15  # of a column that is nearly always the same, so many others are added to those
_MOST_LEVELS = 12
_MOST_TURNS = 10
_BY_CHANCE = 0.02  # that some other 0/1 column is taken for a rival


@dataclass(frozen=True)
class _Column:
    variable: str
    spelling: str
    values: np.ndarray


@dataclass(frozen=True)
class _Relation:
    derived: _Column
    inputs: tuple[_Column, ...]
    form: Form | None  # or else some smooth function

    def holds(self) -> bool:
        inputs = [each.values.astype(float) for each in self.inputs]
        derived = self.derived.values.astype(float)
        if self.form is None:
            return is_smooth_in(inputs[0], derived)
        return follows(derived, self.form, inputs)

    def refusal(self, variable: str) -> ModelError:
        spellings = [each.spelling for each in self.inputs]
        written = self.form.spelling.format(*spellings) if self.form else ""
        example = f": {written} for {self.derived.variable}" if written else ""
        return ModelError(
            f"The column {self.derived.variable} follows from {' and '.join(spellings)} in every "
            f"row, so {variable} cannot change by itself. Write whichever column was worked out "
            f"from the others as an expression in the formula{example}."
        )


class DerivedColumns:
    """The relations among a fit's predictors, each looked for when a variable is first set."""

    def __init__(self, design: Design, data: pd.DataFrame) -> None:
        self._design, self._data = design, data
        self._found: dict[str, _Relation | None] = {}

    def __reduce__(self) -> tuple[type, tuple[Design, pd.DataFrame]]:
        return DerivedColumns, (self._design, self._data)

    @cached_property
    def _numbers(self) -> list[_Column]:
        names = self._design.formulas.predictors
        numeric = (name for name in names if name not in self._design.categories)
        return [_Column(name, quote(name), self._data[name].to_numpy()) for name in numeric]

    @cached_property
    def _columns(self) -> list[_Column]:
        """The numbers, and what else a product could be made of: indicators and logarithms."""
        columns, formulas = list(self._numbers), self._design.formulas
        for name in (name for name in formulas.predictors if name in self._design.categories):
            codes, levels = ordered_levels(self._data[name])
            for k, level in enumerate(levels if len(levels) <= _MOST_LEVELS else ()):
                columns.append(_Column(name, f"I({quote(name)} == {label(level)!r})", codes == k))
        written = {factor.text for part in formulas.parts.values() for factor in part.expressions()}
        for number in self._numbers:
            if (logarithm := f"log({number.spelling})") in written:
                columns.append(_Column(number.variable, logarithm, np.log(number.values)))
        return columns

    @cached_property
    def _searched(self) -> np.ndarray:
        """Some rows of `_columns`."""
        count, rng = len(self._data), np.random.default_rng(0)
        rows = [rng.choice(count, min(count, _SEARCHED_ROWS), replace=False)]
        for column in self._columns:
            usual = np.median(column.values[rows[0]].astype(float))
            if (column.values[rows[0]] != usual).sum() < _RARE_ROWS:
                rows.append(rng.permutation(np.flatnonzero(column.values != usual))[:_RARE_ROWS])
        chosen = np.unique(np.concatenate(rows))
        return np.column_stack([column.values[chosen] for column in self._columns]).astype(float)

    def _made_from(self, form: Form, *places: int) -> Iterator[_Relation]:
        numbers, inputs = self._searched[:, : len(self._numbers)], [*self._searched.T[list(places)]]
        used = tuple(self._columns[k] for k in places)
        for target in candidates(numbers, form, inputs):
            if all(self._columns[target].variable != each.variable for each in used):
                yield _Relation(self._columns[target], used, form)

    def _calm_with(self, own: int) -> Iterator[int]:
        """The numbers that go up and down only a few times along this one, or it along them."""
        numbers = self._searched[:, : len(self._numbers)]
        x, spans = numbers[:, own], np.ptp(numbers, axis=0)
        along_own = np.abs(np.diff(numbers[np.argsort(x)], axis=0)).sum(axis=0) / spans
        along_others = (
            np.abs(np.diff(x[np.argsort(numbers, axis=0)], axis=0)).sum(axis=0) / spans[own]
        )
        return (
            k
            for k in np.flatnonzero(np.fmin(along_own, along_others) < _MOST_TURNS).tolist()
            if k != own
        )

    def _likeliest_factors(self, own: int) -> tuple[int, int]:
        """The two columns whose product has the largest cosine with this one."""
        values = self._searched
        cosines = np.abs((values.T * values[:, own]) @ values) / np.sqrt((values**2).T @ values**2)
        cosines[own] = cosines[:, own] = 0.0
        np.fill_diagonal(cosines, 0.0)
        return divmod(int(np.nan_to_num(cosines).argmax()), len(cosines))

    def _suspects(self, variable: str) -> Iterator[_Relation]:
        columns, count = self._columns, len(self._numbers)
        others = [k for k, column in enumerate(columns) if column.variable != variable]
        positive = self._searched.min(axis=0) > 0
        for own in (k for k, column in enumerate(columns) if column.variable == variable):
            calm = list(self._calm_with(own)) if own < count else []
            for source in (own, *calm) if own < count else ():
                for form in FORMS:
                    yield from self._made_from(form, source)
            for other in others:
                yield from self._made_from(product, own, other)
            if own < count:
                yield from self._made_from(product, *self._likeliest_factors(own))
                for other in (k for k in others if k < count and positive[k] and positive[own]):
                    yield from self._made_from(power_product, own, other)
            for other in calm:
                yield _Relation(columns[other], (columns[own],), None)
                yield _Relation(columns[own], (columns[other],), None)

    def _relation(self, variable: str) -> _Relation | None:
        if len(self._design.formulas.predictors) < 2 or not self._numbers:
            return None
        with np.errstate(all="ignore"):
            for suspect in self._suspects(variable):
                involved = [each.variable for each in (suspect.derived, *suspect.inputs)]
                if variable in involved and suspect.holds():
                    return suspect
        return None

    @cached_property
    def _flags(self) -> dict[str, np.ndarray]:
        numbers = (
            each for each in self._numbers if np.isin(each.values[:_SEARCHED_ROWS], [0, 1]).all()
        )
        return {n.variable: n.values == 1 for n in numbers if np.isin(n.values, [0, 1]).all()}

    def rivals(self, variable: str) -> list[str]:
        """The 0/1 columns that are never 1 when this one is, as the levels of a category are not.

        A rare pair may miss each other by chance, which the hypergeometric law rules out.
        """
        if variable not in self._flags:
            return []
        own, found = self._flags[variable], []
        for name, other in self._flags.items():
            if not (own & other).any():
                log_chance = np.log1p(-own.sum() / (len(own) - np.arange(other.sum()))).sum()
                found += [name] * bool(log_chance < np.log(_BY_CHANCE / len(self._flags)))
        return found

    def refuse(self, variable: str) -> None:
        if variable not in self._found:
            self._found[variable] = self._relation(variable)
        if relation := self._found[variable]:
            raise relation.refusal(variable)
