"""Totals over a grid of places: the index of abundance."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from twopart.errors import DataError, ModelError, choices, listed
from twopart.results.caveats import caveats
from twopart.results.estimate import refuse_size, row_name
from twopart.results.fit import FitData
from twopart.results.quantities import resolve
from twopart.results.sums import GroupSums
from twopart.tables import Source, combined_levels, row_label
from twopart.tables.labels import column_key

_CELLS = 100_000  # that are laid out at a time
_WORTH_SAYING = 0.05  # of the area
_REMOTE = 0.1  # of the data's diameter, from the nearest place that was sampled
_PATCHY = 0.15  # more of the area than that, at one time
_MOSTLY = 0.6  # of the samples
_FEW_GROUPS = 12
_GUESSED = "There, the total rests on the model more than on data."
_BEYOND = 0.05  # of a predictor's fitted range


@dataclass(frozen=True)
class Grid:
    cells: pd.DataFrame
    weights: np.ndarray  # what each cell's mean is multiplied by
    groups: list[tuple[dict[str, Any], float]]  # that every cell is put in, each for a share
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
        notes += _far_from_samples(fit, cells, weights, by) + _beyond_the_data(fit, cells, weights)
        groups = [name for name in formulas.grouping_columns if name in lacking and name not in by]
        if groups:
            notes.append(f"The grid has no {listed(groups)}, so those effects are averaged over.")
        return cls(cells, weights, _few_groups(fit, groups), notes)


def _few_groups(fit: FitData, names: list[str]) -> list[tuple[dict[str, Any], float]]:
    """Each fitted combination of the groupings that have few levels, with its share of the rows.

    Two vessels say little of all vessels, so an average over their law would be mostly prior.
    """
    few: list[str] = []
    for name in sorted(names, key=lambda name: fit.data[name].nunique()):
        few += [name] * (len(combined_levels(fit.data, [*few, name])[1]) <= _FEW_GROUPS)
    codes, levels = combined_levels(fit.data, few)
    shares = np.bincount(codes, fit.weights) / fit.weights.sum()
    return [(dict(zip(few, own, strict=True)), shares[k]) for k, own in enumerate(levels)]


def _refuse_lacking(fit: FitData, lacking: list[str], by: list[str]) -> None:
    formulas = fit.design.formulas
    for name in sorted(lacking, key=lambda name: name not in by):
        if name in by and name not in formulas.roles:
            known = choices(name, formulas.roles)
            raise ModelError(f"Neither the grid nor the model has {name!r}. {known}")
        if name in formulas.predictors and name not in (*by, fit.model.outcome.exposure):
            raise DataError(
                f"The grid has no column {name!r}, which the model needs. Add it, with the value "
                f"that the answer is for. In Python, by={name!r} takes each fitted value in turn."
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


def _coordinates(fit: FitData) -> set[str]:
    written = (each for term in fit.layout.fields for each in term.written.coordinates)
    return {name for each in written for name in each.roles()}


def _far_from_samples(
    fit: FitData, cells: pd.DataFrame, weights: np.ndarray, by: list[str]
) -> list[str]:
    """Where the grid and the samples do not cover each other: over all times, or at some."""
    fields = fit.layout.fields
    if not fields or not _coordinates(fit) <= set(cells):
        return []
    sampled, wanted = (fields[0].places(fit.design.maker(each)) for each in (fit.data, cells))

    def far(places: np.ndarray, others: np.ndarray) -> np.ndarray:
        return KDTree(others).query(places)[0] > _REMOTE * fields[0].plane.diameter

    notes, never = [], np.average(far(wanted, sampled), weights=weights)
    if never > _WORTH_SAYING:
        notes.append(f"{never:.0%} of the area is far from any place that was sampled. {_GUESSED}")
    # A time is a variable that every place has each value of.
    places = len(np.unique(wanted, axis=0))
    times = [n for n in by if n in fit.data and (n not in cells or 2 * places <= len(cells))]
    codes, levels = combined_levels(fit.data, times)
    shares = [
        np.average(far(wanted, sampled[codes == k]), weights=weights) for k in range(len(levels))
    ]
    if patchy := [
        f"{share:.0%} in {row_name(own)}"
        for share, own in zip(shares, levels, strict=True)
        if share > never + _PATCHY
    ]:
        notes.append(
            f"Much of the area is far from any sample of its {', '.join(times)}: "
            f"{listed(patchy, 8)}. {_GUESSED}"
        )
    if (outside := far(sampled, wanted).mean()) > _MOSTLY:
        notes.append(
            f"{outside:.0%} of the samples lie far outside the grid. Check its coordinates."
        )
    return notes


def _beyond_the_data(fit: FitData, cells: pd.DataFrame, weights: np.ndarray) -> list[str]:
    """Where much of the area has a predictor unlike that of any row that was fitted."""
    spatial, notes = _coordinates(fit), []
    for name, role in fit.design.state.roles.items():
        if role == "number" and name in cells and name not in spatial:
            least, most = fit.data[name].min(), fit.data[name].max()
            slack = _BEYOND * (float(most) - float(least))
            share = np.average(~cells[name].between(least - slack, most + slack), weights=weights)
            if share > _WORTH_SAYING:
                beyond = f"{name} beyond the fitted {least:.4g} to {most:.4g}"
                notes.append(f"{share:.0%} of the area has {beyond}. {_GUESSED}")
    return notes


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
            for groups, share in grid.groups:
                changes = dict(zip(others, setting, strict=True)) | groups
                predictor = fit.predictor(grid.cells.iloc[some].assign(**changes))
                unknown |= predictor.has_unknown(mean.inputs)
                found = GroupSums(predictor, mean, codes[some], share * grid.weights[some])()
                sums[: len(found)] += found

    keys = pd.DataFrame([a + b for a in settings for b in regions], columns=others + own)[by]
    order = np.argsort(combined_levels(keys, by)[0], kind="stable")
    notes = caveats(fit, mean, unknown) + grid.notes
    values = draws.reshape(len(keys), -1)[order]
    keys = keys.iloc[order].reset_index(drop=True)
    return fit.estimate(keys, values, f"total of {fit.outcome}", (), notes, source.paths)
