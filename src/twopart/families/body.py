"""What a body has to provide."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from twopart.compiled.kernel import Kernel
from twopart.families.links import Setting

Array = Any  # an array, or a number that broadcasts like one


class Moments(NamedTuple):
    """Of the outcomes that the body gives."""

    mean: float
    relative_variance: float  # over the squared mean, so that no unit can overflow it
    log_variance: float  # the variance of log y


class Body(ABC):
    """The class describes a body; an instance is its law given y > 0, at broadcast values."""

    name: ClassVar[str]
    level_meaning: ClassVar[str] = "mean"
    dispersion_name: ClassVar[str | None] = None
    gates: ClassVar[tuple[str, ...]] = ("hurdle",)
    level_links: ClassVar[tuple[str, ...]] = ("log", "identity")  # the default comes first
    discrete: ClassVar[bool] = False
    upper: ClassVar[float] = np.inf  # the end of the support

    # The log density less `outcome_term`; the rest is described in `Factor`.
    kernel: ClassVar[Kernel]
    poolable: ClassVar[bool] = False
    gaussian: ClassVar[bool] = False
    information_power: ClassVar[float] = 0.0

    def __init__(self, settings: dict[str, Setting]) -> None:
        self.settings = settings

    @property
    def level(self) -> Array:
        return self.settings["level"].value

    @property
    def log_level(self) -> Array:
        """For a body whose level has the log link."""
        return self.settings["level"].predictor

    @property
    def dispersion(self) -> Array:
        return self.settings["dispersion"].value

    @staticmethod
    @abstractmethod
    def statistics(y: Array) -> tuple[Array, Array]:
        """What the kernel reads of an outcome."""

    @staticmethod
    @abstractmethod
    def outcome_term(y: Array) -> Array:
        """The part of the log density that the kernel leaves out."""

    @staticmethod
    def rough_dispersion(moments: Moments) -> float:
        """Where the default prior is centred."""
        return 1.0

    @abstractmethod
    def cdf(self, y: Array) -> Array:
        """For y from 0 to `upper`, like `sf`."""

    @abstractmethod
    def sf(self, y: Array) -> Array: ...

    @abstractmethod
    def ppf(self, lower: Array, upper: Array) -> Array:
        """The quantile with these tails, which sum to 1. It is not used where either is ≤ 0."""

    def mean(self) -> Array:
        return self.level

    @abstractmethod
    def var(self) -> Array: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array: ...
