"""Noticing a given prior that the data contradict."""

import numpy as np

from twopart.api import Fit
from twopart.api.model import model_of
from twopart.errors import quietly
from twopart.fitting import Problem
from twopart.results.estimate import summarise
from twopart.tables import Source
from twopart.tables.text import number

RARE = 0.005  # in either tail of the prior


def prior_conflicts(fit: Fit) -> list[str]:
    """The given priors that put almost no weight where the data alone put their parameter."""
    given = Problem.of(fit).book.given
    if not given:
        return []
    with quietly():
        free = (
            model_of(fit)
            .replace(priors=None)
            .fit(Source.of_rows(fit.data), seed=fit.seed, robust=False)
        )
    conflicts = []
    for name, choice in given.items():
        draws = free.sample.flat[name]
        if choice.on_variance:
            draws, name = draws**2, f"the square of {name}"
        draws = choice.link.inverse(draws) if choice.link else draws
        below = float(np.mean(choice.prior.cdf(draws)))
        if min(below, 1 - below) < RARE:
            middle, _, _, lower, upper = map(number, summarise(draws[None])[0])
            conflicts.append(
                f"The prior {choice.prior} on {name} conflicts with the data, which alone give "
                f"{middle} ({lower} to {upper}). The model's own results are pulled toward it."
            )
    return conflicts
