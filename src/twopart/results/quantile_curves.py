"""A hurdle's quantile as a polynomial, which the fused kernel works out ten times as fast.

If the body only scales with its level, the quantile over the positive mean depends on one number in
each draw: the share p of the positive outcomes that lie below it. Its logarithm is smooth in
log(−log p), and a Chebyshev series for each draw gives it to nine digits.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.polynomial.polynomial import polyvander

from twopart.compiled.tracing import Untraceable, multiply_add
from twopart.families import Distribution, Family
from twopart.results.quantities import Quantity

_NODES = 48
_ERROR = 1e-9
_LEAST_SHARE = 1e-17  # rounding leaves none between this and 0


def _powers(values: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """(power, draw), for as few powers as follow the values, which are (node, draw)."""
    if not np.isfinite(values).all():
        raise Untraceable
    series = np.linalg.solve(chebyshev.chebvander(nodes, _NODES - 1), values)
    count = np.flatnonzero(np.abs(series).max(axis=1) > _ERROR).max(initial=1) + 1
    as_powers = (chebyshev.cheb2poly(own) for own in np.eye(count))
    powers = (
        np.transpose([np.pad(own, (0, count - len(own))) for own in as_powers]) @ series[:count]
    )
    # A far tail needs so many that the series has not settled, or that rounding spoils the powers.
    if (
        count > _NODES - 4
        or np.abs(polyvander(nodes, count - 1) @ powers - values).max() > 5 * _ERROR
    ):
        raise Untraceable
    return powers


def as_polynomial(quantity: Quantity, family: Family, constants: dict[str, Any]) -> Quantity:
    """`constants` are the predictors that are the same for every row and group."""
    q, shapes = quantity.hurdle_share(family), family.body.part_names()[1:]
    if q is None or not set(shapes) <= set(constants):
        raise Untraceable
    least, most = np.log(-np.log([q, _LEAST_SHARE]))
    middle, half, nodes = (least + most) / 2, (most - least) / 2, chebyshev.chebpts1(_NODES)
    unit = family.law_at({"level": 0.0, "zero": 0.0} | {name: constants[name] for name in shapes})
    with np.errstate(divide="ignore"):
        ratios = unit.ppf_positive(np.exp(-np.exp(middle + half * nodes))[:, None])
        powers = _powers(np.log(ratios / unit.mean_positive()), nodes)

    def of(law: Distribution) -> Any:
        zero = law.p_zero()
        below = np.maximum((q - zero) / np.maximum(1 - zero, 1 - q), _LEAST_SHARE)
        x, logarithm = multiply_add(np.log(-np.log(below)), 1 / half, -middle / half), powers[-1]
        for power in powers[-2::-1]:
            logarithm = multiply_add(x, logarithm, power)
        return np.where(zero < q, law.mean_positive() * np.exp(logarithm), 0.0)

    return replace(quantity, of=of)
