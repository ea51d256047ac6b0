"""A sample of the parameters, as reported."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Draws:
    """Coefficients, a constant dispersion, sds and correlations by name; and group effects."""

    names: tuple[str, ...]
    values: np.ndarray  # (parameter, chain, draw)
    # By effect name: (level, chain, draw). Single precision, since there can be very many.
    effects: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class SamplerRecord:
    """What the samplers did. Parts that share no parameter are sampled separately."""

    methods: tuple[str, ...]  # "nuts" or "independence", for each separate posterior
    divergent: np.ndarray  # (chain, draw): divergences met on the way to each draw
    saturated: int = 0  # transitions that stopped at the greatest tree depth
    gradients: int = 0  # evaluations of the log density, warm-up included
