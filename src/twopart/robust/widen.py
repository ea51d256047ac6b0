"""A fit with widened draws, which keep its mean and stay possible; and the note that says so."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from twopart.columns.moments import is_anchor
from twopart.compiled.threads import serial_algebra
from twopart.errors import ModelError, listed, warn
from twopart.results import FitData
from twopart.results.batches import map_blocks
from twopart.results.caveats import UNADJUSTED
from twopart.results.widening import Widening
from twopart.robust.scales import Bounds, unbounded
from twopart.robust.widener import LEAST_CLUSTERS, Widener
from twopart.tables import label, ordered_levels
from twopart.terms import Sample
from twopart.terms.names import coefficient_name

Robust = bool | Literal["auto"]

_ROWS_FOR_SHIFT, _DRAWS_FOR_SHIFT = 300, 256
_ROWS_FOR_FIT, _DRAWS_FOR_FIT = 2000, 48
_LEAST_IN_CATEGORY = 5
_FEW_PER_ROOT = 0.05  # coefficients per √rows: with fewer, no mean moves by a tenth of its sd


def checked_robust(robust: Any) -> Robust:
    if not isinstance(robust, bool | np.bool_) and not (
        isinstance(robust, str) and robust == "auto"
    ):
        raise ModelError(f"robust is 'auto', True or False, and not {robust!r}.")
    return "auto" if isinstance(robust, str) else bool(robust)


def _levels(fit: FitData) -> Callable[[slice], np.ndarray]:
    """The level's predictor for some rows, (row, draw)."""
    predictor = fit.predictor(fit.data)
    return lambda rows: np.atleast_2d(predictor.predictors(rows, ("level",))["level"])


def _keep_the_mean(widener: Widener, wide: FitData) -> None:
    """Wider draws of many coefficients would raise the average of exp(level). The intercept takes
    that back, so that widening moves no overall mean."""
    fit = widener.fit
    anchor = next(filter(is_anchor, fit.layout.parts["level"].terms), None)
    bounds = [widener.bounds[k] for k in np.flatnonzero(widener.kinds == "level")]
    few = len(bounds) <= _FEW_PER_ROOT * fit.n_rows**0.5 and not fit.sample.effects
    if (
        few
        or anchor is None
        or fit.family.links["level"].name != "log"
        or np.isfinite(bounds).any()
    ):
        return

    def spread(own: FitData) -> float:
        rows = slice(None, None, -(-fit.n_rows // _ROWS_FOR_SHIFT))
        levels = _levels(own.thinned(_DRAWS_FOR_SHIFT))(rows)
        # A level that only the prior holds would have the last word, so none counts for over 1.
        return np.minimum((levels - levels.mean(axis=0)).var(axis=1), 1).mean()

    places = [fit.parameters.index(coefficient_name("level", name)) for name in anchor.names]
    wide.sample.values[places] -= (spread(wide) - spread(fit)) / 2


def _keep_possible(fit: FitData, widening: Widening) -> None:
    """A draw that widening has made impossible stays where it was."""
    ordered = [each for each in fit.layout.parameters if each.above]
    identity = fit.family.links["level"].name == "identity"
    if not (ordered or identity):
        return
    wide, wrong = widening.applied_to(fit.sample), np.zeros(fit.sample.size, bool)
    for each in ordered:
        wrong |= wide.flat[each.name] <= wide.flat[str(each.above)]
    if identity:
        levels = _levels(fit.with_sample(wide))
        for least in map_blocks(lambda rows: levels(rows).min(axis=0), fit.n_rows, len(wrong)):
            wrong |= least <= 0
    widening.moves[:, wrong] = 0
    widening.values[:, wrong.reshape(fit.shape)] = fit.sample.values[:, wrong.reshape(fit.shape)]


def _factors(widener: Widener, wide: Sample) -> list[str]:
    after = np.array(list(map(unbounded, wide.flat.values(), widener.bounds))).std(axis=1)
    factors, said = after / np.maximum(widener.free.std(axis=1), 1e-300), []
    for kind in dict.fromkeys(widener.kinds[~widener.is_spread]):
        own = np.flatnonzero(widener.kinds == kind)
        least, most = (f"{max(each, 1):.2f}" for each in (factors[own].min(), factors[own].max()))
        what = wide.names[own[0]] if len(own) == 1 else f"the {kind} part's coefficients"
        if float(most) > 1.01:
            said.append(f"{most} for {what}" if least == most else f"{least} to {most} for {what}")
    return said


def _note(widener: Widener, wide: Sample) -> str:
    units = f"{widener.count:,.0f} {widener.units.name if widener.units else 'rows'}"
    if not (factors := _factors(widener, wide)):
        return f"The sandwich over {units} widened no parameter's interval by over 1%."
    why = "The data vary more than the model says, so"
    return (
        f"{'For the sampling design,' if widener.stated else why} intervals were widened to the "
        f"sandwich over {units}, by a factor of {'; '.join(factors)}. robust=False gives the "
        "model's own."
    )


def _too_few(widener: Widener) -> str:
    """Where a design was stated, and cannot be allowed for."""
    if widener.count >= LEAST_CLUSTERS:
        return f"The draws are so few that {UNADJUSTED}."
    cluster = widener.fit.model.survey.cluster
    remedy = f"Add (1 | {cluster}) to the formula, or give" if cluster else "To try anyway, give"
    return (
        f"{widener.count:.0f} sampling units are too few to show how they vary, so {UNADJUSTED}, "
        f"and may be far too narrow. {remedy} robust=True."
    )


def _thin_categories(widener: Widener) -> list[str]:
    """A sandwich cannot see how clusters vary within a category that lies in only a few."""
    fit, units, thin = widener.fit, widener.units, []
    if not fit.model.survey.cluster or units is None or widener.integrated:
        return []
    for name in fit.design.formulas.predictors:
        values = fit.data[name]
        if name in fit.design.categories or values.iloc[:100].nunique() <= 2 == values.nunique():
            codes, levels = ordered_levels(values)
            pairs = pd.unique(codes * np.int64(len(units)) + units.of_row) // len(units)
            few = np.bincount(pairs) < _LEAST_IN_CATEGORY
            few &= np.bincount(codes) > np.bincount(pairs)  # and some share a cluster
            thin += [f"{name} = {label(levels[k])}" for k in np.flatnonzero(few)]
    if not thin:
        return []
    return [
        f"{listed(thin, 6)}: in under {_LEAST_IN_CATEGORY} clusters, so for these {UNADJUSTED}. "
        f"Adding (1 | {fit.model.survey.cluster}) to the formula would allow for them."
    ]


def _possible(widener: Widener) -> FitData:
    fit, widening = widener.fit, widener.widening()
    if not (widener.stated or widening.loadings or (widening.values != fit.sample.values).any()):
        return fit
    _keep_possible(fit, widening)
    return fit.with_widening(widening)


def _has_strayed(widener: Widener, wide: FitData) -> bool:
    """Whether the widened draws fit the data far worse than they would under a normal posterior."""
    fit = widener.fit
    rows = slice(None, None, -(-fit.n_rows // _ROWS_FOR_FIT))
    observed = fit.observed.take(rows)
    own, widened = (
        observed.weights
        @ observed.log_likelihood(each.thinned(_DRAWS_FOR_FIT).predictor(fit.data).law(rows))
        for each in (fit, wide)
    )
    loss = np.mean(own - widened) * fit.weights.sum() / observed.weights.sum()
    return not loss <= 2.5 * widener.expected_loss + 1


@serial_algebra()
def widened(fit: FitData, bounds: Mapping[str, Bounds], robust: Robust) -> FitData:
    """The same fit with wider draws, if it needs them. `bounds` are those of the priors."""
    if robust is False:
        return fit
    widener = Widener(fit, bounds, always=robust is True)
    if not widener.can_tell:
        if widener.stated:
            fit.notes += (_too_few(widener),)
            warn(fit.notes[-1])
        return fit
    wide, notes = _possible(widener), _thin_categories(widener)
    # A straight stretch can leave a bent ridge. Those parts then stay, and failing that, all do.
    for parts in (widener.skewed, set(widener.kinds) | set(fit.family.parts)):
        if wide is not fit and widener.skewed and _has_strayed(widener, wide):
            widener.left_alone |= parts
            wide = _possible(widener)
    if widener.left_alone:
        parts = widener.left_alone & set(fit.family.parts)
        notes.append(
            f"The posterior of {' and '.join(sorted(parts))} is too far from normal to be widened, "
            f"so for that {UNADJUSTED}. A simpler model would allow it."
        )
    if wide is not fit:
        _keep_the_mean(widener, wide)
        notes.insert(0, _note(widener, wide.sample))
    wide.notes += tuple(notes)
    return wide
