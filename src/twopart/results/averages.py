"""Quantities averaged over rows, as they are or with one variable set to other values."""

import ast
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from twopart.design.design import combined_levels
from twopart.design.matrices import Dense
from twopart.design.patterns import distinct_rows
from twopart.errors import ModelError, choices
from twopart.results.estimate import Estimate, compared
from twopart.results.interpolation import interpolated_marginal
from twopart.results.predictor import map_blocks
from twopart.results.quantities import Quantity
from twopart.tables import label, ordered_levels

if TYPE_CHECKING:
    from twopart.results.fit import Fit

_FEW_VALUES = 25


def as_list(names: Any) -> list[str]:
    return [] if names is None else list(names) if isinstance(names, list | tuple) else [names]


class Averager:
    """Weighted averages over the rows of each group of a frame."""

    def __init__(
        self, fit: "Fit", quantity: Quantity, frame: pd.DataFrame, by: list[str], groups: str
    ) -> None:
        self.fit, self.quantity, self.frame, self.by, self.groups = fit, quantity, frame, by, groups
        self.codes, levels = combined_levels(frame, by)
        self.keys = pd.DataFrame(levels, columns=by)
        weights = fit.design.weights(frame)
        self.shares = weights / np.bincount(self.codes, weights)[self.codes]
        self.title = quantity.label.format(fit.outcome)

    def average(
        self, frame: pd.DataFrame, codes: np.ndarray, shares: np.ndarray, shifts: Any = None
    ) -> np.ndarray:
        """(group, draw)"""
        predictor = self.fit.predictor(frame, self.groups)
        patterns, first = predictor.distinct(codes)
        order = np.argsort(codes[first], kind="stable")
        rows, shares = first[order], np.bincount(patterns, shares)[order]

        def summed(block: slice) -> tuple[np.ndarray, np.ndarray]:
            values, own = predictor.values(self.quantity, rows[block], shifts), codes[rows[block]]
            if own[0] == own[-1]:
                return own[:1], shares[block] @ values
            starts = np.flatnonzero(np.diff(own, prepend=-1))
            return own[starts], np.add.reduceat(values * shares[block, None], starts)

        result = np.zeros((codes.max() + 1, predictor.draws))
        for where, sums in map_blocks(summed, len(rows), predictor.draws):
            result[where] += sums
        return result

    def estimate(
        self, keys: pd.DataFrame, values: np.ndarray, title: str, within: Any = ()
    ) -> Estimate:
        return Estimate(keys, values.__getitem__, self.fit.shape, title, self.fit.warning, within)

    def as_they_are(self) -> Estimate:
        return self.estimate(
            self.keys, self.average(self.frame, self.codes, self.shares), self.title
        )

    def _is_category(self, variable: str) -> bool:
        known = self.fit.design.formulas.roles
        if not isinstance(variable, str) or variable not in known:
            raise ModelError(f"The model does not use {variable!r}. {choices(variable, known)}")
        return variable in self.fit.design.categories

    def marginal(self, variable: str, values: Any = None) -> Estimate:
        category = self._is_category(variable)
        if variable in self.by:
            raise ModelError(f"{variable!r} cannot be both the variable and in by=.")
        if values is None:
            values = ordered_levels(self.fit.data[variable])[1]
            if not category and len(values) > _FEW_VALUES:
                values = np.linspace(values[0], values[-1], 11)
        values = pd.Series(list(values))
        if not len(values) or (not category and values.dtype.kind not in "biuf"):
            raise ModelError(f"values= must list some numbers for {variable!r}.")
        # Rows that differ only in the variable are about to become the same.
        others = [n for n in self.frame if n != variable and n in self.fit.design.formulas.roles]
        patterns, first = distinct_frame_rows(self.frame[others], self.codes)
        frame, shares = self.frame.iloc[first], np.bincount(patterns, self.shares)
        count, rows = len(self.keys), (frame, self.codes[first], shares)
        draws = interpolated_marginal(self, variable, values, *rows)
        draws = self._at_each(variable, values, *rows) if draws is None else draws
        keys = self.keys.iloc[np.repeat(np.arange(count), len(values))].reset_index(drop=True)
        keys[variable] = np.tile(values.to_numpy(), count)
        return self.estimate(keys, draws.reshape(len(keys), -1), self.title, self.by)

    def _at_each(
        self,
        variable: str,
        values: pd.Series,
        frame: pd.DataFrame,
        codes: np.ndarray,
        shares: np.ndarray,
    ) -> np.ndarray:
        """(group, value, draw)"""
        count, batch, results = len(self.keys), max(1, 100_000 // len(frame)), []
        for at in range(0, len(values), batch):
            some = values[at : at + batch].to_numpy()
            stacked = frame.iloc[np.tile(np.arange(len(frame)), len(some))]
            stacked = stacked.assign(**{variable: np.repeat(some, len(frame))})
            cells = np.add.outer(np.arange(len(some)) * count, codes).ravel()
            results.append(self.average(stacked, cells, np.tile(shares, len(some))))
        return np.concatenate(results).reshape(len(values), count, -1).swapaxes(0, 1)

    def effect(self, variable: str, scale: str, reference: Any, values: Any) -> Estimate:
        fitted = self.fit.data[variable] if not self._is_category(variable) else None
        if fitted is None or fitted.nunique() <= 2 or reference is not None or values is not None:
            if fitted is not None and reference is not None:
                own = ordered_levels(fitted)[1] if values is None else list(values)
                if len(own) > _FEW_VALUES and values is None:
                    raise ModelError(f"Give values= to compare with {variable} = {reference}.")
                values = own if label(reference) in map(label, own) else [reference, *own]
            averages = self.marginal(variable, values)
            first = averages.keys.iloc[0, -1]
            return averages.contrasts(scale, first if reference is None else reference)
        self._refuse_jumps(variable)
        step = 1e-6 * float(fitted.std())
        step = (float(fitted.abs().max()) + step) - float(fitted.abs().max())  # exact in every row
        here = self.average(self.frame, self.codes, self.shares)
        moved = self.frame.assign(**{variable: self.frame[variable].astype(float) + step})
        change = compared(self.average(moved, self.codes, self.shares), here, scale)
        if scale == "ratio":
            title, result = (
                f"ratio of the {self.title} per unit of {variable}",
                change ** (1 / step),
            )
        else:
            title, result = f"average slope of the {self.title} in {variable}", change / step
        keys = self.keys.assign(variable=variable)
        return self.estimate(keys, result, title)

    def _refuse_jumps(self, variable: str) -> None:
        for formula in self.fit.design.formulas.parts.values():
            for factor in formula.expressions():
                jumps = any(isinstance(node, ast.Compare) for node in ast.walk(factor.tree))
                if jumps and variable in factor.roles():
                    raise ModelError(
                        f"{factor.text} jumps, so {variable} has no slope. Give values= to compare."
                    )


def distinct_frame_rows(frame: pd.DataFrame, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns = [
        values.to_numpy() if values.dtype.kind in "biuf" else pd.factorize(values)[0]
        for _, values in frame.items()
    ]
    return distinct_rows([Dense((), each[:, None]) for each in (codes, *columns)], len(frame))
