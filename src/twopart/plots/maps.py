"""Maps of a field, of a fitted quantity and of its uncertainty; and totals over time."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import CenteredNorm, LogNorm, Normalize
from scipy.spatial import KDTree

from twopart import limits
from twopart.errors import LimitError, ModelError, choices
from twopart.plots.estimates import intervals
from twopart.plots.style import COLOURS, WIDTH, axes, legend, mark_unreliable, plain, titled
from twopart.results import EstimateData, Fitted
from twopart.results.averages import as_list
from twopart.results.estimate import row_name
from twopart.results.quantities import resolve
from twopart.results.totals import Grid
from twopart.tables import Source, combined_levels
from twopart.tables.labels import column_key
from twopart.terms import Field
from twopart.terms.names import squeezed

_DRAWS = 400
_STEPS = 80  # along the longer side of a field's map
_NEAR = 0.06  # of the data's diagonal: a field is drawn no further than this from a row
_MOST_CELLS = 1_000_000  # of the rectangle around a regular grid
_FAINTEST = 1e-3  # of a map's high values: colours tell no smaller ones apart

Layer = tuple[np.ndarray, np.ndarray]  # places and their values


def times_of(fit: Fitted) -> list[str]:
    """The columns that its fields change with."""
    times = [term.written.time for term in fit.layout.fields]
    return list(dict.fromkeys(name for time in times if time for name in time.roles()))


def _field(fit: Fitted, name: str | None) -> Field:
    if not (fields := fit.layout.fields):
        raise ModelError("A map needs a model with a field, such as field(X, Y).")
    for term in fields:
        if name is None or squeezed(name) in map(squeezed, [term.name, *term.name.split("|", 1)]):
            return term
    raise ModelError(f"There is no field {name!r}. {choices(name, [t.name for t in fields])}")


def _coordinates(term: Field) -> list[str]:
    """The columns to draw across and up: longitude goes across."""
    names = [next(iter(each.roles())) for each in term.written.coordinates]
    return names[::-1] if term.plane.longitude == 1 else names


def _paint(ax: Any, places: np.ndarray, values: np.ndarray, **colours: Any) -> Any:
    """Cells, if the places are those of a regular grid, and otherwise dots."""
    low, sides = places.min(axis=0), np.ptp(places, axis=0)
    gaps = [np.diff(np.unique(along)) for along in places.T]
    steps = np.array([own[own > 1e-6 * own.sum()].min(initial=own.sum() or 1) for own in gaps])
    cells = (places - low) / steps
    if (sides / steps + 1).prod() > _MOST_CELLS or np.abs(cells - cells.round()).max() > 0.1:
        size = np.clip(6000 / len(places), 1, 16)
        return ax.scatter(*places.T, size, values, linewidths=0, rasterized=True, **colours)
    across, up = cells.round().astype(int).T
    image = np.full((up.max() + 1, across.max() + 1), np.nan)
    image[up, across] = values
    extent = np.column_stack([low - steps / 2, low + sides + steps / 2]).ravel()
    return ax.imshow(image, origin="lower", extent=extent, interpolation="nearest", **colours)


def _refuse_many(count: int, ax: Any) -> None:
    if count > limits.PANELS:
        raise LimitError(
            f"{count} maps cannot be read in one figure; the limit is {limits.PANELS}. Give a grid "
            "that has the times you want."
        )
    if ax is not None and np.size(ax) < count:
        raise ModelError(f"These maps need {count} axes.")


def _draw(
    fit: Fitted, term: Field, layers: dict[str, Layer], title: str, ax: Any, **colours: Any
) -> Any:
    """Side by side, with one scale of colours."""
    places = np.concatenate([own for own, _ in layers.values()])
    width, height = np.maximum(np.ptp(places, axis=0), 1e-12)
    aspect = 1.0 if term.plane.longitude is None else 1 / np.cos(term.plane.middle[1])
    shape = np.clip(aspect * height / width, 0.3, 1.4)
    columns = min(len(layers), 2 if len(layers) == 4 else 3 if len(layers) < 13 else 4)
    rows = -(-len(layers) // columns)
    ax = axes(ax, 0.6 + rows * (0.3 + 0.72 * WIDTH / columns * shape), len(layers), columns)
    used = np.ravel(ax)[: len(layers)]
    for k, (own, (name, layer)) in enumerate(zip(used, layers.items(), strict=True)):
        painted = _paint(own, *layer, **colours)
        own.update_datalim(places)
        own.autoscale_view()
        own.set_aspect("auto" if term.written.anisotropic else aspect)
        bottom, left = k >= len(layers) - columns, k % columns == 0
        own.tick_params(labelbottom=bottom, labelleft=left, labelsize="x-small")
        across, up = _coordinates(term)
        titled(own, across * bottom, up * left)
        own.set_title(plain(name, 24), fontsize="small")
    used[0].figure.colorbar(painted, ax=list(used), label=plain(title, 45), shrink=0.8)
    return mark_unreliable(ax, fit.warning)


def _around_the_data(fit: Fitted, names: list[str]) -> pd.DataFrame:
    """A regular grid, near the places that were sampled."""
    sampled = fit.data[names].drop_duplicates().to_numpy(float)
    low, sides = sampled.min(axis=0), np.ptp(sampled, axis=0)
    steps = np.linspace(0, 1, _STEPS)
    shares = np.column_stack([each.ravel() for each in np.meshgrid(steps, steps)])
    tree = KDTree((sampled - low) / np.where(sides > 0, sides, 1))
    near = max(_NEAR, np.median(tree.query(tree.data, [2])[0]))
    return pd.DataFrame(low + sides * shares[tree.query(shares)[0] < near], columns=names)


def field(fit: Fitted, name: str | None = None, grid: Any = None, ax: Any = None) -> Any:
    """A field's posterior mean, at each of its times. `name` is a part or a term, as in a summary.

    Without a `grid`, it is drawn around the places that were sampled.
    """
    term = _field(fit, name)
    names, times = _coordinates(term), list(term.written.time.roles() if term.written.time else ())
    used = list(dict.fromkeys(n for each in term.written.coordinates for n in each.roles()))
    if grid is None:
        cells = _around_the_data(fit, names)
    else:
        others = [each for each in fit.design.formulas.roles if each not in used]
        cells = fit.design.read(Source.of(grid), given=others)
    settings = combined_levels(cells if set(times) <= set(cells) else fit.data, times)[1]
    _refuse_many(len(settings), ax)
    cells, fewer, layers = cells.drop_duplicates(names), fit.thinned(_DRAWS), {}
    rows = fit.data.iloc[np.zeros(len(cells), int)].assign(**{n: cells[n].array for n in names})
    for setting in settings:
        frame = rows.assign(**dict(zip(times, setting, strict=True)))
        values = fewer.predictor(frame).contribution(term.name).mean(axis=1)
        layers[row_name(setting)] = cells[names].to_numpy(float), values
    most = max(np.abs(values).max() for _, values in layers.values())
    title = f"{term.name}, on the {fit.family.links[term.parts[0]].name} scale"
    return _draw(fit, term, layers, title, ax, cmap="RdBu_r", norm=CenteredNorm(halfrange=most))


def _predicted(
    fit: Fitted, grid: Any, by: Any, quantity: Any, ax: Any
) -> tuple[dict[str, tuple[np.ndarray, pd.DataFrame]], str]:
    """Each map's places and its table of predictions; and what those are of."""
    fewer, names, by = fit.thinned(_DRAWS), _coordinates(_field(fit, None)), as_list(by)
    by = by or times_of(fit)
    if not by and grid is not None:  # as with a level for each year
        present = set(map(column_key, Source.of(grid).column_names()))
        known = [name for name in fit.design.categories if name in fit.design.formulas.predictors]
        by = [name for name in known if column_key(name) not in present]
    cells = fit.rows(extra=by) if grid is None else Grid.read(fit, Source.of(grid), by, 1).cells
    own, others = [n for n in by if n in cells], [n for n in by if n not in cells]
    (codes, regions), settings = combined_levels(cells, own), combined_levels(fit.data, others)[1]
    _refuse_many(len(regions) * len(settings), ax)
    layers = {}
    for setting in settings:
        for k, region in enumerate(regions):
            frame = cells[codes == k].assign(**dict(zip(others, setting, strict=True)))
            found = fewer.predict_rows(frame, resolve(quantity, fit.family), "conditional", ())
            layers[row_name(setting + region)] = frame[names].to_numpy(float), found.table
    exposure = fit.model.outcome.exposure
    if exposure and cells[exposure].nunique() == 1:
        return layers, f"{found.title}, at {exposure} = {cells[exposure].iloc[0]:.4g}"
    return layers, found.title


def predictions(
    fit: Fitted, grid: Any = None, by: Any = None, quantity: Any = "mean", ax: Any = None
) -> Any:
    """A map of a quantity's posterior median, on a grid or else at the fitted rows.

    There is one for each value of `by`, which by default is the fields' time.
    """
    tables, title = _predicted(fit, grid, by, quantity, ax)
    layers = {name: (at, own["estimate"].to_numpy()) for name, (at, own) in tables.items()}
    low, high = np.nanquantile(np.concatenate([own for _, own in layers.values()]), [0.01, 0.995])
    wide = high > 20 * low > 0 and not resolve(quantity, fit.family).is_chance
    norm = LogNorm(max(low, _FAINTEST * high), high, clip=True) if wide else Normalize(low, high)
    return _draw(fit, _field(fit, None), layers, title, ax, cmap="viridis", norm=norm)


def uncertainty(
    fit: Fitted, grid: Any = None, by: Any = None, quantity: Any = "mean", ax: Any = None
) -> Any:
    """As `predictions`, of the posterior's sd over its mean."""
    tables, title = _predicted(fit, grid, by, quantity, ax)
    layers = {
        name: (at, (own["sd"] / own["mean"]).to_numpy()) for name, (at, own) in tables.items()
    }
    norm = Normalize(0, np.nanquantile(np.concatenate([own for _, own in layers.values()]), 0.99))
    title = f"coefficient of variation of the {title}"
    return _draw(fit, _field(fit, None), layers, title, ax, cmap="magma_r", norm=norm)


def over_time(estimate: EstimateData, ax: Any = None) -> Any:
    """Medians and intervals along the first key, with a colour for each value of any others."""
    if not len(estimate.keys.columns):
        return intervals(estimate, ax)
    table, (time, *others), ax = estimate.table, estimate.keys.columns, axes(ax)
    numeric = table[time].dtype.kind in "iuf"
    codes, times = pd.factorize(table[time], sort=numeric)
    x = table[time].to_numpy(float) if numeric else codes
    if not numeric or len(times) <= 12:
        names = [plain(each, 14) for each in times]
        ax.set_xticks(np.unique(x), names, rotation=90 * (len("".join(names)) > 32))
    (sets, regions), handles = combined_levels(table, others), {}
    for k, region in enumerate(regions):
        own, colour = table[sets == k], COLOURS[k % len(COLOURS)]
        at = x[sets == k] + 0.01 * np.ptp(x) * (k - (len(regions) - 1) / 2)
        ax.vlines(at, own["lower"], own["upper"], color=colour, linewidth=1.5)
        (handles[row_name(region)],) = ax.plot(at, own["estimate"], "o-", color=colour, lw=0.7)
    if others:
        legend(ax, handles)
    ax.set_ylim(bottom=min(0, table["lower"].min()))
    ax.grid(axis="y", color="0.92")
    said = f"{estimate.title} (median, {100 * estimate.interval:g}% interval)"
    return titled(ax, time, said, estimate.warning)
