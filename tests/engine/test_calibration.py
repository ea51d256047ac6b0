"""Simulation-based calibration: a value drawn from the prior has a uniform posterior rank."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import twopart as tp
from twopart.families import FAMILY_NAMES, get_family
from twopart.priors import LKJ, Beta, Gamma, HalfNormal, LogNormal, Normal, Regression, StudentT

pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")


def calibrate(model, design, runs, **options):
    ranks, methods = [], []
    for seed in range(runs):
        data, truth = model.simulate_with_truth(design, seed=seed)
        try:
            fit = model.fit(data, seed=seed, draws=250, **options)
        except tp.DataError:  # no positive values; selecting on the data keeps ranks uniform
            continue
        below = (fit.sample.values < truth.sample.values).mean(axis=(1, 2))
        effects = [
            (v[0] < truth.sample.effects[k][0]).mean() for k, v in fit.sample.effects.items()
        ]
        # The likelihood ties all the parameters together, so it notices wrong dependence too.
        law = truth.predictor(truth.data).law(slice(None))
        joint = fit.thinned(200).log_likelihood().sum(axis=2) < law.logpdf(fit.y[:, None]).sum()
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
    calibrate(model, tp.datasets.load("trial"), 2000 if long_run else 100)


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_families(name, sampler, long_run):
    priors = dict.fromkeys(get_family(name).parts, Normal(0, 0.5))
    priors["level[Intercept]"] = Normal(0.3 if "beta" in name else 1.5, 0.4)
    if "dispersion" in priors:
        priors["dispersion"] = LogNormal(0 if "lognormal" in name else 1, 0.3)
    design = pd.DataFrame({"x": np.random.default_rng(0).normal(0.5, 1, 150)})
    model = tp.Model("y ~ x", family=name, priors=priors)
    methods = calibrate(model, design, 2000 if long_run else 80, sampler=sampler)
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
