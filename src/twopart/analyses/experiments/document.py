"""The document of an experiment."""

from typing import Any

import pandas as pd

from twopart.analyses.experiments.findings import Findings
from twopart.api import Estimate
from twopart.display.document import Document
from twopart.display.fits import (
    check_section,
    describe_fit,
    key_columns,
    methods_section,
    model_section,
)
from twopart.tables import label
from twopart.tables.text import number, percent, probability, with_interval


def draw(result: Findings, kind: str, ax: Any = None) -> Any:
    """matplotlib is slow to import, and text does not need it."""
    from twopart.analyses.experiments.figures import plot_experiment

    return plot_experiment(result, kind, ax)


def _points(share: float) -> str:
    return number(100 * share, 2)


def _answer(result: Findings, k: int) -> str:
    setup, row = result.setup, result.ate.table.iloc[k]
    verdict = (
        "raises"
        if row["lower"] > 0
        else "lowers"
        if row["upper"] < 0
        else "makes no clear difference to"
    )
    middle, lower, upper = (number(row[key]) for key in ("estimate", "lower", "upper"))
    said = (
        f"Against {setup.name(setup.arms[0])}, {setup.name(setup.arms[k + 1])} {verdict} the mean "
        f"of {setup.outcome}: the effect is {middle} (95% interval {lower} to {upper}), a lift of "
        f"{with_interval(result.lift.table, percent)[k]}. The probability that the effect is "
        f"positive is {probability(result.ate.prob(above=0)[k])}"
    )
    if setup.threshold is not None:
        chance = probability(result.ate.prob(above=setup.threshold)[k])
        said += f", and that it exceeds {setup.threshold:g}, {chance}"
    if (result.fit.y == 0).any():
        change = with_interval(result.p_zero_effect.table, _points)[k]
        said += f". The chance of a zero changes by {change} percentage points"
    return f"{said}."


def _disagreements(result: Findings) -> list[str]:
    return [
        f"For {result.setup.name(arm)}, the model's own effect, {own}, disagrees with the "
        "corrected one. The headline is the corrected effect, which does not depend on the model "
        "being right; treat whatever rests on the model with care."
        for arm, own, differs in zip(
            result.setup.arms[1:],
            with_interval(result.model_ate.table),
            result.disagrees,
            strict=True,
        )
        if differs
    ]


def _beside(first: Estimate, columns: dict[str, list[str]]) -> pd.DataFrame:
    return pd.concat([key_columns(first), pd.DataFrame(columns)], axis=1)


def _tables(document: Document, result: Findings) -> None:
    setup, arms = result.setup, result.arms
    columns = {
        "rows": arms.iloc[:, 1].map("{:,}".format).tolist(),
        "zeros": list(map(percent, arms["share_zero"])),
        "mean": with_interval(arms),
        f"P({setup.best})": list(map(probability, arms["p_best"])),
        "expected loss": list(map(number, arms["expected_loss"])),
    }
    document.table("The arms", _beside(result.means, columns))
    split = {
        "effect": result.ate,
        "more take part": result.participation_effect,
        "each gives more": result.amount_effect,
    }
    columns = {name: with_interval(each.table) for name, each in split.items()}
    document.table("Where the effect comes from", _beside(result.ate, columns))
    table = result.comparison.iloc[:, :2].astype(object).map(label)
    table.insert(2, "effect", with_interval(result.comparison), allow_duplicates=True)
    document.table("The effect by other methods", table)
    if setup.by:
        document.results["segments"] = result.segments.table
        columns = {"effect": with_interval(result.segments.table)}
        document.table(f"The corrected effect by {setup.by}", _beside(result.segments, columns))
    if setup.quantiles:
        effects = {f"{100 * q:g}%": result.quantile_effect(q).table for q in setup.quantiles}
        document.results["quantile_effects"] = effects
        columns = {name: with_interval(each) for name, each in effects.items()}
        document.table(
            "Effects on quantiles; these rest on the model", _beside(result.ate, columns)
        )


def experiment_document(result: Findings, full: bool) -> Document:
    setup, fit = result.setup, result.fit
    document = Document(f"The effect of {setup.treatment} on {setup.outcome}")
    describe_fit(document, fit)
    answer, warnings = (
        [_answer(result, k) for k in range(len(result.ate))],
        [*result.warnings, *_disagreements(result)],
    )
    document.say(*answer, kind="answer")
    document.say(*warnings, kind="warning")
    names = "ate", "lift", "p_zero_effect", "model_ate", "participation_effect", "amount_effect"
    document.results |= {name: getattr(result, name).table for name in names}
    document.results |= {
        "arms": result.arms,
        "comparison": result.comparison,
        "control": setup.arms[0],
    }
    document.results |= {"answer": answer, "warnings": warnings, "notes": result.notes}
    document.results["p_positive"] = result.ate.prob(above=0)
    if setup.threshold is not None:
        document.results["p_above_threshold"] = result.ate.prob(above=setup.threshold)
    document.figure("The posterior of the corrected effects.", lambda: draw(result, "posterior"))
    _tables(document, result)
    document.figure("The effect by each method.", lambda: draw(result, "effects"))
    chosen = ", chosen from the outcome's values" if setup.family_was_chosen else ""
    details = (
        f"Family: {fit.family.name}{chosen}. Covariates: {', '.join(setup.covariates) or 'none'}."
    )
    details += f" Clusters: {setup.cluster}." if setup.cluster else ""
    details += f" Prior on the lift: {setup.lift_prior}." if setup.lift_prior else ""
    document.say(*result.notes, details)
    if not full:
        document.say(f"{fit.diagnostics} Seed {fit.seed}.")
        return document
    if not result.summarised:  # checks need the single outcomes, which stayed in the warehouse
        check_section(document, fit)
        document.say(
            "These checks bear on the model's own effects. The headline does not need them to pass."
        )
    model_section(document, fit)
    document.figure(
        "What the model's priors imply for the effects (the central 80%).",
        lambda: draw(result, "prior"),
    )
    unit = f", with {setup.cluster} as the unit" if setup.cluster else ""
    methods_section(
        document,
        fit,
        after="To guard against a wrong model, within each arm we regressed the outcome on the "
        "model's predictions under every arm, averaged that regression over all rows, and took "
        "differences between arms. Its uncertainty comes from the Bayesian bootstrap, or with "
        f"many units its normal limit, widened for leverage{unit}.",
    )
    return document
