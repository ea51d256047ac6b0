"""A survey from its file to a total for each time: the columns' roles, and the usual model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from twopart.analyses.indices.result import Index
from twopart.analyses.presets import written_outcome
from twopart.api import Estimate, Fit, Model
from twopart.design import Specification, learn_design, read_rows
from twopart.errors import DataError, ModelError, choices, quietly
from twopart.formulas import quote
from twopart.results.averages import as_list
from twopart.tables import Source, complete_rows, label, row_label
from twopart.tables.labels import column_key
from twopart.terms.times import PROCESSES, times_in

_USUAL_COORDINATES = (
    ("x", "y"),
    ("easting", "northing"),
    ("longitude", "latitude"),
    ("lon", "lat"),
    ("long", "lat"),
)
_LEAST_FOR_SMOOTH = 10  # different values
_WIDE = 5.0  # a positive covariate's largest value over its least, from which it is logged
_SMALL_COUNTS = 0.05  # of the positive values are 1 or 2, if they are counts


def _coordinates(x: Any, y: Any, source: Source, grid: Source, outcome: str) -> list[str]:
    if x and y:
        return [x, y]
    ours = {column_key(name): name for name in source.column_names() if name != outcome}
    shared = set(ours) & set(map(column_key, grid.column_names()))
    for pair in _USUAL_COORDINATES if not (x or y) else ():
        if shared.issuperset(pair):
            return [ours[name] for name in pair]
    raise ModelError(
        "Name the two coordinates, which the survey and the grid both need, with x= and y= "
        "(--x, --y)."
    )


def _read_cells(
    grid: Source, place: list[str], times: list[str], others: list[str], area: float | str
) -> pd.DataFrame:
    """Each cell once, even if the grid repeats them for every time."""
    names, numbers = grid.column_names(), [*place, *([area] if isinstance(area, str) else [])]
    for name in [*numbers, *others]:
        if column_key(name) not in map(column_key, names):
            raise DataError(f"The grid has no column {name!r}. {choices(name, names)}")
    with quietly():
        cells = grid.read(
            [*numbers, *others], optional=times, roles=dict.fromkeys(numbers, "number")
        )[0]
    for time in (name for name in times if name in cells):
        cells = cells[cells[time] == cells[time].max()] if len(cells) else cells
    if (again := cells.duplicated([*place, *others]).to_numpy()).any():
        raise DataError(
            f"{again.sum():,} cells are in the grid more than once, as in "
            f"{row_label(cells, int(again.argmax()))}, and would be counted so. Keep each once; or "
            "if they are repeated for each time, name that column with time= (--time)."
        )
    return cells


def _at_one_time(grid: Source, time: str, when: Any, columns: list[str]) -> Source:
    """A grid that is repeated for many times, cut to the only one that was surveyed."""
    with quietly():
        cells = grid.read([], optional=list(dict.fromkeys([time, *columns])))[0]
    if time not in cells or cells[time].nunique() < 2:
        return grid
    own = cells[cells[time].map(label) == label(when)]
    if own.empty:
        raise DataError(f"The survey is of {time} {label(when)} alone, which the grid lacks.")
    return Source(own, paths=grid.paths, margins=False)


def _read_samples(
    source: Source, outcome: str, names: list[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The complete rows, and their outcomes."""
    reader = Specification(f"{written_outcome(outcome)} ~ 1", family="tweedie")
    rows = complete_rows(read_rows(reader, source, extra=names)[0])[0]
    observed = learn_design(reader, Source.of_rows(rows)).observed
    assert observed is not None
    return rows, observed.y


def _fields(place: list[str], time: str | None, process: str, resolution: Any) -> list[str]:
    lasting = [*map(quote, place), *([f"resolution={resolution}"] if resolution else [])]
    fields = [lasting]
    if time and process != "off":
        linked = [] if process == "iid" else [f'process="{process}"']
        fields.append([*lasting, f"time={quote(time)}", *linked])
    return [f"field({', '.join(arguments)})" for arguments in fields]


def _reminders(source: Source, time: str | None, area: float | str, held: list[str]) -> list[str]:
    said = [f"Cells beyond the sampled {name} take the nearest sampled value." for name in held]
    if area == 1:
        said.append("Each cell has an area of 1. For totals in real units, give area= (--area).")
    if not time and "year" in map(column_key, source.column_names()):
        said.append("All years are pooled. For a total in each, give time= (--time).")
    return said


def _covariate_term(name: str, sampled: pd.Series, cells: pd.Series) -> str:
    """A smooth, of the logarithm where it spans a wide range as depth does.

    Carried on beyond the samples, some draws of a curve would give a few cells most of the total.
    """
    if sampled.dtype.kind not in "iuf" or sampled.nunique() < _LEAST_FOR_SMOOTH:
        return quote(name)
    least, most, held = sampled.min(), sampled.max(), quote(name)
    if not pd.to_numeric(cells, errors="coerce").between(least, most).all():
        held = f"clip({held}, {label(least)}, {label(most)})"
    return f"s(log({held}))" if most > _WIDE * least > 0 else f"s({held})"


def _usual_family(y: np.ndarray) -> str:
    """Without a hurdle, a field has to explain the zeros too, and the totals come out too high."""
    counts = (y == y.round()).all() and np.isin(y[y > 0], [1, 2]).mean() >= _SMALL_COUNTS
    return "hurdle_" * bool((y == 0).any()) + ("negbinomial" if counts else "gamma")


def _order_of_times(values: pd.Series) -> tuple[list[Any], list[str]]:
    """The earliest first, and a note if only the order of the rows can say which that is."""
    each = values.drop_duplicates()
    try:
        return list(each.iloc[np.argsort(times_in(str(values.name), each))]), []
    except DataError:
        said = f"{values.name} does not say which time is later, so they are in the table's order."
        return list(each), [said]


def _in_order(fit: Fit, grid: Source, total: Estimate, order: list[Any]) -> Estimate:
    if not order:
        return total
    rows = np.argsort(pd.Index(order).get_indexer(total.keys.iloc[:, 0]), kind="stable")
    keys = total.keys.iloc[rows].reset_index(drop=True)
    return fit.estimate(keys, total.values[rows], total.title, (), total.notes, grid.paths)


def survey_index(
    data: Any,
    grid: Any,
    *,
    outcome: str,
    time: str | None = None,
    x: str | None = None,
    y: str | None = None,
    covariates: str | Sequence[str] | None = None,
    terms: str | None = None,
    exposure: str | None = None,
    area: float | str = 1,
    by: str | Sequence[str] | None = None,
    family: str | None = None,
    process: str = "iid",
    resolution: float | None = None,
    priors: Any = None,
    seed: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    blanks: str | None = None,
) -> Index:
    """The total over a grid at each `time`, from a model with a level for each and two fields.

    One field lasts, and the other changes with time by `process`: "iid", "ar1", "rw", or "off" for
    none. `covariates` get smooths, and `terms` adds others as a formula has them. `by` names the
    grid's regions, for a total in each.
    """
    if process not in (known := [*PROCESSES, "off"]):
        raise ModelError(f"process cannot be {process!r}. {choices(process, known)}")
    source, grid = Source.of(data, sheet, encoding, blanks), Source.of(grid)
    place, times = _coordinates(x, y, source, grid, outcome), as_list(time)
    covariates, by = as_list(covariates), as_list(by)
    roles = [outcome, *place, *times, *as_list(exposure), *covariates]
    for name in (name for name in roles if roles.count(name) > 1):
        raise ModelError(f"{name!r} has two roles. Give each role a column of its own.")
    cells = _read_cells(grid, place, times, [*covariates, *by], area)
    with quietly():  # the fit will say what there is to say of the rows
        rows, values = _read_samples(source, outcome, [*place, *times, *covariates])

    several = bool(times) and rows[time].nunique() > 1
    levels = f"0 + C({quote(time)})" if several else "1"
    smooths = [_covariate_term(name, rows[name], cells[name]) for name in covariates]
    fields = _fields(place, time if several else None, process, resolution)
    formula = (
        f"{written_outcome(outcome)} ~ {' + '.join([levels, *smooths, *as_list(terms), *fields])}"
    )
    model = Model(formula, family=family or _usual_family(values), exposure=exposure, priors=priors)
    if times and not several:
        used = [*model.formulas.predictors, *model.formulas.grouping_columns]
        wanted = [*cells.columns, *used]
        grid, times = _at_one_time(grid, times[0], rows[time].iloc[0], wanted), []
    with quietly():  # a grid that does not suit is refused now, and not after the fit
        model.fit_prior(source, draws=1).total(grid, [*times, *by], area)
    fit = model.fit(source, seed=seed)

    order, said = _order_of_times(fit.data[times[0]]) if times else ([], [])
    total = _in_order(fit, grid, fit.total(grid, times, area), order)
    areas = cells[area].to_numpy(float) if isinstance(area, str) else np.full(len(cells), area)
    held = [name for name, term in zip(covariates, smooths, strict=True) if "clip(" in term]
    notes = (*said, *total.notes, *fit.notes, *_reminders(source, time, area, held))
    by_region = _in_order(fit, grid, fit.total(grid, [*times, *by], area), order) if by else None
    return Index(fit, grid, times, total, by_region, len(cells), float(areas.sum()), notes)
