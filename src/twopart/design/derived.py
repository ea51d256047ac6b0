"""Noticing a column that was worked out from others, such as age2 from age.

Setting one of them while the other stays put describes rows that cannot exist, and gives an effect
that is simply wrong. Written inside the formula, the relation would have been followed.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from twopart.design.design import Design
from twopart.design.expressions import quote
from twopart.errors import ModelError
from twopart.tables import label, ordered_levels

_ROWS = 300
_MOST_LEVELS = 12
_MISFIT = 5e-3  # of the column's spread: what rounding it to a few digits leaves
_GAIN = 5  # times closer than a straight line has to be
_SPARE = 2  # different rows beyond those that any such relation could fit
_LEAST_CELL = 4  # rows; fewer could make one indicator the product of two others by chance
_FORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "I({}**2)": np.square,
    "I({}**3)": lambda x: x**3,
    "log({})": np.log,
    "log1p({})": np.log1p,
    "sqrt({})": np.sqrt,
    "I(1 / {})": np.reciprocal,
}


def _left_over(targets: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
    """For each column of `targets`, the size of its residuals on these columns."""
    basis = np.column_stack(columns)
    basis = basis / np.maximum(np.linalg.norm(basis, axis=0), 1e-300)
    axes, sizes, _ = np.linalg.svd(basis, full_matrices=False)
    axes = axes[:, sizes > 1e-10]
    return np.linalg.norm(targets - axes @ (axes.T @ targets), axis=0)


def _following(targets: np.ndarray, made: np.ndarray, inputs: list[np.ndarray]) -> np.ndarray:
    """The targets that are a multiple of `made` plus a line in its inputs, and no mere line."""
    if not np.isfinite(made).all():
        return np.empty(0, dtype=int)
    line = [np.ones(len(made)), *inputs]
    allowed = np.minimum(_MISFIT * _left_over(targets, line[:1]), _left_over(targets, line) / _GAIN)
    close = (_left_over(targets, [made, *line]) < allowed) & (allowed > 0)
    if not close.any():
        return np.empty(0, dtype=int)
    counts = np.unique(np.column_stack(inputs), axis=0, return_counts=True)[1]
    if all(len(np.unique(each)) == 2 for each in inputs) and counts.min() < _LEAST_CELL:
        return np.empty(0, dtype=int)
    if len(counts) < 1 + len(line) + _SPARE:  # then only a plain multiple is evidence
        close &= (_left_over(targets, [made]) < allowed) & (len(counts) > _SPARE)
    return np.flatnonzero(close & (_left_over(targets, line) > 1e-9 * np.abs(targets).max(axis=0)))


def _is_smooth_in(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether y lies on some curve in x: a cubic through its neighbours gives each point."""
    points = np.unique(np.column_stack([x, y]), axis=0)
    x, y = points.T
    if len(x) < 20 or not np.diff(x).all() or len(np.unique(y)) < 10:
        return False
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(len(x)), 5)
    near, middle = windows[:, [0, 1, 3, 4]], windows[:, 2]
    guess = np.zeros(len(middle))
    for k in range(4):  # Lagrange's formula
        others = x[np.delete(near, k, axis=1)]
        ratios = (x[middle, None] - others) / (x[near[:, k], None] - others)
        guess += y[near[:, k]] * ratios.prod(axis=1)
    varying = np.ptp(y[windows], axis=1) > 0
    misses = np.abs(guess - y[middle])[varying] / np.ptp(y[windows], axis=1)[varying]
    return bool(np.quantile(misses, 0.75) < _MISFIT)


class DerivedColumns:
    """The relations among a fit's predictors, each looked for when a variable is first set."""

    def __init__(self, design: Design, data: pd.DataFrame) -> None:
        self._design, self._data = design, data
        self._found: dict[str, tuple[str, str] | None] = {}

    @cached_property
    def _columns(self) -> tuple[list[str], list[str], np.ndarray]:
        """Owners, spellings and values: of the numbers, then of small categories' indicators."""
        rows = self._data
        if len(rows) > _ROWS:
            rows = rows.iloc[np.random.default_rng(0).choice(len(rows), _ROWS, replace=False)]
        names, categories = self._design.formulas.predictors, self._design.categories
        owners = [name for name in names if name not in categories]
        spellings, values = list(map(quote, owners)), [rows[owners].to_numpy(float)]
        for name in (name for name in names if name in categories):
            codes, levels = ordered_levels(rows[name])
            if len(levels) <= _MOST_LEVELS:
                owners += [name] * len(levels)
                spellings += [f"I({quote(name)} == {label(each)!r})" for each in levels]
                values.append(codes[:, None] == np.arange(len(levels)))
        return owners, spellings, np.hstack(values)

    def _relations(self, variable: str) -> Iterator[tuple[int, str]]:
        """Each derived column that involves the variable, with its spelling in a formula."""
        owners, spellings, values = self._columns
        count = sum(name not in self._design.categories for name in owners)
        numbers, others = values[:, :count], [k for k, n in enumerate(owners) if n != variable]
        for own in (k for k, name in enumerate(owners) if name == variable):
            x, plain = values[:, own], own < count
            for form, function in _FORMS.items() if plain else ():
                for target in _following(numbers, function(x), [x]):
                    yield target, form.format(spellings[own])
            for other in others:
                z = values[:, other]
                for target in _following(numbers, x * z, [x, z]):
                    yield target, f"{spellings[own]}:{spellings[other]}"
            if plain:
                yield from self._sources_of(own, count)

    def _sources_of(self, own: int, count: int) -> Iterator[tuple[int, str]]:
        """The same, where the variable is itself the derived column."""
        _, spellings, values = self._columns
        x = values[:, own]
        # The cosine between x and each product of two columns picks the one pair worth a test.
        cosines = np.abs((values.T * x) @ values) / np.sqrt((values**2).T @ values**2)
        cosines[own] = cosines[:, own] = 0.0
        a, b = np.unravel_index(np.nan_to_num(cosines).argmax(), cosines.shape)
        if a != b and len(_following(x[:, None], values[:, a] * values[:, b], [*values.T[[a, b]]])):
            yield own, f"{spellings[a]}:{spellings[b]}"
        order = np.argsort(x)
        wiggles = np.abs(np.diff(values[order, :count], axis=0)).sum(axis=0)
        for other in range(count):
            z = values[:, other]
            # Along either of two related columns, the other goes up and down only a few times.
            calm = wiggles[other] < 10 * np.ptp(z) or (
                np.abs(np.diff(x[np.argsort(z)])).sum() < 10 * np.ptp(x)
            )
            if other == own or not calm:
                continue
            for form, function in _FORMS.items():
                if len(_following(x[:, None], function(z), [z])):
                    yield own, form.format(spellings[other])
            for target, source in ((other, own), (own, other)):
                if _is_smooth_in(values[:, source], values[:, target]):
                    yield target, f"a function of {spellings[source]}"

    def refuse(self, variable: str) -> None:
        if variable not in self._found:
            self._found[variable] = None
            if len(self._design.formulas.predictors) > 1:
                with np.errstate(all="ignore"):
                    relation = next(self._relations(variable), None)
                if relation:
                    self._found[variable] = self._columns[0][relation[0]], relation[1]
        if found := self._found[variable]:
            derived, spelling = found
            raise ModelError(
                f"The column {derived} follows {spelling} in every row, so {variable} cannot "
                f"change by itself. Write {spelling} in the formula in place of {derived}."
            )
