"""Which prior each parameter gets: the one given for it, or a default scaled from the data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from twopart.columns.matrices import PartMatrix
from twopart.columns.moments import ColumnMoments, column_moments, refuse_repeats
from twopart.errors import ModelError, choices
from twopart.families import Link, Scale
from twopart.families.blind import Blind
from twopart.priors import Beta, Default, Prior, ScalarPrior
from twopart.terms.names import squeezed


@dataclass(frozen=True)
class Choice:
    prior: ScalarPrior
    given: bool
    start: float = 0.0
    scale: float = 1.0
    link: Link | None = None  # if the prior is on the probability that the value gives
    on_variance: bool = False  # if the parameter is an sd, and the prior is on its square

    @property
    def bounds(self) -> tuple[float, float]:
        least, most = self.prior.bounds
        return (self.link.apply(least), self.link.apply(most)) if self.link else (least, most)


class PriorBook:
    """The priors that the user gave, what defaults are scaled from, and the choices made so far."""

    def __init__(
        self,
        given: Mapping[str, Prior],
        links: Mapping[str, Link],
        scales: Mapping[str, Scale],
        weights: np.ndarray,
        blind: Mapping[str, Blind],
    ) -> None:
        self.links, self.scales, self.blind = links, scales, blind
        self.texts: dict[str, str] = {}  # each parameter's prior, in words
        self.given: dict[str, Choice] = {}  # by parameter
        self.bounds: dict[str, tuple[float, float]] = {}  # of each parameter's prior
        self._spellings = {squeezed(key): key for key in given}
        self._priors = {squeezed(key): prior for key, prior in given.items()}
        self.weights = weights
        self._shared: dict[str, Choice] = {}
        self._asked: list[str] = []
        self._moments: dict[tuple[int, ...], ColumnMoments] = {}
        self._seen_moments: dict[tuple[int, ...], ColumnMoments] = {}

    def find(self, keys: list[str]) -> tuple[str, Prior] | tuple[None, None]:
        """The first of these keys that was given a prior, and that prior."""
        self._asked += keys
        for key in keys if self._priors else ():
            if squeezed(key) in self._priors:
                return key, self._priors[squeezed(key)]
        return None, None

    def probability_link(self, prior: Prior, part: str) -> Link | None:
        """A Beta prior on a coefficient of a probability is on that probability."""
        link = self.links[part]
        return link if isinstance(prior, Beta) and link.complement else None

    def choose(
        self,
        keys: list[str],
        default: ScalarPrior,
        start: float,
        scale: float = 1.0,
        *,
        note: str = "",
        coefficient_of: str | None = None,
        variance_key: str | None = None,
    ) -> Choice:
        """`keys` run from the parameter's name to its kind. `note` is said of the default."""
        name, (key, prior) = keys[0], self.find(keys)
        if isinstance(prior, Default):
            least, most = np.clip(prior.bounds, *default.bounds).tolist()
            lower, upper = (end if np.isfinite(end) else None for end in (least, most))
            default, prior = replace(default, lower=lower, upper=upper), None
        if prior is None:
            self.texts[name] = f"{default}, default{note}"
            self.bounds[name] = default.bounds
            return Choice(default, False, start, scale)
        if not isinstance(prior, ScalarPrior):
            raise ModelError(f"{prior} is a prior for correlations, and does not suit {key!r}.")
        link = self.probability_link(prior, coefficient_of) if coefficient_of else None
        on_variance = key == variance_key
        what = " on the variance" if on_variance else " on the probability" if link else ""
        self.texts[name] = f"{prior}{what}"
        start = start**2 if on_variance else start
        self.given[name] = Choice(prior, True, start, scale, link, on_variance)
        self.bounds[name] = self.given[name].bounds
        return self.given[name]

    def shared(self, name: str, choose: Callable[[], Choice]) -> Choice:
        """For a parameter of several terms. The first to ask chooses."""
        if name not in self._shared:
            self._shared[name] = choose()
        return self._shared[name]

    def refuse_unused(self) -> None:
        known = set(map(squeezed, self._asked))
        for key in (own for plain, own in self._spellings.items() if plain not in known):
            listed = choices(key, dict.fromkeys(self._asked), 30)
            raise ModelError(f"The model has no parameter {key!r} to put a prior on. {listed}")

    def mean(self, values: np.ndarray | None) -> float:
        """Of a column over the rows. None stands for a column of ones."""
        return 1.0 if values is None else float(np.average(values, weights=self.weights))

    def size(self, values: np.ndarray | None, about: float = 0.0) -> float:
        """A column's root mean square, or 1 if it has none."""
        return 1.0 if values is None else self.mean((values - about) ** 2) ** 0.5 or 1.0

    def moments(self, part: str, matrix: PartMatrix) -> ColumnMoments:
        columns = tuple(map(id, matrix.terms))  # parts often share theirs
        if columns not in self._moments:
            self._moments[columns] = column_moments(matrix, self.weights)
            refuse_repeats(part, matrix, self._moments[columns])
        return self._moments[columns]

    def seen_moments(self, matrix: PartMatrix, blind: Blind) -> ColumnMoments:
        """Over the rows that are not blind, which are the same for every part."""
        columns = tuple(map(id, matrix.terms))
        if columns not in self._seen_moments:
            self._seen_moments[columns] = column_moments(matrix, self.weights * ~blind.rows)
        return self._seen_moments[columns]
