"""Known parameter values, held as a fit of one draw, give known answers."""

import any_family
import numpy as np
import pandas as pd
import pytest
from scipy import special

import twopart as tp
from twopart.families import FAMILY_NAMES
from twopart.terms import Sample


def known(model, design, parameters):
    return model.simulate_with_truth(pd.DataFrame(design), parameters, seed=1)[1]


def value(estimate):
    return estimate.table["estimate"].to_numpy()


def test_an_effect_includes_the_gate():
    parameters = {"level": [1, 0.8], "zero": special.logit([0.6, 0.4]), "sigma": 1}
    fit = known(
        tp.Model("y ~ 0 + arm", family="hurdle_lognormal"),
        {"arm": ["control", "treated"]},
        parameters,
    )
    assert value(fit.effect("arm")) == pytest.approx([0.4089023724])
    assert value(fit.effect("arm", scale="ratio")) == pytest.approx([1.228096130])
    assert value(fit.effect("arm", reference="treated")) == pytest.approx([-0.4089023724])


def test_quantities_come_before_summaries():
    model = tp.Model("y ~ 1", family="hurdle_gamma")
    fit = known(model, {"x": [1]}, {"level": 0, "zero": 0, "shape": 1})
    fit.sample = Sample(fit.parameters, np.array([[[0.0, 2]], [[0, 0]], [[1, 1]]]))
    assert fit.predict().table["mean"][0] == pytest.approx(2.097264025)


def test_the_three_modes_of_groups():
    model = tp.Model("y ~ (1 | p | g)", family="hurdle_gamma")
    fit = known(
        model, {"g": ["a"]}, {"level": 1, "zero": -0.5, "shape": 2, "sd": [0.8, 1], "cor": -0.6}
    )
    fit.sample.effects["level|g"][:], fit.sample.effects["zero|g"][:] = 0.4, 1
    assert value(fit.predict()) == pytest.approx([1.531002908])
    assert value(fit.predict(groups="population")) == pytest.approx([2.594809896], rel=1e-7)
    assert value(fit.predict(groups="typical")) == pytest.approx([1.692019889])


@pytest.mark.parametrize("quantity", ["mean", "median", "p_zero", "mean_positive", tp.exceeds(0.5)])
@pytest.mark.parametrize(
    "family",
    ["hurdle_lognormal", "hurdle_poisson", "zero_inflated_negbinomial", "zero_inflated_beta",
     "tweedie", "ordered_beta", "hurdle_betabinomial"],
)  # fmt: skip
def test_the_population_is_the_average_of_many_groups(family, quantity):
    parameters = any_family.parameters(family, 0.8, level=[0.5, 0.3], zero=[-1, -0.5])
    gate = {"zero": "part(level) + (1 | g)"} if "zero" in parameters else {}
    model = any_family.model_of("y ~ x + (1 + x | g)", family, **gate)
    parameters |= {"sd": [0.5, 0.3, 0.8][: 2 + len(gate)], "cor": 0.4}
    fit = known(model, {"g": range(40_000), "x": 1.5}, parameters)
    population = value(fit.predict({"x": [1.5]}, quantity, "population"))
    assert population == pytest.approx(value(fit.average(quantity)), rel=0.025)


def test_offsets_reach_predictions():
    model = tp.Model("y ~ offset(log(hours))", family="zero_inflated_poisson")
    fit = known(model, {"hours": [1.0]}, {"level": np.log(2), "zero": special.logit(0.25)})
    assert value(fit.predict({"hours": [0.5, 3]})) == pytest.approx([0.75, 4.5])
    with pytest.raises(tp.DataError, match="hours"):
        fit.predict({"x": [1]})


def test_weights_count_in_the_likelihood_and_not_in_predictions():
    model = tp.Model("y ~ 1", family="hurdle_gamma", weights="w")
    fit = model.fit({"y": [0, 2], "w": [3, 2]}, seed=1).thinned(1)
    fit.sample = Sample(fit.parameters, np.reshape([np.log(3), special.logit(0.25), 2], (3, 1, 1)))
    assert fit.log_likelihood().sum() == pytest.approx(-7.636479966)
    assert value(fit.predict(pd.DataFrame(index=[0]))) == pytest.approx([2.25])


def test_slopes_and_the_ratio_of_the_papers_equation_17():
    model = tp.Model("y ~ x", family="gamma")
    fit = known(model, {"x": [0, 1, 2.0]}, {"level": [0, 0.5], "shape": 1})
    assert value(fit.effect("x")) == pytest.approx(0.5 * np.exp([0, 0.5, 1]).mean(), rel=1e-5)
    assert value(fit.effect("x", scale="ratio")) == pytest.approx(np.exp(0.5), rel=1e-5)
    model = tp.trial_model(2, outcome="y", treatment="t", block="b", family="hurdle_lognormal")
    parameters = {
        "level": [3.69, -0.44],
        "zero": special.logit([0.11, 0.3]),
        "sd": 0.86,
        "sigma": 0.4,
    }
    fit = known(model, {"t": [1, 2], "b": [1, 1]}, parameters)
    levels = fit.marginal("t", "level", groups="population")
    assert value(levels)[0] == pytest.approx(
        np.exp(3.69 - 0.44 * special.logit(0.11) + 0.86**2 / 2)
    )
    assert value(levels.contrasts("ratio")) == pytest.approx([0.58], abs=0.005)


@pytest.fixture(scope="module")
def trial():
    model = tp.trial_model(2, outcome="biomass", treatment="treatment", block="block")
    return model.fit(tp.datasets.load("trial"), seed=1)


def test_averages_and_tables_agree_with_the_draws(trial):
    data, rows = tp.datasets.load("trial"), trial.predict()
    by_replicate = trial.average("mean", by="replicate")  # a column that the model does not use
    expected = [rows.draws[..., data["replicate"] == k].mean(axis=2) for k in range(1, 5)]
    np.testing.assert_allclose(by_replicate.draws, np.stack(expected, axis=2))
    marginal = trial.marginal("treatment")
    np.testing.assert_allclose(
        marginal.draws[..., 6], trial.predict(data.assign(treatment=7)).draws.mean(axis=2)
    )
    assert list(marginal.table) == ["treatment", "estimate", "mean", "sd", "lower", "upper"]
    assert marginal.table["treatment"].tolist() == list(range(1, 11))
    points = np.quantile(marginal.draws, [0.5, 0.025, 0.975], axis=(0, 1)).T
    np.testing.assert_allclose(marginal.table[["estimate", "lower", "upper"]], points)
    assert marginal.prob(above=10, below=50) == pytest.approx(
        ((marginal.draws > 10) & (marginal.draws < 50)).mean(axis=(0, 1))
    )


def test_ties_share_a_rank_and_a_ratio_over_zero_is_undefined(trial):
    medians = trial.marginal("treatment", "median")
    ranks = medians.rank().set_index("treatment")
    assert (ranks.loc[[4, 8, 9], "rank"] == 1).all() and ranks["p_best"].sum() == pytest.approx(1)
    assert medians.contrasts("ratio", reference=4).table["estimate"].isna().all()
    assert len(medians.contrasts().table) == 45


def test_a_new_group_is_shared_by_its_rows_and_an_unseen_category_is_refused(trial):
    new = trial.predict({"treatment": [1, 1, 1, 1], "block": [90, 90, 91, 1]}, "level").values
    assert np.array_equal(new[0], new[1]) and abs(np.corrcoef(np.log(new[[0, 2]]))[0, 1]) < 0.5
    assert np.log(new[0]).std() > np.log(new[3]).std()
    with pytest.raises(tp.DataError, match="'treatment' has 'other'"):
        trial.predict({"treatment": ["other"], "block": [1]})


def test_category_order():
    y = [0, 1.5, 2, 3.5, 0, 1]
    natural = tp.Model("y ~ g").fit({"y": y, "g": ["T10", "T2"] * 3}, seed=1)
    assert natural.marginal("g").table["g"].tolist() == ["T2", "T10"]
    own = pd.Categorical(["low", "high"] * 3, ["unused", "low", "high"])
    assert "level[g[T.high]]" in tp.Model("y ~ g").fit({"y": y, "g": own}, seed=1).parameters


@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_every_quantity_agrees_with_simulation(name):
    parameters = any_family.parameters(name, 0.3, dispersion=0.9)
    model = any_family.model_of("y ~ 1", name)
    fit = model.fit(
        model.simulate(pd.DataFrame(index=range(300)), parameters, seed=1), seed=1, robust=False
    )
    y = fit.simulate(seed=1)
    assert y.shape == (4, 1000, 300)
    seen = {
        "mean": y.mean(),
        "p_zero": (y == 0).mean(),
        "p_one": (y == 1).mean(),
        tp.exceeds(0.6): (y > 0.6).mean(),
    }
    for quantity, expected in seen.items():
        assert fit.average(quantity).table["mean"][0] == pytest.approx(
            expected, rel=0.01, abs=0.003
        )
    high = fit.predict(quantity=tp.quantile(0.9)).draws
    assert (y < high).mean() - 0.003 <= 0.9 <= (y <= high).mean() + 0.003
    middle = fit.predict(quantity="median_positive").draws[y > 0]
    assert (y[y > 0] < middle).mean() - 0.004 <= 0.5 <= (y[y > 0] <= middle).mean() + 0.004


def test_an_untrustworthy_fit_says_so_everywhere(tmp_path):
    with pytest.warns(tp.TwopartWarning, match="cannot be trusted"):
        fit = tp.Model("biomass ~ (1 | block)").fit(tp.datasets.load("trial"), seed=1, draws=20)
    fit.report(tmp_path / "report.html")
    for text in (
        fit,
        fit.average(),
        fit.average()._repr_html_(),
        (tmp_path / "report.html").read_text(),
    ):
        assert "cannot be trusted" in str(text)
    assert "UNRELIABLE" in str(fit.summary()) and "UNRELIABLE" in str(fit.predict().table)


def test_arviz_reads_a_fit(trial):
    import arviz

    exported = trial.to_arviz()
    theirs = arviz.summary(exported, var_names=["shape"], round_to="none")
    assert theirs["ess_bulk"].iloc[0] == pytest.approx(
        trial.summary().loc["shape", "ess_bulk"], rel=0.01
    )
    assert exported.log_likelihood["biomass"].shape == (4, 1000, 40)


@pytest.mark.parametrize("quantity", ["mean", "p_zero", "mean_positive", "median"])
@pytest.mark.parametrize("zero", ["x + C(f)", "part(level)"])
def test_a_category_with_many_levels_gives_the_plain_averages(zero, quantity):
    rng = np.random.default_rng(0)
    design = {"f": np.arange(600) % 120, "x": rng.normal(size=600), "s": np.arange(600) % 7 > 2}
    gate = [0.2, -0.7] if zero == "part(level)" else rng.normal(size=121)
    parameters = {"level": rng.normal(size=121), "zero": gate, "sigma": 1}
    fit = known(tp.Model("y ~ x + C(f)", zero=zero, family="hurdle_lognormal"), design, parameters)
    rows = pd.DataFrame(design)
    table = fit.marginal("f", quantity, by="s", data=rows).table
    for level in (0, 57, 119):
        plain = value(fit.average(quantity, by="s", data=rows.assign(f=level)))
        assert table.loc[table["f"] == level, "estimate"].tolist() == pytest.approx(plain, rel=1e-8)


def test_a_constant_exposure_stays_out_of_a_default_gate():
    model = tp.Model("y ~ offset(log(hours))", family="hurdle_poisson")
    fit = model.fit({"y": [0, 1, 3, 0, 2], "hours": [2.0] * 5}, seed=1)
    assert fit.parameters == ("level[Intercept]", "zero[Intercept]")
    assert value(fit.predict({"hours": [1, 2]}, "level").contrasts("ratio")) == pytest.approx([2])
