"""Metropolis–Hastings for many levels at once, each accepted or not by itself.

Given the other coordinates, the levels are independent and each is near a standard normal. A fresh
value is proposed for every one from a logistic law, whose thicker tails leave none of them stuck.
"""

import math

from twopart.compiled.elementary import exp, exp_of_negative, log
from twopart.compiled.kernel import helper
from twopart.compiled.lanes import WIDTH, Pointer, load, store, where

_SCALE = 0.62  # of the logistic law, whose sd is then 1.12


@helper
def propose(uniforms: Pointer, size: int, proposed: Pointer) -> None:
    for i in range(0, size, WIDTH):
        share = load(uniforms, i)
        store(proposed, i, _SCALE * log(share / (1.0 - share)))


@helper
def choose(
    uniforms: Pointer,
    count: int,
    effects: int,
    present: Pointer,
    proposed: Pointer,
    present_heights: Pointer,
    proposed_heights: Pointer,
) -> None:
    """Leave the chosen values in both. Heights are log densities, one for each level.

    `uniforms` has those that `propose` used, and then one more for each level.
    """
    for i in range(count, count + WIDTH):  # lanes past the last level belong to the next effect
        proposed_heights[i] = -math.inf
    for i in range(0, count, WIDTH):
        odds = exp(load(proposed_heights, i) - load(present_heights, i))
        bar = load(uniforms, effects * count + i)
        for at in range(i, i + effects * count, count):
            # The logistic density is u (1 − u) at the proposal, and e / (1 + e)² at the present.
            share, e = load(uniforms, at), exp_of_negative(abs(load(present, at)) * (1 / _SCALE))
            odds, bar = odds * e, bar * share * (1.0 - share) * (1.0 + e) * (1.0 + e)
        for effect in range(effects):
            at = effect * count + i
            chosen = where(bar < odds, load(proposed, at), load(present, at))
            store(present, at, chosen)
            store(proposed, at, chosen)
