"""What is known of each row's outcome."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twopart.families.laws import Distribution


@dataclass(frozen=True, eq=False)
class Observations:
    """Each outcome lies from `lower` to `upper`, both included. Equal bounds are an exact value.

    A bound that is not included is held as the next number on its inner side.
    """

    lower: np.ndarray
    upper: np.ndarray
    weights: np.ndarray  # how often each row occurred
    trials: np.ndarray | None = None  # the totals that counts are out of

    @classmethod
    def exact(cls, y: np.ndarray) -> "Observations":
        return cls(y, y, np.ones(len(y)))

    def __len__(self) -> int:
        return len(self.lower)

    @cached_property
    def censored(self) -> np.ndarray:
        return self.lower < self.upper

    @cached_property
    def y(self) -> np.ndarray:
        """The exact values, with a rough stand-in for each interval: for scales and figures."""
        if not self.censored.any():
            return self.lower
        return np.where(np.isfinite(self.upper), self.lower / 2 + self.upper / 2, self.lower)

    def take(self, rows: np.ndarray | slice) -> "Observations":
        trials = None if self.trials is None else self.trials[rows]
        return Observations(self.lower[rows], self.upper[rows], self.weights[rows], trials)

    def with_weights(self, weights: np.ndarray) -> "Observations":
        return replace(self, weights=weights)

    def same_as(self, other: "Observations") -> bool:
        fields = "lower", "upper", "weights"
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in fields)

    def misses(self, predictions: np.ndarray) -> np.ndarray:
        """How far each prediction is from the outcome, or from the nearer end of its interval."""
        return predictions - np.clip(predictions, self.lower, self.upper)

    def log_likelihood(self, law: Distribution) -> np.ndarray:
        """Of one occurrence of each row, under a law of shape (row, draw)."""
        return self._scored(law, self.lower[:, None], self.upper[:, None])

    def along_last_axis(self, law: Distribution) -> np.ndarray:
        """The same, under a law of shape (…, row)."""
        return self._scored(law, self.lower, self.upper)

    def _scored(self, law: Distribution, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        return law.log_probability(lower, upper) if self.censored.any() else law.logpdf(lower)

    def residuals(self, law: Distribution, noise: np.ndarray) -> np.ndarray:
        """Randomised quantile residuals, (row, draw): uniform, if the law is the true one."""
        up_to = law.cdf(self.upper[:, None])
        mass = law.mass(self.lower[:, None])
        if self.censored.any():
            mass = np.where(self.censored[:, None], np.exp(self.log_likelihood(law)), mass)
        return up_to - noise[:, None] * mass
