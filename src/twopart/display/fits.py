"""The document of any fit, and the sections that other documents share with it."""

from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd

from twopart.checking.checks import check
from twopart.display.document import Document
from twopart.errors import TwopartError, quietly
from twopart.results import EstimateData, Fitted
from twopart.results.averages import HELD_VALUES, as_list
from twopart.results.row_samples import SampledAverages
from twopart.results.summaries import brief
from twopart.tables import combined_levels, label
from twopart.tables.text import number, percent, with_interval
from twopart.version import __version__

_MOST_EFFECTS = 12
_EFFECT_ROWS = 2000, 20_000  # at every draw, and at one
_MOST_LEVELS = 40
_SPELLINGS = {"negbin": "negative bin", "betabin": "beta-bin", "tweedie": "Tweedie"}
_SAMPLERS = {"nuts": "the No-U-Turn sampler", "independence": "independence Metropolis–Hastings"}


def plotted(name: str, *arguments: Any, **options: Any) -> Any:
    """A figure to be drawn later: matplotlib is slow to import, and text does not need it."""

    def draw() -> Any:
        from twopart import plots

        return getattr(plots, name)(*arguments, **options)

    return draw


def key_columns(estimate: EstimateData) -> pd.DataFrame:
    return estimate.keys.astype(object).map(label)


def describe_fit(document: Document, fit: Fitted) -> None:
    """Puts the fit into the JSON, and its warning, if any, at the top."""
    checked, document.inputs = fit.diagnostics, fit.inputs
    document.say(fit.warning, kind="warning")
    document.results |= {
        "family": fit.family.name,
        "outcome": fit.outcome,
        "formulas": fit.model.formulas.texts,
        "n_rows": fit.n_rows,
        "seed": fit.seed,
        "parameters": fit.summary().reset_index(),
        "priors": fit.priors,
        "diagnostics": {
            key: getattr(checked, key)
            for key in ("ok", "divergences", "min_ess", "max_rhat", "messages")
        },
    }


def model_section(document: Document, fit: Fitted) -> None:
    document.heading("Model and priors")
    outcome = fit.model.outcome.describe()
    parts = pd.DataFrame(fit.model.describe_parts(), columns=["part", "link", "formula"])
    document.table(
        f"A {fit.family.name} model of {outcome}, fitted to {fit.n_rows:,} rows",
        parts,
    )
    document.table("Parameters: posterior median and 95% interval", brief(fit.summary()))
    document.table("Priors", fit.prior_table())


def check_section(document: Document, fit: Fitted) -> None:
    checked = check(fit)
    document.heading("Checks")
    document.say(checked.conclusion, kind="paragraph" if checked.ok else "warning")
    document.table(
        "Predictive checks", checked.table.drop(columns="ok").rename(columns={"p_value": "p"})
    )
    document.figure(
        "The data beside data simulated from the fitted model.", plotted("checks", checked)
    )
    document.say(str(fit.diagnostics))
    document.figure("Traces of the parameters that mixed most slowly.", plotted("traces", fit))


def methods_section(document: Document, fit: Fitted, after: str = "") -> None:
    assert fit.record
    checked, family, texts = fit.diagnostics, fit.family, fit.model.formulas.texts
    name = family.name.replace("_", " ")
    for word, spelled in _SPELLINGS.items():
        name = name.replace(word, spelled)
    if censored := round(fit.weights[fit.observed.censored].sum()):
        after = f"{censored:,} censored values each counted as the chance of its interval. {after}"
    parts = "; ".join(
        f"the {family.meaning(part)} had the {link.name} link and the terms {texts[part]}"
        if texts.get(part, "1") != "1"
        else f"the {family.meaning(part)} was constant"
        for part, link in family.links.items()
    )
    priors = (
        "as listed above" if fit.model.priors else "weakly informative and scaled from the data"
    )
    outcome = fit.model.outcome.describe()
    samplers = " and ".join(_SAMPLERS[name] for name in sorted(set(fit.record.methods)))
    document.heading("Methods")
    document.say(
        f"We fitted a Bayesian {name} model to {outcome} ({round(fit.weights.sum()):,} "
        f"observations) with twopart {__version__}. In it, {parts}. Priors were "
        f"{priors}. We kept {fit.shape[1]:,} draws from each of {fit.shape[0]} chains of "
        f"{samplers} (largest R-hat {checked.max_rhat:.3f}, smallest bulk effective sample size "
        f"{checked.min_ess:,.0f}, {checked.divergences} divergent transitions). Every quantity was "
        f"computed draw by draw, and is reported as its posterior median with an equal-tailed 95% "
        f"interval. {after}".strip(),
        f"twopart {__version__}, seed {fit.seed}.",
    )


def _effects_section(document: Document, fit: Fitted) -> None:
    """Each predictor's effect on the mean, or the reason that it has none; and a few curves."""
    averages, tables, reasons = SampledAverages(fit.thinned(1000), *_EFFECT_ROWS), {}, []
    for name in fit.design.formulas.predictors[:_MOST_EFFECTS]:
        if name in fit.design.categories and fit.data[name].nunique() > _MOST_LEVELS:
            continue
        try:
            with quietly():
                effect = averages.estimate("mean", methodcaller("effect", name))
        except TwopartError as error:
            reasons.append(f"No effect is given for {name}. {error}")
            continue
        keys = key_columns(effect)
        changes = keys.iloc[:, 0] + " against " + keys["versus"] if "versus" in keys else "per unit"
        columns = {"predictor": name, "change": changes, "effect": with_interval(effect.table)}
        tables[name] = pd.DataFrame(columns)
        reasons += effect.notes
    if tables:
        caption = f"Effects on the mean of {fit.outcome}, averaged over the rows"
        document.table(caption, pd.concat(tables.values()))
    document.say(*dict.fromkeys(reasons))
    for name in list(tables)[:3]:
        caption = f"Posterior draws against {name}, over the data."
        document.figure(caption, plotted("curves", fit, name))


def _averages(fit: Fitted, by: Any) -> dict[str, EstimateData]:
    """The mean where positive and the proportion are of the pooled rows, so that all agree."""
    mean, zero = fit.average("mean", by), fit.average("p_zero", by)
    positive = mean.transformed(lambda values: values / np.maximum(1 - zero.values, 1e-300), "")
    averages = {"mean": mean, "p_zero": zero, "mean_positive": positive}
    if fit.family.body.has_trials:
        codes = combined_levels(fit.rows(extra=as_list(by)), as_list(by))[0]
        totals = np.bincount(codes, fit.weights * fit.observed.trials) / np.bincount(
            codes, fit.weights
        )
        averages["proportion"] = mean.transformed(lambda values: values / totals[:, None], "")
    return averages


def _shown(averages: dict[str, EstimateData]) -> dict[str, list[str]]:
    return {
        name: with_interval(each.table, percent if name in ("p_zero", "proportion") else number)
        for name, each in averages.items()
    }


def fit_document(fit: Fitted, by: Any = None, full: bool = False) -> Document:
    document, by = Document(f"Two-part model of {fit.outcome}"), as_list(by)
    describe_fit(document, fit)
    fewer = fit.thinned(max(400, 40_000_000 // fit.n_rows))
    names = {"mean": "mean", "p_zero": "chance of a zero", "mean_positive": "mean where positive"}
    overall = _averages(fewer, None)
    shown = _shown(overall)
    share = f", or {shown['proportion'][0]} of all cases" if "proportion" in shown else ""
    document.say(
        f"The mean of {fit.outcome} is {shown['mean'][0]}{share}. The chance of a zero is "
        f"{shown['p_zero'][0]}, and where it is positive its mean is {shown['mean_positive'][0]}. "
        "These are averages over the rows, with 95% intervals.",
        kind="answer",
    )
    document.say(*fit.notes)
    document.results |= {
        "notes": fit.notes,
        "overall": {q: each.table for q, each in overall.items()},
    }
    if by:
        groups = len(combined_levels(fit.rows(extra=by), by)[1])
        grouped = _averages(fewer.thinned(max(200, HELD_VALUES // groups)), by)
        document.results["by"] = {quantity: each.table for quantity, each in grouped.items()}
        table = key_columns(grouped["mean"]).assign(
            **{names.get(name, name): column for name, column in _shown(grouped).items()}
        )
        if len(table) <= 60:
            document.figure(f"The mean by {', '.join(by)}.", plotted("intervals", grouped["mean"]))
        document.table(f"By {', '.join(by)}, each averaged over its own rows", table)
    if full:
        _effects_section(document, fit)
        check_section(document, fit)
    model_section(document, fit)
    if full:
        methods_section(document, fit)
    else:
        document.say(f"{fit.diagnostics} Seed {fit.seed}.")
    return document
