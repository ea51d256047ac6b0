"""Fields and smooths: `python -m benchmarks.fields [laplace] [smooths] [field] [size] [cover]`.

`laplace` needs R's TMB, `smooths` and `field` need nutpie, and the first and third TWOPART_SHARED.
"""

import os
import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import expit, k1

import twopart as tp
from benchmarks.measure import Run, disagreement, timed
from benchmarks.peers import nutpie_bases
from benchmarks.peers.tmb_peer import laplace_index
from benchmarks.repeats import every_run, real_table

RUNS = int(os.environ.get("RUNS", 50))
COD = "density ~ 0 + C(year) + depth_scaled + depth_scaled2 + field(X, Y) + field(X, Y, time=year)"
SEEDS = 1, 2, 3
_SIZE = """
import time, twopart as tp
from benchmarks.fields import simulated
survey, grid, _ = simulated({}, {}, 50, seed=1)
start = time.perf_counter()
fit = tp.Model("y ~ 0 + C(year) + field(X, Y) + field(X, Y, time=year)").fit(survey, seed=1)
fit.total(grid, "year")
latents = sum(map(len, fit.sample.effects.values()))
print(time.perf_counter() - start, latents, int(fit.diagnostics.ok))
"""


def laplace() -> None:
    survey, grid, seconds = real_table("pcod"), real_table("pcod_grid"), []
    theirs = laplace_index(survey, grid, 449)
    tp.Model("density ~ s(depth)").fit(survey, seed=0)  # loads the compiled code
    for seed in SEEDS:
        start = time.perf_counter()
        fit = tp.Model(COD).fit(survey, seed=seed)
        logs = np.log(fit.total(grid, by="year", area=4).values)
        seconds.append(time.perf_counter() - start)
        gaps = (np.median(logs, axis=1) - theirs.log_totals) / theirs.errors
        print(f"{seconds[-1]:.1f} s; within {np.abs(gaps).max():.2f} SE of TMB. {fit.diagnostics}")
    whole = theirs.fit_seconds + theirs.total_seconds
    print(
        f"TMB: {theirs.fit_seconds:.0f} s and {theirs.total_seconds:.0f} s for totals. Ours takes "
        f"{np.median(seconds) / whole:.2f} of that (aim: 0.25)."
    )


def against_nutpie(name: str, model: tp.Model, data: pd.DataFrame) -> None:
    model.fit(data, seed=0, draws=20)
    ours = []
    for seed in SEEDS:
        start = time.perf_counter()
        fit = model.fit(data, seed=seed, robust=False)
        ours.append(Run(time.perf_counter() - start, {n: fit.draws(n) for n in fit.parameters}))
    rate, theirs = np.median([run.rate for run in ours]), nutpie_bases.run(fit, 1)
    print(
        f"{name}: {rate:,.1f} effective draws a second in {ours[-1].seconds:.2f} s; nutpie "
        f"{theirs.rate:,.2f} in {theirs.seconds:.0f} s, with {theirs.divergences} divergences: "
        f"{rate / theirs.rate:.0f}× (aim: 20×). Largest gap: {disagreement(ours[-1], theirs)}"
    )


def field() -> None:
    model = tp.Model(COD, priors=nutpie_bases.PRIORS | nutpie_bases.RANGE_PRIOR)
    against_nutpie("Pacific cod", model, real_table("pcod"))


def smooths() -> None:
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((3000, 3)), columns=["a", "b", "c"])
    height = np.sin(2 * np.pi * data["a"]) + np.exp(2 * data["b"]) / 4 - data["c"]
    data["y"] = (rng.random(3000) < expit(height)) * rng.gamma(1.5, np.exp(height))
    model = tp.Model("y ~ s(a) + s(b) + s(c)", priors=nutpie_bases.PRIORS)
    against_nutpie("Three smooths", model, data)


def simulated(
    rows: int, years: int, reach: float, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """A survey of exact Matérn fields by a dense Cholesky factor, its grid, and the true totals."""
    rng = np.random.default_rng([seed, rows, int(reach)])
    centres = np.argwhere(np.ones((50, 30))) * 4.0
    grid = pd.DataFrame(centres + rng.uniform(-1.9, 1.9, centres.shape), columns=["X", "Y"])
    scaled = np.maximum(8**0.5 * cdist(grid, grid) / reach, 1e-9)
    noise = np.linalg.cholesky(scaled * k1(scaled)) @ rng.normal(size=(len(grid), 2 * years + 2))
    level, gate = (0.9 * own[:, :1] + 0.6 * own[:, 1:] for own in np.split(noise, 2, axis=1))
    means, chances = np.exp(level + rng.normal(0, 0.3, years)), expit(0.3 + 1.3 * gate)
    cell, year = rng.integers(len(grid), size=rows), np.arange(rows) % years
    y = (rng.random(rows) < chances[cell, year]) * rng.gamma(1.5, means[cell, year] / 1.5)
    return grid.iloc[cell].assign(year=year, y=y), grid, (means * chances).sum(axis=0)


def size() -> None:
    for rows, years in (12_500, 5), (50_000, 20):
        _, memory, out = timed(sys.executable, "-c", _SIZE.format(rows, years))
        seconds, latents, sound = map(float, out.split())
        print(
            f"{rows:,} rows over {years} years, {latents:,.0f} latent values: {seconds:.0f} s, "
            f"{memory:.2f} GB; {'sound' if sound else 'FLAGGED'}"
        )


def _covered(reach: float, seed: int) -> list[float]:
    survey, grid, truth = simulated(600, 3, reach, seed)
    model = tp.Model("y ~ 0 + C(year) + field(X, Y) + field(X, Y, time=year)")
    fit = model.fit(survey, seed=seed, chains=2, draws=300)
    totals, ranges = fit.total(grid, "year").table, fit.summary().filter(like="range(", axis=0)
    totals_held = ((totals["lower"] < truth) & (truth < totals["upper"])).mean()
    return [totals_held, *((ranges["lower"] < reach) & (reach < ranges["upper"]))]


def cover() -> None:
    print("| Range | Totals | Ranges of the level: lasting | yearly | Of the gate | yearly |")
    for reach in 20, 50:
        shares = every_run(_covered, reach, range(RUNS)).mean(axis=0)
        print(f"| {reach} | {' | '.join(f'{each:.0%}' for each in shares)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", tp.TwopartWarning)
    for job in (laplace, smooths, field, size, cover):
        if job.__name__ in sys.argv[1:] or not sys.argv[1:]:
            job()
