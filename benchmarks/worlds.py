"""Simulated trials that no model of ours generated. Treatment 0 is the control.

A world maps each plot's treatment and its block's multiplier to an outcome.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit, logit

TREATMENTS, BLOCKS, BLOCK_SD = 8, 4, 0.5
SURVIVING = np.array([1, 0.6, 0.3, 0.1, 0.03, 0.01, 0.002, 0])
Plots = Callable[[np.random.Generator, np.ndarray, np.ndarray], np.ndarray]


def _seedlings(rng, t, block, density=30):
    return rng.poisson(density * SURVIVING[t] * block * rng.lognormal(0, 0.5, len(t)))


def plants(rng, t, block):
    return rng.gamma(1.5 * _seedlings(rng, t, block), 2)


def traces(rng, t, block):
    y = 100 * SURVIVING[t] * block * rng.lognormal(-0.32, 0.8, len(t))
    return np.where(y < 0.3, 0, np.where(y < 1, 0.001, y))


def patchy(rng, t, block):
    levels = np.geomspace(1, 0.05, TREATMENTS)[t]
    return rng.gamma(2, 25 * levels * block) * (rng.random(len(t)) > 0.3)


def paper(rng, t, block):
    zero = np.array([0.11, 0.30, 0.39, 0.83, 0.68, 0.27, 0.42, 0.83])[t]
    y = np.exp(3.69 - 0.44 * logit(zero)) * block * rng.lognormal(0, 0.41, len(t))
    return y * (rng.random(len(t)) > zero)


def opposed(rng, t, block):
    zero, level = np.linspace(0.1, 0.7, TREATMENTS)[t], np.linspace(1, 2.5, TREATMENTS)[t]
    return rng.gamma(3, 10 * level * block) * (rng.random(len(t)) > zero)


def null(rng, t, block):
    return 20 * block * rng.lognormal(0, 1, len(t)) * (rng.random(len(t)) > 0.4)


def counts(rng, t, block):
    return _seedlings(rng, t, block) * 1.0


def few_counts(rng, t, block):
    return _seedlings(rng, t, block, 6) * 1.0


def clumps(rng, t, block):
    mean = 200 * np.geomspace(1, 0.02, TREATMENTS)[t] * block
    return rng.poisson(rng.gamma(0.8, mean / 0.8)) * 1.0


def whole_grams(rng, t, block):
    return np.round(patchy(rng, t, block))


def cover(rng, t, block):
    """Plants shade each other, and an observer rounds to 5%, or writes 1 for less."""
    share = 100 * -np.expm1(-plants(rng, t, block) / 80)
    return np.where((share > 0) & (share < 2.5), 1, 5 * np.round(share / 5))


def incidence(rng, t, block):
    """Of 25 plants."""
    chance = 0.6 * SURVIVING[t]
    with np.errstate(divide="ignore"):
        return rng.binomial(25, expit(logit(chance) + np.log(block) + rng.normal(0, 0.6, len(t))))


@dataclass(frozen=True)
class World:
    plots: Plots
    options: dict = field(default_factory=dict)

    @cached_property
    def _many_plots(self) -> np.ndarray:
        return np.repeat(np.arange(TREATMENTS), 20_000)

    def trial(self, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
        """The table, and each treatment's true mean over that table's blocks."""
        rng = np.random.default_rng(seed)
        block, t = np.divmod(np.arange(TREATMENTS * BLOCKS), TREATMENTS)
        effects, many = rng.lognormal(0, BLOCK_SD, BLOCKS), self._many_plots
        data = pd.DataFrame({"block": block, "t": t, "y": self.plots(rng, t, effects[block])})
        truth = self.plots(rng, many, np.resize(effects, len(many))).reshape(TREATMENTS, -1)
        return data, truth.mean(axis=1)


WORLDS = {each.__name__: World(each) for each in (plants, traces, patchy, paper, opposed, null)}
WORLDS |= {each.__name__: World(each) for each in (counts, few_counts, clumps, whole_grams)}
WORLDS |= {"cover": World(cover, {"maximum": 100}), "incidence": World(incidence, {"trials": 25})}


def _grid(**sizes: int) -> pd.DataFrame:
    return pd.MultiIndex.from_product(map(range, sizes.values()), names=sizes).to_frame(index=False)


def _without_effects(rng, data: pd.DataFrame, noise: dict[str, float]) -> pd.DataFrame:
    """`noise` gives the sd among the combinations of each set of columns."""
    level = np.zeros(len(data))
    for columns, sd in noise.items():
        codes = data.groupby(columns.split()).ngroup().to_numpy()
        level += rng.normal(0, sd, codes.max() + 1)[codes]
    return data.assign(y=rng.gamma(1.5 * rng.poisson(2 * np.exp(level)), 2))


def subsamples(rng):
    data = _grid(block=4, t=4, quadrat=5)
    return _without_effects(rng, data, {"block": 0.5, "block t": 0.7}), {"treatment": "t"}


def split_plot(rng):
    data = _without_effects(rng, _grid(block=4, t=3, sub=4), {"block": 0.5, "block t": 0.7})
    return data, {"treatment": ["t", "sub"], "whole_plot": "t"}


def sites(rng):
    noise = {"site": 0.8, "site block": 0.4, "site t": 0.7}
    return _without_effects(rng, _grid(site=4, block=4, t=5), noise), {
        "treatment": "t",
        "site": "site",
    }


def dates(rng):
    """A plot's noise drifts from date to date."""
    data = _grid(block=4, t=5, date=5)
    drift = np.cumsum(rng.normal(0, [0.7, 0.3, 0.3, 0.3, 0.3], (20, 5)), axis=1).ravel()
    data = _without_effects(rng, data, {"block": 0.5, "date": 0.5})
    return data.assign(y=data["y"] * np.exp(drift)), {"treatment": "t", "time": "date"}


NULL_DESIGNS = {each.__name__: each for each in (subsamples, split_plot, sites, dates)}
