"""Smooths beside mgcv's, on simulated curves: `python -m benchmarks.smooths`. It needs R's mgcv.

Each part of a gamma hurdle follows the curve. Errors are on the link scale, over the range of x.
"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import twopart as tp
from benchmarks.repeats import every_run

RUNS = int(os.environ.get("RUNS", 60))
GRID = pd.DataFrame({"x": np.linspace(0.01, 0.99, 50)})
CURVES = {
    "flat": lambda x: 0 * x,
    "line": lambda x: 2 * x - 1,
    "slight bend": lambda x: 2 * x - 1 + 0.3 * np.sin(np.pi * x),
    "arch": lambda x: 2 * np.sin(np.pi * x) - 1.3,
    "growth": lambda x: np.exp(2 * x) / 2.5 - 1.3,
    "waves": lambda x: np.sin(4 * np.pi * x),
    "two humps": lambda x: (0.2 * x**11 * (10 - 10 * x) ** 6 + 1e4 * x**3 * (1 - x) ** 10) / 3 - 1,
    "threshold": lambda x: 2 * expit(20 * (x - 0.4)) - 1,
}


def simulated(curve: str, rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng([seed, rows, list(CURVES).index(curve)])
    x = rng.random(rows)
    height = CURVES[curve](x)
    y = (rng.random(rows) > expit(-0.5 - height)) * rng.gamma(1.5, np.exp(height) / 1.5)
    return pd.DataFrame({"run": seed, "x": x, "y": y})


def ours(curve: str, rows: int, seed: int) -> np.ndarray:
    """(median or an end of the interval, part, place)"""
    fit = tp.Model("y ~ s(x)").fit(simulated(curve, rows, seed), seed=seed)
    drawn = fit.predictor(GRID).predictors(slice(None), ("level", "zero"))
    return np.quantile([drawn["level"], drawn["zero"]], [0.5, 0.025, 0.975], axis=2)


def mgcv(curve: str, rows: int) -> np.ndarray:
    """(run, k of 10 or 20, part, place)"""
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{name}" for name in ("runs", "grid", "out")]
        pd.concat(simulated(curve, rows, seed) for seed in range(RUNS)).to_csv(paths[0])
        GRID.to_csv(paths[1])
        script = Path(__file__).with_name("peers") / "curves.R"
        subprocess.run(["Rscript", script, *paths], check=True)
        return np.loadtxt(paths[2]).reshape(RUNS, 2, 2, -1)


def row(curve: str, rows: int) -> np.ndarray:
    """For each part: our RMSE over mgcv's with k=10 and with k=20, and our coverage."""
    height = CURVES[curve](GRID["x"].to_numpy())
    truth = np.array([height, -0.5 - height])
    middle, lower, upper = np.swapaxes(every_run(partial(ours, curve), rows, range(RUNS)), 0, 1)
    errors = np.sqrt(((middle - truth) ** 2).mean(axis=(0, 2)))
    theirs = np.sqrt(((mgcv(curve, rows) - truth) ** 2).mean(axis=(0, 3)))
    return np.array([*(errors / theirs), ((lower < truth) & (truth < upper)).mean(axis=(0, 2))])


if __name__ == "__main__":
    print("| Curve | Rows | RMSE over mgcv's, k=10 | k=20 | Covered (level, zero) |")
    print("|---|--:|--:|--:|--:|")
    for curve, rows in ((curve, rows) for curve in CURVES for rows in (200, 2000)):
        found = row(curve, rows)
        cells = [f"{a:.2f}, {b:.2f}" for a, b in found[:2]] + ["{:.1%}, {:.1%}".format(*found[2])]
        print(f"| {curve} | {rows:,} | {' | '.join(cells)} |", flush=True)
