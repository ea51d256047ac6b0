"""The data that samplers are compared on. All but `randhie.csv` are simulated."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import twopart as tp
from benchmarks.problems import Effect, Problem, Regression, Trial


def simulated(family: str, rows: int, columns: int = 10, seed: int = 0) -> pd.DataFrame:
    """Predictors x0, x1, …, correlated at 0.3, each with a modest effect on every part."""
    rng = np.random.default_rng(seed)
    x = 0.84 * rng.standard_normal((rows, columns)) + 0.55 * rng.standard_normal((rows, 1))
    level, gate, one = (x @ rng.normal(0, 0.6 / columns**0.5, (columns, 3))).T
    if family == "zero_one_inflated_beta":
        parts = {"level": expit(level), "boundary": expit(gate - 1), "one": expit(one)}
    else:
        parts = {"level": np.exp(1 + level), "zero": expit(gate - 0.5)}
    dispersion = {"hurdle_lognormal": 0.8, "zero_one_inflated_beta": 8}.get(family, 2)
    y = tp.distribution(family, **parts, dispersion=dispersion).rvs(random_state=rng)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def simulated_in_groups(rows: int, columns: int, groups: int) -> pd.DataFrame:
    """A gamma hurdle in which each group g has an effect on each part, with an sd of 0.7."""
    rng = np.random.default_rng(2)
    x, g = rng.standard_normal((rows, columns)), rng.integers(groups, size=rows)
    fixed = x @ rng.normal(0, 0.6 / columns**0.5, (columns, 2))
    level, gate = (fixed + rng.normal(0, 0.7, (groups, 2))[g]).T
    law = tp.distribution(
        "hurdle_gamma", level=np.exp(1 + level), zero=expit(gate - 0.5), dispersion=2
    )
    return pd.DataFrame(x).add_prefix("x").assign(g=g, y=law.rvs(random_state=rng))


def regression(family: str, rows: int, columns: int = 10) -> Regression:
    frame = simulated(family, rows, columns)
    return Regression(frame, family, "y", tuple(frame.columns[:-1]))


def grouped(rows: int, levels: dict[str, int], terms: str, effects: list[Effect]) -> Regression:
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.standard_normal((rows, 3))).add_prefix("x")
    frame = frame.assign(**{name: rng.integers(count, size=rows) for name, count in levels.items()})
    parts = {"level": 1 + frame.iloc[:, :3] @ [0.4, -0.2, 0.1]}
    parts["zero"] = -0.5 + frame.iloc[:, :3] @ [-0.5, 0.3, 0.0]
    z = 0.0
    for effect in effects:
        fresh = rng.standard_normal(levels[effect.grouping])
        z = -0.6 * z + 0.8 * fresh if effect.paired else fresh
        size = 0.3 * frame["x0"] if effect.slope else 0.7
        parts[effect.part] += size * z[frame[effect.grouping]]
    law = tp.distribution(
        "hurdle_lognormal", level=np.exp(parts["level"]), zero=expit(parts["zero"]), dispersion=0.8
    )
    frame["y"] = law.rvs(random_state=rng)
    return Regression(frame, "hurdle_lognormal", "y", ("x0", "x1", "x2"), terms, tuple(effects))


def _across_parts(grouping: str) -> list[Effect]:
    return [Effect("level", grouping), Effect("zero", grouping, paired=True)]


def randhie() -> Regression:
    frame = pd.read_csv(Path(os.environ["TWOPART_SHARED"], "data", "randhie.csv"))
    predictors = "logc", "idp", "physlm", "female", "child"
    effects = tuple(_across_parts("zper"))
    return Regression(frame, "hurdle_lognormal", "meddol", predictors, "(1 | p | zper)", effects)


@dataclass(frozen=True)
class Workload:
    name: str
    make: Callable[[], Problem]
    target: float  # the ratio to the fastest peer that we aim for
    seeds: int = 3


def _trial(structure: int, body: str) -> Trial:
    return Trial(tp.datasets.load("trial"), structure, body)


_CROSSED = [Effect(part, grouping) for part in ("level", "zero") for grouping in "ab"]
_SLOPES = [Effect(part, "g", slope, slope) for part in ("level", "zero") for slope in (False, True)]
WORKLOADS = [
    *(
        Workload(f"trial {k} {body}", partial(_trial, k, body), 3)
        for body in ("lognormal", "gamma")
        for k in range(4)
    ),
    *(
        Workload(f"{body} {rows:,}", partial(regression, f"hurdle_{body}", rows), target, seeds)
        for rows, target, seeds in ((3_000, 30, 3), (100_000, 100, 1))
        for body in ("lognormal", "gamma")
    ),
    Workload("ZI negbinomial 5,000", partial(regression, "zero_inflated_negbinomial", 5_000), 10),
    Workload("ZOI beta 5,000", partial(regression, "zero_one_inflated_beta", 5_000), 10),
    Workload(
        "crossed", partial(grouped, 3_000, {"a": 100, "b": 30}, "(1|a) + (1|b)", _CROSSED), 10
    ),
    Workload("slopes", partial(grouped, 3_000, {"g": 100}, "(1 + x0 | g)", _SLOPES), 10),
    Workload(
        "2,000 groups", partial(grouped, 20_000, {"g": 2_000}, "(1|p|g)", _across_parts("g")), 50, 1
    ),
    Workload("randhie", randhie, 50, 1),
]
