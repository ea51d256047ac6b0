"""Gates: how each shares out probability among an exact 0, an exact 1 and the body."""

from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from twopart.families.body import Body, Seen
from twopart.families.chances import GATE_KERNELS
from twopart.families.links import Link, Setting
from twopart.families.parts import Part, Scale, chance
from twopart.families.pieces import Array, Piece

Links = dict[str, Link]
# Each makes about the same change in a chance.
_UNITS = {"logit": 1.0, "probit": 0.6, "cloglog": 0.7, "poisson": 0.7}


def _event(part: str, links: Links, mask: np.ndarray, happened: Array) -> Piece:
    kernel = GATE_KERNELS[links[part].name].bernoulli
    return Piece(kernel, (part,), mask, (happened,), poolable=True)


def _chance_scale(link: Link, seen: Seen, happened: np.ndarray, among: np.ndarray) -> Scale:
    share = (float(seen.weights[happened].sum()) + 0.5) / (float(seen.weights[among].sum()) + 1)
    return Scale(0.0, default_unit(link), float(link.apply(share)))


def default_unit(link: Link) -> float:
    return _UNITS.get(link.name, 1.0)


class Gate:
    """No gate, and the base of the others. An instance holds the chances at given values."""

    prefix: ClassVar[str] = ""  # of a family's name
    parts: ClassVar[tuple[Part, ...]] = ()
    reads_level: ClassVar[bool] = False  # whether its chances depend on the body's level too
    truncates: ClassVar[bool] = False  # whether a body is kept from giving zeros of its own
    gives_zeros: ClassVar[bool] = False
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
        return self.settings[self.parts[0].name].complement if self.parts else 1.0

    @classmethod
    def keeps_zeros_of(cls, body: type[Body]) -> bool:
        """Whether the body gives zeros of its own behind this gate."""
        return body.gives_zeros and not cls.truncates

    @staticmethod
    def pieces(links: Links, mask: np.ndarray, zero: Array, one: Array) -> list[Piece]:
        """The chance that it gave a 0 where `zero`, a 1 where `one`, and elsewhere passed."""
        return []

    @staticmethod
    def scales(links: Links, seen: Seen, of_body: dict[str, Scale]) -> dict[str, Scale]:
        return {}


class Hurdle(Gate):
    prefix = "hurdle_"
    parts = (chance("zero", "chance of a zero"),)
    truncates = True
    gives_zeros = True

    @cached_property
    def zero(self) -> Array:
        return self.settings["zero"].value

    @staticmethod
    def pieces(links: Links, mask: np.ndarray, zero: Array, one: Array) -> list[Piece]:
        return [_event("zero", links, mask, zero)]

    @staticmethod
    def scales(links: Links, seen: Seen, of_body: dict[str, Scale]) -> dict[str, Scale]:
        return {"zero": _chance_scale(links["zero"], seen, seen.y == 0, seen.y >= 0)}


class ZeroInflated(Hurdle):
    prefix = "zero_inflated_"
    truncates = False


def with_structural_zeros(own_zeros: Piece, links: Links) -> Piece:
    """A body's chance of a zero becomes that of any zero. This is a fast form of a mixture."""
    level, dispersion = (*own_zeros.parts, None)[:2]
    mixer = GATE_KERNELS[links["zero"].name].mixer
    # Rows that differ in their number of trials can no longer be averaged.
    alike = all(np.ndim(each) == 0 for each in own_zeros.statistics)
    parts = level, dispersion, "zero"
    poolable = own_zeros.poolable and alike
    return replace(own_zeros, parts=parts, mixer=mixer, poolable=poolable, apart=())


class ZeroOneInflated(Gate):
    prefix = "zero_one_inflated_"
    parts = (
        chance("boundary", "chance of a 0 or a 1"),
        chance("one", "chance of a 1, given a 0 or a 1"),
    )
    gives_zeros = True
    gives_ones = True

    @cached_property
    def zero(self) -> Array:
        return self.settings["boundary"].value * self.settings["one"].complement

    @cached_property
    def one(self) -> Array:
        return self.settings["boundary"].value * self.settings["one"].value

    @staticmethod
    def pieces(links: Links, mask: np.ndarray, zero: Array, one: Array) -> list[Piece]:
        bound = zero | one
        return [_event("boundary", links, mask, bound), _event("one", links, mask & bound, one)]

    @staticmethod
    def scales(links: Links, seen: Seen, of_body: dict[str, Scale]) -> dict[str, Scale]:
        bound = (seen.y == 0) | (seen.y == 1)
        return {
            "boundary": _chance_scale(links["boundary"], seen, bound, seen.y >= 0),
            "one": _chance_scale(links["one"], seen, seen.y == 1, bound),
        }


Makeup = tuple[type[Gate], type[Body]]


def alone_and_with(body: type[Body], *gates: type[Gate]) -> dict[str, Makeup]:
    """The families that a body makes, by name."""
    return {f"{gate.prefix}{body.name}": (gate, body) for gate in gates} | {body.name: (Gate, body)}
