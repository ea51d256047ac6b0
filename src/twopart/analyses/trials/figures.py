"""The figures of a trial."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from twopart.analyses.trials.findings import Findings, Wording
from twopart.errors import LimitError, ModelError
from twopart.plots.estimates import MOST_ROWS
from twopart.plots.kinds import figure_named
from twopart.plots.style import COLOURS, axes, legend, plain, titled

_HEADROOM = 1.5  # an interval may take the axis this far past the data and the estimates
_MARKERS = "os^DvP*X"


def _end_of_axis(table: pd.DataFrame, data: np.ndarray) -> float:
    shown = max(np.nanmax(data), table["estimate"].max())
    return 1.04 * min(max(shown, table["upper"].max()), _HEADROOM * shown) or 1.0


def _ranked(
    ax: Any,
    names: list[str],
    table: pd.DataFrame,
    points: tuple[np.ndarray, np.ndarray],
    end: float,
) -> dict[str, Any]:
    """Intervals from the top down, over `points`: values, and the rows that they belong to."""
    places, (values, rows) = np.arange(len(table)), points
    jitter = np.random.default_rng(0).uniform(-0.22, 0.22, len(values))
    seen = ax.scatter(values, rows + jitter, 13, "0.55", alpha=0.7, linewidths=0, clip_on=False)
    ax.hlines(places, table["lower"], np.minimum(table["upper"], end), color=COLOURS[0])
    (fitted,) = ax.plot(table["estimate"], places, "o", color=COLOURS[0], ms=5, clip_on=False)
    cut = places[table["upper"].to_numpy() > end]
    ax.plot(np.full(len(cut), end), cut, ">", color=COLOURS[0], ms=4, clip_on=False)
    ax.set_yticks(places, [plain(name, 34) for name in names])
    ax.set(xlim=(-0.015 * end, end), ylim=(len(table) - 0.5, -0.5))
    ax.grid(axis="x", color="0.92")
    ax.set_axisbelow(True)
    return {"plots": seen, "estimate, 95% interval": fitted}


def _names(keys: pd.DataFrame, wording: Wording) -> list[str]:
    if len(keys) > MOST_ROWS:
        raise LimitError(
            f"{len(keys):,} rows cannot be read in one figure; the limit is {MOST_ROWS}."
        )
    return [wording.of(row) for row in keys.itertuples(index=False, name=None)]


def _plot_means(trial: Findings) -> tuple[np.ndarray, np.ndarray]:
    """Each plot's mean over its subsamples and dates, and a row of the table that it has."""
    plot, sizes = trial.design.plot, np.bincount(trial.design.plot, trial.weights)
    sums, rows = np.bincount(plot, trial.weights * trial.y), np.unique(plot, return_index=True)[1]
    return sums[sizes > 0] / sizes[sizes > 0], rows[sizes > 0]


def _means(trial: Findings, ax: Any, wording: Wording) -> Any:
    order = trial.best_first
    table, names = trial.ranks.iloc[order], _names(trial.design.treatments.iloc[order], wording)
    ax, (means, rows) = axes(ax, 1.4 + 0.27 * len(order)), _plot_means(trial)
    points = means, np.argsort(order)[trial.design.treatment[rows]]
    handles = _ranked(ax, names, table, points, _end_of_axis(table, means))
    if trial.control_at is not None:
        at = trial.ranks["estimate"][trial.control_at]
        handles["control"] = ax.axvline(at, color=COLOURS[1], linewidth=1, linestyle="--")
    for place, letters in enumerate(trial.letters["letters"].iloc[order]):
        at_edge = {"xycoords": ("axes fraction", "data"), "va": "center", "fontsize": "small"}
        ax.annotate(letters if len(letters) < 12 else "", (1.03, place), **at_edge)
    legend(ax, handles)
    factors = wording.crossed(trial.design.columns.factors)
    return titled(ax, wording.with_unit(trial.outcome), factors, trial.fit.warning)


def _sites(trial: Findings, ax: Any, wording: Wording) -> Any:
    if (estimate := trial.by_site) is None:
        raise ModelError("Name the column of sites with site= when you analyse the trial.")
    own, names = trial.design.columns, _names(estimate.keys, wording)
    ax, (means, rows) = axes(ax, 1.4 + 0.22 * len(names)), _plot_means(trial)
    points = means, trial.design.codes([*own.site, *own.factors])[rows]
    legend(ax, _ranked(ax, names, estimate.table, points, _end_of_axis(estimate.table, means)))
    site = estimate.keys.groupby(own.site, sort=False).ngroup().to_numpy()
    for place in np.flatnonzero(np.diff(site)):
        ax.axhline(place + 0.5, color="0.75", linewidth=0.6)
    return titled(ax, wording.with_unit(trial.outcome), "", trial.fit.warning)


def _lines(
    trial: Findings,
    ax: Any,
    wording: Wording,
    keys: pd.DataFrame,
    table: pd.DataFrame,
    observed: np.ndarray,
) -> Any:
    """The first key along the axis, and a line for each combination of the others."""
    (along, *lines), ax = keys.columns, axes(ax, 4.2)
    codes, levels = pd.factorize(keys[along])
    numeric = levels.dtype.kind in "iuf" and np.diff(np.sort(levels)).min() > np.ptp(levels) / 15
    places = levels.to_numpy(float) if numeric else np.arange(len(levels), dtype=float)
    gap = np.diff(np.sort(places)).min() if len(places) > 1 else 1.0
    groups, handles = keys.groupby(lines, sort=False).indices, {}
    for k, (name, rows) in enumerate(groups.items()):
        x, own = places[codes[rows]] + 0.3 * gap * ((k + 0.5) / len(groups) - 0.5), table.iloc[rows]
        colour, marker = (
            COLOURS[k % len(COLOURS)],
            _MARKERS[(k + k // len(COLOURS)) % len(_MARKERS)],
        )
        ax.vlines(x, own["lower"], own["upper"], color=colour, linewidth=1, alpha=0.6)
        ax.plot(x, observed[rows], "_", color=colour, ms=9)
        (handles[wording.of(name)],) = ax.plot(
            x, own["estimate"], marker=marker, color=colour, ms=4.5
        )
    (handles["observed"],) = ax.plot([], [], "_", color="0.3", ms=9)
    names = [plain(wording.of(each), 16) for each in levels]
    ax.set_xticks(places, names, rotation=90 if sum(map(len, names)) > 60 else 0)
    end = _end_of_axis(table, observed)
    ax.set_ylim(-0.02 * end, end)
    if len(handles) <= 25:
        legend(ax, handles, 4)
    return titled(ax, wording.of(along), wording.with_unit(trial.outcome), trial.fit.warning)


def _time(trial: Findings, ax: Any, wording: Wording) -> Any:
    if (estimate := trial.by_time) is None:
        raise ModelError("Name the column of dates with time= when you analyse the trial.")
    observed = trial.observed_beside(estimate)
    return _lines(trial, ax, wording, estimate.keys, estimate.table, observed)


def _interaction(trial: Findings, ax: Any, wording: Wording, factors: Any = None) -> Any:
    factorial = trial.factorial
    if len(pair := list(factors or factorial.crossed[:2])) < 2:
        raise ModelError("An interaction plot needs two treatment factors that are crossed.")
    pair.sort(key=lambda name: -len(factorial.levels[factorial.factors.index(name)]))
    estimate = trial.margin(*pair)
    observed = trial.observed_margin(*pair)
    return _lines(trial, ax, wording, estimate.keys, estimate.table, observed)


_KINDS: dict[str, Callable[..., Any]] = {
    "means": _means,
    "interaction": _interaction,
    "time": _time,
    "sites": _sites,
}


def plot_trial(trial: Findings, kind: str, ax: Any, wording: Wording, **options: Any) -> Any:
    drawn = figure_named(kind, _KINDS)(trial, ax, wording, **options)
    if wording.title and ax is None:
        drawn.figure.suptitle(plain(wording.title))
    elif wording.title:
        drawn.set_title(plain(wording.title), loc="left", pad=22)
    return drawn
