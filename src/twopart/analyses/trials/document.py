"""The document of a trial."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from twopart import limits
from twopart.analyses.trials import sentences
from twopart.analyses.trials.design import counted
from twopart.analyses.trials.findings import Findings, Wording
from twopart.analyses.trials.verdicts import Checked
from twopart.api import Estimate
from twopart.display.document import Document
from twopart.display.fits import describe_fit, model_section, plotted
from twopart.tables.text import number, percent, probability, with_interval

_MOST_FIGURE_ROWS = 120
_MOST_LETTERS = 30  # in one cell; longer groups are of use only to a program


def draw(
    trial: Findings, kind: str, ax: Any = None, wording: Wording | None = None, **more: Any
) -> Any:
    """matplotlib is slow to import, and text does not need it."""
    from twopart.analyses.trials.figures import plot_trial

    return plot_trial(trial, kind, ax, wording or trial.wording, **more)


def _table(trial: Findings, keys: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """The keys in the user's words, and then the columns."""
    named = keys.astype(object).map(trial.wording.of).rename(columns=trial.wording.of)
    rest = pd.DataFrame({name: np.asarray(values, object) for name, values in columns.items()})
    return pd.concat([named.reset_index(drop=True), rest], axis=1)


def _ranked_table(trial: Findings, columns: Mapping[str, Any]) -> pd.DataFrame:
    """A row for each treatment, the best first."""
    return _table(trial, trial.design.treatments, columns).iloc[trial.best_first]


def _data_section(document: Document, trial: Findings) -> None:
    document.heading("The data")
    if trial.fit.observed.censored.any():
        document.say(
            "Wherever data are shown, a censored value stands at the middle of its interval."
        )
    for key, by in (("treatment", trial.design.columns.factors), ("block", trial.block)):
        if not by:
            continue
        document.results[f"data_by_{key}"] = table = trial.data_summary(by)
        shown = table.astype(object).where(table.notna(), "-")
        first, *rest = table.columns
        shown.columns = [first, *(name.replace("_positive", " (no zeros)") for name in rest)]
        caption = f"{trial.outcome} by {', '.join(by)}, with and without zeros"
        document.table(caption + ("; each row counts the same" * ("rows" in table)), shown)


def _treatment_section(document: Document, trial: Findings) -> None:
    ranks, observed = trial.ranks, trial.observed().to_numpy()
    columns: dict[str, Any] = {
        "rank": ranks["rank"],
        "observed": list(map(number, observed)),
        f"overall {trial.quantity}": with_interval(ranks),
    }
    overall = ranks.assign(observed=observed)
    if trial.models.measure.trials:
        shares = trial.shares.table.assign(observed=trial.observed_shares())
        document.results["proportion"] = shares
        columns["observed share"] = list(map(percent, shares["observed"]))
        columns["share"] = with_interval(shares, percent)
    if len(ranks) <= limits.LETTER_ROWS:
        if trial.letters["letters"].str.len().max() <= _MOST_LETTERS:
            columns["letters"] = trial.letters["letters"]
        overall = overall.assign(letters=trial.letters["letters"])
    columns[f"P({trial.best})"] = list(map(probability, ranks["p_best"]))
    document.results["overall"] = overall

    document.heading("Treatments")
    if len(ranks) <= _MOST_FIGURE_ROWS:
        caption = f"The overall {trial.quantity} of each treatment, zeros included, over its plots."
        document.figure(caption, lambda: draw(trial, "means"))
    where = "in its own blocks" if trial.own_blocks else "over all the blocks"
    where += "" if trial.own_blocks or trial.reach.everywhere else " of the trials that it was in"
    caption = f"{trial.wording.with_unit(trial.outcome)}, for each treatment {where}: "
    caption += "posterior median (95% interval)"
    totals = trial.fit.observed.trials
    if totals is not None and np.ptp(totals) and not trial.own_blocks:
        caption += ". Totals differ among rows, and each mean is for the same totals"
    if "letters" in columns:
        caption += ". Treatments that share no letter clearly differ, allowing for all the pairs"
    document.table(caption, _ranked_table(trial, columns))


def _zero_section(document: Document, trial: Findings) -> None:
    treatment, level, counted_rows = trial.design.treatment, trial.level.table, trial.weights > 0
    zeros = np.bincount(treatment, counted_rows & (trial.y == 0))
    rows = np.bincount(treatment[counted_rows])
    document.results |= {"level": level, "p_zero": trial.p_zero.table.assign(observed=zeros / rows)}
    if not zeros.any():
        return
    columns = {
        "zeros": [f"{own:,.0f} of {count:,}" for own, count in zip(zeros, rows, strict=True)],
        "chance of a zero": with_interval(trial.p_zero.table, percent),
    }
    if trial.structure is not None:  # the paper reports both parts
        median = trial.fit.family.parts["level"].meaning == "median"
        columns[f"{'median' if median else 'mean'} where positive"] = with_interval(level)
    document.table("Zeros: posterior median (95% interval)", _ranked_table(trial, columns))


def _control_section(document: Document, trial: Findings) -> None:
    if trial.reduction is None:
        return
    table = trial.reduction.table.assign(p_below_control=trial.below_control)
    document.results["reduction"] = table
    columns = {
        "reduction": with_interval(table, percent),
        "P(below the control)": list(map(probability, trial.below_control)),
    }
    undefined = table["estimate"].isna().any()
    note = (
        "undefined where the control's can be 0" if undefined else "a negative one is an increase"
    )
    caption = f"Reduction in the {trial.quantity} against {trial.wording.of(trial.control)}; {note}"
    shown = _table(trial, trial.reduction.keys.drop(columns="versus"), columns)
    document.table(caption, shown.iloc[np.argsort(-table["estimate"].to_numpy(), kind="stable")])


def _factorial_section(document: Document, trial: Findings) -> None:
    factorial, words = trial.factorial, trial.wording
    if len(factorial.crossed) < 2:
        return
    document.heading("Main effects and interactions")
    outside = np.delete(sentences.treatment_names(trial), factorial.cells.ravel()).tolist()
    document.say(
        f"These need every combination of levels, so they leave out {sentences.joined(outside)}."
        if outside
        else None
    )
    document.results |= {"main_effects": {}, "interactions": []}
    for pair in combinations(factorial.crossed, 2):
        verdict = sentences.interaction_verdict(trial, *pair)
        document.say(verdict)
        document.results["interactions"].append(
            {"factors": pair, "verdict": verdict, "ratios": trial.interaction(*pair).table}
        )
        caption = f"The {trial.quantity} by {words.of(pair[0])} and {words.of(pair[1])}."
        document.figure(caption, lambda pair=pair: draw(trial, "interaction", factors=pair))  # type: ignore[misc]
    for factor in factorial.crossed:
        effect = trial.main_effect(factor)
        observed = trial.observed_margin(factor)
        table = effect.letters(best=trial.best).assign(observed=observed)
        document.results["main_effects"][factor] = table
        columns = {
            "observed": list(map(number, observed)),
            trial.quantity: with_interval(table),
            "letters": table["letters"],
        }
        caption = f"{words.of(factor)}, averaged evenly over the other factors"
        document.table(caption, _table(trial, effect.keys, columns))


def _split_section(
    document: Document, trial: Findings, estimate: Estimate, by: list[str], kind: str
) -> None:
    """The treatments at each site, or on each date."""
    observed = trial.observed_beside(estimate)
    document.results["by_site" if kind == "sites" else "by_time"] = estimate.table.assign(
        observed=observed
    )
    names = " and ".join(map(trial.wording.of, by))
    document.heading(f"By {names}")
    if len(estimate) <= (_MOST_FIGURE_ROWS if kind == "sites" else 10 * _MOST_FIGURE_ROWS):
        document.figure(f"The {trial.quantity} by {names}.", lambda: draw(trial, kind))
    columns = {
        "observed": ["-" if np.isnan(each) else number(each) for each in observed],
        trial.quantity: with_interval(estimate.table),
    }
    document.table("Posterior median (95% interval)", _table(trial, estimate.keys, columns))


def _results(document: Document, trial: Findings) -> None:
    _treatment_section(document, trial)
    _zero_section(document, trial)
    _control_section(document, trial)
    _factorial_section(document, trial)
    own = trial.design.columns
    if trial.by_site is not None:
        _split_section(document, trial, trial.by_site, own.site, "sites")
    if trial.by_time is not None:
        _split_section(document, trial, trial.by_time, [str(own.time)], "time")


def _other_answers(document: Document, trial: Findings) -> None:
    columns = {
        "observed": list(map(number, trial.observed())),
        "reported": with_interval(trial.overall.table),
    }
    answers = {name: trial.aside(trial.quantity, fit) for name, fit in trial.other_fits.items()}
    for name, estimate in answers.items():
        heading = name.partition(" (")[0] + (" (unreliable)" if estimate.warning else "")
        columns[heading] = with_interval(estimate.table)
    document.results["other_models"] = {name: each.table for name, each in answers.items()}
    family = trial.models.paper_family(trial.quantity)
    caption = f"The {trial.quantity} beside those of the paper's models, as {family}"
    document.table(caption, _ranked_table(trial, columns))


def _model_choice(document: Document, trial: Checked, full: bool) -> None:
    document.heading("Choice of model")
    document.say(trial.choice)
    if full or trial.comparison is not None:
        _other_answers(document, trial)
    if trial.comparison is None:
        return
    document.results["comparison"] = table = trial.comparison.reset_index()
    gaps = table[["elpd_diff", "se_diff"]].to_numpy()
    shown = {
        "model": table["model"],
        "elpd": table["elpd"].map("{:,.1f}".format),
        "behind the best": [f"{gap:,.1f} ± {number(error, 2)}" for gap, error in gaps],
        "clearly worse": table["clearly_worse"],
        "converged": table["converged"],
    }
    document.table("Leave-one-out predictive score; higher is better", pd.DataFrame(shown))


def _check_section(document: Document, trial: Checked) -> None:
    document.heading("Checks")
    table = trial.checks.drop(columns="ok").rename(columns={"p_value": "p"})
    document.table("The model against the data", table.astype(object).where(table.notna(), "-"))
    caption = "The data beside data simulated from the fitted model."
    document.figure(caption, plotted("checks", trial.predictive_check))
    if trial.structure is not None:
        caption = "The chance of a zero against the level, in a typical block."
        document.figure(caption, plotted("zero_against_level", trial.fit))
    document.say(str(trial.fit.diagnostics))
    document.figure(
        "Traces of the parameters that mixed most slowly.", plotted("traces", trial.fit)
    )


def _heading(trial: Findings) -> str:
    factors = trial.wording.crossed(trial.design.columns.factors)
    zeros = counted(int((trial.y == 0).sum()), "zero")
    if trial.design.n_plots < len(trial.y):
        zeros += f" in {len(trial.y):,} rows"
    plots = counted(trial.design.n_plots, "plot")
    return f"{trial.wording.of(trial.outcome)} by {factors}: {plots}, {zeros}"


def trial_document(trial: Checked, full: bool) -> Document:
    """A report leads with the answer; the terminal opens with the data and ends with the answer."""
    fit, answer, design = trial.fit, sentences.answer(trial), f"Design: {trial.design.describe()}"
    document = Document(trial.wording.title or _heading(trial))
    describe_fit(document, fit)
    document.results |= {
        "outcome": trial.outcome,
        "model": trial.structure,
        "quantity": trial.quantity,
        "answer": answer,
        "warnings": trial.warnings,
        "checks": trial.checks,
        "design": trial.design.summary() | {"description": trial.design.describe()},
        "choice": trial.choice,
        "notes": trial.notes,
    }
    if not full:
        document.say(design)
        _data_section(document, trial)
        _model_choice(document, trial, full)
        _results(document, trial)
        document.say(*answer, *trial.warnings, *trial.notes, f"{fit.diagnostics} Seed {fit.seed}.")
        return document
    document.say(*answer, kind="answer")
    document.say(*trial.warnings, kind="warning")
    document.say(design, *trial.notes)
    _results(document, trial)
    _data_section(document, trial)
    _model_choice(document, trial, full)
    _check_section(document, trial)
    model_section(document, fit)
    document.heading("Methods")
    document.say(*sentences.methods(trial))
    return document


def joined_document(trials: Mapping[str, Checked], notes: tuple[str, ...], full: bool) -> Document:
    """Each outcome's document in turn. A report leads with all the answers."""
    first = next(iter(trials.values()))
    factors = first.wording.crossed(first.design.columns.factors)
    document = Document(first.wording.title or f"{counted(len(trials), 'outcome')} by {factors}")
    document.inputs, document.results = first.fit.inputs, {"outcomes": {}, "notes": notes}
    document.say(*notes, kind="warning")
    for trial in trials.values() if full else ():
        document.say(" ".join(sentences.answer(trial)), kind="answer")
        document.say(trial.fit.warning, *trial.warnings, kind="warning")
    for name, trial in trials.items():
        own = trial_document(trial, full)
        document.say(_heading(trial), kind="chapter")
        document.blocks += own.blocks
        document.results["outcomes"][name] = own.results
    return document
