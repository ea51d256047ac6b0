"""Looking for every mode that holds mass, and linking the modes by jumps.

Chains that all start at one mode agree with each other whatever they have missed. So scouts set
out first from dispersed points, on the prior's side as well as the data's, and climb. Chains start
at each mode that the scouts find, and Metropolis jumps share the draws out among the modes.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from twopart.compiled.lanes import WIDTH, padded
from twopart.compiled.threads import map_threads
from twopart.sampling.climbing import climb
from twopart.sampling.newton import CAUTION, Mode, feasible_point, find_mode, refined
from twopart.sampling.target import Target

MOST_MODES = 8
_NEGLIGIBLE = 9.0  # a mode whose log mass trails the best by this much is left out
_WEIGHTY = 4.5  # and one that trails by less has to be visited
_MOST_FREE = 600  # coordinates of one climb
_CONFLICT = 4.5  # the fall in the log prior that one coordinate causes: three sds of a normal one
_SCATTER = 2.0  # of a scout's start, in coordinates whose unit is the data's own spread
_RANDOM_SCOUTS = 3
_CLEAR_SIGN = 0.1  # a coordinate nearer to 0 may sit on the saddle between two modes
_THREADED_SECONDS = 2e-5  # for a gradient


def _scattered(target: Target, rng: np.random.Generator) -> np.ndarray:
    """Each coordinate moves less where there are many, since their effects add up."""
    point, spread = np.zeros(target.stride), _SCATTER * min(1.0, 2 / target.core**0.5)
    point[: target.core] += spread * rng.standard_normal(target.core)
    return point


def _possible(target: Target, point: np.ndarray, home: Mode) -> np.ndarray:
    """The point, or the nearest of a few on the way home at which there is a density."""
    for _ in range(4):
        if np.isfinite(target.evaluate(point[None])[0][0]):
            break
        point = (point + home.point) / 2
    return point


def _pinned(
    target: Target, home: Mode, held: np.ndarray, at: np.ndarray | float, effects: bool = False
) -> np.ndarray:
    """The best point near home with some core coordinates held elsewhere. The rest make room.

    With `effects`, so do the whitened coordinates, if there are not too many.
    """
    point = home.point.copy()
    point[: target.core] = np.where(held, at, point[: target.core])
    free = np.ones(target.dimension if effects and target.dimension <= _MOST_FREE else target.core)
    free[: target.core] = ~held
    return climb(target, _possible(target, point, home), np.diag(free))[0]


def _contradicted(target: Target, peak: np.ndarray, height: float, home: Mode) -> np.ndarray:
    """The coordinates whose prior all but rules out the data's own value, or the first mode's."""
    core, held = target.core, np.zeros(target.core, dtype=bool)
    for point in (np.zeros(target.stride), home.point):
        one_at_a_time = np.tile(peak, (core, 1))
        np.fill_diagonal(one_at_a_time, point[:core])
        falls = height - target.evaluate(np.vstack([point, one_at_a_time]), prior=True)[0]
        # The prior ties some coordinates together, so the point as a whole has to be unlikely too.
        held |= (falls[1:] > _CONFLICT) & (falls[0] > _CONFLICT)
    return held


def _reconciled(target: Target, home: Mode, peak: np.ndarray, held: np.ndarray) -> list[np.ndarray]:
    """The best points that obey the prior in the `held` coordinates, where the data contradict it.

    A large sd can reconcile the data with an intercept that its prior holds far away. Any one of
    the model's scales may do that, and each gives a mode of its own.
    """
    core = target.core
    scales, points = np.isin(range(core), target.scales), [_pinned(target, home, held, peak[:core])]
    for stretched in np.flatnonzero(scales)[:MOST_MODES] if (held & ~scales).any() else ():
        others = (held | scales) & (np.arange(core) != stretched)
        points.append(_pinned(target, home, others, np.where(scales, 0, peak[:core]), effects=True))
    return points


def _other_signs(target: Target, home: Mode) -> list[np.ndarray]:
    """A product of two parameters, as in a coupling, fits as well with both signs changed."""
    starts = []
    for coordinate in target.reversible:
        here, held = home.point[coordinate], np.arange(target.core) == coordinate
        values = [-here] if abs(here) > _CLEAR_SIGN else [-1.0, 1.0]
        starts += [_pinned(target, home, held, value) for value in values]
    return starts


def _scout(target: Target, home: Mode, starts: list[np.ndarray]) -> list[np.ndarray]:
    """Where climbs ended that may be another mode of some weight, the highest last."""
    bulk = home.point, home.precision, float(target.core)

    def run(start: np.ndarray) -> tuple[np.ndarray, float]:
        end = climb(target, start, home.covariance, home=bulk)
        if np.isfinite(end[1]):
            return end
        return climb(target, _possible(target, start, home), home.covariance, home=bulk)

    ends = map_threads(run, starts) if target.seconds > _THREADED_SECONDS else map(run, starts)
    # A lower mode can make up for its height by being wider in every coordinate.
    floor = home.height - _NEGLIGIBLE - 10 - 2 * target.core
    return [point for point, height in sorted(ends, key=lambda end: end[1]) if height > floor]


def _leads(target: Target, home: Mode, rng: np.random.Generator) -> list[np.ndarray]:
    """Points that may lie near another mode.

    Whitening tuned to one mode can hide the others from a scout. So where there is reason to
    expect one, the point goes straight to Newton's method, which retunes as it goes.
    """
    peak, height = climb(target, home.point, np.eye(target.core), prior=True)
    starts = [peak, *(_scattered(target, rng) for _ in range(_RANDOM_SCOUTS))]
    leads = _scout(target, home, starts) + _other_signs(target, home)
    held = _contradicted(target, peak, height, home)
    return leads + _reconciled(target, home, peak, held) if held.any() else leads


class _Found(NamedTuple):
    mode: Mode
    restore_tuning: Callable[[], None]


def _weighed(target: Target, mode: Mode) -> _Found:
    """For a mode that the whitening is now tuned to."""
    whitened = target.core < target.dimension <= _MOST_FREE and np.isfinite(mode.log_mass)
    return _Found(refined(target, mode) if whitened else mode, target.saved_tuning())


def _follow(target: Target, lead: np.ndarray) -> Mode:
    """The mode near the lead, with the whitening tuned to it."""
    if target.adjustable:
        target.retune(lead[None], CAUTION)
    return find_mode(target, np.where(np.arange(target.stride) < target.core, lead, 0.0))


def find_modes(target: Target, rng: np.random.Generator) -> list[Mode]:
    """The modes that hold mass, the heaviest first. The whitening ends up tuned to that one."""
    home = find_mode(target, feasible_point(target, rng))
    leads, back_home = _leads(target, home, rng) if target.core else [], target.saved_tuning()
    others: list[_Found] = []
    followed = [home]  # where leads began and ended, so that their neighbours are passed over
    while leads and len(followed) < 4 * MOST_MODES:
        lead = leads.pop()
        if any(each.holds(lead) for each in followed):
            continue
        end, known = _follow(target, lead), [home, *(each.mode for each in others)]
        if np.isfinite(end.log_mass) and not any(mode.holds(end.point) for mode in known):
            found = _weighed(target, end)
            if not any(mode.holds(found.mode.point) for mode in known):
                others.append(found)
                leads += _other_signs(target, found.mode) if len(target.reversible) > 1 else []
        followed += [end, replace(end, point=lead)]
        back_home()
    if not others:
        return [home]
    ranked = sorted([_weighed(target, home), *others], key=lambda each: -each.mode.log_mass)
    ranked[0].restore_tuning()
    best, *rest = (each.mode for each in ranked[:MOST_MODES])
    return [best, *(mode for mode in rest if mode.log_mass > best.log_mass - _NEGLIGIBLE)]


def nearest_mode(modes: list[Mode], points: np.ndarray) -> np.ndarray:
    return np.argmin([mode.squared_distance(points) for mode in modes], axis=0)


def weighty(modes: list[Mode]) -> np.ndarray:
    """Which of the modes a sample has no excuse for missing."""
    return np.array([mode.log_mass > modes[0].log_mass - _WEIGHTY for mode in modes])


def _axes(target: Target, mode: Mode) -> np.ndarray:
    """A root of the mode's covariance, each column of which points to the longer tail.

    Modes that are mirror images then have roots that are mirror images too.
    """
    core = target.core
    root = np.linalg.qr(mode.root.T).R.T
    sides = np.tile(mode.point, (2 * core, 1))
    sides[:, :core] += 2 * np.concatenate([root.T, -root.T])
    ahead, behind = target.evaluate(sides)[0].reshape(2, core)
    return root * np.where(ahead >= behind, 1, -1)


def jump_table(target: Target, modes: list[Mode]) -> np.ndarray:
    """A row for each ordered pair of modes: the affine map that lays the one over the other.

    A row holds the log determinant, padded to a vector; the offset; and the matrix, by columns.
    Each map's inverse is in the table too, so a row picked at random is a symmetric proposal.
    """
    core, size = target.core, padded(target.core)
    axes = [_axes(target, mode) for mode in modes] if len(modes) > 1 else []
    table = np.zeros((len(modes) * (len(modes) - 1), WIDTH + size + size * size))
    for row, (here, there) in zip(table, permutations(range(len(modes)), 2), strict=True):
        matrix = np.eye(size)
        matrix[:core, :core] = axes[there] @ np.linalg.inv(axes[here])
        row[0] = np.linalg.slogdet(matrix)[1]
        row[WIDTH : WIDTH + size] = modes[there].point[:size] - matrix @ modes[here].point[:size]
        row[WIDTH + size :] = matrix.T.ravel()
    return table
