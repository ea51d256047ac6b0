"""A trial's answer and its methods, in prose."""

import numpy as np

from twopart.analyses.presets import STRUCTURES
from twopart.analyses.trials.findings import Findings
from twopart.formulas.formulas import PartFormula
from twopart.tables.text import percent, probability, with_interval
from twopart.version import __version__

CLEAR = 0.975
_MOST_NAMES = 12
_LAWS = {
    "tweedie": "a Tweedie model (compound Poisson–gamma, with its power estimated)",
    "ordered_beta": "an ordered beta model",
    "betabinomial": "a beta-binomial model",
    "negbinomial": "a negative binomial model",
}


def joined(words: list[str], last: str = "and") -> str:
    if len(words) > _MOST_NAMES:
        words = [*words[: _MOST_NAMES - 2], f"{len(words) - _MOST_NAMES + 2} others"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {last} {words[-1]}"


def treatment_names(trial: Findings) -> np.ndarray:
    """With several factors, brackets keep a treatment's levels together in a list."""
    rows = trial.design.treatments.itertuples(index=False, name=None)
    several = trial.design.treatments.shape[1] > 1
    return np.array([f"({trial.wording.of(k)})" if several else trial.wording.of(k) for k in rows])


def _best(trial: Findings) -> str:
    ranks, names, words = trial.ranks, treatment_names(trial), trial.wording
    empty = np.flatnonzero(np.bincount(trial.design.treatment, trial.y) == 0)
    first = np.flatnonzero(ranks["rank"] == 1)
    if trial.best == "lowest" and len(empty) > 1 and first[0] in empty:
        return (
            f"{joined(names[empty].tolist())} had no {words.of(trial.outcome)} in any plot. They "
            "come first, and the data cannot put them in order."
        )
    factor = "" if trial.design.treatments.shape[1] > 1 else f"{words.of(trial.treatment)} "
    what, figure = trial.quantity, f"{with_interval(ranks)[first[0]]} {words.unit or ''}".strip()
    if trial.models.measure.trials and trial.quantity == "mean":  # totals may differ
        what, figure = "share", with_interval(trial.shares.table, percent)[first[0]]
    said = f"{trial.best} {what} of {words.of(trial.outcome)} is with {factor}"
    said += ", ".join(names[first])
    if trial.own_blocks or trial.reach.everywhere:
        said = f"The {said}: {figure}."
    else:
        said = f"Allowing for where each was grown, the {said}: {figure} where it was grown."
    if len(first) > 1:
        return said
    said += f" The probability that it is truly the {trial.best} is "
    said += probability(ranks["p_best"][first[0]])
    rivals = ranks["p_best"].drop(first[0]).nlargest(3)
    named = [f"{names[k]} ({probability(p)})" for k, p in rivals.items() if p > 0.1]
    return said + (f"; it could also be {joined(named, 'or')}." if named else ".")


def _against_control(trial: Findings, control: int) -> str:
    names = treatment_names(trial)
    others, clauses = np.delete(names, control), []
    for side, chance in (("lower", trial.below_control), ("higher", trial.above_control)):
        if (clear := chance > CLEAR).any():
            every = clear.all() and len(others) > 2
            which = "every other treatment" if every else joined(others[clear].tolist())
            clauses.append(f"clearly {side} with {which}")
    outcome = trial.wording.of(trial.outcome)
    verdict = (
        f"{outcome} is {', and '.join(clauses)}" if clauses else "no treatment clearly differs"
    )
    where = (
        " Across sites, against" if trial.design.count(trial.design.columns.site) > 1 else "Against"
    )
    return f"{where} the control, {names[control]}, {verdict} (97.5% probability or more).".strip()


def answer(trial: Findings) -> list[str]:
    control = trial.control_at
    return [_best(trial), *([] if control is None else [_against_control(trial, control)])]


def _excludes_zero(values: np.ndarray) -> bool:
    """Whether the origin is outside the ellipsoid that holds 95% of the draws, given as columns."""
    centre = values.mean(axis=1, keepdims=True)
    points = np.hstack([values, np.zeros_like(centre)]) - centre
    precision = np.linalg.pinv(np.atleast_2d(np.cov(values)), hermitian=True)
    distances = (points * (precision @ points)).sum(axis=0)
    return bool(distances[-1] > np.quantile(distances[:-1], 0.95))


def interaction_verdict(trial: Findings, first: str, second: str) -> str:
    """One test of all the ratios of ratios, which does not depend on the order of the levels."""
    ratios = trial.interaction(first, second).values
    ratios = ratios[(np.isfinite(ratios) & (ratios > 0)).all(axis=1)]
    a, b = trial.wording.of(first), trial.wording.of(second)
    if not len(ratios):
        return f"The interaction of {a} and {b} is undefined, since some of the figures can be 0."
    if _excludes_zero(np.log(ratios)):
        return (
            f"{a} and {b} clearly interact: the ratios among the levels of one depend on the "
            "other. Read the treatments' own figures before the main effects."
        )
    return f"There is no clear interaction between {a} and {b}: their effects may simply multiply."


def _reported(trial: Findings) -> str:
    if trial.structure is not None:
        return f"Reported: {trial.name}, in which {STRUCTURES[trial.structure]}."
    name = trial.fit.family.name
    said = f"Reported: {_LAWS.get(name, f'a {name} model')}, in which zeros go with low levels."
    if trial.fit.family.name == "negbinomial" == trial.models.usual_family:
        said += ' The values were taken as counts; for rounded amounts, give family="tweedie".'
    if trial.presence is not trial.fit and (trial.y == 0).any():
        said += " The chance of a zero comes from a model of its own."
    return said


def choice(trial: Findings) -> str:
    """Which model is reported, and what a comparison of the paper's models found."""
    if (table := trial.comparison) is None:
        return _reported(trial)
    top = trial.name if trial.structure is not None else table.index[0]
    among = "" if table["converged"].all() or trial.structure is None else " that converged"
    said = f"{_reported(trial)} Of the paper's {len(table)} models{among}, {top} best predicts"
    said += " left-out plots; that score does not judge the means."
    alike = [name for name in table.index[~table["clearly_worse"]] if name != top]
    if not alike:
        return f"{said} Every other is clearly worse."
    rest = "any of the others" if len(alike) == len(table) - 1 > 2 else "; ".join(alike)
    ranked = (trial.estimate(trial.quantity, trial.fits[n]).rank(trial.best) for n in (top, *alike))
    winners = sorted({str(treatment_names(trial)[own["rank"].argmin()]) for own in ranked})
    agreed = "They all put the same treatment first."
    if len(winners) > 1:
        agreed = f"They differ on which treatment comes first: {', '.join(winners)}."
    return f"{said} The data cannot tell it apart from {rest}. {agreed}"


def _model_in_words(trial: Findings) -> str:
    family, own, words = trial.fit.family, trial.design.columns, trial.wording
    law = _LAWS.get(family.name, f"a {family.name.replace('_', ' ')} model")
    if trial.structure is not None:
        law = (
            f"Model {trial.structure} of Rodrigues-Motta and Forkman "
            f"(doi:10.1007/s13253-021-00467-x), {law} in which {STRUCTURES[trial.structure]}"
        )
    measure = trial.models.measure
    scale = f", as a share of {measure.maximum:g}," if measure.maximum else ""
    scale = f", out of {words.of(measure.trials)}," if measure.trials else scale
    fixed = ["treatment", *(["date"] if trial.design.date.any() else [])]
    for name in own.covariates:
        if name in trial.fit.design.formulas.predictors:
            fixed.append(
                ("the logarithm of " if name in trial.models.logged else "") + words.of(name)
            )
    said = (
        f"We analysed {words.of(trial.outcome)}{scale} with a Bayesian version of {law}. It had a "
    )
    said += f"{family.links['level'].name} link and fixed effects of {joined(fixed)}"
    strata = [stratum.name for stratum in trial.design.strata]
    said += f", and normal random effects of {joined(strata)}." if strata else "."
    if own.position:
        said += f" A Matérn field (ν = 1) over {joined(own.position)} took up spatial trends."
    if trial.structure is None and trial.fit.layout.coupled:
        said += " Its dispersion was allowed to change with a power of the mean."
    elif trial.fit.design.formulas.parts.get("dispersion", PartFormula()).groups:
        said += " Its dispersion was allowed to differ among treatments."
    if censored := int(trial.fit.observed.censored.sum()):
        said += f" {censored:,} values were censored, and counted as the chance of their interval."
    if trial.presence is not trial.fit and (trial.y == 0).any():
        said += (
            " The chance of a zero came from a separate logistic model with the same terms, in "
            "which the treatments' effects were random."
        )
    return said


def methods(trial: Findings) -> list[str]:
    fit, checked = trial.fit, trial.fit.diagnostics
    where = "its own plots" if trial.own_blocks else "all plots, set to that treatment in turn"
    if not (trial.own_blocks or trial.reach.everywhere):
        where = "all plots of the trials in which it was grown, set to that treatment in turn"
    priors = (
        "as listed above" if trial.priors_given else "weakly informative and scaled from the data"
    )
    return [
        f"The trial had {trial.design.describe()} {_model_in_words(trial)} Priors were {priors}. "
        f"We drew {fit.shape[0]} chains of {fit.shape[1]:,} draws with twopart {__version__} "
        f"(largest R-hat {checked.max_rhat:.3f}, smallest bulk effective sample size "
        f"{checked.min_ess:,.0f}, {checked.divergences} divergent transitions). A treatment's "
        f"{trial.quantity} is an average over {where}. We give posterior medians with equal-tailed "
        f"95% intervals, and call a difference from the control clear at a probability of "
        f"{CLEAR:.1%} or more. Letter groups come from 95% "
        "intervals that hold for all pairs of treatments at once.",
        f"twopart {__version__}, seed {fit.seed}.",
    ]
