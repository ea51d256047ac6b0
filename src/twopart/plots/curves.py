"""Figures of fitted curves: against a covariate, and of one part against another."""

from typing import Any

import numpy as np
import pandas as pd

from twopart.columns.matrices import INTERCEPT
from twopart.errors import LimitError, ModelError, choices
from twopart.plots.style import COLOURS, axes, legend, log_axis, plain, titled
from twopart.results import Fitted
from twopart.results.averages import Averager, as_list
from twopart.results.estimate import row_name, summarise
from twopart.results.quantities import resolve
from twopart.results.row_samples import stand_ins
from twopart.tables import combined_levels, label, ordered_levels
from twopart.terms.names import coefficient_name

_MOST_POINTS = 3000
_AVERAGED_ROWS = 500
_BAND_DRAWS = 400


def _gate(fit: Fitted) -> tuple[str, str]:
    """The quantity that stands for the gate, and its meaning. A family may have no such part."""
    gates = fit.family.named("gate")
    return (gates[0], fit.family.meaning(gates[0])) if gates else ("p_zero", "chance of a zero")


def _scatter(
    ax: Any, x: np.ndarray, y: np.ndarray, censored: np.ndarray, bounded: bool
) -> dict[str, Any]:
    """The data, coloured by the component that gave them."""
    zeros, ones = (y == 0) & ~censored, (y == 1) & ~censored & bounded
    kinds = [
        ("zeros", zeros, COLOURS[4], "o"),
        ("ones", ones, COLOURS[2], "o"),
        (
            "between 0 and 1" if bounded else "positive values",
            ~(zeros | ones | censored),
            "0.45",
            "o",
        ),
        ("censored", censored, COLOURS[3], "D"),
    ]
    size = 14 if len(y) < 500 else 5
    return {
        name: ax.scatter(x[mask], y[mask], size, colour, marker=marker, alpha=0.6, linewidths=0)
        for name, mask, colour, marker in kinds
        if mask.any()
    }


def _curves_by(
    fit: Fitted, variable: str, by: list[str], ax: Any, x: np.ndarray, y: np.ndarray, values: Any
) -> dict[str, Any]:
    """Each group's mean with its band, over the group's own rows and within their span."""
    frame, fewer, handles = fit.rows(extra=by), fit.thinned(_BAND_DRAWS), {}
    codes, groups = combined_levels(frame, by)
    if len(groups) > len(COLOURS):
        raise LimitError(f"{len(groups)} curves cannot be told apart; the limit is {len(COLOURS)}.")
    if variable in by:
        raise ModelError(f"{variable!r} cannot be both the variable and in by=.")
    mean = resolve("mean" if fit.observed.trials is None else "proportion", fit.family)
    for k, (group, colour) in enumerate(zip(groups, COLOURS, strict=False)):
        rows = np.flatnonzero(codes == k)
        shown = rows[:: -(-len(rows) * len(groups) // _MOST_POINTS)]
        some = rows[:: -(-len(rows) // _AVERAGED_ROWS)]
        ax.scatter(x[shown], y[shown], 7, colour, alpha=0.4, linewidths=0)
        averager = Averager(fewer, mean, frame.iloc[some], [], "conditional", fit.weights[some])
        if values is None:
            places = np.linspace(x[rows].min(), x[rows].max(), 60)
            own, style = averager.marginal(variable, places).table, "-"
            ax.fill_between(places, own["lower"], own["upper"], color=colour, alpha=0.2, lw=0)
        else:
            places = np.arange(len(values)) + 0.5 * ((k + 0.5) / len(groups) - 0.5)
            own, style = averager.marginal(variable, values).table, "o"
            ax.vlines(places, own["lower"], own["upper"], color=colour)
        (handles[row_name(group)],) = ax.plot(places, own["estimate"], style, color=colour)
    return handles


def _leave_out_the_largest(ax: Any, y: np.ndarray) -> None:
    top = max(np.quantile(y, 0.995), y[y > 0].min(initial=y.max()))
    ax.set_ylim(-0.03 * top, 1.03 * top)


def curves(
    fit: Fitted, variable: str | None = None, ax: Any = None, draws: int = 60, by: Any = None
) -> Any:
    """Draws of the mean and of the gate against a variable, over the data.

    Other variables are averaged over the fitted rows. With `by`, it shows each group's mean.
    """
    known = fit.design.formulas.predictors
    numeric = [
        name for name in known if name not in fit.design.categories and fit.data[name].nunique() > 2
    ]
    variable = variable or next(iter(numeric or known), None)
    if variable not in known:
        raise ModelError(f"The model has no predictor {variable!r}. {choices(variable, known)}")
    ax, rng = axes(ax, 4.2), np.random.default_rng(0)
    shown = rng.permutation(fit.n_rows)[:_MOST_POINTS]
    if variable in numeric:
        x = fit.data[variable].to_numpy(float)
        places = values = np.linspace(x.min(), x.max(), 60)
    else:
        codes, values = ordered_levels(fit.data[variable])  # type: ignore[assignment]
        x, places = codes + rng.uniform(-0.2, 0.2, len(codes)), np.arange(len(values))
        ax.set_xticks(
            places, [plain(each, 14) for each in values], rotation=90 * (len(values) > 12)
        )
    observed, bounded = fit.observed, fit.family.parts["level"].bounds[1] == 1
    y = observed.y if observed.trials is None else np.minimum(observed.y / observed.trials, 1)
    share = "" if observed.trials is None else f" / {fit.model.outcome.trials}"
    if by := as_list(by):
        legend(ax, _curves_by(fit, variable, by, ax, x, y, None if variable in numeric else values))
        if not bounded:
            _leave_out_the_largest(ax, y)
        return titled(ax, variable, fit.outcome + share, fit.warning)
    handles = _scatter(ax, x[shown], y[shown], observed.censored[shown], bounded)
    fewer, (rows, weights) = fit.thinned(draws), stand_ins(fit, _AVERAGED_ROWS)
    mean = "mean" if observed.trials is None else "proportion"
    lines = {mean: (ax, mean, COLOURS[0])}
    if fit.family.gives_zeros:
        (gate, meaning), side = _gate(fit), ax if bounded else ax.twinx()
        lines[meaning] = side, gate, COLOURS[1]
        if side is not ax:
            _leave_out_the_largest(ax, y)
            side.set_ylim(-0.03, 1.03)
            side.set_ylabel(meaning, color=COLOURS[1])
            side.spines["top"].set_visible(False)
    for name, (panel, quantity, colour) in lines.items():
        averager = Averager(fewer, resolve(quantity, fit.family), rows, [], "conditional", weights)
        drawn = averager.marginal(variable, values).values
        style = "-" if variable in numeric else "_"
        panel.plot(places, drawn, style, color=colour, alpha=0.15, linewidth=0.8, ms=16)
        (handles[name],) = panel.plot(
            places, np.median(drawn, axis=1), style, color=colour, ms=24, mew=2
        )
    legend(ax, handles)
    return titled(ax, variable, fit.outcome + share, fit.warning)


def _coupling_line(fit: Fitted, part: str, source: str, grid: np.ndarray) -> np.ndarray | None:
    """Draws of a part along a grid of another's values, if it depends on nothing else."""
    if part not in fit.layout.parts:
        return None
    matrix, links = fit.layout.parts[part], fit.family.links
    alone = [c.source for c in matrix.couplings] == [source] and matrix.couplings[0].values is None
    if (
        not alone
        or any(term.names != (INTERCEPT,) for term in matrix.terms)
        or matrix.offset is not None
    ):
        return None
    values = fit.sample.flat
    slope = values.get(coefficient_name(part, str(matrix.couplings[0].name)), np.ones(1))
    line = values.get(coefficient_name(part, INTERCEPT), 0.0) + np.outer(
        links[source].apply(grid), slope
    )
    return links[part].inverse(line)


def _name_points(ax: Any, x: np.ndarray, y: np.ndarray, names: pd.Series) -> None:
    """Points that nearly coincide share one label, and labels slant so as not to meet."""
    across = np.log(x) / np.log(2.25 * x.max() / x.min())
    owner = [
        int((np.hypot(across - a, y - b) < 0.03).argmax()) for a, b in zip(across, y, strict=True)
    ]
    for k in set(owner):
        text = plain(", ".join(map(label, names[np.equal(owner, k)])), 30)
        slant = {"rotation": 50, "rotation_mode": "anchor", "fontsize": "small"}
        ax.annotate(text, (x[k], y[k]), xytext=(6, 3), textcoords="offset points", **slant)


def zero_against_level(fit: Fitted, ax: Any = None) -> Any:
    """The gate against the level in a typical group, with the coupling's curve if there is one."""
    if not fit.family.gives_zeros:
        raise ModelError(f"{fit.family.name} has no zeros to plot.")
    (gate, meaning), names = _gate(fit), fit.design.formulas.predictors
    largest = fit.family.parts["level"].bounds[1]
    rows = fit.data.drop_duplicates(names) if names else fit.data[:1]
    rows = rows.iloc[:: -(-len(rows) // 60)]
    level, chance = (fit.predict(rows, part, "typical").table for part in ("level", gate))
    ax, handles = axes(ax, 4.2), {}
    span = (
        level["estimate"].min() / 1.5,
        min(level["estimate"].max() * 1.5, 0.999 * largest),
    )
    chances = np.linspace(0.02, 0.98, 80)
    for part, source, grid in (("level", gate, chances), (gate, "level", np.geomspace(*span, 80))):
        if (line := _coupling_line(fit, part, source, grid)) is not None:
            middle, _, _, lower, upper = summarise(line).T
            fill, xy = (
                (ax.fill_betweenx, (middle, grid))
                if part == "level"
                else (ax.fill_between, (grid, middle))
            )
            handles["95% band"] = fill(grid, lower, upper, color=COLOURS[0], alpha=0.2, linewidth=0)
            (handles["coupling"],) = ax.plot(*xy, color=COLOURS[0])
    if not handles:
        ax.hlines(chance["estimate"], level["lower"], level["upper"], color="0.8", linewidth=0.8)
        ax.vlines(level["estimate"], chance["lower"], chance["upper"], color="0.8", linewidth=0.8)
    (handles[", ".join(names) or "all rows"],) = ax.plot(
        level["estimate"], chance["estimate"], "o", color=COLOURS[1], ms=5
    )
    if len(names) == 1 and len(rows) <= 20:
        _name_points(
            ax, level["estimate"].to_numpy(), chance["estimate"].to_numpy(), rows[names[0]]
        )
    if largest > 1:
        log_axis(ax, "x")
    ax.set_ylim(0, 1)
    legend(ax, handles)
    return titled(ax, f"{fit.outcome}: {fit.family.meaning('level')}", meaning, fit.warning)
