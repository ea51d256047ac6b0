"""What the normal limit lacks where outcomes are rare or skewed. Planning uses the same rules.

Arrays have the arms along their first axis, with the control first.
"""

import numpy as np

_UNSEEN_ABOVE = 2  # further unseen units on the upper side, which is where a buyer would lead
_WIDER_PER_SKEW = 0.5


def unseen_square(zero_share: float, mean: float, mean_square: float) -> float:
    """The squared deviation of one more unit of the rarer sort: a buyer, or else a zero.

    An arm with few buyers has probably not met its largest, and one with none shows no variance
    at all. Each arm's variance allows for one unit that it has not seen. The moments are of the
    values that are not zero.
    """
    return zero_share * mean_square + (1 - zero_share) * ((1 - zero_share) * mean) ** 2


def welch_freedom(variances: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Of each arm's difference from the control."""
    total = variances[1:] + variances[0]
    spread = variances[1:] ** 2 / freedom[1:] + variances[0] ** 2 / freedom[0]
    return np.divide(total**2, spread, out=np.ones_like(total), where=spread > 0).clip(min=1)


def lopsided(variances: np.ndarray, cubes: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """What is added to each arm's variance below its mean, and above it.

    An arm that has missed its rare large amounts shows a low mean and a low variance together.
    Between arms that are alike this cancels. Otherwise the side that the difference's skewness
    points to is widened, by two thirds of Hall's correction at 95%, and the other is left alone.
    `cubes` are the third moments of the arms' means.
    """

    def partners(values: np.ndarray) -> np.ndarray:
        return np.array([values[1:].mean(axis=0), *[values[0]] * (len(values) - 1)])

    total, net = variances + partners(variances), cubes - partners(cubes)
    skew = np.minimum(np.abs(net) / np.maximum(total**1.5, 1e-300), 1)
    extra = (net * cubes > 0) * total * ((1 + _WIDER_PER_SKEW * skew) ** 2 - 1)
    return np.array([extra * (cubes < 0), extra * (cubes > 0) + _UNSEEN_ABOVE * unseen])
