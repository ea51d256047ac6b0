"""Chains that cross a nearly normal density in one long step, and sweep its levels in between.

Their metric is the curvature itself, and a step is an exact rotation of a normal coordinate, so
it can reach the far side of the mean. Independent levels are kept out of it: the errors of
thousands would add up, and call for short steps. Each is accepted by itself (`levels.py`).
"""

from collections.abc import Callable

import numpy as np

from twopart.sampling import nuts
from twopart.sampling.chains import Chains
from twopart.sampling.newton import Mode, conditional_root
from twopart.sampling.target import Target

_ROUNDS = (12, 18, 22, 30)  # iterations of each of four chains. All but the last end in retuning
_ACCEPTANCE = 0.8
_DURATION = 1.4
_CURVATURE_GRADIENTS, _CURVATURE_POINTS = 400, 8  # the most, for one round's metric


class Leaps(Chains):
    _longest_step = 2.6  # turns a normal coordinate by 105°; further leaves its square unmixed

    def __init__(
        self, target: Target, modes: list[Mode], seed: np.random.SeedSequence, count: int
    ) -> None:
        super().__init__(target, modes, seed, count)
        self._step, self.duration, self.steps = 1.0, _DURATION, 4.0
        for chain in self._chains:
            chain.settings[nuts.ROTATES] = True
        if levels := target.levels:
            self._dense = self._moved = levels.first
            self._scales, self._uniforms = np.ones(0), (levels.effects + 1) * levels.size
            fields = [nuts.CODE, nuts.FIRST_LEVEL, nuts.LEVELS, nuts.EFFECTS]
            for chain in self._chains:
                chain.settings[fields] = levels.code.ctypes.data, *levels[:3]

    def settle(self, advanced: Callable[[int], None]) -> None:
        """The warm-up. With no levels, the curvature at the mode serves throughout."""
        target = self.target
        points = np.array([chain.position for chain in self._chains])
        most = int(np.clip(_CURVATURE_GRADIENTS // self._moved, 1, _CURVATURE_POINTS))
        for number, length in enumerate(_ROUNDS):
            if target.levels:  # given them, the others are narrower than in their margin
                few = points[:: -(-len(points) // most)]
                self._root = conditional_root(target, few, self._moved)
            length = max(length, 4 * length // len(self._chains))
            points = self._tuning_round(number, length, _ACCEPTANCE, advanced)[:, : target.stride]
            if target.adjustable and number < len(_ROUNDS) - 1:
                self._retune(points)
