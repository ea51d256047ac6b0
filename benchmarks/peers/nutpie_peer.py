"""nutpie on PyMC models, compiled with Numba, with the same shortcuts as the Stan programs."""

import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks.measure import CHAINS, CORES, Run
from benchmarks.peers import Sampler
from benchmarks.problems import Problem, Regression, Trial


def installed() -> bool:
    return bool(find_spec("nutpie") and find_spec("pymc"))


def _effects(pm: Any, name: str, mean: Any, sd: Any, size: int, centred: bool) -> Any:
    if centred:
        effects = pm.Flat(name, shape=size)
        pm.Potential(
            f"{name}_prior", -((effects - mean) ** 2).sum() / (2 * sd**2) - size * pm.math.log(sd)
        )
        return effects
    return mean + sd * pm.Normal(name, shape=size)


def _gamma(pt: Any, shape: Any, level: Any, y: np.ndarray) -> Any:
    misfit = np.log(y).sum() - level.sum() - (y * pt.exp(-level)).sum()
    return len(y) * (shape * pt.log(shape) - pt.gammaln(shape)) + shape * misfit


def _lognormal(pt: Any, sigma: Any, squares: Any, count: int) -> Any:
    return -count * pt.log(sigma) - squares / (2 * sigma**2)


def _bernoulli(pt: Any, happened: np.ndarray, odds: Any) -> Any:
    return -pt.softplus((1.0 - 2 * happened) * odds).sum()


def _trial(pm: Any, pt: Any, trial: Trial, form: str) -> Any:
    data, k, centred = trial.arrays(first_index=0), trial.structure, form == "centred"
    treatment, block, count = data["treatment"], data["block"], data["treatments"]
    wide, prior = {"mu": 0.01, "sigma": 10**0.5}, 0.0
    phi = pm.InverseGamma("phi", 0.01, 0.01, initval=1)
    alpha = pm.Logistic("alpha", shape=count) if k == 2 else pm.Normal("alpha", **wide, shape=count)
    var_b = (
        pm.HalfCauchy("var_b", 0.1) if k >= 2 else pm.InverseGamma("var_b", 0.01, 0.01, initval=1)
    )
    b = _effects(pm, "b", 0, pt.sqrt(var_b), data["blocks"], centred)
    level = alpha[treatment] + b[block]
    if k < 2:
        pull = pm.Normal("psi", 0.01, 10) * b if k else 0
        sd_v = pt.sqrt(pm.InverseGamma("var_v", 0.01, 0.01, initval=1))
        v = _effects(pm, "v", pull, sd_v, data["blocks"], centred)
        zero = pm.Normal("beta", **wide, shape=count)[treatment] + v[block]
    else:
        slope = pm.TruncatedNormal("slope", **wide, upper=0, initval=-1)
        intercept = pm.Flat("at_pivot") - slope * trial.pivot
        prior = pm.logp(pm.Normal.dist(**wide), intercept)
        zero = alpha[treatment] if k == 2 else intercept + slope * level
        level = intercept + slope * zero + b[block] if k == 2 else level
    y, level = data["y"], level[: data["positives"]]
    if trial.body == "gamma":
        body = _gamma(pt, phi, level, y)
    else:
        body = _lognormal(pt, phi, ((np.log(y) - level) ** 2).sum(), len(y))
    return prior + body + _bernoulli(pt, data["is_zero"], zero)


def _regression(pm: Any, pt: Any, problem: Regression, form: str) -> Any:
    x, inside = np.asfortranarray(problem.x - problem.means), problem.inside
    y, total = problem.y[:inside], 0.0
    coefficients = {name: pm.Flat(name, shape=x.shape[1]) for name in problem.parts}
    for each in coefficients.values():
        total -= ((each[0] - (problem.means * each).sum()) ** 2 + (each[1:] ** 2).sum()) / 50
    dispersion = pm.LogNormal("dispersion", 0, 1.5)
    level, gate = np.asfortranarray(x[:inside]) @ coefficients["level"], x @ coefficients["gate"]
    if problem.effects:
        scales = [pm.HalfNormal(f"scale{k}", 2) for k in range(len(problem.effects))]
        pairs = sum(effect.paired for effect in problem.effects)
        correlations = [pm.Uniform(f"cor{k}", -1, 1) for k in range(pairs)]
        for name, own in (("scale", scales), ("cor", correlations)):
            if own:
                pm.Deterministic(name, pt.stack(own))
        pair, standard = 0, None
        for k, effect in enumerate(problem.effects):
            codes, mean, sd = problem.codes(effect), 0.0, 1.0
            if effect.paired:
                cor, pair = correlations[pair], pair + 1
                mean, sd = cor * standard, pt.sqrt(1 - cor**2)
            u = raw = pm.Flat(f"u{k}", shape=int(codes.max()) + 1)
            if effect.centred_in(form):
                standard = raw / scales[k]
                total -= (((standard - mean) / sd) ** 2).sum() / 2
                total -= (int(codes.max()) + 1) * pt.log(sd * scales[k])
            else:
                standard = mean + sd * raw
                u, total = scales[k] * standard, total - (raw**2).sum() / 2
            rows = slice(inside if effect.part == "level" else None)
            shift = u[codes[rows]] * problem.x[rows, 1] if effect.slope else u[codes[rows]]
            level, gate = (level + shift, gate) if effect.part == "level" else (level, gate + shift)
    spike = np.arange(len(x)) >= inside
    if problem.family == "zero_inflated_negbinomial":
        odds = x[inside:] @ coefficients["level"] - pt.log(dispersion)
        zeros = pt.logaddexp(gate[inside:], -dispersion * pt.softplus(odds)).sum()
        values, counts = np.unique(y, return_counts=True)
        total += (counts * pt.gammaln(values + dispersion)).sum() - inside * pt.gammaln(dispersion)
        odds = level - pt.log(dispersion)
        total += (y * odds - (y + dispersion) * pt.softplus(odds)).sum()
        return total + zeros - pt.softplus(gate).sum()
    total += _bernoulli(pt, spike, gate)
    if problem.family == "hurdle_gamma":
        return total + _gamma(pt, dispersion, level, y)
    if problem.family == "zero_one_inflated_beta":
        a = dispersion * pt.sigmoid(level)
        total += _bernoulli(pt, problem.y[inside:], x[inside:] @ coefficients["one"])
        total += (a * np.log(y / (1 - y)) - pt.gammaln(a) - pt.gammaln(dispersion - a)).sum()
        return total + inside * pt.gammaln(dispersion) + dispersion * np.log1p(-y).sum()
    if problem.effects:
        return total + _lognormal(pt, dispersion, ((np.log(y) - level) ** 2).sum(), inside)
    estimate, squares, gram = problem.least_squares(x)
    gap = coefficients["level"] - estimate
    return total + _lognormal(pt, dispersion, squares + gap @ gram @ gap, inside)


def prepare(problem: Problem, form: str, draws: int) -> Sampler:
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    with pm.Model() as model:
        build = _trial if isinstance(problem, Trial) else _regression
        pm.Potential("likelihood", build(pm, pt, problem, form))
    compiled = nutpie.compile_pymc_model(model, var_names=problem.variables)
    options = {"chains": CHAINS, "cores": CORES, "progress_bar": False, "save_warmup": False}
    nutpie.sample(compiled, draws=2, tune=3, maxdepth=2, seed=0, **options)  # finishes compiling

    def sample(seed: int, started: Callable[[], None]) -> Run:
        started()
        start = time.perf_counter()
        trace = nutpie.sample(compiled, draws=draws, seed=seed, **options)
        seconds = time.perf_counter() - start
        raw = {n: np.atleast_3d(trace.posterior[n].to_numpy()) for n in problem.variables}
        return Run(
            seconds, problem.named(raw, centred=True), int(trace.sample_stats["diverging"].sum())
        )

    return sample
