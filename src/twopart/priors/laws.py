"""The prior laws: their log densities for the sampler, and SciPy's view of them for users."""

import math
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from twopart.errors import ModelError

# A log density, up to a constant, as a sum of weight × a × b. `x` is a value on the tape.
Terms = list[tuple[Any, Any, Any]]
_LARGEST = 1e150  # so that squares stay finite


@dataclass(frozen=True, repr=False)
class Prior:
    def _given(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        def text(value: Any) -> str:
            return f"{value:.4g}" if isinstance(value, Real) else repr(value)

        named = {field.name for field in fields(self) if field.kw_only}
        plain = [text(v) for k, v in self._given().items() if k not in named]
        cuts = [f"{k}={text(v)}" for k, v in self._given().items() if k in named and v is not None]
        return f"{type(self).__name__}({', '.join(plain + cuts)})"

    def to_json(self) -> dict[str, Any]:
        return {"law": type(self).__name__} | {
            name: value.to_json() if isinstance(value, Prior) else value and float(value)
            for name, value in self._given().items()
        }

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Prior":
        laws = {law.__name__: law for law in (*ScalarPrior.__subclasses__(), LKJ, Regression)}
        given = {k: Prior.from_json(v) if isinstance(v, dict) else v for k, v in stored.items()}
        return laws[str(given.pop("law"))](**given)


@dataclass(frozen=True, repr=False)
class ScalarPrior(Prior):
    _: KW_ONLY
    lower: float | None = None
    upper: float | None = None

    _support: ClassVar[tuple[float, float]] = (-math.inf, math.inf)

    def __post_init__(self) -> None:
        for name, value in self._given().items():
            free = name in ("mean", "location", "lower", "upper", "least", "most")
            if name in ("lower", "upper") and (value is None or value in self._support):
                continue
            if not isinstance(value, Real) or not math.isfinite(value) or not (free or value > 0):  # type: ignore[operator]
                kind = "a finite number" if free else "a positive number"
                raise ModelError(f"{type(self).__name__}'s {name} must be {kind}, not {value!r}.")
            if abs(value) > _LARGEST or (not free and value < 1 / _LARGEST):  # type: ignore[operator]
                raise ModelError(
                    f"{type(self).__name__}'s {name} is {value:g}, too extreme to work with. Keep "
                    f"it within {1 / _LARGEST:g} to {_LARGEST:g} in size."
                )
        if self.bounds[0] >= self.bounds[1]:
            raise ModelError(f"{self} leaves no values. Check lower and upper.")

    @property
    def bounds(self) -> tuple[float, float]:
        least = -math.inf if self.lower is None else self.lower
        most = math.inf if self.upper is None else self.upper
        return max(self._support[0], least), min(self._support[1], most)

    @property
    def rough_normal(self) -> tuple[float, float] | None:
        """A mean and sd that resemble an uncut law on the whole line."""
        return None

    def terms(self, x: Any) -> Terms:
        raise NotImplementedError

    def _scipy(self, stats: Any) -> Any:
        raise NotImplementedError

    def _cut(self) -> tuple[Any, float, float]:
        from scipy import stats  # slow to import, and fitting does not need it

        law = self._scipy(stats)
        return law, law.cdf(self.bounds[0]), law.cdf(self.bounds[1])

    def logpdf(self, x: Any) -> Any:
        law, below, up_to = self._cut()
        inside = np.greater_equal(x, self.bounds[0]) & np.less_equal(x, self.bounds[1])
        return np.where(inside, law.logpdf(x) - np.log(up_to - below), -np.inf)[()]

    def cdf(self, x: Any) -> Any:
        law, below, up_to = self._cut()
        return np.clip((law.cdf(x) - below) / (up_to - below), 0, 1)

    @np.errstate(all="ignore")
    def ppf(self, q: Any) -> Any:
        law, below, up_to = self._cut()
        return law.ppf(below + np.asarray(q) * (up_to - below))

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        return self.ppf(np.random.default_rng(random_state).random(size))


def _student_terms(x: Any, df: float, location: float, scale: float) -> Terms:
    width = scale * math.sqrt(df)
    z = x.fma(1 / width, -location / width)
    return [(-(df + 1) / 2, z.fma(z, 1).log(), 1)]


@dataclass(frozen=True, repr=False)
class Default(ScalarPrior):
    """A parameter's default prior, whatever the data make that, cut with `lower=` or `upper=`."""


@dataclass(frozen=True, repr=False)
class Normal(ScalarPrior):
    mean: float = 0.0
    sd: float = 1.0

    @property
    def rough_normal(self) -> tuple[float, float]:
        return self.mean, self.sd

    def terms(self, x: Any) -> Terms:
        gap = x - self.mean
        return [(-0.5 / self.sd**2, gap, gap)]

    def _scipy(self, stats: Any) -> Any:
        return stats.norm(self.mean, self.sd)


@dataclass(frozen=True, repr=False)
class StudentT(ScalarPrior):
    df: float
    location: float = 0.0
    scale: float = 1.0

    @property
    def rough_normal(self) -> tuple[float, float]:
        return self.location, self.scale * (1 + 1 / max(self.df, 1))

    def terms(self, x: Any) -> Terms:
        return _student_terms(x, self.df, self.location, self.scale)

    def _scipy(self, stats: Any) -> Any:
        return stats.t(self.df, self.location, self.scale)


@dataclass(frozen=True, repr=False)
class Cauchy(ScalarPrior):
    location: float = 0.0
    scale: float = 1.0

    @property
    def rough_normal(self) -> tuple[float, float]:
        return self.location, 2 * self.scale

    def terms(self, x: Any) -> Terms:
        return _student_terms(x, 1, self.location, self.scale)

    def _scipy(self, stats: Any) -> Any:
        return stats.cauchy(self.location, self.scale)


@dataclass(frozen=True, repr=False)
class Logistic(ScalarPrior):
    location: float = 0.0
    scale: float = 1.0

    @property
    def rough_normal(self) -> tuple[float, float]:
        return self.location, 1.7 * self.scale

    def terms(self, x: Any) -> Terms:
        z = x.fma(1 / self.scale, -self.location / self.scale)
        return [(1, z, 1), (-2, z.softplus(), 1)]

    def _scipy(self, stats: Any) -> Any:
        return stats.logistic(self.location, self.scale)


@dataclass(frozen=True, repr=False)
class HalfNormal(ScalarPrior):
    sd: float = 1.0
    _support = (0.0, math.inf)

    def terms(self, x: Any) -> Terms:
        return [(-0.5 / self.sd**2, x, x)]

    def _scipy(self, stats: Any) -> Any:
        return stats.halfnorm(0, self.sd)


@dataclass(frozen=True, repr=False)
class HalfCauchy(ScalarPrior):
    scale: float = 1.0
    _support = (0.0, math.inf)

    def terms(self, x: Any) -> Terms:
        return _student_terms(x, 1, 0, self.scale)

    def _scipy(self, stats: Any) -> Any:
        return stats.halfcauchy(0, self.scale)


@dataclass(frozen=True, repr=False)
class LogNormal(ScalarPrior):
    """The logarithm has this mean and sd."""

    mean: float = 0.0
    sd: float = 1.0
    _support = (0.0, math.inf)

    def __post_init__(self) -> None:
        super().__post_init__()
        if abs(self.mean) > 700:
            raise ModelError(
                f"LogNormal's mean is that of the logarithm, and cannot be {self.mean:g}."
            )

    def terms(self, x: Any) -> Terms:
        return Normal(self.mean - self.sd**2, self.sd).terms(x.log())

    def _scipy(self, stats: Any) -> Any:
        return stats.lognorm(self.sd, scale=math.exp(self.mean))


@dataclass(frozen=True, repr=False)
class Gamma(ScalarPrior):
    shape: float
    rate: float = 1.0
    _support = (0.0, math.inf)

    def terms(self, x: Any) -> Terms:
        return [(self.shape - 1, x.log(), 1), (-self.rate, x, 1)]

    def _scipy(self, stats: Any) -> Any:
        return stats.gamma(self.shape, scale=1 / self.rate)


@dataclass(frozen=True, repr=False)
class InverseGamma(ScalarPrior):
    shape: float
    scale: float = 1.0
    _support = (0.0, math.inf)

    def terms(self, x: Any) -> Terms:
        root = x.rsqrt()
        return [(-self.shape - 1, x.log(), 1), (-self.scale, root, root)]

    def _scipy(self, stats: Any) -> Any:
        return stats.invgamma(self.shape, scale=self.scale)


@dataclass(frozen=True, repr=False)
class Exponential(ScalarPrior):
    rate: float = 1.0
    _support = (0.0, math.inf)

    def terms(self, x: Any) -> Terms:
        return [(-self.rate, x, 1)]

    def _scipy(self, stats: Any) -> Any:
        return stats.expon(scale=1 / self.rate)


@dataclass(frozen=True, repr=False)
class Uniform(ScalarPrior):
    lower: float = 0.0
    upper: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not math.isfinite(self.bounds[1] - self.bounds[0]):
            raise ModelError("A Uniform prior needs a finite lower and upper bound.")

    def terms(self, x: Any) -> Terms:
        return []

    def _scipy(self, stats: Any) -> Any:
        return stats.uniform(self.lower, self.upper - self.lower)


@dataclass(frozen=True, repr=False)
class Beta(ScalarPrior):
    """For a gate's coefficient, this is the law of the probability that the coefficient gives."""

    a: float
    b: float
    _support = (0.0, 1.0)

    def terms(self, x: Any) -> Terms:
        return [(self.a - 1, x.log(), 1), (self.b - 1, x.fma(-1, 1).log(), 1)]

    def _scipy(self, stats: Any) -> Any:
        return stats.beta(self.a, self.b)


@dataclass(frozen=True, repr=False)
class LogitNormal(ScalarPrior):
    """The logit of where a value lies, from `least` to `most`, has this mean and sd."""

    mean: float = 0.0
    sd: float = 1.0
    least: float = 0.0
    most: float = 1.0

    @property
    def _support(self) -> tuple[float, float]:  # type: ignore[override]
        return self.least, self.most

    def terms(self, x: Any) -> Terms:
        log_above, log_below = (x - self.least).log(), x.fma(-1, self.most).log()
        of_logit = Normal(self.mean, self.sd).terms(log_above - log_below)
        return [*of_logit, (-1, log_above, 1), (-1, log_below, 1)]

    def _scipy(self, stats: Any) -> Any:
        width = self.most - self.least
        return stats.johnsonsb(-self.mean / self.sd, 1 / self.sd, self.least, width)


@dataclass(frozen=True, repr=False)
class LKJ(Prior):
    """On a correlation matrix: uniform at eta = 1, and drawn toward no correlation above it."""

    eta: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.eta, Real) or not 0 < self.eta < math.inf:
            raise ModelError(f"LKJ's eta must be a positive number, not {self.eta!r}.")


@dataclass(frozen=True, repr=False)
class Regression(Prior):
    """Two correlated effects: b ~ N(0, first_variance), v ~ N(slope · b, residual_variance)."""

    first_variance: ScalarPrior
    slope: ScalarPrior
    residual_variance: ScalarPrior

    def __post_init__(self) -> None:
        if not all(isinstance(each, ScalarPrior) for each in self._given().values()):
            raise ModelError("Regression takes three priors, such as Normal(0, 10) for its slope.")
