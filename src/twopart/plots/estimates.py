"""Figures of estimates: intervals and densities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from twopart.errors import LimitError
from twopart.plots.style import COLOURS, axes, legend, log_axis, plain, titled
from twopart.results import EstimateData, Fitted
from twopart.tables import label

MOST_ROWS = 200


def interval_rows(ax: Any, names: list[str], tables: Mapping[str, pd.DataFrame]) -> Any:
    """Each table has an estimate, lower and upper for each name."""
    if len(names) > MOST_ROWS:
        raise LimitError(
            f"{len(names):,} intervals cannot be read in one figure. Plot up to {MOST_ROWS}."
        )
    ax = axes(ax, 1.2 + len(names) * (0.17 + 0.08 * len(tables)) + 0.1 * len(tables))
    handles = {}
    for k, (name, table) in enumerate(tables.items()):
        places = np.arange(len(names)) + 0.8 * ((k + 0.5) / len(tables) - 0.5)
        colour = COLOURS[k % len(COLOURS)]
        ax.hlines(places, table["lower"], table["upper"], color=colour, linewidth=1.5)
        (handles[name],) = ax.plot(table["estimate"], places, "os^Dv"[k % 5], color=colour, ms=4.5)
    ax.set_yticks(range(len(names)), [plain(name, 34) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.grid(axis="x", color="0.92")
    if len(tables) > 1:
        legend(ax, handles, 2)
    return ax


def intervals(
    estimates: EstimateData | Mapping[str, EstimateData],
    ax: Any = None,
    log: bool | None = None,
    line: float | None = None,
) -> Any:
    """Medians and 95% intervals, of one estimate or of several models' side by side."""
    named = {"": estimates} if isinstance(estimates, EstimateData) else estimates
    first = next(iter(named.values()))
    keys = (
        first.keys.drop(columns="versus")
        if "versus" in first.keys and first.keys["versus"].nunique() == 1
        else first.keys
    )
    names = [", ".join(map(label, row)) or "all rows" for row in keys.to_numpy(object)]
    tables = {name: each.table for name, each in named.items()} if len(names) <= MOST_ROWS else {}
    ax = interval_rows(ax, names, tables)
    whole = pd.concat(tables.values())
    wide = whole["lower"].min() > 0 and whole["upper"].max() > 15 * whole["estimate"].median()
    if wide and not first.title.startswith("chance") if log is None else log:
        log_axis(ax, "x")
    if line is not None:
        ax.axvline(line, color="0.4", linewidth=0.8, linestyle="--")
    against = f", against {label(first.keys['versus'].iloc[0])}" if keys is not first.keys else ""
    warning = next((each.warning for each in named.values() if each.warning), None)
    return titled(
        ax,
        f"{first.title}{against} (median, {100 * first.interval:g}% interval)",
        ", ".join(map(str, keys)),
        warning,
    )


def effects(
    fit: Fitted, variable: str, ax: Any = None, scale: str = "difference", **options: Any
) -> Any:
    """`Fit.effect`, with a line at no effect."""
    ratio = scale == "ratio"
    return intervals(fit.effect(variable, scale=scale, **options), ax, ratio, float(ratio))


def parameters(fit: Fitted, ax: Any = None) -> Any:
    table = fit.summary()[:MOST_ROWS]
    ax = interval_rows(ax, list(table.index), {"": table})
    ax.axvline(0, color="0.4", linewidth=0.8, linestyle="--")
    return titled(ax, "posterior median and 95% interval", "", fit.warning)


def densities(
    estimate: EstimateData, ax: Any = None, line: float | None = 0.0, tail: float = 0.002
) -> Any:
    """Each row's distribution, without the outer `tail` on each side."""
    ax, handles, rows = axes(ax, 3.0), {}, estimate.values[: len(COLOURS)]
    middle, far = np.quantile(np.abs(np.nan_to_num(rows)), [0.5, 0.9])
    if far > 100 * middle > 0:  # as under a vague prior: show powers of ten on both sides of 0
        rows = np.sign(rows) * np.log10(1 + np.abs(rows))
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        ax.xaxis.set_major_formatter(
            lambda x, _: f"${'-' * int(x < 0)}10^{{{abs(x):g}}}$" if x else "0"
        )
    for k, values in enumerate(rows):
        values = values[np.isfinite(values)]
        if len(values):
            counts, edges = np.histogram(values, 40, tuple(np.quantile(values, [tail, 1 - tail])))
            name = ", ".join(f"{key} = {label(own.iloc[k])}" for key, own in estimate.keys.items())
            heights = counts / len(values) / np.diff(edges)
            handles[name] = ax.stairs(heights, edges, fill=True, alpha=0.55, color=COLOURS[k])
    if line is not None:
        ax.axvline(line, color="0.4", linewidth=0.8, linestyle="--")
    if len(handles) > 1:
        legend(ax, handles)
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)
    some = f" (the first {len(rows)} of {len(estimate)})" if len(rows) < len(estimate) else ""
    return titled(ax, estimate.title + some, "", estimate.warning)
