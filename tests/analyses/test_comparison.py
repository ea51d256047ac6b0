import joblib
import numpy as np
import pandas as pd
import pytest

import twopart as tp
from twopart.analyses.presets import PAPER_TRUTHS
from twopart.priors import Normal

COLUMNS = {
    "outcome": "biomass",
    "treatment": "treatment",
    "block": "block",
    "family": "hurdle_lognormal",
}
TRIAL = tp.datasets.load("trial")
pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")


@pytest.mark.parametrize("k", [0, 2])
def test_psis_agrees_with_exact_refits(k):
    fit = tp.trial_model(k, **COLUMNS).fit(TRIAL, seed=1, draws=2000)
    quick, exact = fit.loo(), fit.loo(refit="all")
    assert exact.refitted.all() and quick.refitted.tolist() == (quick.pareto_k > 0.5).tolist()
    assert quick.elpd == pytest.approx(exact.elpd, abs=0.6)
    assert np.abs(quick.pointwise - exact.pointwise).max() < 0.35


def test_loo_has_its_closed_form():
    """With a uniform prior, a left-out zero has chance (zeros − 1 + 1) / (n − 1 + 2)."""
    priors = {"zero": tp.priors.Beta(1, 1)}
    fit = tp.Model("y ~ 1", family="hurdle_gamma", priors=priors, weights="w").fit(
        {"y": [0, 1.0, 2.5, 4], "w": [7, 4, 5, 4]}, seed=1, draws=5000
    )
    for result in (fit.loo(), fit.loo(refit="all")):
        assert result.pointwise[0] == pytest.approx(np.log(7 / 21), abs=0.015)


RIVALS = {
    "hurdle_gamma": ("hurdle_lognormal", {"level": [1, 0.5], "zero": [-0.5, 1], "shape": 1}),
    "hurdle_lognormal": ("hurdle_gamma", {"level": [1, 0.5], "zero": [-0.5, 1], "sigma": 1}),
    "zero_inflated_poisson": ("hurdle_poisson", {"level": [0.5, 1.2], "zero": [-1.5, 1]}),
    "hurdle_poisson": ("zero_inflated_poisson", {"level": [0.5, 1.2], "zero": [-1.5, 1]}),
}


def simulated(family, seed, rows=1000):
    design = pd.DataFrame({"x": np.random.default_rng(seed).normal(size=rows)})
    return tp.Model("y ~ x", family=family).simulate(design, RIVALS[family][1], seed)


@pytest.mark.parametrize("family", RIVALS)
def test_the_true_family_wins_and_the_wrong_one_is_flagged(family):
    data, wrong = simulated(family, 1, 2000), RIVALS[family][0]
    fits = {name: tp.Model("y ~ x", family=name).fit(data, seed=1) for name in (wrong, family)}
    table = tp.compare(fits)
    assert list(table.index) == [family, wrong] and table["clearly_worse"].tolist() == [False, True]
    assert not fits[wrong].check().ok


@pytest.mark.parametrize("family", RIVALS)
def test_a_true_model_is_seldom_flagged(family, long_run):
    model, runs = tp.Model("y ~ x", family=family), 400 if long_run else 30
    flagged = [not model.fit(simulated(family, k, 300), seed=k).check().ok for k in range(runs)]
    assert np.mean(flagged) <= 0.05


def test_checks_name_a_missing_gate_and_a_wrong_coupling():
    plain = tp.Model("y ~ x", family="poisson").fit(simulated("zero_inflated_poisson", 2), seed=1)
    assert "lacks a gate" in plain.check().conclusion
    design = pd.DataFrame({"treatment": np.repeat(range(4), 40), "block": np.tile(range(8), 20)})
    truth = {"level": [0, 2, 0, 2], "zero": [-1, -1, 1, 1], "sd": 0.2, "sigma": 0.5}
    data = tp.trial_model(0, **COLUMNS).simulate(design, truth, seed=1)
    assert tp.trial_model(0, **COLUMNS).fit(data, seed=1).check().ok
    for k in (2, 3):
        assert "coupling" in tp.trial_model(k, **COLUMNS).fit(data, seed=1).check().conclusion


def test_a_prior_in_the_wrong_unit_is_flagged():
    model = tp.Model("re78 ~ 1", family="hurdle_gamma", priors={"level": Normal(0, 1)})
    assert "priors make" in model.fit(tp.datasets.load("nsw"), seed=1).check().conclusion


def test_unlike_fits_are_refused():
    data = simulated("hurdle_poisson", 1, 100)
    count = tp.Model("y ~ x", family="hurdle_poisson").fit(data, seed=1)
    with pytest.raises(tp.ModelError, match="same rows"):
        tp.compare({"a": count, "b": count.model.fit(data[1:], seed=1)})
    with pytest.raises(tp.ModelError, match="continuous"):
        tp.compare({"a": count, "b": tp.Model("y ~ x").fit(data, seed=1)})


def test_cross_validation_by_replicate_is_the_papers():
    model = tp.trial_model(2, **COLUMNS, priors="paper")
    result = tp.cross_validate(model, TRIAL, folds="replicate", by="treatment", seed=1)
    held = TRIAL["replicate"] == 2
    means = model.fit(TRIAL[~held], seed=5, draws=5000).average("median", by="treatment").table
    expected = TRIAL.loc[held, "treatment"].map(means.set_index("treatment")["mean"])
    np.testing.assert_allclose(result.predictions[held], expected, rtol=0.1, atol=0.7)
    assert result.rmse == pytest.approx(
        np.sqrt(np.mean((result.predictions - TRIAL["biomass"]) ** 2))
    )


def test_a_held_out_outcome_never_reaches_its_own_prediction():
    data = (
        simulated("hurdle_gamma", 1, 60)
        .assign(hours=np.linspace(1, 3, 60))
        .rename(lambda k: k + 100)
    )
    model = tp.Model("y ~ scale(x) + offset(log(hours))", family="hurdle_gamma")
    first = tp.cross_validate(model, data, folds=3, seed=1)
    data.loc[105, "y"] = 1e6
    second = tp.cross_validate(model, data, folds=3, seed=1)
    assert second.predictions[105] == first.predictions[105] and second.elpd < first.elpd


def test_a_failed_fold_is_counted_and_shown():
    data = pd.DataFrame(
        {"y": [0, 1, 2, 3, 0, 2.5, 4, 1], "g": list("aaaaaabb"), "k": [1, 2] * 3 + [3, 3]}
    )
    with pytest.warns(tp.TwopartWarning, match="1 of 3 folds failed"):
        result = tp.cross_validate(tp.Model("y ~ g"), data, folds="k", seed=1)
    assert result.predictions.isna().tolist() == [False] * 6 + [True] * 2 and "failed" in str(
        result
    )


def study(**options):
    models = {k: tp.trial_model(k, **COLUMNS) for k in (0, 2)}
    truth = models[2], PAPER_TRUTHS[2]
    return tp.simulation_study(
        truth, models, TRIAL, replicates=6, by="treatment", seed=1, **options
    )


def test_a_study_does_not_depend_on_its_workers(dask_client):
    alone = study(n_jobs=1)
    assert alone["fits"].tolist() == [6, 6] and (alone["coverage"] > 0.8).all()
    pd.testing.assert_frame_equal(study(n_jobs=2), alone)
    with joblib.parallel_config(backend="dask"):
        pd.testing.assert_frame_equal(study(), alone)
    assert any(dask_client.run(lambda: "twopart.fitting" in __import__("sys").modules).values())


def test_a_study_finds_the_known_error_of_a_mean():
    model, design = tp.Model("y ~ 1", family="lognormal"), pd.DataFrame(index=range(100))
    table = tp.simulation_study(
        (model, {"level": 1, "sigma": 0.5}), model, design, replicates=200, parameters=True, seed=1
    )
    row = table.set_index("target").loc["level[Intercept]"]
    assert row["rmse"] == pytest.approx(0.05, rel=0.15) and abs(row["bias"]) < 0.012
    assert 0.91 <= row["coverage"] <= 0.99


def test_prior_sensitivity_shows_what_moves():
    priors = {"wider": {"zero": Normal(0, 5)}, "wrong": {"level": Normal(0, 0.1)}}
    model = tp.Model("re78 ~ 1", family="hurdle_gamma")
    table = tp.prior_sensitivity(model, tp.datasets.load("nsw"), priors, seed=1).set_index("priors")
    assert table.loc["baseline", "shift"] == 0 and abs(table.loc["wider", "shift"]) < 0.15
    assert table.loc["wrong", "shift"] < -5
