"""What every printed fit says first: its mean beside the data's, and the checks that fail."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twopart.checking.checks import IN_FORMULA, OF_SHAPE, CheckData, check
from twopart.errors import TwopartError, quietly
from twopart.results import EstimateData, Fitted
from twopart.results.averages import as_list
from twopart.tables import combined_levels
from twopart.tables.text import number, percent, with_interval
from twopart.terms import Smooth

_AVERAGED_VALUES = 40_000_000  # rows × draws
_LEAST_DRAWS = 400


def fewer_draws(fit: Fitted) -> Fitted:
    return fit.thinned(max(_LEAST_DRAWS, _AVERAGED_VALUES // fit.n_rows))


def averages_of(fit: Fitted, by: Any, at: Any = None) -> dict[str, EstimateData]:
    """The mean where positive and the proportion are of the pooled rows, so that all agree."""
    mean, zero = fit.average("mean", by, at=at), fit.average("p_zero", by, at=at)
    positive = mean.transformed(lambda values: values / np.maximum(1 - zero.values, 1e-300), "")
    averages = {"mean": mean, "p_zero": zero, "mean_positive": positive}
    if fit.family.body.has_trials and not at:
        codes = combined_levels(fit.rows(extra=as_list(by)), as_list(by))[0]
        totals = np.bincount(codes, fit.weights * fit.observed.trials) / np.bincount(
            codes, fit.weights
        )
        averages["proportion"] = mean.transformed(lambda values: values / totals[:, None], "")
    return averages


def shown_averages(averages: dict[str, EstimateData]) -> dict[str, list[str]]:
    return {
        name: with_interval(each.table, percent if name in ("p_zero", "proportion") else number)
        for name, each in averages.items()
    }


def observed_means(fit: Fitted, by: list[str]) -> np.ndarray:
    """Weighted as the fit's averages are. Censored values have none."""
    codes, y = (
        combined_levels(fit.rows(extra=by), by)[0],
        np.where(fit.observed.censored, np.nan, fit.y),
    )
    return np.bincount(codes, fit.weights * y) / np.bincount(codes, fit.weights)


@dataclass(frozen=True)
class FitFindings:
    overall: dict[str, EstimateData]
    observed_mean: float
    checked: CheckData | None
    answer: str
    warnings: list[str]


def _per_exposure(fit: Fitted, mean: EstimateData, observed: float) -> str:
    if not (name := fit.model.outcome.exposure):
        return ""
    average = np.average(fit.data[name], weights=fit.weights)
    rate = with_interval(mean.transformed(lambda values: values / average, "").table)[0]
    seen = "" if np.isnan(observed) else f", against {number(observed / average)} observed"
    return f" Per unit of {name} that is {rate}{seen}."


def _answer(fit: Fitted, overall: dict[str, EstimateData], observed: float) -> str:
    shown, weighted = shown_averages(overall), "weighted " * bool(fit.model.survey.weights)
    share = f", or {shown['proportion'][0]} of all cases" if "proportion" in shown else ""
    seen = "" if np.isnan(observed) else f"; the {weighted}observed mean is {number(observed)}"
    over = (
        "the population that the rows stand for" if fit.for_population or weighted else "the rows"
    )
    return (
        f"The mean of {fit.outcome} is {shown['mean'][0]}{share}{seen}."
        f"{_per_exposure(fit, overall['mean'], observed)} The chance of a zero is "
        f"{shown['p_zero'][0]}, and where it is positive its mean is {shown['mean_positive'][0]}. "
        f"These are averages over {over}, with 95% intervals."
    )


def _warnings(
    fit: Fitted, mean: EstimateData, observed: float, checked: CheckData | None
) -> list[str]:
    warnings, (middle, lower, upper) = [], mean.table.loc[0, ["estimate", "lower", "upper"]]
    body = fit.family.body
    if observed < lower or observed > upper:
        is_amount = body.scales_with_level and not body.keeps_the_mean
        remedy = " A gamma body keeps the mean, whatever the shape." if is_amount else ""
        warnings.append(
            f"The fitted mean is {percent(abs(middle / observed - 1))} "
            f"{'above' if middle > observed else 'below'} the observed one, which its interval "
            f"leaves out. Do not rely on this model's means.{remedy}"
        )
    failed = (
        checked.table[~checked.table["ok"]]
        if checked
        else pd.DataFrame(columns=["check", "verdict"])
    )
    of_shape = failed["check"].isin(OF_SHAPE) | failed["verdict"].str.endswith(IN_FORMULA)
    # Beyond a limit, and in the shrinkage of group effects, even the mean rests on the form.
    shrunk = any(term.latents() for term in fit.layout.terms if not isinstance(term, Smooth))
    leans = fit.observed.censored.any() or shrunk
    if leans and of_shape.any():
        what = "censoring" if fit.observed.censored.any() else "random effects"
        warnings.append(
            f"With {what}, the mean rests on the {body.name} law's form, which fails a check."
        )
    of_shape &= body.keeps_the_mean and not leans
    if not of_shape.all():
        warnings.append(f"Failed checks: {' '.join(failed['verdict'][~of_shape])}")
    if of_shape.any():
        widened = fit.unwidened() is not fit
        warnings.append(
            f"Failed checks of the {body.name} law's form: {', '.join(failed['check'][of_shape])}. "
            "Quantiles and chances of exceeding rest on that form. Means and effects do not"
            + (", and their intervals allow for it." if widened else ", but their intervals do.")
        )
    return warnings


def fit_findings(fit: Fitted) -> FitFindings:
    with quietly():
        overall, observed = averages_of(fewer_draws(fit), None), float(observed_means(fit, [])[0])
        try:
            checked = check(fit)
        except TwopartError:  # as when a given prior cannot be simulated from
            checked = None
    warnings = _warnings(fit, overall["mean"], observed, checked)
    return FitFindings(overall, observed, checked, _answer(fit, overall, observed), warnings)
