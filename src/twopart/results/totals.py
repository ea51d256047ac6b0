"""Totals over a grid of places: the index of abundance."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from twopart.errors import DataError, ModelError, choices, listed
from twopart.results.caveats import caveats
from twopart.results.estimate import refuse_size
from twopart.results.fit import FitData
from twopart.results.quantities import resolve
from twopart.results.sums import GroupSums
from twopart.tables import Source, combined_levels, row_label
from twopart.tables.labels import column_key
from twopart.terms import Field

_CELLS = 100_000  # that are laid out at a time
_WORTH_SAYING = 0.05  # of the area
_REMOTE = 0.1  # of the data's diameter, from the nearest place that was sampled
_BEYOND = 0.05  # of a predictor's fitted range


@dataclass(frozen=True)
class Grid:
    cells: pd.DataFrame
    weights: np.ndarray  # what each cell's mean is multiplied by
    notes: list[str]

    @classmethod
    def read(cls, fit: FitData, source: Source, by: list[str], area: float | str) -> "Grid":
        """`by` may name variables that it lacks."""
        present = set(map(column_key, source.column_names()))
        formulas, exposure = fit.design.formulas, fit.model.outcome.exposure
        lacking = [name for name in [*formulas.roles, *by] if column_key(name) not in present]
        _refuse_lacking(fit, lacking, by)
        extra = [name for name in by if name not in lacking]
        numbers = [area] if isinstance(area, str) else []
        cells = fit.design.read(source, extra=extra, given=lacking, numbers=numbers)
        weights, notes = _areas(cells, area), []
        if exposure in lacking and exposure not in by:
            # A count hurdle's mean is proportional only near the exposures that were seen.
            typical = float(np.median(fit.data[exposure]))
            cells, weights = cells.assign(**{str(exposure): typical}), weights / typical
            notes.append(
                f"Each cell's mean is per unit of {exposure}, so its area is in those units."
            )
        if groups := [n for n in formulas.grouping_columns if n in lacking and n not in by]:
            notes.append(f"The grid has no {listed(groups)}, so those effects are averaged over.")
        return cls(cells, weights, notes + _beyond_the_data(fit, cells, weights))


def _refuse_lacking(fit: FitData, lacking: list[str], by: list[str]) -> None:
    formulas = fit.design.formulas
    for name in sorted(lacking, key=lambda name: name not in by):
        if name in by and name not in formulas.roles:
            known = choices(name, formulas.roles)
            raise ModelError(f"Neither the grid nor the model has {name!r}. {known}")
        if name in formulas.predictors and name not in (*by, fit.model.outcome.exposure):
            raise DataError(
                f"The grid has no column {name!r}, which the model needs. Add it; or, for a total "
                f"at each of its fitted values, give by={name!r}."
            )


def _areas(cells: pd.DataFrame, area: float | str) -> np.ndarray:
    if not isinstance(area, str):
        if not (isinstance(area, Real) and 0 < float(area) < np.inf):
            raise ModelError(f"area is a positive number or the name of a column, not {area!r}.")
        return np.full(len(cells), float(area))
    areas = cells[area].to_numpy(float)
    if (wrong := ~((areas >= 0) & (areas < np.inf))).any() or not areas.any():
        at = int(wrong.argmax())
        raise DataError(f"The area {area!r} is {areas[at]:g} in {row_label(cells, at)}.")
    return areas


def _beyond_the_data(fit: FitData, cells: pd.DataFrame, weights: np.ndarray) -> list[str]:
    """Where much of the area is unlike any row that was fitted."""
    fields = [term for term in fit.layout.terms if isinstance(term, Field)]
    spatial = {
        name for term in fields for each in term.written.coordinates for name in each.roles()
    }
    unlike = {}
    if fields and spatial <= set(cells):
        sampled, wanted = (fields[0].places(fit.design.maker(f)) for f in (fit.data, cells))
        distances = KDTree(sampled).query(wanted)[0]
        unlike["is far from any place that was sampled"] = (
            distances > _REMOTE * fields[0].plane.diameter
        )
    for name, role in fit.design.state.roles.items():
        if role == "number" and name in cells and name not in spatial:
            least, most = fit.data[name].min(), fit.data[name].max()
            slack = _BEYOND * (float(most) - float(least))
            beyond = ~cells[name].between(least - slack, most + slack).to_numpy()
            unlike[f"has {name} beyond the fitted {least:.4g} to {most:.4g}"] = beyond
    shares = {what: weights[rows].sum() / weights.sum() for what, rows in unlike.items()}
    return [
        f"{share:.0%} of the area {what}. There, the total rests on the model more than on data."
        for what, share in shares.items()
        if share > _WORTH_SAYING
    ]


def totals(fit: FitData, source: Source, by: list[str], area: float | str) -> Any:
    grid, mean = Grid.read(fit, source, by, area), resolve("mean", fit.family)
    own = [name for name in by if name in grid.cells]
    others = [name for name in by if name not in own]
    codes, regions = combined_levels(grid.cells, own)
    settings = combined_levels(fit.data, others)[1]
    refuse_size(len(settings) * len(regions), fit.sample.size)

    draws, unknown = np.zeros((len(settings), len(regions), fit.sample.size)), False
    for at in range(0, len(grid.cells), _CELLS):
        some = slice(at, at + _CELLS)
        for setting, sums in zip(settings, draws, strict=True):
            cells = grid.cells.iloc[some].assign(**dict(zip(others, setting, strict=True)))
            predictor = fit.predictor(cells)
            unknown |= predictor.has_unknown(mean.inputs)
            found = GroupSums(predictor, mean, codes[some], grid.weights[some])()
            sums[: len(found)] += found

    keys = pd.DataFrame([a + b for a in settings for b in regions], columns=others + own)[by]
    order = np.argsort(combined_levels(keys, by)[0], kind="stable")
    notes = caveats(fit, mean, unknown) + grid.notes
    values = draws.reshape(len(keys), -1)[order]
    keys = keys.iloc[order].reset_index(drop=True)
    return fit.estimate(keys, values, f"total of {fit.outcome}", (), notes, source.paths)
