"""Gates: how each shares out probability, and how it splits a likelihood into terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from twopart.compiled.kernel import Kernel
from twopart.families.body import Array, Body
from twopart.families.chances import GATE_KERNELS
from twopart.families.links import Link, Setting


@dataclass(frozen=True)
class Term:
    """A kernel and the outcomes that it applies to: a `Factor` before its rows are picked."""

    kernel: Kernel
    parts: tuple[str, str | None, str | None]
    mask: np.ndarray
    statistics: tuple[Array, Array]
    mixer: Kernel | None = None


def _event(part: str, links: dict[str, Link], mask: np.ndarray, happened: Array) -> Term:
    return Term(GATE_KERNELS[links[part].name].bernoulli, (part, None, None), mask, (happened, 0.0))


def _body(body: type[Body], y: np.ndarray, mask: np.ndarray, truncated: bool = False) -> Term:
    kernel = body.truncated_kernel if truncated else body.kernel  # type: ignore[attr-defined]
    parts = ("level", "dispersion" if body.dispersion_name else None, None)
    return Term(kernel, parts, mask, body.statistics(np.where(mask, y, 0.5)))


class Gate:
    """No gate, and the base of the others. An instance holds the chances at given values."""

    name: ClassVar[str | None] = None
    parts: ClassVar[tuple[str, ...]] = ()
    truncates: ClassVar[bool] = False  # whether a count body is kept from giving zeros
    gives_ones: ClassVar[bool] = False

    def __init__(self, settings: dict[str, Setting]) -> None:
        self.settings = settings

    @cached_property
    def zero(self) -> Array:
        """The chance that the gate itself gives a 0."""
        return 0.0

    @cached_property
    def one(self) -> Array:
        return 0.0

    @property
    def passed(self) -> Array:
        """The chance that the outcome is left to the body."""
        return self.settings[self.parts[0]].complement if self.parts else 1.0

    @staticmethod
    def terms(body: type[Body], links: dict[str, Link], y: np.ndarray) -> list[Term]:
        return [_body(body, y, y >= 0 if body.discrete else (y > 0) & (y < body.upper))]


class Hurdle(Gate):
    name = "hurdle"
    parts = ("zero",)
    truncates = True

    @cached_property
    def zero(self) -> Array:
        return self.settings["zero"].value

    @staticmethod
    def terms(body: type[Body], links: dict[str, Link], y: np.ndarray) -> list[Term]:
        inside = (y > 0) & (y < body.upper)
        gate = _event("zero", links, inside | (y == 0), y == 0)
        return [gate, _body(body, y, inside, truncated=body.discrete)]


class ZeroInflated(Hurdle):
    name = "zero_inflated"
    truncates = False

    @staticmethod
    def terms(body: type[Body], links: dict[str, Link], y: np.ndarray) -> list[Term]:
        if not body.discrete:
            return Hurdle.terms(body, links, y)
        positive = _body(body, y, y > 0)
        mixer = GATE_KERNELS[links["zero"].name].mixer
        parts = ("level", positive.parts[1], "zero")
        zeros = Term(body.kernel, parts, y == 0, body.statistics(0.0), mixer)
        return [_event("zero", links, y > 0, 0.0), positive, zeros]


class ZeroOneInflated(Gate):
    name = "zero_one_inflated"
    parts = ("boundary", "one")
    gives_ones = True

    @cached_property
    def zero(self) -> Array:
        return self.settings["boundary"].value * self.settings["one"].complement

    @cached_property
    def one(self) -> Array:
        return self.settings["boundary"].value * self.settings["one"].value

    @staticmethod
    def terms(body: type[Body], links: dict[str, Link], y: np.ndarray) -> list[Term]:
        inside, boundary = (y > 0) & (y < 1), (y == 0) | (y == 1)
        return [
            _event("boundary", links, inside | boundary, boundary),
            _event("one", links, boundary, y == 1),
            _body(body, y, inside),
        ]


GATES: dict[str | None, type[Gate]] = {
    gate.name: gate for gate in (Hurdle, ZeroInflated, ZeroOneInflated, Gate)
}
