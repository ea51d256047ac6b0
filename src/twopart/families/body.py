"""What a body has to provide."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np

from twopart.compiled.rows import RowKernel
from twopart.families.arrays import add_values
from twopart.families.links import Link, Setting
from twopart.families.parts import TRIALS, Part, Scale
from twopart.families.pieces import Array, Piece

DISPERSION_UNIT = 0.6  # how far a log dispersion may move, where a log level may move by 1


class Moments(NamedTuple):
    """Of the outcomes that the body gives."""

    mean: float
    relative_variance: float  # over the squared mean, so that no unit can overflow it
    log_variance: float  # the variance of log y


class Seen(NamedTuple):
    """The rows that default priors are scaled from."""

    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray  # of the level
    trials: np.ndarray | None


def mean_and_variance(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    mean = float(values @ weights / weights.sum())
    return mean, float((values - mean) ** 2 @ weights / weights.sum())


class Body(ABC):
    """The class describes a body; an instance is its law given y > 0, at broadcast values."""

    name: ClassVar[str]
    parts: ClassVar[tuple[Part, ...]]  # the level first
    discrete: ClassVar[bool] = False
    upper: ClassVar[float] = np.inf  # the end of the support
    gives_zeros: ClassVar[bool] = False  # if so, it also has `p_zero` and `p_positive`
    has_trials: ClassVar[bool] = False
    scales_with_level: ClassVar[bool] = False  # y over the level has a law of its own
    keeps_the_mean: ClassVar[bool] = False  # its fitted mean is right even if its shape is wrong
    exposure_power: ClassVar[str | None] = None  # the scalar p, if φ goes as exposure^(1 − p)
    # Two means that say all there is to know about rows with one law; see `twins`.
    sufficient: ClassVar[tuple[str, ...]] = ()

    # The log density less `outcome_term`; the rest is described in `Piece`.
    kernel: ClassVar[RowKernel]
    truncated_kernel: ClassVar[RowKernel]  # given y > 0, if it gives zeros and can have a hurdle
    interval_kernel: ClassVar[RowKernel]  # from `intervals.interval_kernel`, for censored values
    poolable: ClassVar[bool] = False
    gaussian: ClassVar[bool] = False
    information_power: ClassVar[float] = 0.0

    def __init__(self, settings: dict[str, Setting]) -> None:
        self.settings = settings

    # The likelihood.

    @staticmethod
    @abstractmethod
    def statistics(y: Array, trials: Array) -> tuple[Array, ...]:
        """What the kernel reads of an outcome."""

    @staticmethod
    @abstractmethod
    def outcome_term(y: Array, trials: Array) -> Array:
        """The part of a positive value's log density that the kernel leaves out."""

    @classmethod
    def part_names(cls) -> tuple[str, ...]:
        return tuple(part.name for part in cls.parts)

    @classmethod
    def pieces(cls, y: Array, trials: Array, mask: np.ndarray, truncated: bool) -> list[Piece]:
        """The likelihood of exact values."""
        piece = Piece(
            cls.truncated_kernel if truncated else cls.kernel,
            cls.part_names(),
            mask,
            cls.statistics(y, trials),
            # The chance of a zero is not linear in the number of trials.
            poolable=cls.poolable and not (truncated and cls.has_trials),
            gaussian=cls.gaussian,
            information_power=cls.information_power,
        )
        return [piece]

    # Default priors.

    @staticmethod
    def rough_dispersion(moments: Moments) -> float:
        """Where the default prior is centred."""
        return 1.0

    @classmethod
    def scales(cls, link: Link, seen: Seen) -> dict[str, Scale]:
        """From the values that only the body can give."""
        inside = (seen.y > 0) & (seen.y < cls.upper)
        if not inside.any():
            return {}
        y, weights, offset = seen.y[inside], seen.weights[inside], seen.offset[inside]
        mean = float(np.average(y, weights=weights))
        variance = mean_and_variance(y / mean, weights)[1]
        moments = Moments(mean, variance, mean_and_variance(np.log(y), weights)[1])
        varied = moments.log_variance > 1e-24
        rest, spread = mean_and_variance(link.apply(y) - offset, weights)
        centre = rest + float(np.average(offset, weights=weights))
        if link.name == "identity":
            unit = mean * math.sqrt(variance if varied else 1)
        elif link.name == "logit":
            centre, unit = float(link.apply(mean)), 1.0
        else:
            unit = max(1.0, math.sqrt(spread))
        dispersion = math.log(cls.rough_dispersion(moments)) if varied else 0.0
        return {
            "level": Scale(centre, unit, centre),
            "dispersion": Scale(dispersion, DISPERSION_UNIT, dispersion),
        }

    @staticmethod
    def twins(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Two outcomes, (2, cell), that have these means of the `sufficient` statistics."""
        raise NotImplementedError

    # The law at given values.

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

    @property
    def trials(self) -> Array:
        return self.settings[TRIALS].value if self.has_trials else 0.0

    @property
    def largest(self) -> Array:
        return self.trials if self.has_trials else self.upper

    @property
    def mean_with_zeros(self) -> Array:
        """Of a body that gives zeros."""
        return self.level

    @property
    def p_zero(self) -> Array:
        return 0.0

    @property
    def p_positive(self) -> Array:
        return 1.0

    def at(self, mask: np.ndarray) -> Self:
        """The law where the mask is true, as one dimension."""
        inputs = [*self.part_names(), *([TRIALS] if self.has_trials else [])]
        return type(self)({name: self.settings[name].at(mask) for name in inputs})

    def log_between(self, above: Array, up_to: Array) -> np.ndarray:
        """log P(above < Y ≤ up_to) before any truncation, for a law that SciPy lacks."""
        statistics = above, up_to, self.trials, 0.0
        predictors = [self.settings[name].predictor for name in self.part_names()]
        out = np.zeros(np.broadcast(*statistics, *predictors).shape)
        add_values(out, True, statistics, predictors, self.interval_kernel)
        return out

    def log_density(self, y: np.ndarray) -> np.ndarray:
        """Of a continuous law given y > 0, where the law has y's shape."""
        out = self.outcome_term(y, 0.0) - np.log(self.p_positive)
        for piece in self.pieces(y, 0.0, y > 0, False):
            assert piece.kernel
            predictors = [self.settings[str(part)].predictor for part in piece.parts]
            add_values(out, piece.mask, piece.statistics, predictors, piece.kernel)
        return out

    @abstractmethod
    def cdf(self, y: Array) -> Array:
        """For y from 0 to `upper`, like `sf`."""

    @abstractmethod
    def sf(self, y: Array) -> Array: ...

    @abstractmethod
    def ppf(self, lower: Array, upper: Array) -> Array:
        """The quantile with these tails, which sum to 1. It is not used where either is ≤ 0."""

    def mean(self) -> Array:
        return self.mean_with_zeros / self.p_positive if self.gives_zeros else self.level

    @abstractmethod
    def var(self) -> Array: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array: ...
