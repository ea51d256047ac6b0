"""Whitening effects that follow one another in time: u = link · (the u before) + sd · e.

The e are standard normal under the prior. Take the normal approximation r·u − ½ I·u² to each
effect's log likelihood, as in `whitening.py`. A pass from the last effect to the first gathers what
it and all the later ones say of each, as a Kalman filter does:

    J = I + link′² · J′ / p′   and   h = r + link′ · h′ / p′,   where p = 1 + sd² · J,

and ′ marks the next effect. Given the u before it, e then has the precision p and the mean
sd · (h − J · link · u) / p. The sampler moves its distance from that mean, in its own sds.
"""

import numpy as np

from twopart.posterior.approximations import Approximations
from twopart.posterior.values import BlockValues
from twopart.tape.operations import ZERO
from twopart.tape.tape import Node, Tape


def whiten_series(
    tape: Tape,
    values: BlockValues,
    approximations: Approximations,
    owner: str,
    links: Node,
    sds: Node,
) -> None:
    """Define the owner's values, and add their prior. A link of 0 starts a new series."""
    size, zeros = sds.size, np.zeros(sds.size)
    ((information,),), (linear,) = approximations.record([owner], size)

    def of_next(node: Node) -> Node:
        return tape.gather([*node.places[1:], ZERO])

    variances = sds * sds
    gathered = tape.scan(of_next(links * links), of_next(variances), information + zeros, step=-1)
    shrinking = variances.fma(gathered, 1).rsqrt()
    carried = links * shrinking * shrinking
    pull = tape.scan(of_next(carried), zeros, linear + zeros, step=-1)

    coordinates, spread = tape.unknown(size), sds * shrinking
    effects = tape.scan(carried, zeros, spread.fma(pull, coordinates) * spread, step=1)
    expected = links * tape.gather([ZERO, *effects.places[:-1]])
    innovations = spread.fma(pull - gathered * expected, coordinates) * shrinking
    tape.add(-0.5, innovations, innovations)
    tape.add(1, shrinking.log())
    values.by_name[owner] = effects
