"""nutpie on a gamma hurdle with smooths or fields: the same bases and priors, non-centred."""

import time
from typing import Any

import numpy as np

import twopart as tp
from benchmarks.measure import CHAINS, CORES, Run
from twopart.columns.matrices import Indexed
from twopart.priors import HalfNormal, LogNormal, Normal
from twopart.terms import Field, Smooth
from twopart.terms.names import coefficient_name

PRIORS = {"level": Normal(0, 5), "zero": Normal(0, 5), "sd": HalfNormal(2)}
PRIORS |= {"dispersion": LogNormal(0, 1.5)}
RANGE_PRIOR = {"range": LogNormal(4, 1)}


def _field(pm: Any, term: Field, rows: np.ndarray, key: str, reported: dict[str, Any]) -> Any:
    law, lattice = term.law, term.law.lattice
    sd, reach = pm.HalfNormal(f"sd{key}", 2), pm.LogNormal(f"range{key}", 4, 1)
    reported |= {law.sd: sd, law.ranges[0]: reach}
    down, across = (axis.waves for axis in lattice.axes)
    sds = (sd * lattice.sds(reach, reach)).reshape((down.shape[1], 1, across.shape[1]))
    # The times lie in the middle, so that each product is of two plain matrices.
    waves = sds * pm.Normal(f"z{key}", shape=(down.shape[1], len(law.times), across.shape[1]))
    half = down @ waves.reshape((down.shape[1], -1))
    nodes = (half.reshape((-1, across.shape[1])) @ across.T).ravel()

    def at(corner: Indexed) -> Any:
        when, row, column = np.unravel_index(corner.index[rows], (len(law.times), *lattice.shape))
        return corner.entries[rows] * nodes[(row * len(law.times) + when) * len(across) + column]

    return sum(map(at, term.columns))


def _predictor(pm: Any, fit: tp.Fit, part: str, rows: np.ndarray, reported: dict[str, Any]) -> Any:
    matrix = fit.layout.parts[part]
    slopes = pm.Normal(part, 0, 5, shape=len(matrix.names))
    reported |= {coefficient_name(part, name): slopes[k] for k, name in enumerate(matrix.names)}
    total = matrix.written_out()[rows] @ slopes
    for k, term in enumerate(each for each in fit.layout.terms if each.parts == (part,)):
        if isinstance(term, Field):
            total += _field(pm, term, rows, f"_{part}{k}", reported)
        elif isinstance(term, Smooth):
            (bend,), relative = term.bends, np.array(term.spline.sds)
            reported[f"sd({bend.name})"] = sd = pm.HalfNormal(f"sd_{part}{k}", 2)
            standard = pm.Normal(f"z_{part}{k}", shape=len(relative))
            total += (bend.columns.values[rows] * relative) @ (sd * standard)
    return total


def run(fit: tp.Fit, seed: int) -> Run:
    """On the model and the rows of one of our fits. The time leaves out compilation."""
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    positive, reported = fit.y > 0, {}
    with pm.Model() as model:
        reported["shape"] = shape = pm.LogNormal("shape", 0, 1.5)
        level, y = _predictor(pm, fit, "level", positive, reported), fit.y[positive]
        gate = _predictor(pm, fit, "zero", fit.y >= 0, reported)
        misfit = np.log(y).sum() - level.sum() - (y * pt.exp(-level)).sum()
        body = len(y) * (shape * pt.log(shape) - pt.gammaln(shape)) + shape * misfit
        pm.Potential("likelihood", body - pt.softplus((2.0 * positive - 1) * gate).sum())
        pm.Deterministic("reported", pt.stack(list(reported.values())))
    compiled = nutpie.compile_pymc_model(model, var_names=["reported"])
    options = {"chains": CHAINS, "cores": CORES, "progress_bar": False, "save_warmup": False}
    nutpie.sample(compiled, draws=2, tune=3, maxdepth=2, seed=0, **options)  # finishes compiling
    start = time.perf_counter()
    trace = nutpie.sample(compiled, draws=1000, seed=seed, **options)
    seconds, draws = time.perf_counter() - start, trace.posterior["reported"].to_numpy()
    named = dict(zip(reported, np.moveaxis(draws, 2, 0), strict=True))
    return Run(seconds, named, int(trace.sample_stats["diverging"].sum()))
