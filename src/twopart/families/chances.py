"""The compiled side of a gate: for each link, a Bernoulli kernel and a zero-inflation mixer."""

from collections.abc import Callable
from typing import Any, NamedTuple

from twopart.compiled.elementary import exp, exp_of_negative, log, log1p_small
from twopart.compiled.kernel import inline
from twopart.compiled.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    any_lane,
    load,
    spread,
    store,
    total,
    where,
)
from twopart.compiled.rows import (
    CHUNK,
    CONSTANT_NO_SLOPES,
    FIRST,
    PREDICTORS,
    SLOPES,
    VALUE,
    WEIGHT,
    RowKernel,
    row_kernel,
    specialise,
)
from twopart.families.special import log_any, logistic, normal_chances, smaller

# log p, log(1 − p), and the derivative of each by the predictor.
Chances = tuple[Lanes, Lanes, Lanes, Lanes]

_chances: Any = None  # stands for the link's function in `_mix`


def _logit(x: Lanes) -> Chances:
    p, q, log_p, log_q = logistic(x)
    return log_p, log_q, q, -p


def _probit(x: Lanes) -> Chances:
    return normal_chances(x)


def _cloglog(x: Lanes) -> Chances:
    rate = exp(x)
    log_p, slope = log_any(rate, x)
    return log_p, -rate, slope, -smaller(rate, 1e300)


def _poisson(x: Lanes) -> Chances:
    rate = exp(-x)
    log_q, slope = log_any(rate, -x)
    return -rate, log_q, smaller(rate, 1e300), -slope


def _mix(data: Pointer, buffer: Pointer, count: int, mode: int) -> float:
    """Turn the body's log chance of a zero into that of any zero, structural or not."""
    summed = spread(0.0)
    for i in range(0, count, WIDTH):
        log_p, log_q, p_slope, q_slope = _chances(load(buffer, PREDICTORS + 2 * CHUNK + i))
        through_body = log_q + load(buffer, VALUE + i)
        lead = where(through_body == log_p, 0.0, through_body - log_p)
        body_share, gate_share, log_body_share, log_gate_share = logistic(lead)
        value = where(lead > 0.0, through_body - log_body_share, log_p - log_gate_share)
        for at in (SLOPES + i, SLOPES + CHUNK + i):
            store(buffer, at, where(body_share == 0.0, 0.0, body_share * load(buffer, at)))
        weight = load(data, WEIGHT + i)
        gate_slope = gate_share * p_slope + body_share * q_slope
        store(buffer, SLOPES + 2 * CHUNK + i, weight * gate_slope)
        store(buffer, VALUE + i, value)
        summed += weight * value
    return total(summed)


@RowKernel
def _logit_sum(data: Pointer, buffer: Pointer, count: int, mode: int) -> float:
    """The logit's Bernoulli kernel without each row's value: one logarithm serves a whole chunk.

    This is the inner loop of most large fits.
    """
    summed, product = spread(0.0), spread(1.0)
    for i in range(0, count, WIDTH):
        store(buffer, VALUE + i, exp_of_negative(abs(load(buffer, i))))
    for i in range(0, count, WIDTH):
        x, odds = load(buffer, i), load(buffer, VALUE + i)
        weight, share = load(data, WEIGHT + i), load(data, FIRST + i)
        summed += weight * x * where(x > 0.0, share - 1.0, share)
        if any_lane(abs(weight - 1.0) > 0.0):
            summed -= weight * log1p_small(odds)
        else:
            product += product * odds
        if mode != CONSTANT_NO_SLOPES:
            store(buffer, SLOPES + i, weight * (share - where(x > 0.0, 1.0, odds) / (1.0 + odds)))
    return total(summed - log(product))


class GateKernels(NamedTuple):
    bernoulli: RowKernel
    mixer: RowKernel


def _kernels(link: Callable[[Lanes], Chances]) -> GateKernels:
    chances = inline(link)

    def bernoulli(share: Lanes, _: Lanes, predictor: Lanes, __: Lanes) -> tuple[Lanes, ...]:
        log_p, log_q, p_slope, q_slope = chances(predictor)
        rest = 1.0 - share
        # An event that cannot happen costs nothing where it did not.
        value = where(share == 0.0, 0.0, share * log_p) + where(rest == 0.0, 0.0, rest * log_q)
        return value, share * p_slope + rest * q_slope, spread(0.0)

    bernoulli.__name__ = f"{link.__name__}_bernoulli"
    mixer = RowKernel(specialise(_mix, _chances=chances), link)
    return GateKernels(row_kernel()(bernoulli), mixer)


GATE_KERNELS = {
    "logit": _kernels(_logit),
    "probit": _kernels(_probit),
    "cloglog": _kernels(_cloglog),
    "poisson": _kernels(_poisson),
}
# Faster forms of some kernels, for the sampler, which wants only the sum over rows.
SUMMED: dict[RowKernel, RowKernel] = {GATE_KERNELS["logit"].bernoulli: _logit_sum}
