"""The compiled No-U-Turn sampler, with multinomial draws and U-turn checks across subtrees.

A step that changes the energy too much is redone in 2, 4, 8… smaller ones, as in WALNUTS
(Bou-Rabee et al., 2025), so that a narrow neck costs time and not a divergence. Such a step
counts only if the way back would choose the same number, which keeps the chain exact.

With `ROTATES`, each drift is a little shorter than its kicks, by just what makes a step an exact
rotation for a standard normal coordinate (Beskos et al., 2011). The thousands of a field's that the
data hardly touch then add no error, and the steps can be longer.

With `LEVELS`, each iteration first sweeps those, and its path moves only what is before them.
"""

import math

import numpy as np
from numba import types

from twopart.compiled.densities import WALL, call_density
from twopart.compiled.kernel import (
    DOUBLE,
    DOUBLES,
    INTEGER,
    INTEGERS,
    caller,
    helper,
    inline,
    kernel,
    pointer_to,
)
from twopart.compiled.lanes import WIDTH, Pointer, advance, load, spread, store, total
from twopart.compiled.linear import clear, copy, multiply
from twopart.sampling.levels import choose, propose

# The chain's settings: addresses, sizes, and counts that the kernel adds to.
(DENSITY, CODE, WORK, STRIDE, DENSE, METRIC, MIRROR, JUMPS, JUMP_COUNT, CORE, UNIFORM, GENERATOR,
 STOP, DEPTH, SUMS, ROTATES, MOVING, FIRST_LEVEL, LEVELS, EFFECTS, GRADIENTS, SATURATED,
 SETTINGS) = range(23)  # fmt: skip
# A state is a vector of scalars and then the position, the gradient and the momentum.
LOG_DENSITY, ENERGY, SCALARS = 0, 1, WIDTH
CURRENT, CANDIDATE, BACK, FRONT, SPARE, CHECK, VELOCITY, STATES = range(8)
# The step size, the acceptance to tune it for (0 for none), and how long it has been tuned.
# Then the mean duration of a path, or 0 to end each at its U-turn; and a limit on the step size.
STEP, ACCEPTANCE, TUNED, DURATION, LONGEST_STEP, TUNINGS = range(6)
_TAKEN, _REFUSED, _DIVERGED = range(3)  # what became of a step

# As NumPy's, since a helper is compiled again for each literal that it is given.
_DRIFT, _KICK = np.int64(0), np.int64(1)
_WITH_GRADIENT, _WITHOUT = np.bool_(True), np.bool_(False)
_TOLERANCE = 2.5
_MOST_HALVINGS = 8
_DIVERGENCE = 1000.0
_uniform = caller(DOUBLE(INTEGER))


@inline
def _random(chain: Pointer) -> float:
    return _uniform(chain[UNIFORM], (chain[GENERATOR],))


@inline
def _state(chain: Pointer, states: Pointer, which: int) -> Pointer:
    return advance(states, which * (SCALARS + 3 * chain[STRIDE]))


@helper
def _move_dense(
    chain: Pointer,
    transposed: int,
    x: Pointer,
    by: float,
    start: Pointer,
    out: Pointer,
    spare: Pointer,
) -> None:
    dense, metric = chain[DENSE], pointer_to(chain[METRIC], np.float64)
    multiply(spare, advance(metric, transposed * dense * dense), dense, dense, x, dense)
    for i in range(0, dense, WIDTH):
        store(out, i, load(start, i) + by * load(spare, i))


@helper
def _move(
    chain: Pointer,
    transposed: int,
    x: Pointer,
    by: float,
    start: Pointer,
    out: Pointer,
    spare: Pointer,
) -> None:
    """out = start + by · A·x, or with Aᵀ. The metric's root A is dense at first, then diagonal."""
    _move_dense(chain, transposed, x, by, start, out, spare)
    dense = chain[DENSE]
    scales = advance(pointer_to(chain[METRIC], np.float64), 2 * dense * dense)
    for i in range(dense, chain[MOVING], WIDTH):
        store(out, i, load(start, i) + by * load(scales, i) * load(x, i))


@helper
def _kick_and_drift(
    chain: Pointer, position: Pointer, kick: float, drift: float, spare: Pointer
) -> None:
    """Two moves, in one pass over the diagonal."""
    gradient, momentum = advance(position, chain[STRIDE]), advance(position, 2 * chain[STRIDE])
    _move_dense(chain, _KICK, gradient, kick, momentum, momentum, spare)
    _move_dense(chain, _DRIFT, momentum, drift, position, position, spare)
    dense = chain[DENSE]
    scales = advance(pointer_to(chain[METRIC], np.float64), 2 * dense * dense)
    for i in range(dense, chain[MOVING], WIDTH):
        kicked = load(momentum, i) + kick * load(scales, i) * load(gradient, i)
        store(momentum, i, kicked)
        store(position, i, load(position, i) + drift * load(scales, i) * kicked)


@helper
def _evaluate(chain: Pointer, state: Pointer, wanted: bool) -> None:
    code, work = pointer_to(chain[CODE], np.int64), pointer_to(chain[WORK], np.float64)
    position, one = advance(state, SCALARS), np.int64(1)
    gradient = advance(position, chain[STRIDE])
    call_density(chain[DENSITY], (code, work, position, one, state, gradient, np.int64(wanted)))
    chain[GRADIENTS] += 1


@helper
def _set_energy(chain: Pointer, state: Pointer) -> float:
    momentum, squares = advance(state, SCALARS + 2 * chain[STRIDE]), spread(0.0)
    for i in range(0, chain[MOVING], WIDTH):
        squares += load(momentum, i) * load(momentum, i)
    energy = 0.5 * total(squares) - state[LOG_DENSITY]
    state[ENERGY] = energy if abs(energy) < math.inf else math.inf
    return state[ENERGY]


@helper
def _leapfrog(
    chain: Pointer, source: Pointer, state: Pointer, time: float, steps: int, spare: Pointer
) -> float:
    """Take these steps from `source` into `state`. Returns the change in energy."""
    stride, position, size = chain[STRIDE], advance(state, SCALARS), time / steps
    gradient, momentum = advance(position, stride), advance(position, 2 * stride)
    drift = size / (1.0 + 0.25 * size * size) if chain[ROTATES] else size
    start = advance(source, SCALARS)
    _move(
        chain,
        _KICK,
        advance(start, stride),
        0.5 * size,
        advance(start, 2 * stride),
        momentum,
        spare,
    )
    _move(chain, _DRIFT, momentum, drift, start, position, spare)
    for k in range(steps):
        _evaluate(chain, state, _WITH_GRADIENT)
        if not state[LOG_DENSITY] > WALL / 2 or pointer_to(chain[STOP], np.int64)[0]:
            state[ENERGY] = math.inf
            return math.inf
        if k < steps - 1:
            _kick_and_drift(chain, position, size, drift, spare)
    _move(chain, _KICK, gradient, 0.5 * size, momentum, momentum, spare)
    return _set_energy(chain, state) - source[ENERGY]


@inline
def _is_at_wall(state: Pointer) -> bool:
    return 0.5 < state[LOG_DENSITY] / WALL < 1e9


@helper
def _step(
    chain: Pointer, states: Pointer, edge: Pointer, fresh: Pointer, time: float, initial: float
) -> tuple[int, float]:
    """A step from `edge` into `fresh`, in as many pieces as it needs.

    Returns what became of it, and the chance of accepting it if it had been taken whole.
    """
    check, spare = _state(chain, states, CHECK), _state(chain, states, VELOCITY)
    halvings = np.int64(0)
    change = _leapfrog(chain, edge, fresh, time, 1 << halvings, spare)
    chance = math.exp(min(0.0, initial - fresh[ENERGY]))
    while abs(change) > _TOLERANCE and halvings < _MOST_HALVINGS:
        halvings += 1
        change = _leapfrog(chain, edge, fresh, time, 1 << halvings, spare)
    if fresh[ENERGY] - initial > _DIVERGENCE:
        return _REFUSED if _is_at_wall(fresh) else _DIVERGED, chance
    for fewer in range(halvings):
        if abs(_leapfrog(chain, fresh, check, -time, 1 << fewer, spare)) <= _TOLERANCE:
            return _REFUSED, chance
    return _TAKEN, chance


@inline
def _sum_at(chain: Pointer, index: int) -> Pointer:
    """The sum of the momenta before this place on the path, which may be negative."""
    places = (1 << chain[DEPTH]) + 1
    return pointer_to(chain[SUMS] + 8 * chain[STRIDE] * ((index + places) % places), np.float64)


@helper
def _turned(chain: Pointer, first: int, last: int) -> bool:
    a, b = _sum_at(chain, first), _sum_at(chain, first + 1)
    c, d = _sum_at(chain, last), _sum_at(chain, last + 1)
    at_first, at_last = spread(0.0), spread(0.0)
    for i in range(0, chain[STRIDE], WIDTH):
        travel = load(d, i) - load(a, i)
        at_first += travel * (load(b, i) - load(a, i))
        at_last += travel * (load(d, i) - load(c, i))
    return not (total(at_first) > 0.0 and total(at_last) > 0.0)


@helper
def _tree_turned(chain: Pointer, first: int, size: int) -> bool:
    last, middle = first + size - 1, first + size // 2
    if _turned(chain, first, last):
        return True
    return size > 2 and (_turned(chain, first, middle) or _turned(chain, middle - 1, last))


@helper
def _transition(chain: Pointer, states: Pointer, step: float) -> tuple[float, int]:
    """Move the current state. Returns the mean acceptance, and 1 after a divergence."""
    stride = chain[STRIDE]
    current, candidate = _state(chain, states, CURRENT), _state(chain, states, CANDIDATE)
    back, front = _state(chain, states, BACK), _state(chain, states, FRONT)
    fresh, at_momentum = _state(chain, states, SPARE), SCALARS + 2 * stride
    initial = _set_energy(chain, current)
    copy(back, current, SCALARS + 3 * stride)
    copy(front, current, SCALARS + 3 * stride)
    first, last, weight, accepted, steps = 0, 0, 1.0, 0.0, 0
    clear(_sum_at(chain, first), stride)
    copy(_sum_at(chain, first + 1), advance(current, at_momentum), stride)
    for depth in range(chain[DEPTH]):
        onward = _random(chain) < 0.5
        sign, added = 1.0 if onward else -1.0, 0.0
        for leaf in range(1, (1 << depth) + 1):
            edge = front if onward else back
            outcome, chance = _step(chain, states, edge, fresh, sign * step, initial)
            accepted, steps = accepted + chance, steps + 1
            if outcome != _TAKEN:
                return accepted / steps, 1 if outcome == _DIVERGED else 0
            if onward:
                front, last = fresh, last + 1
                known, new = _sum_at(chain, last), _sum_at(chain, last + 1)
            else:
                back, first = fresh, first - 1
                known, new = _sum_at(chain, first + 1), _sum_at(chain, first)
            for i in range(0, stride, WIDTH):
                store(new, i, load(known, i) + sign * load(fresh, at_momentum + i))
            own = math.exp(min(initial - fresh[ENERGY], 600.0))
            added += own
            if _random(chain) * added <= own:
                copy(candidate, fresh, at_momentum)
            fresh, size = edge, 2
            while leaf % size == 0:
                if _tree_turned(chain, last - size + 1 if onward else first, size):
                    return accepted / steps, 0
                size *= 2
        if _random(chain) * weight < added:
            copy(current, candidate, at_momentum)
        weight += added
        if _tree_turned(chain, first, 2 << depth):
            return accepted / steps, 0
    chain[SATURATED] += 1
    return accepted / steps, 0


@helper
def _timed_transition(
    chain: Pointer, states: Pointer, step: float, duration: float
) -> tuple[float, int]:
    """As `_transition`, to the end of a path whose length is drawn beforehand.

    In a field, the thousands of quick coordinates turn back long before its sd and range have
    moved far. The end of a path is twice as far along as a draw from within it. With no energy to
    find on the way, no step is halved, and the path stays in one state, which spares the cache.
    """
    current, end = _state(chain, states, CURRENT), _state(chain, states, FRONT)
    step *= 0.85 + 0.3 * _random(chain)
    steps = min(math.ceil(duration * (0.4 + 1.2 * _random(chain)) / step), 1 << chain[DEPTH])
    _set_energy(chain, current)
    change = _leapfrog(chain, current, end, step * steps, steps, _state(chain, states, VELOCITY))
    chance = math.exp(min(0.0, -change))
    if _random(chain) < chance:
        copy(current, end, SCALARS + 2 * chain[STRIDE])
    return chance, 1 if change > _DIVERGENCE and not _is_at_wall(end) else 0


@helper
def _sweep(chain: Pointer, states: Pointer, uniforms: Pointer) -> None:
    """Renew the levels. The state in which a timed path ends gets the same ones."""
    current, trial = _state(chain, states, CURRENT), _state(chain, states, FRONT)
    count, effects, first = chain[LEVELS], chain[EFFECTS], SCALARS + chain[FIRST_LEVEL]
    present, proposed = advance(current, first), advance(trial, first)
    copy(trial, current, SCALARS + chain[MOVING])
    propose(uniforms, effects * count, proposed)
    _evaluate(chain, trial, _WITHOUT)
    heights = advance(present, chain[STRIDE]), advance(proposed, chain[STRIDE])
    choose(uniforms, count, effects, present, proposed, *heights)
    _evaluate(chain, current, _WITH_GRADIENT)


@helper
def _offer(chain: Pointer, current: Pointer, image: Pointer, log_volume: float) -> None:
    """Move to the image by Metropolis's rule. The map to it stretches space by this volume."""
    _evaluate(chain, image, _WITH_GRADIENT)
    gain = image[LOG_DENSITY] - current[LOG_DENSITY] + log_volume
    if math.log(_random(chain)) < gain < math.inf:
        copy(current, image, SCALARS + 2 * chain[STRIDE])


@helper
def _reflect(chain: Pointer, states: Pointer) -> None:
    """A Metropolis move to the mirror image of the current point."""
    current, image = _state(chain, states, CURRENT), _state(chain, states, CHECK)
    signs = pointer_to(chain[MIRROR], np.float64)
    for i in range(0, chain[STRIDE], WIDTH):
        store(image, SCALARS + i, load(current, SCALARS + i) * load(signs, i))
    _offer(chain, current, image, 0.0)


@helper
def _jump(chain: Pointer, states: Pointer) -> None:
    """A Metropolis move between modes, by a random row of `modes.jump_table`."""
    current, image = _state(chain, states, CURRENT), _state(chain, states, CHECK)
    size, which = chain[CORE], int(_random(chain) * chain[JUMP_COUNT])
    row = advance(pointer_to(chain[JUMPS], np.float64), which * (WIDTH + size + size * size))
    here, there = advance(current, SCALARS), advance(image, SCALARS)
    copy(there, here, chain[STRIDE])
    multiply(there, advance(row, WIDTH + size), size, size, here, size)
    for i in range(0, size, WIDTH):
        store(there, i, load(there, i) + load(row, WIDTH + i))
    _offer(chain, current, image, row[0])


@kernel(types.void(INTEGERS, *[DOUBLES] * 4, *[INTEGER] * 3, DOUBLES, INTEGERS))
def run_chain(
    chain: Pointer,
    states: Pointer,
    tuning: Pointer,
    momenta: Pointer,
    uniforms: Pointer,
    draws: int,
    thinning: int,
    width: int,
    out: Pointer,
    divergent: Pointer,
) -> None:
    """Each row of `out` gets the first `width` numbers of the position and the gradient."""
    current, stride, moving = _state(chain, states, CURRENT), chain[STRIDE], chain[MOVING]
    _evaluate(chain, current, _WITH_GRADIENT)
    for k in range(draws * thinning):
        if pointer_to(chain[STOP], np.int64)[0]:
            return
        if chain[LEVELS]:
            _sweep(chain, states, advance(uniforms, k * (chain[EFFECTS] + 1) * chain[LEVELS]))
        copy(advance(current, SCALARS + 2 * stride), advance(momenta, k * moving), moving)
        if tuning[DURATION]:
            acceptance, diverged = _timed_transition(chain, states, tuning[STEP], tuning[DURATION])
        else:
            acceptance, diverged = _transition(chain, states, tuning[STEP])
        if chain[MIRROR] and _random(chain) < 0.5:
            _reflect(chain, states)
        if chain[JUMP_COUNT]:
            _jump(chain, states)
        if tuning[ACCEPTANCE]:
            tuning[TUNED] += 1.0
            growth = math.exp((acceptance - tuning[ACCEPTANCE]) * 3.0 / (tuning[TUNED] + 2.0))
            tuning[STEP] = min(tuning[STEP] * growth, tuning[LONGEST_STEP])
        divergent[k // thinning] += diverged
        copy(advance(out, k // thinning * width), advance(current, SCALARS), width)
