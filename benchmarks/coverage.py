"""An experiment's coverage and error: `python -m benchmarks.coverage [word …]`.

The word `power` sets the power that is promised beside that which is delivered.
"""

import os
import sys
import zlib
from functools import partial

import numpy as np
import pandas as pd

import twopart as tp
from benchmarks.experiments import SCENARIOS, Scenario, shop, tidy, visitors
from benchmarks.repeats import every_run

RUNS = int(os.environ.get("RUNS", 2000))


def lin_mean(y: np.ndarray, x: np.ndarray, own: np.ndarray) -> float:
    """One arm's regression, averaged over all rows."""
    x = np.column_stack([np.ones(len(y)), x - x.mean(axis=0)])
    return np.linalg.lstsq(x[own], y[own])[0][0]


def peers(data: pd.DataFrame, options: dict) -> tuple[float, float]:
    """The difference in means and Lin's regression. A gap takes the mean, and an indicator."""
    if "unit" in options:
        sums = {"y": "sum", "visits": "sum", "arm": "first", "before": "first"}
        data = data.groupby(options["unit"]).agg(sums)
    x = data[options.get("covariates", [])]
    x = pd.get_dummies(x, drop_first=True).astype(float) if x.shape[1] else x
    x = np.column_stack([x.fillna(x.mean()), x.loc[:, x.isna().any()].isna()]).astype(float)
    y, arms = data["y"].to_numpy(), [data["arm"].to_numpy() == arm for arm in (0, 1)]
    per = data[options["per"]].to_numpy(float) if "per" in options else np.ones(len(y))
    return tuple(
        np.diff([lin_mean(y, columns, own) / lin_mean(per, columns, own) for own in arms])[0]
        for columns in (x[:, :0], x)
    )


def _analysed(scenario: Scenario, seed: list[int]) -> tuple[pd.DataFrame, object]:
    data = scenario.data(seed)
    return data, tp.experiment(data, outcome="y", treatment="arm", **scenario.options, seed=seed[1])


def _run(name: str, seed: list[int]) -> np.ndarray:
    """For each effect: our estimate and interval, the peers' estimates, and the plain interval."""
    options = SCENARIOS[name].options
    data, result = _analysed(SCENARIOS[name], seed)
    if "by" in options:
        ours, plain = result.segments.table, np.full((len(result.segments), 2), np.nan)
        theirs = [peers(own, {}) for _, own in data.groupby(options["by"])]
    else:
        ours, plain = result.ate.table, result.difference_in_means[["lower", "upper"]]
        theirs = [peers(data, options)]
    return np.hstack([ours[["estimate", "lower", "upper"]], theirs, plain])


def _seeds(name: str, runs: int) -> list[list[int]]:
    return [[zlib.crc32(name.encode()), run] for run in range(runs)]


def coverage(names: list[str]) -> None:
    print("| Scenario | Covered | By the difference in means | RMSE against it | Against Lin's |")
    print("|---|--:|--:|--:|--:|")
    for name in names:
        errors = every_run(_run, name, _seeds(name, RUNS)) - SCENARIOS[name].truths()[:, None]
        estimate, lower, upper, plain, lin, plain_lower, plain_upper = errors.T
        ours, *theirs = (np.sqrt(np.mean(each**2)) for each in (estimate, plain, lin))
        by_plain = (
            "" if np.isnan(plain_lower).any() else f"{np.mean(plain_lower * plain_upper <= 0):.1%}"
        )
        cells = [
            f"{np.mean(lower * upper <= 0):.1%}",
            by_plain,
            *(f"{ours / each:.3f}" for each in theirs),
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


# Name: the maker of a pilot and of the experiments, their columns, the lift, and the share treated.
_PLANS = {
    "revenue": (shop, {}, 0.2, 0.5),
    "revenue, with its earlier value": (shop, {"covariates": ["before"]}, 0.2, 0.5),
    "that, with a large lift": (shop, {"covariates": ["before"]}, 1.0, 0.5),
    "that, with 10% treated": (shop, {"covariates": ["before"]}, 0.5, 0.1),
    "2% non-zero": (partial(tidy, odds=-4.3), {"covariates": ["x", "z"]}, 1.5, 0.5),
    "clusters of 100": (partial(tidy, cluster_size=100), {"cluster": "cluster"}, 0.6, 0.5),
    "a ratio metric": (visitors, {"per": "visits", "covariates": ["before"]}, 0.15, 0.5),
}


def _planned_data(name: str, rng: np.random.Generator, rows: int) -> pd.DataFrame:
    make, options, lift, treated = _PLANS[name]
    data = make(rng, rows).rename(columns={"visits0": "visits"})
    unit = data["cluster"].to_numpy() if "cluster" in options else np.arange(rows)
    arm = 1 * rng.permutation(np.arange(unit.max() + 1) < treated * (unit.max() + 1))[unit]
    return data.assign(arm=arm, y=data["y0"] * (1 + lift * arm))


def _decisive(plan: tuple[str, int], seed: list[int]) -> bool:
    data = _planned_data(plan[0], np.random.default_rng(seed), plan[1])
    result = tp.experiment(data, outcome="y", treatment="arm", **_PLANS[plan[0]][1], seed=seed[1])
    return result.ate.table["lower"].iloc[0] > 0


def power() -> None:
    print("| Plan | Lift | Rows | Promised | Delivered |\n|---|--:|--:|--:|--:|")
    for name, (_, options, lift, treated) in _PLANS.items():
        pilot = _planned_data(name, np.random.default_rng(1), 200_000)
        asked = {"lift": lift, "allocation": [1 - treated, treated], "solve": "size", "seed": 1}
        plan = tp.power(pilot, outcome="y0", **options, **asked).iloc[0]
        rows = int(plan["rows"])
        delivered = every_run(_decisive, (name, rows), _seeds(name, RUNS)).mean()
        print(
            f"| {name} | {lift:.0%} | {rows:,} | {plan['power']:.1%} | {delivered:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    words, have_files = sys.argv[1:], "TWOPART_SHARED" in os.environ
    chosen = [name for name in SCENARIOS if not words or any(word in name for word in words)]
    if chosen := [name for name in chosen if have_files or not SCENARIOS[name].real]:
        coverage(chosen)
    if not words or "power" in words:
        power()
