"""Figures by name, for `fit.plot` and `experiment.plot`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from twopart.errors import ModelError, choices
from twopart.plots.curves import curves, zero_against_level
from twopart.plots.estimates import densities, effects, interval_rows, intervals, parameters
from twopart.plots.predictive import checks
from twopart.plots.sampling import ranks, traces
from twopart.plots.style import axes, titled
from twopart.results import Fit


def _averages(fit: Fit, by: Any = None, quantity: Any = "mean", ax: Any = None) -> Any:
    return intervals(fit.average(quantity, by or fit.design.categories[:1]), ax)


def _effects(fit: Fit, variable: str | None = None, **options: Any) -> Any:
    return effects(fit, variable or next(iter(fit.design.formulas.predictors), ""), **options)


def _check(kind: str | None) -> Callable[..., Any]:
    return lambda fit, by=None, ax=None: checks(fit.check(by), kind, ax)


KINDS: dict[str, Callable[..., Any]] = {
    "parameters": parameters,
    "intervals": _averages,
    "effects": _effects,
    "curves": curves,
    "zero_against_level": zero_against_level,
    "traces": traces,
    "ranks": ranks,
    "check": _check(None),
    **{kind: _check(kind) for kind in ("zeros", "positives", "tail", "rootogram", "residuals")},
}


def _named(kind: str, known: dict[str, Callable[..., Any]]) -> Callable[..., Any]:
    for name in (kind, f"{kind}s", str(kind).removesuffix("s")):
        if name in known:
            return known[name]
    raise ModelError(f"There is no figure {kind!r}. {choices(kind, known, 20)}")


def plot_fit(fit: Fit, kind: str, *arguments: Any, **options: Any) -> Any:
    return _named(kind, KINDS)(fit, *arguments, **options)


def plot_experiment(result: Any, kind: str, ax: Any = None) -> Any:
    def methods() -> Any:
        table = result.comparison[~result.comparison["method"].str.contains("log")]
        names = [result.setup.name(arm) for arm in result.setup.arms[1:]]
        drawn = interval_rows(ax, names, dict(list(table.groupby("method", sort=False))))
        drawn.axvline(0, color="0.4", linewidth=0.8, linestyle="--")
        return titled(drawn, f"{result.ate.title} (95% interval)", "", result.fit.warning)

    def pair(estimates: Any, prefix: str, tail: float) -> Any:
        panels = axes(ax, 2.8, 2, 2)
        for panel, each in zip(np.ravel(panels), estimates, strict=False):
            titled(
                densities(each, panel, tail=tail), prefix + each.title.removeprefix("model's own ")
            )
        return panels

    figures: dict[str, Callable[..., Any]] = {
        "effects": methods,
        "posterior": lambda: pair((result.ate, result.p_zero_effect), "", 0.002),
        "prior": lambda: pair(result.prior_effects, "prior on the ", 0.1),
        "traces": lambda: traces(result.fit, ax=ax),
        "check": lambda: checks(result.fit.check(), ax=ax),
    }
    return _named(kind, figures)()
