"""The interface of a term.

A term adds columns × coefficients to the predictors of some parts. The columns are fixed, given a
table. The coefficients are parameters themselves, or latent values that are normal given the
term's parameters.
"""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from twopart.columns.maker import ColumnMaker
from twopart.columns.matrices import Dense, Indexed
from twopart.formulas.calls import Call
from twopart.formulas.expressions import Expression
from twopart.terms.choices import PriorBook
from twopart.terms.recorder import Recorder
from twopart.terms.sample import Sample

# The order in which priors are put on the tape. Each may use the values of those before it.
SCALARS, CONSTANTS, SPREADS, COUPLINGS, COEFFICIENTS = range(5)
# Level sets follow in order of size. These sizes come before all: smooths, the longest waves of
# lasting fields, and the rest of the fields. The sampler learns the correlations of the first two.
SMOOTHS, WAVES, FIELDS = range(-3, 0)


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str  # the name that stands for it along with others: a part, "sd", "cor", "range" or "ar"
    bounds: tuple[float, float] = (-math.inf, math.inf)
    reaches_bounds: bool = False
    above: str | None = None  # a parameter that it has to exceed

    def allows(self, value: float) -> bool:
        at_bound = self.reaches_bounds and math.isfinite(value) and value in self.bounds
        return at_bound or self.bounds[0] < value < self.bounds[1]


class Latent(NamedTuple):
    """A vector of latent values, such as `level|block`, with one for each label."""

    name: str
    dimension: str  # what the labels are of
    labels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Block:
    """Columns times their owner's values, times the coupling coefficients named in `path`."""

    part: str
    columns: Dense | Indexed
    owner: str  # the name under which the term gives the values
    # Noise among groups: `groups="typical"` leaves it out, and "population" averages over it.
    random: bool = False
    path: tuple[str, ...] = ()
    known: bool = True  # whether the rows say which groups they are in
    groups: np.ndarray | None = None  # of each column, where those of one group are dependent


class TermDraws:
    """A term's coefficients in every draw. `values` has each owner's, as (column, draw)."""

    def __init__(self, values: dict[str, np.ndarray]) -> None:
        self.values = values

    def unseen(self, owner: str, column: int) -> np.ndarray:
        """Draws for a column past the fitted ones, such as a new group's."""
        raise NotImplementedError

    def loadings(self) -> Iterator[dict[str, np.ndarray]]:
        """For each standard normal behind a row's random blocks: how far it moves each owner."""
        return iter(())


class LevelSet(NamedTuple):
    """Many coefficients that `record` will whiten, once all the parameters are on the tape."""

    size: int
    record: Callable[[], None]


class TermPrior(ABC):
    """The chosen priors of some of a term's unknowns."""

    stage: int
    parts: tuple[str, ...]
    whitened: tuple[str, ...] = ()  # the owners whose values it defines in level sets

    @abstractmethod
    def record(self, recorder: Recorder) -> list[LevelSet]:
        """Put its parameters and their priors on the tape, and give each owner its values."""


class Term(ABC):
    """A term on the rows of one table."""

    parts: tuple[str, ...]  # whose predictors it adds to

    @abstractmethod
    def blocks(self) -> list[Block]: ...

    @abstractmethod
    def parameters(self) -> list[Parameter]: ...

    def latents(self) -> list[Latent]:
        return []

    @abstractmethod
    def priors(self, book: PriorBook) -> list[TermPrior]: ...

    @abstractmethod
    def draws(self, sample: Sample, seed: int) -> TermDraws:
        """`seed` is for values that the sample does not hold."""

    def simulate_latents(self, sample: Sample, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """New latent values from their prior, given a sample of one draw of the parameters."""
        return {}

    def refine(self, early: Mapping[str, np.ndarray]) -> bool:
        """Change its state if early draws of some parameters show its columns to be too coarse."""
        return False

    def doubts(self) -> list[str]:
        """What users have to be told of any answer about these rows."""
        return []

    def notes(self, sample: Sample) -> list[str]:
        """What users have to be told of it, once it is fitted."""
        return []


def term_rng(seed: int, name: str) -> np.random.Generator:
    """For values that a sample does not hold. Each term's are independent of the others'."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


class NamedTerm(Term):
    """A term that is written like a function. `class Ridge(NamedTerm, name="ridge")` adds one."""

    KINDS: ClassVar[dict[str, type["NamedTerm"]]] = {}
    function: ClassVar[str]

    def __init_subclass__(cls, name: str) -> None:
        NamedTerm.KINDS[name], cls.function = cls, name

    @classmethod
    def read(cls, call: Expression) -> Call:
        """Check the arguments, and say what they use."""
        return Call(call, tuple(call.arguments()))

    @classmethod
    @abstractmethod
    def build(cls, part: str, call: Expression, maker: ColumnMaker, state: dict[str, Any]) -> Self:
        """It fills `state` from the fitted rows, with values that JSON can hold, and reads it back
        for any others."""
