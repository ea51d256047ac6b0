"""Figures by name, for `fit.plot`."""

from collections.abc import Callable
from typing import Any

from twopart.checking.checks import check
from twopart.errors import ModelError, choices
from twopart.plots.curves import curves, zero_against_level
from twopart.plots.estimates import effects, intervals, parameters
from twopart.plots.maps import field, over_time, predictions, times_of, uncertainty
from twopart.plots.predictive import checks
from twopart.plots.sampling import ranks, traces
from twopart.plots.smooths import smooths
from twopart.results import Fitted


def _averages(fit: Fitted, by: Any = None, quantity: Any = "mean", ax: Any = None) -> Any:
    return intervals(fit.average(quantity, by or fit.design.categories[:1]), ax)


def _effects(fit: Fitted, variable: str | None = None, **options: Any) -> Any:
    return effects(fit, variable or next(iter(fit.design.formulas.predictors), ""), **options)


def _check(kind: str | None) -> Callable[..., Any]:
    return lambda fit, by=None, ax=None, **near: checks(check(fit, by, **near), kind, ax)


def _index(fit: Fitted, grid: Any = None, by: Any = None, area: Any = 1, ax: Any = None) -> Any:
    if grid is None:
        raise ModelError('An index is a total over a grid: fit.plot("index", grid, by="year").')
    return over_time(fit.total(grid, by or times_of(fit), area), ax)


KINDS: dict[str, Callable[..., Any]] = {
    "parameters": parameters,
    "intervals": _averages,
    "effects": _effects,
    "curves": curves,
    "smooths": smooths,
    "field": field,
    "map": predictions,
    "uncertainty": uncertainty,
    "index": _index,
    "zero_against_level": zero_against_level,
    "traces": traces,
    "ranks": ranks,
    "check": _check(None),
    "correlation": _check("correlation"),
    **{kind: _check(kind) for kind in ("zeros", "positives", "tail", "rootogram", "residuals")},
}


def figure_named(kind: str, known: dict[str, Callable[..., Any]]) -> Callable[..., Any]:
    for name in (kind, f"{kind}s", str(kind).removesuffix("s")):
        if name in known:
            return known[name]
    raise ModelError(f"There is no figure {kind!r}. {choices(kind, known, 20)}")


def plot_fit(fit: Fitted, kind: str, *arguments: Any, **options: Any) -> Any:
    return figure_named(kind, KINDS)(fit, *arguments, **options)
