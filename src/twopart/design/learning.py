"""Reading the rows that a model is fitted to, and learning its design from them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from twopart.design.censoring import censoring_notes
from twopart.design.checks import check_offsets, family_notes, refuse_empty_parts
from twopart.design.design import Design
from twopart.design.outcomes import refuse_fractions
from twopart.design.specification import Specification
from twopart.design.state import DesignState
from twopart.errors import FormulaError, warn
from twopart.families import Observations, check_outcome
from twopart.tables import Source, complete_rows, row_label
from twopart.tables.columns import IN_PERCENT
from twopart.terms import Layout

_OTHER_WEIGHTS = (
    "If it says how many in the population a row stands for, give it as survey_weights= "
    "(--survey-weights). If it is a time or an effort, give it as exposure=."
)


@dataclass(frozen=True)
class Learned:
    design: Design
    data: pd.DataFrame  # the rows kept
    layout: Layout
    observed: Observations | None  # None where the outcome is about to be simulated
    notes: tuple[str, ...] = ()


def read_rows(
    model: Specification, source: Source, observed: bool = True, extra: Any = ()
) -> tuple[pd.DataFrame, list[str]]:
    """The model's columns and `extra` labels, with any incomplete rows still in; and notes."""
    formulas, censoring = model.formulas, model.outcome.censoring
    for slip in formulas.slips:
        if slip.if_number is None:
            raise FormulaError(slip.message)
    outcomes = formulas.outcome_columns if observed else []
    if outcomes and set(outcomes) <= set(formulas.predictors):
        raise FormulaError(f"The outcome {formulas.outcome.text} cannot also be a predictor.")
    roles = formulas.roles | model.outcome.roles(observed)
    labels = [*extra, *(model.survey.labels if observed else ())]
    roles |= {name: "label" for name in labels if name not in roles}
    two_bounds = observed and censoring.upper is not None  # a blank one is then no blank outcome
    frame, notes = source.read(roles, roles=roles, outcomes=[] if two_bounds else outcomes)
    if frame.attrs.pop(IN_PERCENT, False):
        censoring.refuse_limits_in_percent()
    if not two_bounds:
        return frame, notes
    frame, said = censoring.with_blank_bounds(frame, source.blanks)
    for note in said:
        warn(note)
    return frame, notes + said


def learn_design(model: Specification, data: Any, observed: bool = True) -> Learned:
    """Without `observed`, as when an outcome is about to be simulated, it need not be there."""
    refuse_empty_parts(model)
    source = Source.of(data)
    frame, notes = read_rows(model, source, observed)
    frame, dropped = complete_rows(frame)
    frame, uncounted = model.outcome.counted_rows(frame) if observed else (frame, [])
    if observed and model.weights and source.margins:  # rows that were read before have passed
        refuse_fractions(frame, model.weights, _OTHER_WEIGHTS)
    roles = {
        name: "number" if frame[name].dtype.kind in "biuf" else "label"
        for name in model.formulas.roles
    }
    roles |= {
        name: role for name, role in model.formulas.roles.items() if role in ("number", "label")
    }
    design = Design(model, DesignState(roles))
    layout = design.layout(frame, learning=True)
    for note in design.alias_notes():
        warn(note)
    notes += [*dropped, *uncounted, *design.alias_notes()]
    observations, name = None, model.formulas.outcome.text
    if observed:
        observations = design.observations(frame, learning=True)
        check_outcome(model.family, observations, name, partial(row_label, frame))
        notes += censoring_notes(name, model.family, observations, design.state)
        notes += (
            []
            if model.family_was_given
            else family_notes(name, observations, bool(model.log_exposure))
        )
    if observed and model.survey.weights and model.formulas.grouping_columns:
        notes.append(
            "Survey weights do not reach the law of the group effects. Averages over the rows are "
            "for the population; that law, and coefficients between groups, are for the sample."
        )
    check_offsets(design, frame)
    return Learned(design, frame, layout, observations, tuple(notes))
