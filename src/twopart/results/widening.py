"""How a fit's draws differ from those of its model's own posterior."""

from dataclasses import dataclass

import numpy as np

from twopart.terms import Sample


@dataclass(frozen=True)
class Widening:
    """Latent effects follow the parameters, each by its loadings times the moves."""

    values: np.ndarray  # (parameter, chain, draw)
    moves: np.ndarray  # (direction, draw)
    loadings: dict[str, np.ndarray]  # by effect: (level, direction)

    def applied_to(self, own: Sample) -> Sample:
        effects = dict(own.effects)
        for name, loadings in self.loadings.items():
            moved = (loadings @ self.moves).reshape(effects[name].shape)
            effects[name] = np.add(moved, effects[name], out=moved)
        return Sample(own.names, self.values, effects)
