"""The document of a trial."""

import numpy as np
import pandas as pd

from twopart.analyses.trials.findings import Findings
from twopart.display.document import Document
from twopart.display.fits import (
    check_section,
    describe_fit,
    key_columns,
    methods_section,
    model_section,
    plotted,
)
from twopart.tables import label
from twopart.tables.text import number, percent, probability, with_interval


def _answer(trial: Findings) -> list[str]:
    ranks, outcome = trial.ranks, trial.fit.outcome
    names, first = key_columns(trial.overall).iloc[:, 0], np.flatnonzero(ranks["rank"] == 1)
    top = first[0]
    said = f"The {trial.best} {trial.quantity} of {outcome} is with {trial.treatment} "
    said += f"{', '.join(names[first])}: {with_interval(ranks)[top]}."
    if len(first) == 1:
        chance = probability(ranks["p_best"][top])
        said += f" The probability that it is truly the {trial.best} is {chance}"
        rivals = ranks["p_best"].drop(top).nlargest(3)
        rivals = [f"{names[k]} ({probability(p)})" for k, p in rivals.items() if p > 0.1]
        said += f"; it could also be {' or '.join(rivals)}." if rivals else "."
    if trial.reduction is None:
        return [said]
    others, clauses = key_columns(trial.reduction).iloc[:, 0], []
    for side, sure in (
        ("lower", trial.below_control > 0.975),
        ("higher", trial.above_control > 0.975),
    ):
        if sure.any():
            clauses.append(f"clearly {side} with {', '.join(others[sure])}")
    verdict = f"{outcome} is {' and '.join(clauses)}" if clauses else "no treatment clearly differs"
    return [
        said,
        f"Against the control, {label(trial.control)}, {verdict} (97.5% probability or more).",
    ]


def _data_section(document: Document, trial: Findings) -> None:
    document.heading("The data")
    if trial.fit.observed.censored.any():
        document.say("In these tables a censored value stands at the middle of its interval.")
    for key, by in (("treatment", [trial.treatment]), ("block", trial.block)):
        document.results[f"data_by_{key}"] = table = trial.data_summary(by)
        shown = table.astype(object).where(table.notna(), "-")
        shown.columns = [
            table.columns[0],
            *(n.replace("_positive", " (no zeros)") for n in table.columns[1:]),
        ]
        document.table(f"{trial.fit.outcome} by {', '.join(by)}, with and without zeros", shown)


def _treatment_section(document: Document, trial: Findings) -> None:
    ranks, keys = trial.ranks, key_columns(trial.overall)
    order = np.argsort(ranks["rank"].to_numpy(), kind="stable")
    where = "in its own blocks" if trial.own_blocks else "over all the blocks"
    level = f"{trial.level.title.split()[0]} where positive"
    columns = {
        "chance of a zero": with_interval(trial.p_zero.table, percent),
        level: with_interval(trial.level.table),
        f"overall {trial.quantity}": with_interval(ranks),
        "rank": ranks["rank"].to_numpy(),
        f"P({trial.best})": list(map(probability, ranks["p_best"])),
    }
    table = pd.concat([keys, pd.DataFrame(columns)], axis=1)
    document.heading("Treatments")
    document.figure(
        f"The overall {trial.quantity} of each treatment, zeros included.",
        plotted("intervals", trial.overall),
    )
    document.table(f"Each treatment {where}: posterior median (95% interval)", table.iloc[order])
    document.results |= {"p_zero": trial.p_zero.table, "level": trial.level.table, "overall": ranks}
    if trial.reduction is not None:
        reduction = trial.reduction.table.assign(p_below_control=trial.below_control)
        document.results["reduction"] = reduction
        table = key_columns(trial.reduction).iloc[:, :1]
        table.insert(1, "reduction", with_interval(reduction, percent), allow_duplicates=True)
        table["P(below the control)"] = list(map(probability, trial.below_control))
        note = (
            "; undefined where the control's can be 0"
            if reduction["estimate"].isna().any()
            else "; a negative one is an increase"
        )
        caption = f"Reduction in the {trial.quantity} against {label(trial.control)}{note}"
        document.table(
            caption, table.iloc[np.argsort(-reduction["estimate"].to_numpy(), kind="stable")]
        )


def _comparison_section(document: Document, trial: Findings) -> None:
    document.heading("Choice of model")
    document.say(trial.choice)
    if trial.comparison is None:
        return
    document.results["comparison"] = table = trial.comparison.reset_index()
    shown = pd.DataFrame(
        {
            "model": table["model"],
            "elpd": table["elpd"].map("{:,.1f}".format),
            "behind the best": [
                f"{a:,.1f} ± {number(b, 2)}" for a, b in table[["elpd_diff", "se_diff"]].to_numpy()
            ],
            "clearly worse": table["clearly_worse"],
            "converged": table["converged"],
        }
    )
    document.table("Leave-one-out predictive score; higher is better", shown)
    if len(trial.overall) <= 15:

        def by_model() -> object:
            names = trial.comparison.index[:4] if trial.comparison is not None else []
            return plotted(
                "intervals", {n: trial.estimate(trial.quantity, trial.fits[n]) for n in names}
            )()

        document.figure("The treatments under the best four models.", by_model)


def trial_document(trial: Findings, full: bool) -> Document:
    """A report leads with the answer; the terminal opens with the data and ends with the answer."""
    fit = trial.fit
    document = Document(
        f"{fit.outcome} by {trial.treatment}: {fit.n_rows:,} plots, {(fit.y == 0).sum():,} zeros"
    )
    describe_fit(document, fit)
    answer = _answer(trial)
    document.results |= {"model": trial.structure, "quantity": trial.quantity, "answer": answer}
    document.results |= {"choice": trial.choice, "notes": trial.notes}
    if not full:
        for section in (_data_section, _comparison_section, _treatment_section):
            section(document, trial)
        document.say(*answer, *trial.notes, f"{fit.diagnostics} Seed {fit.seed}.")
        return document
    document.say(*answer, kind="answer")
    document.say(*trial.notes)
    _treatment_section(document, trial)
    document.figure(
        "The chance of a zero against the level, in a typical block.",
        plotted("zero_against_level", fit),
    )
    for section in (_data_section, _comparison_section):
        section(document, trial)
    check_section(document, fit)
    model_section(document, fit)
    chosen = (
        ""
        if trial.comparison is None
        else f" It was chosen from {len(trial.fits)} models by leave-one-out cross-validation."
    )
    where = "its own plots" if trial.own_blocks else "all plots, set to that treatment in turn"
    methods_section(
        document,
        fit,
        after=f"The structure is Model {trial.structure} of Rodrigues-Motta and Forkman "
        f"(doi:10.1007/s13253-021-00467-x).{chosen} A treatment's figures are averages "
        f"over {where}.",
    )
    return document
