"""Links, and a part's values seen from both sides of its link."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from twopart.compiled.tracing import floats

Map = Callable[[Any], Any]


@dataclass(frozen=True)
class Link:
    name: str
    apply: Map = field(repr=False)
    inverse: Map = field(repr=False)
    # 1 − inverse(predictor), without the rounding of that subtraction.
    complement: Map | None = field(default=None, repr=False)


def _logit_inverse(predictor: ArrayLike) -> Any:
    return _falling_logistic(np.negative(predictor))


def _falling_logistic(predictor: ArrayLike) -> Any:
    # NumPy's vectorised exp is several times faster than SciPy's expit.
    return 1.0 / (_exp(predictor) + 1.0)


def _probit_complement(predictor: ArrayLike) -> Any:
    return special.ndtr(np.negative(predictor))


@np.errstate(divide="ignore")
def _cloglog(chance: ArrayLike) -> Any:
    return np.log(-np.log1p(np.negative(chance)))


def _cloglog_inverse(predictor: ArrayLike) -> Any:
    return -np.expm1(-_exp(predictor))


def _cloglog_complement(predictor: ArrayLike) -> Any:
    return np.exp(-_exp(predictor))


@np.errstate(over="ignore")
def _exp(predictor: ArrayLike) -> Any:
    return np.exp(predictor)


def _same(values: ArrayLike) -> Any:
    return floats(values) * 1.0


def _poisson(chance: ArrayLike) -> Any:
    with np.errstate(divide="ignore"):
        return -np.log(-np.log(chance))


def _poisson_inverse(predictor: ArrayLike) -> Any:
    return _cloglog_complement(np.negative(predictor))


def _poisson_complement(predictor: ArrayLike) -> Any:
    return _cloglog_inverse(np.negative(predictor))


def log_events(predictor: ArrayLike) -> Any:
    """Under the Poisson link: the logarithm of the mean number of events, given at least one."""
    rate = np.clip(_exp(np.negative(predictor)), 1e-300, 1e300)
    return np.log(rate / -np.expm1(-rate))


# The chance of no event, where the predictor is minus the logarithm of their mean number.
POISSON = Link("poisson", _poisson, _poisson_inverse, _poisson_complement)
LINKS = {
    link.name: link
    for link in (
        Link("logit", special.logit, _logit_inverse, _falling_logistic),
        Link("probit", special.ndtri, special.ndtr, _probit_complement),
        Link("cloglog", _cloglog, _cloglog_inverse, _cloglog_complement),
        Link("log", np.log, _exp),
        Link("identity", _same, _same),
    )
}


class Setting:
    """A part's values, given as such or as predictors. The other forms are computed on demand."""

    def __init__(self, link: Link, given: ArrayLike, *, linked: bool) -> None:
        self.link, self.given, self._linked = link, floats(given), linked

    @cached_property
    def value(self) -> np.ndarray:
        return self.link.inverse(self.given) if self._linked else self.given

    @cached_property
    def predictor(self) -> np.ndarray:
        return self.given if self._linked else self.link.apply(self.given)

    @cached_property
    def complement(self) -> np.ndarray:
        if self._linked and self.link.complement:
            return self.link.complement(self.given)
        return 1.0 - self.value

    def at(self, mask: np.ndarray) -> "Setting":
        return Setting(self.link, picked(self.given, mask), linked=self._linked)


def picked(values: ArrayLike, mask: np.ndarray) -> np.ndarray:
    """The values, broadcast to the mask, where it is true."""
    return np.broadcast_to(values, mask.shape)[mask]
