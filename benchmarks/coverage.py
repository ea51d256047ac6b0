"""How often an experiment's 95% interval covers the truth: `python -m benchmarks.coverage`."""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

import twopart as tp
from twopart.checking.jobs import Failure, run_many

SHAPES = ("lognormal", "wider under treatment", "gamma", "price points", "small buyers join")
# Name: the shape of the positive amounts, and what differs from 4,000 independent rows.
SCENARIOS = {shape: (shape, {}) for shape in SHAPES} | {
    "200 rows": ("lognormal", {"rows": 200}),
    "200 rows, gamma": ("gamma", {"rows": 200}),
    "2% non-zero": ("lognormal", {"odds": -4.3}),
    "40 clusters": ("lognormal", {"clusters": 40}),
    "12 clusters": ("lognormal", {"clusters": 12, "rows": 1200}),
    "no effect": ("lognormal", {"effect": 0.0}),
}


def outcomes(
    shape: str,
    seed: int,
    rows: int = 4000,
    odds: float = -0.8,
    effect: float = 1.0,
    clusters: int = 0,
) -> pd.DataFrame:
    """Simulated rows with their outcomes under both arms, and a random assignment."""
    rng = np.random.default_rng(seed)
    x, z = rng.standard_normal(rows), rng.integers(2, size=rows)
    unit = np.arange(rows) % (clusters or rows)
    shared = rng.normal(0, 0.4 * bool(clusters), clusters or rows)[unit]
    chance, noise, gamma = (
        rng.random(rows),
        rng.standard_normal(rows),
        rng.gamma(0.7, 1 / 0.7, rows),
    )
    frame = pd.DataFrame({"x": x, "z": z, "unit": unit})
    for arm in (0, 1):
        level = 3 + 0.5 * x + 0.3 * z + shared + 0.1 * effect * arm
        share = expit(odds + 0.6 * x + shared + 0.15 * effect * arm)
        amount = np.exp(level + noise * (0.8 + 0.3 * arm * (shape == "wider under treatment")))
        if shape == "gamma":
            amount = np.exp(level) * gamma
        elif shape == "price points":
            amount = np.array([0.99, 9.99, 49.99, 99.99])[np.digitize(amount, [10, 35, 90])]
        joining = (shape == "small buyers join") * arm * (chance > 0.85) * np.exp(0.3 * noise)
        frame[f"y{arm}"] = np.where(chance < share, amount, joining)
    frame["arm"] = rng.permutation(np.arange(clusters or rows) % 2)[unit]
    return frame.assign(y=np.where(frame["arm"], frame["y1"], frame["y0"]))


def _intervals(shape: str, options: dict, seed: int) -> np.ndarray:
    cluster = "unit" if "clusters" in options else None
    columns = {"outcome": "y", "treatment": "arm", "covariates": ["x", "z"], "cluster": cluster}
    result = tp.experiment(outcomes(shape, seed, **options), **columns, seed=seed)
    # The model's own effect costs more than all the rest, and 200 draws do for its interval's hits.
    own = result.fit.thinned(200).effect("arm").table
    return np.array(
        [
            table[["lower", "upper"]].iloc[0]
            for table in (result.ate.table, own, result.difference_in_means)
        ]
    )


def study(experiments: int, words: list[str]) -> None:
    print("| Scenario | Headline | Model's own | Difference in means | Width against it | Failed |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (shape, options) in SCENARIOS.items():
        if words and not any(word in name for word in words):
            continue
        many = {"rows": 4_000_000} | ({"clusters": 4_000_000} if "clusters" in options else {})
        truth = outcomes(shape, 0, **options | many).eval("y1 - y0").mean()
        jobs = [(shape, options, seed) for seed in range(1, experiments + 1)]
        done = np.array(
            [r for r in run_many(_intervals, jobs, name, 2) if not isinstance(r, Failure)]
        )
        covered = ((done[..., 0] <= truth) & (truth <= done[..., 1])).mean(axis=0)
        widths = np.diff(done).mean(axis=0)[:, 0]
        cells = [*(f"{share:.1%}" for share in covered), f"{widths[0] / widths[2]:.2f}"]
        print(f"| {name} | {' | '.join(cells)} | {experiments - len(done)} |", flush=True)


if __name__ == "__main__":
    study(300, sys.argv[1:])
