"""Draws of a model's unknowns, as they are reported."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Sample:
    """Parameters by name; and latent effects, such as those of groups."""

    names: tuple[str, ...]
    values: np.ndarray  # (parameter, chain, draw)
    # By effect name: (level, chain, draw). Single precision, since there can be very many.
    effects: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        """Chains, and the draws in each."""
        return self.values.shape[1], self.values.shape[2]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @cached_property
    def flat(self) -> dict[str, np.ndarray]:
        """Each parameter's draws, chain after chain."""
        return {name: own.ravel() for name, own in zip(self.names, self.values, strict=True)}

    def flat_effects(self, name: str) -> np.ndarray:
        """(level, draw)"""
        return self.effects[name].reshape(-1, self.size)

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Sample":
        """With a function applied to each array of (unknown, chain, draw)."""
        effects = {name: change(own) for name, own in self.effects.items()}
        return Sample(self.names, change(self.values), effects)
