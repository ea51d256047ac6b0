"""The document of any fit, and the sections that other documents share with it."""

from operator import methodcaller
from typing import Any

import pandas as pd

from twopart import limits
from twopart.checking.checks import CheckData, check
from twopart.display.document import Document
from twopart.display.findings import (
    averages_of,
    fewer_draws,
    fit_findings,
    observed_means,
    shown_averages,
)
from twopart.errors import TwopartError, quietly
from twopart.results import EstimateData, Fitted
from twopart.results.averages import HELD_VALUES, as_list
from twopart.results.margins import all_effects, effect_variables
from twopart.results.row_samples import SampledAverages
from twopart.results.summaries import brief
from twopart.tables import combined_levels, label
from twopart.tables.text import number, with_interval
from twopart.terms import Field, Smooth
from twopart.version import __version__

_MOST_EFFECTS = 12
_EFFECT_ROWS = 2000, 20_000  # at every draw, and at one
_MOST_LEVELS = 40
_HEADINGS = {"p_zero": "chance of a zero", "mean_positive": "mean where positive"}
_SPELLINGS = {"negbin": "negative bin", "betabin": "beta-bin", "tweedie": "Tweedie"}
_SAMPLERS = {
    "nuts": "the No-U-Turn sampler",
    "gibbs": "Metropolis-within-Gibbs sampling",
    "hamiltonian": "Hamiltonian Monte Carlo",
    "independence": "independence Metropolis–Hastings",
}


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


def check_section(document: Document, fit: Fitted, checked: CheckData | None = None) -> None:
    checked = checked or check(fit)
    document.heading("Checks")
    document.say(checked.conclusion, kind="paragraph" if checked.ok else "warning")
    document.table(
        "Predictive checks", checked.table.drop(columns="ok").rename(columns={"p_value": "p"})
    )
    document.figure(
        "The data beside data simulated from the fitted model.", plotted("checks", checked)
    )
    if checked.neighbours.ways:
        caption = "Correlation left among the residuals of neighbouring rows."
        document.figure(caption, plotted("checks", checked, "correlation"))
    document.say(str(fit.diagnostics))
    document.figure("Traces of the parameters that mixed most slowly.", plotted("traces", fit))


def methods_section(document: Document, fit: Fitted, after: str = "") -> None:
    assert fit.record
    checked, family, texts = fit.diagnostics, fit.family, fit.model.formulas.texts
    name = family.name.replace("_", " ")
    for word, spelled in _SPELLINGS.items():
        name = name.replace(word, spelled)
    if censored := round(fit.frequencies[fit.observed.censored].sum()):
        after = f"{censored:,} censored values each counted as the chance of its interval. {after}"
    if fit.model.survey.weights:
        after = f"Survey weights entered the likelihood scaled to a mean of 1. {after}"
    if fit.unwidened() is not fit:
        widened = "Draws were widened wherever a sandwich estimate exceeded their covariance."
        after = f"{widened} {after}"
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
        f"We fitted a Bayesian {name} model to {outcome} ({round(fit.frequencies.sum()):,} "
        f"observations) with twopart {__version__}. In it, {parts}. Priors were "
        f"{priors}. We kept {fit.shape[1]:,} draws from each of {fit.shape[0]} chains of "
        f"{samplers} (largest R-hat {checked.max_rhat:.3f}, smallest bulk effective sample size "
        f"{checked.min_ess:,.0f}, {checked.divergences} divergent transitions). Every quantity was "
        f"computed draw by draw, and is reported as its posterior median with an equal-tailed 95% "
        f"interval. {after}".strip(),
        f"twopart {__version__}, seed {fit.seed}.",
    )


def _effects_table(document: Document, effects: EstimateData) -> None:
    caption = effects.title[:1].upper() + effects.title[1:]
    document.table(caption, key_columns(effects).assign(effect=with_interval(effects.table)))
    document.say(*effects.notes)
    document.results["effects"] = effects.table


def _effects_section(document: Document, fit: Fitted) -> None:
    """A report's effects on the mean, from a sample of many rows; and a few curves."""
    fewer, categories = fit.thinned(1000), fit.design.categories
    averages = SampledAverages(fewer, *_EFFECT_ROWS)

    def effect(name: str) -> EstimateData:
        if fit.for_population:  # every sampling unit is needed
            return fewer.effect(name)
        return averages.estimate("mean", methodcaller("effect", name))

    names = effect_variables(fit)[:_MOST_EFFECTS]
    names = [n for n in names if n not in categories or fit.data[n].nunique() <= _MOST_LEVELS]
    try:
        with quietly():
            found = all_effects(effect, names, "difference")
    except TwopartError as error:
        document.say(str(error) if names else None)
        return
    if "effects" not in document.results:
        title = f"average effect on the mean of {fit.outcome}"
        _effects_table(document, fewer.estimate(found.keys, found.values, title, (), found.notes))
    for name in found.keys["variable"].unique()[:3]:
        caption = f"Posterior draws against {name}, over the data."
        document.figure(caption, plotted("curves", fit, name))


def terms_section(document: Document, fit: Fitted) -> None:
    """Figures of the smooths and the fields, as far as they can be read."""
    for term in fit.layout.terms:
        if isinstance(term, Smooth) and len(term.bends) <= limits.PANELS:
            name, meaning = f"{term.parts[0]}|{term.text}", fit.family.meaning(term.parts[0])
            caption = f"The {meaning} along {term.text}, with the other terms at their average."
            document.figure(caption, plotted("smooths", fit, name))
        elif isinstance(term, Field) and len(term.law.times) <= limits.PANELS:
            caption = f"The posterior mean of {term.name}."
            document.figure(caption, plotted("field", fit, term.name))


def _grouped_section(document: Document, fit: Fitted, by: list[str], at: Any) -> None:
    groups = len(combined_levels(fit.rows(extra=by), by)[1])
    grouped = averages_of(fit.thinned(max(200, HELD_VALUES // groups)), by, at)
    document.results["by" if by else "at"] = {name: each.table for name, each in grouped.items()}
    columns = {_HEADINGS.get(name, name): own for name, own in shown_averages(grouped).items()}
    if not at and not fit.observed.censored.any():
        columns = {"observed mean": list(map(number, observed_means(fit, by)))} | columns
    table = pd.concat([key_columns(grouped["mean"]), pd.DataFrame(columns)], axis=1)
    if by and len(table) <= 60:
        document.figure(f"The mean by {', '.join(by)}.", plotted("intervals", grouped["mean"]))
    held = ", ".join(
        f"{name} = {', '.join(map(label, as_list(own)))}" for name, own in (at or {}).items()
    )
    said = [f"by {', '.join(by)}, each averaged over its own rows"] * bool(by) + [
        f"at {held}"
    ] * bool(at)
    caption = "; ".join(said)
    document.table(caption[0].upper() + caption[1:], table)


def fit_document(
    fit: Fitted, by: Any = None, full: bool = False, effects: str | None = None, at: Any = None
) -> Document:
    """`effects` is the scale of a table of all effects, which like `by` is taken `at` those."""
    document, by = Document(f"Two-part model of {fit.outcome}"), as_list(by)
    describe_fit(document, fit)
    found = fit_findings(fit)
    document.say(found.answer, kind="answer")
    document.say(*found.warnings, kind="warning")
    document.say(*fit.notes)
    document.results |= {
        "notes": fit.notes,
        "warnings": found.warnings,
        "overall": {name: each.table for name, each in found.overall.items()},
        "observed_mean": found.observed_mean,
        "checks": found.checked and found.checked.table,
    }
    if by or at:
        _grouped_section(document, fewer_draws(fit), by, at)
    if effects:
        _effects_table(document, fewer_draws(fit).effects(scale=effects, at=at))
    if full:
        _effects_section(document, fit)
        terms_section(document, fit)
        check_section(document, fit, found.checked)
    model_section(document, fit)
    if full:
        methods_section(document, fit)
    else:
        document.say(f"{fit.diagnostics} Seed {fit.seed}.")
    return document
