"""What a sampler needs of a density."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from twopart.compiled.densities import WALL
from twopart.compiled.kernel import Kernel
from twopart.compiled.lanes import WIDTH
from twopart.compiled.threads import map_threads

JOB_SECONDS = 0.1  # compiled code cannot be interrupted, so it is given this much at a time


class Levels(NamedTuple):
    """The last coordinates, as a vector for each effect. Given the rest, levels are independent."""

    first: int
    size: int
    effects: int
    # With it, the kernel gives each level's log density, up to a term that none of the levels is
    # in. They take the place of the first effect's gradient, whether or not that is wanted.
    code: np.ndarray


class Target:
    """Points are rows of length `stride`, with zeros after `dimension` coordinates."""

    kernel: Kernel
    code: np.ndarray
    prior_code: np.ndarray  # with it the kernel gives the log prior of the core coordinates
    workspace: Callable[..., np.ndarray]
    dimension: int
    stride: int
    core: int  # the first coordinates, whose mode is sought; the others start near N(0, 1)
    dense: int  # the first coordinates, whose correlations the metric learns
    seconds: float  # a gradient's rough cost, worked out and not timed, so that runs repeat
    outputs: tuple[int, int]  # reported values kept in double precision, and then in single
    adjustable: bool = False  # whether `retune` does anything
    near_prior: bool = False  # whether most coordinates stay near independent standard normals
    levels: Levels | None = None
    scales: tuple[int, ...] = ()  # core coordinates of sds and dispersions
    reversible: tuple[int, ...] = ()  # core coordinates that may have a mode of either sign
    mirror: np.ndarray | None = None  # signs that may take a point to the mode of the other sign

    def retune(self, points: np.ndarray, caution: float = 0.0) -> None:
        """Improve the coordinates near these points."""
        raise NotImplementedError

    def saved_tuning(self) -> Callable[[], None]:
        """A function that takes back any retuning from now on."""
        raise NotImplementedError

    def report(self, points: np.ndarray) -> np.ndarray:
        """The reported values at each point."""
        raise NotImplementedError

    def evaluate(
        self, points: np.ndarray, gradient: bool = False, prior: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Log densities, with −∞ where there is none; and gradients, if asked for."""
        values = np.empty(len(points))
        gradients = np.empty_like(points if gradient else points[:, :0])
        size, code = len(points), self.prior_code if prior else self.code
        if not prior and size * self.seconds > 5e-4:
            size = min(-(-size // 2), max(WIDTH // 4, int(JOB_SECONDS / self.seconds)), 256)

        def run(start: int) -> None:
            some, work = slice(start, start + size), self.workspace(batched=True)
            count = len(points[some])
            self.kernel(code, work, points[some], count, values[some], gradients[some], gradient)

        map_threads(run, range(0, len(points), size))
        return np.where((values > WALL / 2) & (values < np.inf), values, -np.inf), gradients
