"""Simulation-based calibration: a value drawn from the prior has a uniform posterior rank."""

import numpy as np
import pandas as pd
import pytest
from any_family import fixed, is_bounded, model_of
from scipy import stats

import twopart as tp
from twopart.families import FAMILY_NAMES, get_family
from twopart.priors import (
    LKJ,
    Beta,
    Gamma,
    HalfNormal,
    LogitNormal,
    LogNormal,
    Normal,
    Regression,
    StudentT,
)

pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")


def priors_for(name):
    priors = dict.fromkeys(get_family(name).formula_parts, Normal(0, 0.5))
    priors["level[Intercept]"] = Normal(0.3 if is_bounded(name) else 1.5, 0.4)
    if "dispersion" in priors:
        priors["dispersion"] = LogNormal(0 if "lognormal" in name else 1, 0.3)
    if "binomial" in name and "neg" not in name:  # so that the body gives zeros too
        priors["level[Intercept]"] = Normal(-0.7, 0.3)
    if "betabinomial" in name:
        priors |= {"level[Intercept]": Normal(0, 0.3), "dispersion": LogNormal(2.5, 0.3)}
    # The cuts' priors overlap, so the order between them matters.
    scalars = {
        "power": LogitNormal(0, 0.7, 1, 2),
        "cut_zero": Normal(-1, 1),
        "cut_one": Normal(2, 1),
    }
    return priors | {key: prior for key, prior in scalars.items() if key in fixed(name)}


def calibrate(model, design, runs, recorded=lambda data: data, **options):
    ranks, methods = [], []
    for seed in range(runs):
        data, truth = model.simulate_with_truth(design, seed=seed)
        try:
            fit = model.fit(recorded(data), seed=seed, draws=250, robust=False, **options)
        except tp.DataError:  # no positive values; selecting on the data keeps ranks uniform
            continue
        below = (fit.sample.values < truth.sample.values).mean(axis=(1, 2))
        effects = [
            (v[0] < truth.sample.effects[k][0]).mean() for k, v in fit.sample.effects.items()
        ]
        # The likelihood ties all the parameters together, so it notices wrong dependence too.
        law = truth.predictor(truth.data).law(slice(None))
        at_truth = fit.observed.log_likelihood(law).sum()
        joint = fit.thinned(200).log_likelihood().sum(axis=2) < at_truth
        ranks.append([*below, *effects, joint.mean()])
        methods += fit.record.methods
    ranks = np.array(ranks)
    assert len(ranks) > 0.9 * runs
    # Folding the ranks shows a posterior that is too wide or too narrow.
    both = np.hstack([ranks, np.abs(2 * ranks - 1)])
    assert stats.kstest(both, "uniform", axis=0).pvalue.min() > 0.002 / both.shape[1]
    return methods


@pytest.mark.parametrize("family", ["hurdle_lognormal", "hurdle_gamma"])
@pytest.mark.parametrize("k", range(4))
def test_trial_structures(k, family, long_run):
    priors = {"level": Normal(1, 1.5), "zero": Normal(-0.5, 1.5), "sd": HalfNormal(1)}
    priors["dispersion"] = LogNormal(0.3 if "gamma" in family else -0.5, 0.5)
    priors |= [
        {},
        {"cor": Regression(Gamma(2, 3), Normal(0, 1), Gamma(2, 3))} if "gamma" in family else {},
        {"zero": Beta(1, 2), "level[part(zero)]": Normal(0, 0.7)},
        {"zero[part(level)]": Normal(0, 1, upper=0)},
    ][k]
    columns = {"outcome": "y", "treatment": "treatment", "block": "block"}
    model = tp.trial_model(k, **columns, family=family, priors=priors)
    calibrate(model, tp.datasets.load("trial"), 2000 if long_run else 60)


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_families(name, sampler, long_run):
    priors = priors_for(name)
    design = pd.DataFrame({"x": np.random.default_rng(0).normal(0.5, 1, 150)})
    model = model_of("y ~ x", name, priors=priors)
    methods = calibrate(model, design, 2000 if long_run else 50, sampler=sampler)
    assert methods.count("independence" if sampler == "auto" else "nuts") > 0.8 * len(methods)


def test_slopes_crossed_groups_and_a_dispersion_formula(long_run):
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"x": rng.normal(size=120), "a": rng.integers(8, size=120)})
    design["b"] = rng.integers(5, size=120)
    model = tp.Model(
        "y ~ x + (1 + x | p | a) + (1 | b)",
        zero="1 + (1 | p | a)",
        dispersion="x",
        family="hurdle_weibull",
        links={"zero": "probit"},
        priors={"level": StudentT(5, 0, 1), "zero": Beta(2, 3), "dispersion": Normal(0.2, 0.2),
                "sd": HalfNormal(0.7), "cor": LKJ(1.5)},
    )  # fmt: skip
    calibrate(model, design, 2000 if long_run else 100)


@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_censoring(name, long_run):
    """A third of the rows have a limit of detection, a third a cap, and a third are in a class."""
    low, high = (0.3, 0.7) if get_family(name).body.upper == 1 else (2, 5)

    def recorded(data):
        y, kind = data["y"], np.arange(len(data)) % 3
        classed = (kind == 2) & (y >= low) & (y <= high)
        cells = y.astype(object).mask((kind == 0) & (y < low), f"<{low}").mask(classed, low)
        capped = (kind == 1) & (y > high)
        upper = y.mask(classed, high).mask(capped | (cells == f"<{low}"))
        return data.assign(
            y=cells.mask(capped, f">{high}"), high=upper.mask(cells == f"<{low}", low)
        )

    design = pd.DataFrame({"x": np.arange(60) // 30})
    model = model_of("y ~ x", name, priors=priors_for(name), upper="high")
    calibrate(model, design, 1000 if long_run else 25, recorded)


@pytest.mark.parametrize("name", ["tweedie", "ordered_beta", "hurdle_betabinomial"])
def test_groups_in_families_with_more_parts(name, long_run):
    design = pd.DataFrame({"x": np.arange(48) % 2, "g": np.arange(48) // 8})
    priors = priors_for(name) | {"sd": HalfNormal(0.6)}
    calibrate(model_of("y ~ x + (1 | g)", name, priors=priors), design, 2000 if long_run else 60)


@pytest.mark.parametrize("terms", ["x + (1 | g)", "x + (1 | p | g)"])
def test_many_small_groups(terms, long_run):
    design = pd.DataFrame({"x": np.arange(150) % 2, "g": np.arange(150) // 3})
    model = tp.Model(f"y ~ {terms}", priors=priors_for("hurdle_gamma") | {"sd": HalfNormal(1)})
    methods = calibrate(model, design, 2000 if long_run else 50)
    assert methods.count("gibbs") > 0.8 * len(methods)


@pytest.mark.parametrize(
    "term",
    [
        "s(x, k=8)",
        "s(x, by=g, k=6) + s(t, bs='cc', k=6)",
        "s(x, z, k=12)",
        "ar1(t)",
        "ar1(t, by=g)",
        "rw(t, by=g)",
        "field(x, z, resolution=0.34)",
        "field(x, z, resolution=0.34, anisotropic=True)",
        "field(x, z, resolution=0.34, time=g)",
        "field(x, z, resolution=0.34, time=g, process='ar1')",
        "field(x, z, resolution=0.34, time=g, process='rw')",
    ],
)
def test_smooths_series_and_fields(term, long_run):
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"x": rng.random(60), "z": rng.random(60)})
    design = design.assign(t=rng.choice([1, 2, 3, 5, 6, 9], 60), g=rng.choice([1, 2, 4], 60))
    priors = priors_for("hurdle_gamma") | {"sd": HalfNormal(0.3 if "rw" in term else 0.7)}
    priors["zero[part(level)]"] = Normal(-0.5, 0.3)
    model = tp.Model(f"y ~ {term}", zero="part(level)", priors=priors)
    calibrate(model, design, 1000 if long_run else 12 if "field" in term else 30)
