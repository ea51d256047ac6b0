"""The figures of an experiment."""

from collections.abc import Callable
from typing import Any

import numpy as np

from twopart.analyses.experiments.modelled import Modelled
from twopart.analyses.experiments.sentences import segment_name
from twopart.plots import checks, densities, traces
from twopart.plots.estimates import interval_rows
from twopart.plots.kinds import figure_named
from twopart.plots.style import axes, titled


def plot_experiment(result: Modelled, kind: str, ax: Any = None) -> Any:
    title = f"{result.ate.title} ({100 * result.ate.interval:g}% interval)"

    def methods() -> Any:
        table = result.comparison[~result.comparison["method"].str.contains("log")]
        names = [result.setup.name(arm) for arm in result.setup.arms[1:]]
        drawn = interval_rows(ax, names, dict(list(table.groupby("method", sort=False))))
        drawn.axvline(0, color="0.4", linewidth=0.8, linestyle="--")
        return titled(drawn, title, "", None if result.why_no_model else result.fit.warning)

    def segments() -> Any:
        table, others = result.segments.table, len(result.ate)
        names = [segment_name(result, k) for k in range(len(table) // others)]
        arms = enumerate(map(result.setup.name, result.setup.arms[1:]))
        drawn = interval_rows(ax, names, {name: table[k::others] for k, name in arms})
        drawn.axvline(0, color="0.4", linewidth=0.8, linestyle="--")
        return titled(drawn, title)

    def pair(estimates: Any, prefix: str, tail: float) -> Any:
        # Several arms have a legend, which needs the whole width.
        panels = axes(ax, 2.8, 2, 2) if len(result.ate) == 1 else axes(ax, 4.8, 2, 1)
        for panel, each in zip(np.ravel(panels), estimates, strict=False):
            titled(
                densities(each, panel, tail=tail), prefix + each.title.removeprefix("model's own ")
            )
        return panels

    figures: dict[str, Callable[..., Any]] = {
        "effects": methods,
        "posterior": lambda: pair((result.ate, result.p_zero_effect), "", 0.002),
        "segments": segments,
        "prior": lambda: pair(result.prior_effects, "prior on the ", 0.1),
        "traces": lambda: traces(result.fit, ax=ax),
        "check": lambda: checks(result.fit.check(), ax=ax),
    }
    return figure_named(kind, figures)()
