"""Quantities averaged over rows, as they are or with one variable set to other values."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from twopart import limits
from twopart.columns.matrices import Dense
from twopart.columns.patterns import distinct_rows
from twopart.design.slopes import slope_steps
from twopart.errors import LimitError, ModelError, choices, listed
from twopart.results.batches import map_blocks
from twopart.results.caveats import caveats
from twopart.results.estimate import EstimateData, check_scale, refuse_size
from twopart.results.fit import FitData
from twopart.results.interpolation import interpolated_marginal
from twopart.results.population import RowSampling
from twopart.results.quantities import Quantity
from twopart.results.sums import GroupSums
from twopart.tables import combined_levels, label, ordered_levels

HELD_VALUES = 2**24  # averages with more draws in all are worked out when they are asked for
_FEW_VALUES = 25
_FEW_DRAWS = 9
_WAS = "before at= "  # starts the name of a column that holds a variable's own values
_STACKED_ROWS = 100_000


def as_list(names: Any) -> list[str]:
    return [] if names is None else list(names) if isinstance(names, list | tuple) else [names]


class Averager:
    """Weighted averages over the rows of each group of a frame.

    `sampled` says that those are the fitted rows, and stand for a survey's population.
    """

    def __init__(
        self,
        fit: FitData,
        quantity: Quantity,
        frame: pd.DataFrame,
        by: list[str],
        groups: str,
        weights: np.ndarray | None = None,
        inputs: Any = (),
        *,
        at: Any = None,
        sampled: bool = False,
    ) -> None:
        self.fit, self.quantity, self.by, self.groups = fit, quantity, by, groups
        self.title = quantity.label.format(fit.outcome)
        self.inputs, self._unknown, self._draws = inputs, False, fit.sample.size
        self.notes: list[str] = []
        self._sampling = RowSampling(fit) if sampled else None
        self.frame, self._rows, self._set = frame, np.arange(len(frame)), list[str]()
        if at is not None:
            self._hold_at(at)
        self.codes, levels = combined_levels(self.frame, self.by)
        self.keys = pd.DataFrame(levels, columns=self.by)
        weights = (fit.model.outcome.row_weights(frame) if weights is None else weights)[self._rows]
        self.shares = weights / np.bincount(self.codes, weights)[self.codes]

    def _hold_at(self, at: Any) -> None:
        """A variable with a list of values gets a copy of the rows, and a key, for each."""
        if not isinstance(at, Mapping) or any(each is None for each in at.values()):
            raise ModelError('at maps variables to values: {"age": 65} or {"age": [30, 65]}.')
        if not at:
            return
        values = [self._values(name, given) for name, given in at.items()]
        self.notes += [*filter(None, map(self._beyond_the_data, at, values))]
        grid, size = (
            pd.MultiIndex.from_product(values, names=list(at)).to_frame(index=False),
            len(self.frame),
        )
        limits.refuse_matrix("these values of at=", size * len(grid), self.frame.shape[1] + 1)
        self._rows, self._set = np.tile(self._rows, len(grid)), list(at)
        frame = self.frame.iloc[self._rows]
        changes = {_WAS + name: frame[name] for name in at if name in frame}
        changes |= self._rivals_off(list(at))
        self.frame = frame.assign(
            **changes, **{name: own.to_numpy().repeat(size) for name, own in grid.items()}
        )
        several = [name for name, given in at.items() if pd.api.types.is_list_like(given)]
        self.by = [*self.by, *several]
        if fixed := [f"{name} = {label(at[name])}" for name in at if name not in several]:
            self.title += f" at {', '.join(fixed)}"

    def _rivals_off(self, variables: list[str]) -> dict[str, Any]:
        """A row can be in only one level of a category, even one given as columns of 0s and 1s."""
        rivals = (name for each in variables for name in self.fit.derived_columns.rivals(each))
        off = {name: 0 for name in rivals if name not in (*variables, *self._set, *self.by)}
        if off:
            note = f"Held at 0, as never 1 along with {listed(variables)}: {listed(list(off))}."
            self.notes += [note] * (note not in self.notes)
        return off

    def _beyond_the_data(self, name: str, values: pd.Series) -> str | None:
        if name in self.fit.design.categories or name == self.fit.model.outcome.exposure:
            return None
        least, most = self.fit.data[name].min(), self.fit.data[name].max()
        if values.between(least, most).all():
            return None
        return f"at= takes {name} beyond the data, which run from {label(least)} to {label(most)}."

    def _members(self, frame: pd.DataFrame, held: list[frozenset[str]]) -> Any:
        """For the groupings in which rows stay when variables are set: the rows as they were."""
        before = {name: frame[_WAS + name] for name in self._set if _WAS + name in frame}
        return dict.fromkeys(
            [*held, *self._held(self._set)], frame.assign(**before) if before else frame
        )

    def sums(
        self,
        frame: pd.DataFrame,
        codes: np.ndarray,
        shares: np.ndarray,
        members: Any = None,
        quantity: Quantity | None = None,
    ) -> GroupSums:
        predictor = self.fit.predictor(frame, self.groups, members or self._members(frame, []))
        self._unknown |= predictor.has_unknown(self.quantity.inputs)
        self.notes += [each for each in predictor.layout.doubts() if each not in self.notes]
        return GroupSums(predictor, quantity or self.quantity, codes, shares)

    def _by_row(self, quantity: Quantity, frame: pd.DataFrame, members: Any) -> np.ndarray:
        """Each row's quantity, roughly: its median over a few draws."""
        predictor = self.fit.thinned(_FEW_DRAWS).predictor(frame, self.groups, members)
        blocks = map_blocks(partial(predictor.values, quantity), len(frame), predictor.draws)
        return np.concatenate([np.median(each, axis=1) for each in blocks])

    def _sampling_factors(self, changes: Mapping[str, Any], held: list[frozenset[str]]) -> Any:
        """(group, draw): how much the averages could differ with other rows."""
        if self._sampling is None:
            return 1.0
        members = self._members(self.frame, held)
        values = self._by_row(self.quantity, self.frame.assign(**changes), members)
        noise = self._sampling.noise(values, self._rows, self.codes, self.shares)
        means = np.bincount(self.codes, self.shares * values)[:, None]
        return np.exp(np.divide(noise, means, out=np.zeros_like(noise), where=means > 0))

    def _in_range(self, draws: np.ndarray) -> np.ndarray:
        return np.minimum(draws, 1) if self._sampling and self.quantity.is_chance else draws

    def _estimate(
        self, keys: pd.DataFrame, rows: Any, title: str, within: Any = ()
    ) -> EstimateData:
        notes = caveats(self.fit, self.quantity, self._unknown) + self.notes
        return self.fit.estimate(keys, rows, title, within, notes, self.inputs)

    def as_they_are(self) -> EstimateData:
        sums = self.sums(self.frame, self.codes, self.shares)
        held = len(self.keys) * self._draws <= HELD_VALUES
        if not held and not self._sampling:
            return self._estimate(self.keys, sums, self.title)
        refuse_size(len(self.keys), self._draws)
        return self._estimate(
            self.keys, self._in_range(sums() * self._sampling_factors({}, [])), self.title
        )

    def _is_category(self, variable: str) -> bool:
        """It also refuses a variable that cannot be set by itself."""
        known = self.fit.design.formulas.roles
        if not isinstance(variable, str) or variable not in known:
            raise ModelError(f"The model does not use {variable!r}. {choices(variable, known)}")
        self.fit.derived_columns.refuse(variable)
        return variable in self.fit.design.categories

    def _held(self, variables: list[str]) -> list[frozenset[str]]:
        return [by for name in variables for by in self.fit.design.held_groupings(name)]

    def _values(self, variable: str, given: Any) -> pd.Series:
        category = self._is_category(variable)
        if variable in self.by:
            raise ModelError(f"{variable!r} cannot be both the variable and in by=.")
        if given is None:
            given = ordered_levels(self.fit.data[variable])[1]
            if not category and len(given) > _FEW_VALUES:
                given = np.linspace(given[0], given[-1], 11)
        values = pd.Series(list(given) if pd.api.types.is_list_like(given) else [given])
        if not len(values) or values.hasnans or (not category and values.dtype.kind not in "biuf"):
            raise ModelError(f"values= must list some values for {variable!r}.")
        return values

    def _grid(self, variables: list[str], values: Any) -> pd.DataFrame:
        """Every combination of the variables' values; of an interaction(), those that occur."""
        if not variables or len(set(variables)) < len(variables):
            raise ModelError("Name each variable to set once.")
        if values is not None and not (isinstance(values, Mapping) and set(values) <= {*variables}):
            raise ModelError(
                f"With several variables, values= is like {{{variables[0]!r}: [1, 2]}}."
            )
        each = [self._values(name, (values or {}).get(name)) for name in variables]
        refuse_size(math.prod(map(len, each)), self._draws)
        grid = pd.MultiIndex.from_product(each, names=variables).to_frame(index=False)
        for part in self.fit.design.formulas.parts.values():
            for factor in part.expressions():
                joined = [name for name in factor.grouping_columns() or () if name in variables]
                if len(joined) > 1:
                    seen = pd.MultiIndex.from_frame(self.fit.data[joined].map(label))
                    grid = grid[pd.MultiIndex.from_frame(grid[joined].map(label)).isin(seen)]
        return grid

    def marginal(self, variable: str | list[str], values: Any = None) -> EstimateData:
        if isinstance(variable, list | tuple):
            grid = self._grid(list(variable), values)
        else:
            grid = pd.DataFrame({"value": self._values(variable, values)}).set_axis(
                [variable], axis=1
            )
        for name in set(grid) & set(self._set):
            raise ModelError(f"{name!r} cannot be both the variable and in at=. Give values=.")
        held, count = self._held(list(grid)), len(self.keys)
        settings = grid.assign(**self._rivals_off(list(grid)))
        draws = self.at_each(settings, held)
        for k, changes in enumerate(settings.to_dict("records") if self._sampling else ()):
            draws[:, k] = self._in_range(draws[:, k] * self._sampling_factors(changes, held))
        keys = self.keys.iloc[np.repeat(np.arange(count), len(grid))].reset_index(drop=True)
        for name, own in grid.items():
            keys[name] = np.tile(own.to_numpy(), count)
        return self._estimate(keys, draws.reshape(len(keys), -1), self.title, self.by)

    def at_each(self, grid: pd.DataFrame, held: list[frozenset[str]]) -> np.ndarray:
        """(group, row of the grid, draw), with every row set to that row's values.

        In the `held` groupings, each row stays in the group that it was in.
        """
        count = len(self.keys)
        refuse_size(count * len(grid), self._draws)
        frame, codes, shares = self._distinct_but_for(list(grid), held)
        if grid.shape[1] == 1:
            ((variable, values),) = grid.items()
            sums = partial(self.sums, codes=codes, shares=shares)
            quick = interpolated_marginal(self.fit, self.quantity, variable, values, frame, sums)
            if quick is not None:
                return quick
        if len(frame) * len(grid) * self._draws > limits.ESTIMATE_WORK:
            raise LimitError(
                f"{len(frame):,} different rows at {len(grid):,} values of {', '.join(grid)} are "
                "too many. Give fewer values=, or use fit.thinned(200)."
            )
        draws = np.empty((count, len(grid), self._draws))
        batch = max(1, min(_STACKED_ROWS // len(frame), HELD_VALUES // (count * self._draws)))
        for at in range(0, len(grid), batch):
            some = grid.iloc[at : at + batch]
            stacked = frame.iloc[np.tile(np.arange(len(frame)), len(some))]
            changes = {name: np.repeat(own.to_numpy(), len(frame)) for name, own in some.items()}
            cells = np.add.outer(np.arange(len(some)) * count, codes).ravel()
            members = self._members(stacked, held)
            own = self.sums(stacked.assign(**changes), cells, np.tile(shares, len(some)), members)
            draws[:, at : at + batch] = own().reshape(-1, count, self._draws).swapaxes(0, 1)
        return draws

    def _distinct_but_for(
        self, variables: list[str], held: list[frozenset[str]]
    ) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Rows, with their groups and shares. Those that differ only in the variables become one,
        unless the variables also say which held group they are in."""
        used = {*self.fit.design.formulas.roles, self.fit.model.outcome.trials_column}
        used -= set(variables).difference(*held)
        used |= {_WAS + name for name in self._set if self._held([name])}
        telling = [name for name in self.frame if name in used]
        patterns, first = distinct_frame_rows(self.frame[telling], self.codes)
        return self.frame.iloc[first], self.codes[first], np.bincount(patterns, self.shares)

    def effect(
        self, variable: str, scale: str = "difference", reference: Any = None, values: Any = None
    ) -> EstimateData:
        check_scale(scale, "elasticity")
        fitted = self.fit.data[variable] if not self._is_category(variable) else None
        if fitted is not None and fitted.nunique() > 2 and reference is None and values is None:
            return self._slope(variable, scale)
        if scale == "elasticity":
            raise ModelError(
                f"An elasticity is a slope in a number with over two values, and takes no values= "
                f'or reference=. For {variable}, use scale="ratio".'
            )
        if fitted is not None and reference is not None:
            own = (
                ordered_levels(fitted)[1]
                if values is None
                else list(self._values(variable, values))
            )
            if len(own) > _FEW_VALUES and values is None:
                raise ModelError(f"Give values= to compare with {variable} = {reference}.")
            values = own if label(reference) in map(label, own) else [reference, *own]
        averages = self.marginal(variable, values)
        return averages.contrasts(
            scale, averages.keys.iloc[0, -1] if reference is None else reference
        )

    def _slope(self, variable: str, scale: str) -> EstimateData:
        fit, frame, keys = self.fit, self.frame, self.keys.assign(variable=variable)
        if self.quantity.kinked and fit.family.body.discrete:
            raise ModelError(
                f"The {self.title} moves in steps, so it has no slope. Give values= to compare."
            )
        if variable == fit.model.outcome.trials_column:
            raise ModelError(f"{variable} is a whole number of trials. Give values= to compare.")
        refuse_size(2 * len(keys), self._draws)
        spread, x = float(fit.data[variable].std()), frame[variable].to_numpy(float)
        steps = slope_steps(fit.design, frame, variable, spread)
        members, moved = (
            self._members(frame, self._held([variable])),
            frame.assign(**{variable: x + steps}),
        )
        quantity, per_step = self.quantity, 1 / steps
        if scale == "elasticity":
            quantity, per_step = quantity.logged(), x / steps
        here = self.sums(frame, self.codes, self.shares * per_step, members, quantity)()
        slopes = self.sums(moved, self.codes, self.shares * per_step, members, quantity)()
        slopes -= here
        if self._sampling:
            after, before = (self._by_row(quantity, rows, members) for rows in (moved, frame))
            by_row = (after - before) * per_step
            slopes += self._sampling.noise(by_row, self._rows, self.codes, self.shares)
        if fit.design.state.aliases:
            # So small a step is lost in the tolerance of what can be estimated.
            further = fit.design.layout(frame.assign(**{variable: x + 1e4 * steps}))
            if (unknown := further.unknown(self.quantity.inputs)) is not None:
                slopes[self.codes[unknown]], self._unknown = np.nan, True
        if scale != "ratio":
            what = "slope" if scale == "difference" else scale
            return self._estimate(keys, slopes, f"average {what} of the {self.title} in {variable}")
        even = np.ptp(steps) == 0
        averages = here * steps[0] if even else self.sums(frame, self.codes, self.shares)()
        with np.errstate(all="ignore"):
            ratios = np.exp(slopes / (averages * self._sampling_factors({}, [])))
        title = f"ratio of the {self.title} per unit of {variable}"
        return self._estimate(keys, ratios, title)


def distinct_frame_rows(frame: pd.DataFrame, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns = [
        values.to_numpy() if values.dtype.kind in "biuf" else pd.factorize(values)[0]
        for _, values in frame.items()
    ]
    return distinct_rows([Dense((), each[:, None]) for each in (codes, *columns)], len(frame))
