"""The document of an experiment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from twopart.analyses.experiments import sentences
from twopart.analyses.experiments.findings import Findings
from twopart.analyses.experiments.modelled import Modelled
from twopart.analyses.experiments.sentences import lift_texts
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
from twopart.version import __version__

_MOST_PRINTED = 20  # rows of strata, or of differences between segments. A report has more
_MOST_DRAWN = 60


def draw(result: Modelled, kind: str, ax: Any = None) -> Any:
    """matplotlib is slow to import, and text does not need it."""
    from twopart.analyses.experiments.figures import plot_experiment

    return plot_experiment(result, kind, ax)


def _beside(first: Estimate, columns: dict[str, Any]) -> pd.DataFrame:
    return pd.concat([key_columns(first), pd.DataFrame(columns)], axis=1)


def _arms_table(document: Document, result: Findings) -> None:
    setup, arms = result.setup, result.arms
    columns = {
        "units" if setup.roles.unit else "rows": arms.iloc[:, 1].map("{:,}".format).tolist(),
        "zeros": list(map(percent, arms["share_zero"])),
        "ratio" if setup.roles.per else "mean": with_interval(arms),
        f"P({setup.questions.best})": list(map(probability, arms["p_best"])),
        "expected loss": list(map(number, arms["expected_loss"])),
    }
    document.table(f"The arms, and their {result.measure}", _beside(result.means, columns))
    document.results["arms"] = arms


def _parts_table(document: Document, result: Findings) -> None:
    split = {"more take part": "participation_effect", "each gives more": "amount_effect"}
    document.results |= {name: getattr(result, name).table for name in split.values()}
    columns = {
        shown: with_interval(getattr(result, name).table)
        for shown, name in ({"effect": "ate"} | split).items()
    }
    if result.has_zeros:
        document.table("Where the effect comes from", _beside(result.ate, columns))


def _per_unit_table(document: Document, result: Findings) -> None:
    measures = {"per_unit": result.per_unit, "denominator": result.denominator}
    tables = []
    for name, each in measures.items():
        assert each is not None
        document.results[name] = {
            "measure": each.measure,
            "ate": each.ate.table,
            "lift": each.lift.table,
        }
        columns = {
            "measure": each.measure,
            "effect": with_interval(each.ate.table),
            "lift": lift_texts(each.lift.table),
        }
        tables.append(_beside(each.ate, columns))
    document.table(
        f"Effects per {result.setup.roles.assigned_word}",
        pd.concat(tables).sort_index(kind="stable"),
    )


def _strata_table(document: Document, result: Findings, full: bool) -> None:
    table, keys = result.strata, len(result.strata_columns)
    document.results["strata"] = table
    if full or len(table) <= _MOST_PRINTED:
        shown = (
            table.iloc[:, :keys].astype(object).map(label),
            table.iloc[:, keys:-1].map("{:,}".format),
        )
        p_values = (
            table.iloc[:, -1].map(lambda p: f"{p:.2g}" if p >= 0.001 else "<0.001").rename("p")
        )
        against = (
            "the plan" if result.setup.questions.allocation is not None else "the overall shares"
        )
        document.table(
            f"The arms' sizes in each stratum, against {against}",
            pd.concat([*shown, p_values], axis=1),
        )


def _segments_section(document: Document, result: Modelled, full: bool) -> None:
    segments, others = result.by_segment, len(result.ate)
    differences = segments.differences.table.assign(clear=segments.effects_differ)
    document.results |= {
        "segments": segments.effects.table.assign(clear=segments.clear),
        "segment_lifts": segments.lifts.table,
        "segment_differences": differences,
        "segment_lift_differences": segments.lift_differences.table.assign(
            clear=segments.lifts_differ
        ),
    }
    arms = key_columns(segments.effects).iloc[:, -1:] if others > 1 else None
    table = pd.DataFrame(
        {"among": [sentences.segment_name(result, k) for k in range(len(segments.each))]}
    )
    table["units"] = [f"{each.units:,.0f}" for each in segments.each]
    table["not zero"] = [f"{each.taking_part:,.0f}" for each in segments.each]
    table = table.loc[table.index.repeat(others)].reset_index(drop=True)
    columns = {
        "effect": with_interval(segments.effects.table),
        "lift": lift_texts(segments.lifts.table),
        "clear": segments.clear,
    }
    document.table(
        f"Effects on the {result.measure} by segment; clear is after allowing for them all",
        pd.concat([table, arms, pd.DataFrame(columns)], axis=1),
    )
    document.say(*segments.lifts.notes)
    if len(segments.effects) <= _MOST_DRAWN:
        document.figure("The effect in each segment.", lambda: draw(result, "segments"))
    if len(differences) and (full or len(differences) <= _MOST_PRINTED):
        pairs = np.repeat(segments.pairs, others, axis=0)
        names = [
            f"{sentences.segment_name(result, k)} less {label(segments.each[j].level)}"
            for k, j in pairs
        ]
        arms = key_columns(segments.differences).iloc[:, -2:-1] if others > 1 else None
        columns = {
            "in the effect": with_interval(differences),
            "in the lift": lift_texts(segments.lift_differences.table),
            "clear": np.select(
                [
                    segments.effects_differ & segments.lifts_differ,
                    segments.effects_differ,
                    segments.lifts_differ,
                ],
                ["both", "effect", "lift"],
                "no",
            ),
        }
        document.table(
            "Differences between segments",
            pd.concat([pd.DataFrame({"segments": names}), arms, pd.DataFrame(columns)], axis=1),
        )


def _other_methods(document: Document, result: Modelled) -> None:
    table = result.comparison.iloc[:, :2].astype(object).map(label)
    table.insert(2, "effect", with_interval(result.comparison), allow_duplicates=True)
    blind = "; the plain ones ignore the strata" if result.strata_columns else ""
    document.table(f"The effect by other methods{blind}", table)
    document.figure("The effect by each method.", lambda: draw(result, "effects"))
    document.results["comparison"] = result.comparison
    if quantiles := result.setup.questions.quantiles:
        effects = {f"{100 * q:g}%": result.quantile_effect(q).table for q in quantiles}
        document.results["quantile_effects"] = effects
        columns = {name: with_interval(each) for name, each in effects.items()}
        caption = f"Effects on quantiles per {result.setup.roles.row_word}; these rest on the model"
        document.table(caption, _beside(result.ate, columns))


def _answers(result: Findings) -> list[str]:
    answers = [sentences.answer(result, k) for k in range(len(result.ate))]
    return answers + (sentences.segment_answers(result) if result.setup.roles.by else [])


def _headline(document: Document, result: Modelled) -> None:
    setup, questions = result.setup, result.setup.questions
    answer, warnings = _answers(result), [*result.warnings, *sentences.disagreements(result)]
    document.say(*answer, kind="answer")
    document.say(*warnings, kind="warning")
    document.results |= {
        name: getattr(result, name).table for name in ("ate", "lift", "p_zero_effect")
    }
    document.results |= {
        "outcome": setup.outcome,
        "measure": result.measure,
        "control": setup.arms[0],
        "interval": questions.interval,
        "seed": questions.seed,
        "answer": answer,
        "warnings": warnings,
        "clear": result.clear,
        "lift_unbounded": np.isinf(result.lift.table[["lower", "upper"]]).any(axis=1).to_numpy(),
        "p_positive": result.ate.prob(above=0),
    }
    if questions.threshold is not None:
        document.results["p_above_threshold"] = result.ate.prob(above=questions.threshold)
    document.figure("The posterior of the corrected effects.", lambda: draw(result, "posterior"))


def _model_sections(document: Document, result: Modelled) -> None:
    fit = result.fit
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
    methods_section(document, fit, after=sentences.method(result))


def experiment_document(result: Modelled, full: bool) -> Document:
    setup, modelled = result.setup, result.why_no_model is None
    document = Document(f"The effect of {setup.treatment} on {setup.outcome}", inputs=setup.inputs)
    _headline(document, result)
    _arms_table(document, result)
    if not setup.roles.per:
        _parts_table(document, result)
    if result.per_unit:
        _per_unit_table(document, result)
    if result.strata_columns:
        _strata_table(document, result, full)
    if setup.roles.by:
        _segments_section(document, result, full)
    _other_methods(document, result)
    notes = [*result.notes, *(result.model_notes if modelled else [result.why_no_model])]
    document.results["notes"] = notes
    document.say(*notes, sentences.details(result))
    if modelled:
        describe_fit(document, result.fit)
        document.results["model_ate"] = result.model_ate.table
    if not full:
        checked = f"{result.fit.diagnostics} " if modelled else ""
        document.say(f"{checked}Seed {setup.questions.seed}.")
    elif modelled:
        _model_sections(document, result)
    else:
        document.heading("Methods")
        document.say(
            sentences.method(result), f"twopart {__version__}, seed {setup.questions.seed}."
        )
    return document


def summary_table(results: Mapping[str, Findings]) -> pd.DataFrame:
    tables, kept = [], ["estimate", "lower", "upper"]
    for name, result in results.items():
        lifts = result.lift.table[kept].set_axis(["lift", "lift_lower", "lift_upper"], axis=1)
        outcome, clear = (
            pd.DataFrame({"outcome": [name] * len(lifts)}),
            pd.DataFrame({"clear": result.clear}),
        )
        tables.append(
            pd.concat([outcome, result.ate.keys, result.ate.table[kept], lifts, clear], axis=1)
        )
    return pd.concat(tables, ignore_index=True)


def joined_document(
    results: Mapping[str, Modelled], notes: tuple[str, ...], full: bool
) -> Document:
    """One table of all the effects, then each outcome's document in turn."""
    first = next(iter(results.values()))
    setup, tables = first.setup, []
    document = Document(
        f"The effect of {setup.treatment} on {', '.join(results)}", inputs=setup.inputs
    )
    document.results = {"summary": summary_table(results), "outcomes": {}, "notes": notes}
    document.say(*notes, kind="warning")
    for result in results.values():
        columns = {
            "effect": with_interval(result.ate.table),
            "lift": lift_texts(result.lift.table),
            "clear": result.clear,
        }
        measure = pd.DataFrame({"measure": [result.measure] * len(result.ate)})
        tables.append(pd.concat([measure, _beside(result.ate, columns)], axis=1))
    allowance = f"; clear is after allowing for {first.comparisons} comparisons" * (
        first.comparisons > 1
    )
    document.table(f"Against {setup.name(setup.arms[0])}{allowance}", pd.concat(tables))
    warned = [(name, each) for name, result in results.items() for each in result.warnings]
    for message in dict.fromkeys(each for _, each in warned):
        names = [name for name, each in warned if each == message]
        document.say(
            message if len(names) == len(results) else f"{', '.join(names)}: {message}",
            kind="warning",
        )
    for name, result in results.items():
        own = experiment_document(result, full)
        document.say(name, kind="chapter")
        document.blocks += own.blocks
        document.results["outcomes"][name] = own.results
    return document
