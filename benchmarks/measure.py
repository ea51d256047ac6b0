"""What is measured of every sampler, by the same code: effective draws a second, and agreement."""

import os
import subprocess
import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

CHAINS = 4
CORES = 2
# Each comparison takes the largest of up to about 100 scores, and the errors are estimates too.
AGREEMENT_LIMIT = 4.5


@dataclass
class Run:
    seconds: float
    draws: dict[str, np.ndarray]  # (chain, draw) for each coefficient, scale and correlation
    divergences: int | None = None  # None for a sampler that has no such thing

    @cached_property
    def ess(self) -> float:
        """The smallest bulk ESS."""
        return float(_ess(np.stack(list(self.draws.values())), "bulk").min())

    @property
    def rate(self) -> float:
        return self.ess / self.seconds


def _ess(draws: np.ndarray, method: str) -> np.ndarray:
    from arviz_stats.base import array_stats

    return array_stats.ess(draws, chain_axis=-2, draw_axis=-1, method=method)


def disagreement(ours: Run, theirs: Run) -> tuple[float, str]:
    """The largest gap between two posteriors, in Monte Carlo standard errors, and its parameter.

    The gaps are between the shares of draws below the pooled 10, 50 and 90% points. Unlike means,
    these have a standard error however heavy the tails are.
    """
    names = list(ours.draws)
    both = [np.stack([run.draws[name] for name in names]) for run in (ours, theirs)]
    shares = np.array([0.1, 0.5, 0.9])
    points = np.quantile(np.concatenate(both, axis=2), shares, axis=(1, 2))
    below = [(draws <= points[..., None, None]).astype(float) for draws in both]
    gaps = below[0].mean(axis=(2, 3)) - below[1].mean(axis=(2, 3))
    variances = (shares * (1 - shares))[:, None] * sum(1 / _ess(each, "mean") for each in below)
    scores = (np.abs(gaps) / np.sqrt(variances)).max(axis=0)
    return float(scores.max()), names[scores.argmax()]


def timed(*command: object, **settings: str) -> tuple[float, float, str]:
    """Seconds, peak memory in GB, and standard output."""
    start = time.perf_counter()
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    process = subprocess.Popen(list(map(str, command)), env=os.environ | settings, **options)
    out = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command[:3]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6, out
