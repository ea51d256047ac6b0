"""How a fit's draws differ from those of its model's own posterior."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from twopart.terms import Sample


@dataclass(frozen=True)
class Widening:
    """Latent effects follow the parameters, each by its loadings times the moves."""

    values: np.ndarray  # (parameter, chain, draw)
    moves: np.ndarray  # (direction, draw)
    loadings: dict[str, np.ndarray]  # by effect: (level, direction)

    def applied_to(self, own: Sample) -> Sample:
        return Sample(own.names, self.values, _MovedEffects(own.effects, self))

    def of_draws(self, pick: Callable[[np.ndarray], np.ndarray]) -> "Widening":
        """For the draws that `pick` takes, as one chain."""
        return replace(self, values=pick(self.values), moves=pick(self.moves)[:, 0])


class _MovedEffects(Mapping[str, np.ndarray]):
    """Each is made when it is first needed, since it doubles the memory of the largest arrays."""

    def __init__(self, own: Mapping[str, np.ndarray], widening: Widening) -> None:
        self._own, self._widening = own, widening
        self._made = {name: own[name] for name in own if name not in widening.loadings}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._made:
            own = self._own[name]
            moved = (self._widening.loadings[name] @ self._widening.moves).reshape(own.shape)
            self._made[name] = np.add(moved, own, out=moved)
        return self._made[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._own)

    def __len__(self) -> int:
        return len(self._own)
