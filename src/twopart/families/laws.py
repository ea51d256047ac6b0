"""A gate and a body at given values: the law of the outcome."""

from collections.abc import Callable, Iterable
from functools import cached_property, reduce, wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from twopart.compiled.tracing import Traced, floats
from twopart.errors import ModelError
from twopart.families.arrays import add_values
from twopart.families.body import Body
from twopart.families.counts import CountBody, first_reaching
from twopart.families.gates import Gate
from twopart.families.likelihood import Likelihood
from twopart.families.links import Setting, picked
from twopart.families.pieces import Array, Piece

Method = TypeVar("Method", bound=Callable[..., Any])

_SMALLEST = np.finfo(float).tiny


def _answer(method: Method) -> Method:
    """Give a result the law's full shape. Overflow to infinity is an answer, not a warning."""

    @wraps(method)
    def answer(self: "Distribution", *arguments: Any, **named: Any) -> Any:
        with np.errstate(all="ignore"):
            result = floats(method(self, *arguments, **named))
        if isinstance(result, Traced):
            return result
        shape = np.broadcast_shapes(result.shape, self.shape)
        return (result if result.shape == shape else np.broadcast_to(result, shape).copy())[()]

    return cast(Method, answer)


def _weigh(chance: Array, amount: Array) -> Array:
    """Their product, where no chance of an infinite amount is 0."""
    try:
        with np.errstate(invalid="raise"):
            return chance * amount
    except FloatingPointError:
        return np.where(chance == 0, 0.0, chance * amount)


def numbers(name: str, given: ArrayLike) -> np.ndarray:
    try:
        return np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise ModelError(f"{name} must be a number or an array of numbers.") from None


class Distribution:
    """The law of an outcome, with SciPy's method names. Values and arguments broadcast.

    Any law here is a chance of 0, a chance of 1 from the gate, and the body's positive values.
    """

    def __init__(
        self,
        name: str,
        gate: type[Gate],
        body: type[Body],
        settings: dict[str, Setting],
        parts: dict[str, Setting],
    ) -> None:
        """`settings` are what the gate and the body read, and `parts` what the model calls so."""
        self._name, self._settings, self._parts = name, settings, parts
        self._gate, self._body = gate(settings), body(settings)
        self.shape = np.broadcast_shapes(*(setting.given.shape for setting in settings.values()))
        self._own_zeros = gate.keeps_zeros_of(body)

    def __repr__(self) -> str:
        shown = (
            f"{part}={np.array2string(np.asarray(setting.value), threshold=6, separator=', ')}"
            for part, setting in self._settings.items()
        )
        return f"distribution({self._name!r}, {', '.join(shown)})"

    @cached_property
    def _zero(self) -> Array:
        if self._own_zeros:
            return self._gate.zero + self._gate.passed * self._body.p_zero
        return self._gate.zero

    @cached_property
    def _inside(self) -> Array:
        """The chance of a positive value from the body."""
        return self._gate.passed * self._body.p_positive if self._own_zeros else self._gate.passed

    @cached_property
    def _positive_shares(self) -> tuple[Array, ...]:
        """The body's share of the positive outcomes, and the share of the gate's ones."""
        if not self._gate.gives_ones:
            return 1.0, 0.0
        both = self._inside + self._gate.one
        return tuple(
            np.where(both == 0, alone, mass / both)
            for alone, mass in ((1.0, self._inside), (0.0, self._gate.one))
        )

    def _argument(self, name: str, given: ArrayLike) -> np.ndarray:
        values = numbers(name, given)
        try:
            np.broadcast_shapes(values.shape, self.shape)
        except ValueError:
            raise ModelError(
                f"{name} has shape {values.shape}, which does not broadcast with the "
                f"distribution's shape {self.shape}."
            ) from None
        return values

    @cached_property
    def _likelihood(self) -> Likelihood:
        links = {part: setting.link for part, setting in self._settings.items()}
        return Likelihood(type(self._gate), type(self._body), links, self._body.trials)

    def _add(self, out: np.ndarray, pieces: Iterable[Piece]) -> np.ndarray:
        """Add each piece's log probability to `out`, on its own rows."""
        for piece in pieces:
            if piece.kernel is None:
                ways = (self._add(np.zeros(out.shape), way) for way in piece.ways)
                out += np.where(piece.mask, reduce(np.logaddexp, ways), 0.0)
                continue
            predictors = [self._settings[part].predictor if part else None for part in piece.parts]
            add_values(out, piece.mask, piece.statistics, predictors, piece.kernel, piece.mixer)
        return out

    @_answer
    def logpdf(self, y: ArrayLike) -> Array:
        """The log probability at 0, at 1 and at a count; the log density elsewhere."""
        given, body = self._argument("y", y), self._body
        possible = np.isfinite(given) & (given <= body.largest)
        if body.discrete:
            possible &= given == np.floor(given)
        outcome = np.where(possible, given, -1.0)
        pieces = self._likelihood.exact(outcome)
        start = np.where(np.isnan(given), np.nan, np.full(outcome.shape, -np.inf))
        for piece in pieces:
            start[piece.mask] = 0.0
        inside = (outcome > 0) & (outcome < body.upper)
        start[inside] = body.outcome_term(outcome[inside], picked(body.trials, inside))
        out = np.broadcast_to(start, np.broadcast_shapes(start.shape, self.shape)).copy()
        return self._add(out, pieces)

    logpmf = logpdf

    @_answer
    def log_probability(self, lower: np.ndarray, upper: np.ndarray) -> Array:
        """log P(lower ≤ Y ≤ upper) for bounds within the support; `logpdf` where they are equal."""
        censored = lower < upper
        out = np.where(censored, 0.0, self.logpdf(np.where(censored, -1.0, lower)))
        return self._add(out, self._likelihood.censored(lower, upper))

    @_answer
    def mass(self, y: np.ndarray) -> Array:
        """P(Y = y)."""
        if self._body.discrete:
            return self.pdf(y)
        return np.where(y == 0, self._zero, np.where(y == 1, self._gate.one, 0.0))

    def pdf(self, y: ArrayLike) -> Array:
        return np.exp(self.logpdf(y))

    pmf = pdf

    @_answer
    def cdf(self, y: ArrayLike) -> Array:
        """P(Y ≤ y)."""
        y, end = self._argument("y", y), self._body.upper
        within = np.clip(y, 0.0, end)
        if isinstance(self._body, CountBody):
            below = _count_cdf(self._zero, self._inside, self._body, within)
        else:
            below = self._zero + self._inside * self._body.cdf(within)
        return np.where(y < 0, 0.0, np.where(y >= end, 1.0, np.minimum(below, 1.0)))

    @_answer
    def sf(self, y: ArrayLike) -> Array:
        """P(Y > y)."""
        y, end = self._argument("y", y), self._body.upper
        above = self._gate.one + self._inside * self._body.sf(np.clip(y, 0.0, end))
        return np.where(y < 0, 1.0, np.where(y >= end, 0.0, np.minimum(above, 1.0)))

    @_answer
    def ppf(self, q: ArrayLike) -> Array:
        """The smallest y ≥ 0 with cdf(y) ≥ q; NaN for a q outside [0, 1]."""
        return self._quantile(self._argument("q", q), self._zero, self._inside, self._gate.one)

    def _quantile(self, q: Array, zero: Array, inside: Array, one: Array) -> np.ndarray:
        body = self._body
        q = np.where((q >= 0) & (q <= 1), q, np.nan)
        lower, upper = (q - zero) / inside, ((1.0 - q) - one) / inside
        shape = np.broadcast_shapes(np.shape(lower), self.shape)
        result = np.empty(shape)
        np.copyto(result, body.ppf(lower, upper))
        np.copyto(result, body.largest, where=(upper <= 0) | (inside == 0))
        np.copyto(result, 0.0, where=q <= zero)
        np.copyto(result, np.nan, where=np.isnan(q))
        if body.discrete and (undecided := np.isnan(result)).any():
            result[undecided] = self._search(undecided, q, zero, inside, lower)
        return result

    def _search(self, mask: np.ndarray, *arrays: Array) -> np.ndarray:
        """Count quantiles from the cdf itself, so that ppf(cdf(y)) is exactly y."""
        q, zero, inside, lower = (picked(array, mask) for array in arrays)
        counts = cast(CountBody, self._body).at(mask)

        def reached(y: np.ndarray, among: np.ndarray) -> np.ndarray:
            return _count_cdf(zero[among], inside[among], counts.at(among), y) >= q[among]

        return first_reaching(reached, counts.rough_ppf(lower))

    def median(self) -> Array:
        return self.ppf(0.5)

    @_answer
    def ppf_positive(self, q: ArrayLike) -> Array:
        """The quantile given Y > 0."""
        return self._quantile(self._argument("q", q), 0.0, *self._positive_shares)

    def median_positive(self) -> Array:
        return self.ppf_positive(0.5)

    @_answer
    def mean(self) -> Array:
        amount = self._body.mean_with_zeros if self._own_zeros else self._body.mean()
        mean = _weigh(self._gate.passed, amount)
        return mean + self._gate.one if self._gate.gives_ones else mean

    @_answer
    def proportion(self) -> Array:
        """The mean of a count, as a share of its total."""
        if not self._body.has_trials:
            raise ModelError(f"{self._name} has no trials, so it has no proportion.")
        if self._own_zeros:
            return self._gate.passed * self._body.level
        return self.mean() / self._body.trials

    @_answer
    def mean_positive(self) -> Array:
        """The mean given Y > 0."""
        inside, one = self._positive_shares
        mean = inside * self._body.mean()
        return mean + one if self._gate.gives_ones else mean

    @_answer
    def var(self) -> Array:
        # The variance within the body, then that between each pair of the three components.
        zero, one, mean = self._zero, self._gate.one, self._body.mean()
        spread = self._body.var() + _weigh(zero, mean**2) + _weigh(one, (1.0 - mean) ** 2)
        return _weigh(self._inside, spread) + zero * one

    def std(self) -> Array:
        return np.sqrt(self.var())

    @_answer
    def part(self, name: str) -> Array:
        """The value of one part, such as the level."""
        return self._parts[name].value

    @_answer
    def p_zero(self) -> Array:
        """P(Y = 0), structural or not."""
        return self._zero * 1.0  # a copy

    @_answer
    def p_one(self) -> Array:
        """P(Y = 1)."""
        return self.pdf(1.0) if self._body.discrete else self._gate.one * 1.0

    @_answer
    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Array:
        """Draws, as floats. `random_state` is a seed or a NumPy generator."""
        try:
            shape = self.shape if size is None else np.broadcast_to(0.0, size).shape
            np.broadcast_to(np.broadcast_to(0.0, self.shape), shape)
        except (TypeError, ValueError):
            raise ModelError(
                f"size={size!r} must be a shape to which the distribution's shape {self.shape} "
                "broadcasts."
            ) from None
        rng = np.random.default_rng(random_state)
        # Rounding must not put a draw on a bound, where it would pass for the gate's.
        draws = np.clip(self._body.draw(rng, shape), _SMALLEST, np.nextafter(self._body.upper, 0))
        if self._gate.parts or self._own_zeros:
            chance = rng.random(shape)
            draws = np.where(chance < self._zero, 0.0, draws)
            if self._gate.gives_ones:
                draws = np.where(chance >= 1.0 - self._gate.one, 1.0, draws)
        return draws


def _count_cdf(zero: Array, inside: Array, counts: CountBody, y: Array) -> Array:
    # Sums of rounded chances can stop short of 1, so the upper tail is taken from 1 instead.
    below, above = counts.tails(y)
    return np.where(above < 0.5, np.maximum(1.0 - inside * above, zero), zero + inside * below)
