"""Figures of predictive checks: the data against data simulated from the fit."""

from typing import Any

import numpy as np
from scipy import special

from twopart.checking.checks import CheckData
from twopart.errors import ModelError, choices
from twopart.plots.style import COLOURS, axes, legend, log_axis, plain, titled

_ENDS = (0.025, 0.975)


def _zeros(check: CheckData, ax: Any) -> None:
    name = min(check.groups, key=lambda key: len(check.groups[key][1]) > 15, default="")
    codes, levels = check.groups.get(name, (np.zeros(len(check.y)), []))
    masks = [codes >= 0, *(codes == k for k in range(min(len(levels), 15)))]
    lower, upper = np.quantile(
        [(check.replicated[m] == 0).mean(axis=0) for m in masks], _ENDS, axis=1
    )
    band = ax.vlines(range(len(masks)), lower, upper, color=COLOURS[0], alpha=0.35, linewidth=6)
    (seen,) = ax.plot([(check.y[mask] == 0).mean() for mask in masks], "o", color="black", ms=4)
    names = ["all", *(plain(each, 16) for each in levels[:15])]
    ax.set_xticks(
        range(len(masks)), names, rotation=90 * (sum(map(len, names)) > 24), fontsize="small"
    )
    legend(ax, {"data": seen, "model, 95%": band})
    titled(ax, name, "share of zeros")


def _distribution(check: CheckData, ax: Any, tail: bool) -> None:
    handles, upper = {}, check.fit.family.body.upper
    for values, name in [*((each, "model") for each in check.replicated.T[:40]), (check.y, "data")]:
        own = np.sort(values[(values > 0) & (values < upper)])
        shares = np.arange(1, len(own) + 1) / max(len(own), 1)
        style = (
            {"color": "black"}
            if name == "data"
            else {"color": COLOURS[0], "alpha": 0.2, "linewidth": 0.7}
        )
        (handles[name],) = ax.step(
            own, shares[::-1] if tail else shares, where="pre" if tail else "post", **style
        )
    if len(own) and upper > 1:
        ax.set_xlim((np.median(own) if tail else own[0]) / 1.5, own[-1] * 2)
        log_axis(ax, "x")
    if tail:
        log_axis(ax, "y")
    legend(ax, dict(reversed(handles.items())))
    titled(
        ax,
        f"{check.fit.outcome}, where positive",
        "share at or above" if tail else "share at or below",
    )


def _rootogram(check: CheckData, ax: Any) -> None:
    if not check.fit.family.body.discrete:
        raise ModelError("A rootogram is for counts. Plot 'positives' instead.")
    width = 1 + int(np.quantile(check.y, 0.99)) // 40
    edges = np.append(0, np.arange(1, np.quantile(check.y, 0.99) + 2 * width + 1, width)) - 0.5
    seen, middles = np.sqrt(np.histogram(check.y, edges)[0]), (edges[1:] + edges[:-1]) / 2
    made = np.sqrt([np.histogram(each, edges)[0] for each in check.replicated.T])
    bars = ax.bar(middles, seen, 0.85 * np.diff(edges), color="0.75")
    band = ax.vlines(middles, *np.quantile(made, _ENDS, axis=0), color=COLOURS[0])
    legend(ax, {"data": bars, "model, 95%": band})
    ax.xaxis.get_major_locator().set_params(integer=True)
    titled(ax, check.fit.outcome, "square root of frequency")


def _residuals(check: CheckData, ax: Any) -> None:
    count = len(check.y)
    order = np.unique(np.round(special.ndtr(np.linspace(-4.5, 4.5, 600)) * (count - 1))) + 1
    expected = special.ndtri((order - 0.5) / count)
    lower, upper = (special.ndtri(special.betaincinv(order, count + 1 - order, q)) for q in _ENDS)
    band = ax.fill_between(expected, lower, upper, color=COLOURS[0], alpha=0.25, linewidth=0)
    (seen,) = ax.plot(
        expected, np.sort(check.residuals)[order.astype(int) - 1], ".", color="black", ms=3
    )
    legend(ax, {"data": seen, "model, 95%": band})
    titled(ax, "normal quantile", "quantile residual")


def _correlation(check: CheckData, ax: Any) -> None:
    if not (ways := check.neighbours.ways):
        raise ModelError(
            'The model has no field or series. Name the columns: fit.check(space=["X", "Y"]), '
            'or time="week".'
        )
    handles = {}
    for way, colour in zip(ways, COLOURS, strict=False):
        own = check.neighbours.correlogram(way)
        bars = own["distance"], own["correlation"], 1.96 * own["error"]
        handles[way.name] = ax.errorbar(*bars, fmt="o-", color=colour, ms=4, linewidth=0.8)[0]
    ax.axhline(0, color="0.4", linewidth=0.8, linestyle="--")
    legend(ax, handles, 2)
    titled(ax, "distance between neighbours", "correlation of residuals, with 95% bars")


_PANELS = {
    "zeros": _zeros,
    "positives": lambda check, ax: _distribution(check, ax, tail=False),
    "tail": lambda check, ax: _distribution(check, ax, tail=True),
    "rootogram": _rootogram,
    "residuals": _residuals,
    "correlation": _correlation,
}


def checks(check: CheckData, kind: str | None = None, ax: Any = None) -> Any:
    """One of "zeros", "positives", "tail", "rootogram", "residuals" and "correlation"; or four."""
    if kind is not None and kind not in _PANELS:
        raise ModelError(f"There is no check figure {kind!r}. {choices(kind, _PANELS)}")
    body = "rootogram" if check.fit.family.body.discrete else "positives"
    kinds = (
        [kind]
        if kind
        else [body]
        if np.size(ax) == 1 and ax is not None
        else ["zeros", body, "tail", "residuals"]
    )
    ax = axes(ax, 3.6 if kind else 5.8, len(kinds), min(2, len(kinds)))
    for panel, each in zip(np.ravel(ax), kinds, strict=False):
        _PANELS[each](check, panel)
    return ax
