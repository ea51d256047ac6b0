"""Marginal averages over a category with many levels, without a pass over the rows for each.

A category that enters additively only shifts the parts' predictors. A shift of the level often
just multiplies the quantity, and the average is a smooth function of a shift of the gate, which a
polynomial through a few dozen shifts gives to nine digits. A quantile is not smooth, and
`corners.py` has its own way.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.polynomial import chebyshev

from twopart.formulas import Formulas
from twopart.results.fit import FitData
from twopart.results.quantities import Quantity
from twopart.results.sums import GroupSums

LEAST_WORK = 20_000  # rows × values
FEWEST_QUANTILES = 16  # values
_DIGITS = 9


def _is_additive(formulas: Formulas, variable: str) -> bool:
    for part in formulas.parts.values():
        products = [term for term in part.terms if [set(f.roles()) for f in term] != [{variable}]]
        products += [part.offsets, *(by for *_, by in part.couplings)]
        products += [term for group in part.groups for term in group.terms]
        products += [call.variables for call in part.calls]
        uses = any(variable in factor.roles() for term in products for factor in term)
        if uses or any(by for *_, by in part.couplings):
            return False
    return variable not in formulas.grouping_columns


def interpolated_marginal(
    fit: FitData,
    quantity: Quantity,
    variable: str,
    values: pd.Series,
    frame: pd.DataFrame,
    sums: Callable[[pd.DataFrame], GroupSums],
) -> np.ndarray | None:
    """(group, value, draw), or None where this does not apply or would not be quicker."""
    additive = _is_additive(fit.design.formulas, variable) and not fit.design.state.aliases
    additive &= variable != fit.model.outcome.trials_column
    if len(frame) * len(values) < LEAST_WORK or not additive:
        return None
    probe = frame.iloc[np.zeros(len(values), dtype=int)].assign(**{variable: values.to_numpy()})
    predictor = fit.predictor(probe, "typical")
    shifts = {}
    for part, own in predictor.predictors(slice(None), quantity.inputs).items():
        own = np.broadcast_to(own, (len(values), predictor.draws))
        if np.ptp(own, axis=0).max() > 1e-12:
            shifts[part] = own - own[0]
    factor = np.ones((len(values), 1))
    if quantity.follows_level:
        factor = np.exp(shifts.pop("level", 0 * factor))
    base = sums(frame.assign(**{variable: values.iloc[0]}))
    if not shifts:
        return base()[:, None] * factor
    (part, shift), *others = shifts.items()
    if others or part == "level":
        return None
    if quantity.kinked:
        enough = (
            part == "zero" and len(values) >= FEWEST_QUANTILES and len(frame) >= 32 * base.count
        )
        found = base.at_gate_shifts(shift) if enough else None
        return None if found is None else found * factor
    if fit.family.links[part].name != "logit":
        return None
    middle, half = (shift.max(axis=0) + shift.min(axis=0)) / 2, np.ptp(shift, axis=0) / 2 + 1e-9
    # The logistic function's nearest pole, at iπ, sets how fast the polynomial converges.
    count = int(_DIGITS * np.log(10) / np.arcsinh(np.pi / half.max())) + 2
    if count >= len(values):
        return None
    nodes = chebyshev.chebpts1(count)
    at_nodes = np.array([base(shifts={part: middle + half * x}) for x in nodes])
    if not (np.isfinite(at_nodes) & (at_nodes > 0)).all():
        return None
    terms = np.tensordot(np.linalg.inv(chebyshev.chebvander(nodes, count - 1)), np.log(at_nodes), 1)
    places = (shift - middle) / half
    result = np.empty((base.count, *places.shape))
    for group, own in enumerate(result):
        own[:] = factor * np.exp(chebyshev.chebval(places, terms[:, group, None], tensor=False))
    return result
