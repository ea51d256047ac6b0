"""Looking for every mode that holds mass, and linking the modes by jumps.

Chains that all start at one mode agree with each other whatever they have missed. So scouts set
out first from dispersed points, on the prior's side as well as the data's, and climb. Chains start
at each mode that the scouts find, and Metropolis jumps share the draws out among the modes.
"""

from dataclasses import replace
from itertools import permutations

import numpy as np

from twopart.compiled.lanes import WIDTH, padded
from twopart.compiled.threads import map_threads
from twopart.sampling.climbing import climb
from twopart.sampling.newton import Mode, feasible_point, find_mode, retune_safely
from twopart.sampling.target import Target

MOST_MODES = 8
_NEGLIGIBLE = 9.0  # a mode whose log mass trails the best by this much is left out
_CONFLICT = 2.0  # the fall in the log prior that one coordinate causes at the data's mode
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


def _pinned(target: Target, home: Mode, held: np.ndarray, at: np.ndarray | float) -> np.ndarray:
    """The best point near home with some coordinates held elsewhere. The rest make room."""
    point = home.point.copy()
    point[: target.core] = np.where(held, at, point[: target.core])
    return climb(target, _possible(target, point, home), np.diag(1.0 * ~held))[0]


def _priors_side(target: Target, home: Mode) -> np.ndarray:
    """The prior's mode, or where the data contradict it, the best point that obeys the prior.

    A larger sd, for one, can reconcile the data with an intercept that its prior holds far away.
    """
    core = target.core
    point, height = climb(target, home.point, np.eye(core), prior=True)
    one_at_a_time = np.tile(point, (core, 1))
    np.fill_diagonal(one_at_a_time, home.point[:core])
    contradicted = height - target.evaluate(one_at_a_time, prior=True)[0] > _CONFLICT
    return _pinned(target, home, contradicted, point[:core]) if contradicted.any() else point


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


def find_modes(target: Target, rng: np.random.Generator) -> list[Mode]:
    """The modes that hold mass, the heaviest first."""
    home = find_mode(target, feasible_point(target, rng))
    if not target.core:
        return [home]
    starts = [_priors_side(target, home), *(_scattered(target, rng) for _ in range(_RANDOM_SCOUTS))]
    # The other signs go straight to Newton's method: whitening tuned to this mode hides theirs.
    leads, modes = _scout(target, home, starts) + _other_signs(target, home), [home]
    followed: list[Mode] = []  # where leads began, so that their neighbours need no following
    while leads and len(followed) < 2 * MOST_MODES:
        lead = leads.pop()
        if any(each.holds(lead) for each in (*modes, *followed)):
            continue
        found = find_mode(target, lead)
        followed.append(replace(found, point=lead))
        if np.isfinite(found.log_mass) and not any(each.holds(found.point) for each in modes):
            modes.append(found)
            leads += _other_signs(target, found) if len(target.reversible) > 1 else []
    best, *others = sorted(modes, key=lambda mode: -mode.log_mass)[:MOST_MODES]
    modes = [best, *(mode for mode in others if mode.log_mass > best.log_mass - _NEGLIGIBLE)]
    if followed and target.adjustable:  # the last search left the whitening tuned to its own mode
        points = np.array([mode.point for mode in modes])
        retune_safely(target, points[:1], points)
    return modes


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
