"""An experiment's answer in words."""

import math

import numpy as np
import pandas as pd

from twopart.analyses.experiments.effects import Effects
from twopart.analyses.experiments.findings import Findings
from twopart.analyses.experiments.modelled import Modelled
from twopart.errors import listed
from twopart.tables import label
from twopart.tables.text import number, probability, with_interval

_VERBS = {1: "raises", -1: "lowers", 0: "makes no clear difference to"}
_MOST_NAMED = 6


def lift_text(share: float) -> str:
    """Unlike a probability, it may round to 100%, and a tiny one keeps its digits."""
    if not math.isfinite(share):
        return "undefined" if math.isnan(share) else "unbounded"
    return f"{number(100 * share, 2)}%"


def lift_texts(table: pd.DataFrame) -> list[str]:
    return with_interval(table, lift_text)


def points(share: float) -> str:
    return number(100 * share, 2)


def _effect(effects: Effects, k: int) -> str:
    """From the verb on."""
    row, lift = effects.ate.table.iloc[k], effects.lift.table.iloc[k]
    middle, lower, upper = (number(row[key]) for key in ("estimate", "lower", "upper"))
    level = f"{100 * effects.ate.interval:g}%"
    said = (
        f"{_VERBS[effects.directions[k]]} the {effects.measure}: the effect is {middle} "
        f"({level} interval {lower} to {upper})"
    )
    if math.isnan(lift["estimate"]):
        return f"{said}; there is no lift, since the control's mean is negative"
    if math.isinf(lift["estimate"]):
        return f"{said}; the lift is unbounded, since the control's mean may be 0"
    return f"{said}, a lift of {lift_texts(effects.lift.table)[k]}"


def denominator_moves(result: Findings) -> np.ndarray:
    """For each arm, whether the headline alone could mislead, since what it is per has changed."""
    if result.per_unit is None or result.denominator is None:
        return np.zeros(len(result.ate), bool)
    opposed = result.directions * np.sign(result.per_unit.ate.table["estimate"].to_numpy()) < 0
    return (result.denominator.directions != 0) | opposed


def answer(result: Findings, k: int) -> str:
    setup, questions = result.setup, result.setup.questions
    said = f"Against {setup.name(setup.arms[0])}, {setup.name(setup.arms[k + 1])} "
    if denominator_moves(result)[k]:
        assert result.per_unit is not None and result.denominator is not None
        change = lift_texts(result.denominator.lift.table)[k]
        said += (
            f"{_effect(result.per_unit, k)}. It changes the {result.denominator.measure} by "
            f"{change}, which by itself can move what follows. It "
        )
    chance = probability(result.ate.prob(above=0)[k])
    said += f"{_effect(result, k)}. The probability that the effect is positive is {chance}"
    if questions.threshold is not None:
        chance = probability(result.ate.prob(above=questions.threshold)[k])
        said += f", and that it exceeds {questions.threshold:g}, {chance}"
    if result.has_zeros:
        change = with_interval(result.p_zero_effect.table, points)[k]
        word = setup.roles.row_word
        said += f". The chance of a zero per {word} changes by {change} percentage points"
    if result.directions[k] and not result.clear[k]:
        said += f". After allowing for {result.comparisons} comparisons, the effect is not clear"
    return f"{said}."


def segment_name(result: Findings, place: int) -> str:
    segment = result.by_segment.each[place]
    return f"{segment.column} = {label(segment.level)}"


def _higher_segments(result: Findings, clear: np.ndarray, differences: pd.DataFrame) -> str:
    segments, setup, pairs = result.by_segment, result.setup, []
    for row in np.flatnonzero(clear):
        pair, arm = divmod(row, len(setup.arms) - 1)
        higher, lower = segments.pairs[pair][:: 1 if differences["estimate"][row] > 0 else -1]
        said = f"in {segment_name(result, higher)} than in {segment_name(result, lower)}"
        pairs.append(said + f" for {setup.name(setup.arms[arm + 1])}" * (len(setup.arms) > 2))
    return listed(pairs, _MOST_NAMED)


def segment_answers(result: Findings) -> list[str]:
    """Only what stands after the allowance for looking at many is named."""
    segments = result.by_segment
    if not (looks := len(segments.differences) * result.setup.outcomes):
        return []
    found = "no effects or lifts clearly differ"
    if segments.lifts_differ.any():
        where = _higher_segments(result, segments.lifts_differ, segments.lift_differences.table)
        found = f"the lift is clearly higher {where}"
    elif segments.effects_differ.any():
        where = _higher_segments(result, segments.effects_differ, segments.differences.table)
        found = f"the effect is clearly higher {where}, but no lifts clearly differ"
    if looks == 1:
        return [f"Between the segments, {found}."]
    return [f"After allowing for {looks:,} comparisons between segments, {found}."]


def disagreements(result: Modelled) -> list[str]:
    return [
        f"For {result.setup.name(result.setup.arms[k + 1])}, the model's own effect, "
        f"{with_interval(result.model_ate.table)[k]}, disagrees with the corrected one. The "
        "headline is the corrected effect, which does not use the model; treat whatever rests on "
        "the model with care."
        for k in np.flatnonzero(result.disagrees)
    ]


def details(result: Modelled) -> str:
    roles, questions = result.setup.roles, result.setup.questions
    said = {
        "Covariates": ", ".join(map(str, roles.covariates)) or "none",
        "Strata": ", ".join(map(str, result.strata_columns)),
        "Rows are summed by": roles.unit,
        "Clusters": roles.cluster,
        "Prior on the lift": questions.lift_prior,
    }
    if not result.why_no_model:
        chosen = "" if result.family_was_given else ", chosen from the outcome's values"
        said["The model's family"] = f"{result.fit.family.name}{chosen}"
    return " ".join(f"{name}: {value}." for name, value in said.items() if value)


def method(result: Modelled) -> str:
    roles = result.setup.roles
    steps = [f"Rows were summed for each {roles.unit}."] if roles.unit else []
    if roles.cap:
        steps.append(
            f"Positive amounts were winsorised at their pooled {100 * roles.cap:g}% point."
        )
    if set(roles.traits) - set(roles.strata):
        steps.append(
            "Each arm's mean was adjusted for the covariates by a ridge regression on broken lines "
            "and levels, whose slopes are shrunk towards those shared by all arms."
        )
    if result.strata_columns:
        steps.append("Means were taken within strata, and averaged by the strata's sizes.")
    steps.append(
        "The headline compares the arms' means, and assumes no law for the outcome. Its posterior "
        f"is the normal limit of the Bayesian bootstrap over each {roles.assigned_word}, with "
        "Student's tails and an allowance for one unseen non-zero outcome in each arm."
    )
    if result.comparisons > 1 or roles.by:
        steps.append(
            "Intervals are for one comparison at a time; the allowance for many is Šidák's."
        )
    return " ".join(steps)
