import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import stats

import twopart as tp
from twopart.analyses.presets import PAPER_TRUTHS
from twopart.priors import Beta, HalfNormal, LogNormal, Normal
from twopart.sampling.independence import pareto_k

COLUMNS = {"outcome": "biomass", "treatment": "treatment", "block": "block"}
TRIAL = tp.datasets.load("trial")


def distance(draws, law):
    return stats.kstest(np.ravel(draws), law.cdf).statistic


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_level_with_only_zeros_has_its_conjugate_posterior(link):
    data = {"y": [0] * 6 + [0, 1.5, 2.5, 0.7], "g": ["a"] * 6 + ["b"] * 4}
    model = tp.Model(
        "y ~ 0 + g", family="hurdle_gamma", links={"zero": link}, priors={"zero": Beta(1, 1)}
    )
    fit = model.fit(data, seed=1, draws=5000)
    chance = fit.marginal("g", "p_zero")
    assert distance(chance.values[0], stats.beta(7, 1)) < 0.02
    assert chance.table["mean"][0] == pytest.approx(0.875, abs=0.005)
    assert chance.table["lower"][0] == pytest.approx(0.5903836028, abs=0.025)
    assert "g a has only zeros, so its level rests on the prior" in str(fit)


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_a_normal_mean_has_its_student_posterior(sampler):
    logs = np.random.default_rng(1).normal(2, 0.5, 60)
    model = tp.Model(
        "y ~ 1", family="lognormal", priors={"level": Normal(0, 1e4), "sigma": LogNormal(0, 1e3)}
    )
    fit = model.fit({"y": np.exp(logs)}, seed=1, draws=10_000, sampler=sampler)
    assert fit.record.methods == ("independence" if sampler == "auto" else "nuts",)
    assert (
        distance(fit.draws("level[Intercept]"), stats.t(59, logs.mean(), stats.sem(logs))) < 0.012
    )
    squares = 59 * logs.var(ddof=1)
    assert distance(squares / fit.draws("sigma") ** 2, stats.chi2(59)) < 0.012


def test_a_skewed_posterior_falls_back_to_nuts():
    """Separated rows under a wide prior are nothing like normal at the mode."""
    data = pd.DataFrame({"g": np.repeat(list("abcdef"), 30)})
    data["y"] = np.where(data["g"] < "d", 0, np.random.default_rng(0).gamma(2, size=180))
    model = tp.Model("y ~ 1", zero="0 + g", family="hurdle_gamma", priors={"zero": Normal(0, 10)})
    fit = model.fit(data, seed=1, draws=3000)
    assert sorted(fit.record.methods) == ["independence", "nuts"] and fit.diagnostics.ok
    grid = np.linspace(-5, 60, 20_001)
    density = np.exp(-30 * np.log1p(np.exp(-grid)) - grid**2 / 200)
    assert fit.draws("zero[g[a]]").mean() == pytest.approx(grid @ density / density.sum(), abs=0.3)


def test_pareto_k_agrees_with_arviz():
    weights = stats.genpareto(0.8).rvs(200_000, random_state=1)
    assert pareto_k(weights) == pytest.approx(array_stats.psislw(-np.log(weights))[1], abs=0.005)


def test_a_funnel_is_sampled_into_its_neck():
    """Gate effects for groups of one row say almost nothing, so the sd keeps near its prior."""
    data = {"y": [0, 2.0, 0, 3.0], "g": list("abcd")}
    priors = {"sd": HalfNormal(0.05)}
    fit = tp.Model("y ~ 1", zero="(1 | g)", family="hurdle_gamma", priors=priors).fit(
        data, seed=1, draws=5000
    )
    assert distance(fit.draws("sd(zero|g)"), stats.halfnorm(0, 0.05)) < 0.025


def test_results_depend_on_the_seed_and_not_on_threads(monkeypatch):
    def run(threads, seed):
        monkeypatch.setenv("TWOPART_THREADS", str(threads))
        trial = tp.trial_model(1, **COLUMNS).fit(TRIAL, seed=seed)
        plain = tp.Model("watch_time ~ length + genre").fit(
            tp.datasets.load("watch_time"), seed=seed
        )
        return np.concatenate(
            [trial.draws("shape"), plain.average().draws[..., 0], plain.simulate(seed=1)[..., -1]]
        )

    assert np.array_equal(run(1, 5), run(3, 5))
    assert not np.array_equal(run(3, 5), run(3, 6))


@pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")
def test_new_trials_converge_at_default_settings():
    clean = []
    for seed in range(25):
        data = tp.trial_model(seed % 4, **COLUMNS, family="hurdle_lognormal").simulate(
            TRIAL, PAPER_TRUTHS[seed % 4], seed
        )
        for k in range(4):
            for body in ("lognormal", "gamma"):
                fit = tp.trial_model(k, **COLUMNS, family=f"hurdle_{body}").fit(data, seed=seed)
                checked = fit.diagnostics
                clean.append(
                    not checked.divergences and checked.max_rhat < 1.01 and checked.min_ess > 400
                )
    assert np.mean(clean) >= 0.98


def same_law(first, second):
    return max(stats.ks_2samp(a, b).statistic for a, b in zip(first, second, strict=True)) < 0.04


@pytest.mark.parametrize("body", ["lognormal", "gamma"])
@pytest.mark.parametrize("k", range(4))
def test_the_outcomes_unit_changes_no_conclusion(k, body):
    model = tp.trial_model(k, **COLUMNS, family=f"hurdle_{body}")
    grams, milligrams = (
        model.fit(TRIAL.assign(biomass=unit * TRIAL["biomass"]), seed=1, draws=4000).marginal(
            "treatment"
        )
        for unit in (1, 1000)
    )
    assert same_law(1000 * grams.values, milligrams.values)


@pytest.mark.parametrize(
    "arguments",
    [
        {"formula": "y ~ x * g + I(x**2)"},
        {"formula": "y ~ 0 + g + x:g", "zero": "part(level)"},
        {"formula": "y ~ g + x + (1 + x | k)", "zero": "x"},
        {"formula": "y ~ g + x", "links": {"level": "identity"}},
    ],
)
def test_moving_a_predictor_changes_no_conclusion(arguments):
    rng = np.random.default_rng(3)
    data = pd.DataFrame(
        {"x": rng.normal(size=90), "g": np.tile(["a", "b"], 45), "k": np.repeat(range(6), 15)}
    )
    data["y"] = rng.gamma(8, np.exp(0.1 * data["x"])) * (rng.random(90) < 0.7)
    model = tp.Model(**arguments, family="hurdle_gamma")
    first = model.fit(data, seed=1, draws=3000)
    second = model.fit(data.assign(x=data["x"] + 2000, y=100 * data["y"]), seed=1, draws=3000)
    for variable in ("g", "x"):
        assert same_law(100 * first.effect(variable).values, second.effect(variable).values)


def test_weights_count_rows():
    data = pd.DataFrame({"y": [0, 2, 3.5, 0, 1], "g": list("aabbb"), "w": [3, 2, 4, 1, 5]})
    model = tp.Model("y ~ g", family="hurdle_gamma")
    weighted = model.replace(weights="w").fit(data, seed=1, draws=4000)
    repeated = model.fit(data.loc[data.index.repeat(data["w"])], seed=2, draws=4000)
    assert same_law(weighted.average().values, repeated.average().values)
    assert same_law(weighted.sample.values.reshape(5, -1), repeated.sample.values.reshape(5, -1))


def test_a_wide_category_matches_least_squares():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.repeat(range(300), 20), "x": rng.normal(size=6000)})
    data["y"] = np.exp(rng.normal(size=300)[data["g"]] + 0.5 * data["x"] + rng.normal(0, 0.3, 6000))
    fit = tp.Model("y ~ x + C(g)", family="lognormal").fit(data, seed=1)
    within = data.assign(y=np.log(data["y"])).groupby("g").transform(lambda v: v - v.mean())
    assert fit.diagnostics.ok
    assert fit.draws("level[x]").mean() == pytest.approx(
        np.polyfit(within["x"], within["y"], 1)[0], abs=5e-4
    )


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_no_unit_is_too_extreme(unit):
    model = tp.Model("biomass ~ 1", family="hurdle_gamma")
    plain, scaled = (
        model.fit(TRIAL.assign(biomass=k * TRIAL["biomass"]), seed=1) for k in (1, unit)
    )
    assert same_law(plain.average().values, scaled.average().values / unit)
