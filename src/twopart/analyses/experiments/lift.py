"""A prior on the relative lift, combined with the corrected means."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from twopart.analyses.conflicts import RARE
from twopart.errors import ModelError
from twopart.priors import Normal, ScalarPrior
from twopart.tables.text import percent

_SCORES = np.linspace(-7, 7, 200)
_SWEEPS = 15


def as_lift_prior(given: Any) -> ScalarPrior | None:
    """A prior, the range that holds the lift with 95% probability, or that range's half-width."""
    if given is None or isinstance(given, ScalarPrior):
        return given
    ends: Any = (-given, given) if isinstance(given, Real) else given
    if not (
        isinstance(ends, tuple | list)
        and len(ends) == 2
        and all(isinstance(e, Real) for e in ends)
        and -1 <= ends[0] < ends[1]
    ):
        raise ModelError(
            "lift_prior is a range of plausible lifts as proportions, such as (-0.05, 0.10), or a "
            f"prior such as tp.priors.Normal(0, 0.05), and not {given!r}."
        )
    return Normal((ends[0] + ends[1]) / 2, (ends[1] - ends[0]) / (2 * 1.959964))


def lift_conflicts(prior: ScalarPrior, means: np.ndarray, names: list[str]) -> list[str]:
    conflicts = []
    for name, lifts in zip(names, means[1:] / means[0] - 1, strict=True):
        if not RARE < np.mean(prior.cdf(lifts)) < 1 - RARE:
            lower, middle, upper = map(percent, np.quantile(lifts, [0.025, 0.5, 0.975]))
            conflicts.append(
                f"The lift prior {prior} conflicts with the data, which alone give {name} a lift "
                f"of {middle} ({lower} to {upper}). The headline is pulled toward the prior."
            )
    return conflicts


def with_lift_prior(prior: ScalarPrior, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The arms' means, (arm, draw), after each arm's lift has been given this prior.

    The log ratios' likelihood is taken as normal. They are drawn on a grid that covers the prior,
    the likelihood and the gap between, which stays right however far apart those are.
    """
    centre = np.median(means, axis=1)
    if not (centre > 0).all() or prior.bounds[1] <= -1:
        raise ModelError("A lift prior needs a positive mean in every arm, and lifts above -1.")
    logs = np.log(np.maximum(means, 1e-3 * centre[:, None]))
    old = logs[1:] - logs[0]
    middle, covariance = old.mean(axis=1), np.atleast_2d(np.cov(old))
    precision, own = np.linalg.inv(covariance), prior.ppf(special.ndtr(_SCORES))
    own = np.log1p(own[own > -1])
    new = old.copy()
    for _ in range(_SWEEPS if len(old) > 1 else 1):
        for k in range(len(old)):
            edges = np.append(own, middle[k] + 1.5 * _SCORES * covariance[k, k] ** 0.5)
            between = np.linspace(np.median(own), middle[k], 300)
            edges = np.unique(np.append(edges, between))
            points, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
            pull = precision[k] @ (new - middle[:, None]) / precision[k, k]
            scores = -0.5 * precision[k, k] * (points - (new[k] - pull)[:, None]) ** 2
            scores += prior.logpdf(np.expm1(points)) + points + np.log(widths)
            mass = np.exp(scores - scores.max(axis=1, keepdims=True)).cumsum(axis=1)
            cells = (mass < mass[:, -1:] * rng.random((len(mass), 1))).sum(axis=1)
            new[k] = edges[cells] + widths[cells] * rng.random(len(cells))
    # The control's mean follows by its regression on the ratios.
    slopes = precision @ np.cov(logs[0], old)[0, 1:]
    return np.exp(logs[0] + slopes @ (new - old) + np.vstack([np.zeros(new.shape[1]), new]))
