"""A sample of the parameters, as reported."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np

from twopart.design.matrices import GroupEffect
from twopart.design.names import cor_name, sd_name
from twopart.errors import ModelError


@dataclass(frozen=True)
class Draws:
    """Coefficients, a constant dispersion, sds and correlations by name; and group effects."""

    names: tuple[str, ...]
    values: np.ndarray  # (parameter, chain, draw)
    # By effect name: (level, chain, draw). Single precision, since there can be very many.
    effects: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def flat(self) -> dict[str, np.ndarray]:
        """Each parameter's draws, chain after chain."""
        return {name: own.ravel() for name, own in zip(self.names, self.values, strict=True)}

    def covariance_root(self, grouping: str, effects: Sequence[GroupEffect]) -> np.ndarray:
        """(draw, effect, effect): times standard normals, it gives one level's effects."""
        sds = np.transpose([self.flat[sd_name(effect, grouping)] for effect in effects])
        correlation = np.tile(np.eye(len(effects)), (len(sds), 1, 1))
        for i, j in combinations(range(len(effects)), 2):
            correlation[:, j, i] = self.flat[cor_name(effects[i], effects[j], grouping)]
        try:
            # The nudge lets a correlation be exactly ±1.
            return sds[:, :, None] * np.linalg.cholesky(correlation + 1e-12 * np.eye(len(effects)))
        except np.linalg.LinAlgError:
            raise ModelError(f"The correlations of {grouping} contradict each other.") from None


@dataclass(frozen=True)
class SamplerRecord:
    """What the samplers did. Parts that share no parameter are sampled separately."""

    methods: tuple[str, ...]  # "nuts" or "independence", for each separate posterior
    divergent: np.ndarray  # (chain, draw): divergences met on the way to each draw
    saturated: int = 0  # transitions that stopped at the greatest tree depth
    gradients: int = 0  # evaluations of the log density, warm-up included
    missed_modes: int = 0  # that were found and seem to hold mass, but that no chain stayed in
