"""Widened intervals and survey designs, against sandwich formulas and R's survey package."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from any_family import model_of, parameters
from surveyed import simulated_survey

import twopart as tp
from benchmarks.sandwich import likelihood_fit
from twopart.families import FAMILY_NAMES

pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")
DESIGN = {"cluster": "psu", "strata": "stratum", "survey_weights": "w"}


def heavy(rows=3000, seed=0, groups=100):
    """Lognormal amounts, whose tail a gamma body misses."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.integers(2, size=rows)})
    data["g"] = np.arange(rows) % groups
    return data.assign(y=(rng.random(rows) < 0.7) * rng.lognormal(0.3 * data["x"], 1.3))


def gamma_sandwich(data, fit, columns, unit=None):
    """The level's errors, with the observed information."""
    own = data[data["y"] > 0]
    x = own.assign(Intercept=1.0)[columns].to_numpy(float)
    ratio = own["y"].to_numpy() / np.exp(x @ [np.median(fit.draws(f"level[{n}]")) for n in columns])
    influence = pd.DataFrame(x * (ratio - 1)[:, None] @ np.linalg.inv((x.T * ratio) @ x))
    return np.sqrt(
        ((influence.groupby(own[unit].to_numpy()).sum() if unit else influence) ** 2).sum()
    )


def sds(fit, part, columns):
    return [fit.draws(f"{part}[{name}]").std() for name in columns]


def test_a_wrong_body_gets_the_sandwichs_errors():
    data, columns = heavy(), ["Intercept", "x", "z"]
    fit, own = (tp.Model("y ~ x + z").fit(data, seed=1, robust=each) for each in ("auto", False))
    assert sds(fit, "level", columns) == pytest.approx(
        gamma_sandwich(data, fit, columns).tolist(), rel=0.12
    )
    assert min(np.divide(sds(fit, "level", columns), sds(own, "level", columns))) > 1.3
    assert sds(fit, "zero", columns) == pytest.approx(sds(own, "zero", columns), rel=0.005)
    assert fit.effect("z").table["sd"][0] > 1.3 * own.effect("z").table["sd"][0]
    assert "widened to the sandwich over 3,000 rows, by a factor of 1." in " ".join(fit.notes)


def test_checks_and_predictive_draws_use_the_models_own_posterior():
    fit, own = (tp.Model("y ~ x").fit(heavy(600), seed=1, robust=each) for each in (True, False))
    assert fit.widening and fit.loo(refit=False).elpd == own.loo(refit=False).elpd
    assert fit.check().table.equals(own.check().table)
    np.testing.assert_array_equal(fit.thinned(9).simulate(seed=1), own.thinned(9).simulate(seed=1))
    np.testing.assert_array_equal(fit.thinned(9).log_likelihood(), own.thinned(9).log_likelihood())


@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_no_direction_is_narrowed_and_a_true_model_is_hardly_widened(name):
    model, rng = model_of("y ~ x", name), np.random.default_rng(1)
    truth = parameters(name, [0.3, 0.4], dispersion=2.0)
    data = model.simulate(pd.DataFrame({"x": rng.normal(size=1500)}), truth, seed=1)
    forced = model.fit(data, seed=1, robust=True)
    slopes = [k for k, each in enumerate(forced.parameters) if "[" in each]
    wide, own = (
        np.cov(each.sample.values[slopes].reshape(len(slopes), -1))
        for each in (forced, forced.unwidened())
    )
    ratios = np.linalg.eigvals(np.linalg.solve(own, wide)).real
    assert ratios.min() > 0.99 and np.sqrt(ratios).mean() < 1.12


def test_few_units_leave_the_posterior_alone():
    trial = tp.datasets.load("trial")
    assert tp.Model("biomass ~ C(treatment) + (1 | block)").fit(trial, seed=1).widening is None
    with pytest.warns(tp.TwopartWarning, match=r"6 sampling units are too few.*\(1 \| g\)"):
        assert tp.Model("y ~ x", cluster="g").fit(heavy(groups=6), seed=1).widening is None


def test_repeated_rows_add_nothing_within_a_cluster():
    data = heavy(500).assign(person=range(500))
    once = tp.Model("y ~ x", cluster="person").fit(data, seed=1)
    thrice = tp.Model("y ~ x", cluster="person").fit(pd.concat([data] * 3), seed=1)
    counted = tp.Model("y ~ x", cluster="person", weights="n").fit(data.assign(n=3), seed=1)
    for fit in (thrice, counted):
        assert fit.average().table["sd"][0] == pytest.approx(
            once.average().table["sd"][0], rel=0.08
        )


def test_frequencies_are_widened_as_repeated_rows():
    data = heavy(1000).assign(n=lambda own: 1 + own.index % 4)
    counted = tp.Model("y ~ x", weights="n").fit(data, seed=1)
    repeated = tp.Model("y ~ x").fit(data.loc[data.index.repeat(data["n"])], seed=1)
    assert sds(counted, "level", ["x"]) == pytest.approx(sds(repeated, "level", ["x"]), rel=0.08)


@pytest.mark.parametrize("groups", [6, 100])
def test_group_effects(groups):
    """Each of 100 groups has a slope of its own, which the model lacks."""
    data, rng = heavy(groups=groups), np.random.default_rng(1)
    slopes = rng.normal(0, 0.4 * (groups == 100), groups)[data["g"]]
    data["y"] *= np.exp(rng.normal(0, 0.5, groups)[data["g"]] + slopes * data["x"])
    fit = tp.Model("y ~ x + (1 | g)", zero="1").fit(data, seed=1)
    own = fit.unwidened()
    assert sds(fit, "level", ["x"])[0] > 1.3 * sds(own, "level", ["x"])[0]
    assert fit.average().table["sd"][0] > 1.05 * own.average().table["sd"][0]
    assert fit.average().table["estimate"][0] == pytest.approx(
        own.average().table["estimate"][0], rel=0.01
    )
    np.testing.assert_array_equal(fit.draws("sd(level|g)"), own.draws("sd(level|g)"))


@pytest.mark.parametrize("levels", [30, 150])
def test_widening_many_coefficients_moves_no_overall_mean(levels):
    fit = tp.Model("y ~ C(g)").fit(heavy(levels * 40, groups=levels), seed=1)
    wide, own = (each.average(by="g").table for each in (fit, fit.unwidened()))
    assert np.median(wide["sd"] / own["sd"]) > 1.15
    assert wide["mean"].mean() == pytest.approx(own["mean"].mean(), rel=0.01)


def test_bounds_hold():
    data = heavy(400).eval("y = y + (y > 0)")
    cut = tp.Model("y ~ x + z", priors={"level[z]": tp.priors.Normal(0, 1, lower=0)})
    assert cut.fit(data, seed=1, robust=True).draws("level[z]").min() > 0
    linear = tp.Model("y ~ x", links={"level": "identity"}).fit(data, seed=1, robust=True)
    assert linear.predict(quantity="level").values.min() > 0


def test_a_widened_fit_survives_saving_and_pickling(tmp_path):
    fit = tp.Model("y ~ x + (1 | g)", cluster="g").fit(heavy(1000), seed=1, draws=300)
    fit.save(tmp_path / "m.twopart")
    for other in (tp.load(tmp_path / "m.twopart"), pickle.loads(pickle.dumps(fit))):
        assert other.effect("x").table.equals(fit.effect("x").table) and other.notes == fit.notes
        assert other.unwidened().summary(effects=True).equals(fit.unwidened().summary(effects=True))


def test_a_stratified_clustered_design_agrees_with_r():
    theirs = pd.read_csv(Path(__file__).parents[1] / "references/survey.csv", index_col="name")
    fit = tp.Model("y ~ x + urban", **DESIGN).fit(simulated_survey(), seed=1)
    ours = pd.concat([fit.summary(), fit.average().table.set_axis(["mean"])]).loc[theirs.index]
    assert ours["sd"].tolist() == pytest.approx(theirs["error"].tolist(), rel=0.07)
    assert ((ours["estimate"] - theirs["estimate"]).abs() < 0.25 * theirs["error"]).all()


def test_survey_weights_have_no_unit_and_count_as_no_more_rows():
    data = simulated_survey()
    fits = [
        tp.Model("y ~ x", survey_weights="w").fit(data.eval(f"w = w * {k}"), seed=1)
        for k in (1, 1024)
    ]
    assert fits[0].summary().equals(fits[1].summary())
    assert fits[0].check().table["ok"][0] and len(fits[0].check().rows) < len(data)
    assert fits[0].to_arviz().log_likelihood["y"].shape[-1] == len(data)
    held_out = tp.cross_validate(fits[0].model, data, folds=3, seed=1)
    assert held_out.elpd == pytest.approx(fits[0].loo(refit=False).elpd, rel=0.002)


def test_an_average_allows_for_which_rows_were_sampled():
    """The outcome follows x so closely that the mean's error is all from the sampling of x."""
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(size=60).repeat(10), "psu": np.arange(600) // 10})
    data["y"] = np.exp(0.5 * data["x"]) * rng.gamma(400, 1 / 400, 600)
    fit = tp.Model("y ~ x", family="gamma", cluster="psu").fit(data, seed=1)
    error = data.groupby("psu")["y"].mean().sem()
    assert fit.average().table["sd"][0] == pytest.approx(error, rel=0.06)
    assert fit.effect("x").table["sd"][0] == pytest.approx(error / 2, rel=0.06)
    assert fit.average(data=data).table["sd"][0] < error / 5


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d.eval("w = -w"), DESIGN, "how many each row stands for.*not negative"),
        (lambda d: d.eval("w = 0"), DESIGN, "is 0 in every row"),
        (
            lambda d: d.query("stratum != 3 or psu == 0"),
            DESIGN,
            "Stratum 3 .* only one sampling unit",
        ),
        (lambda d: d.assign(psu=1), {"cluster": "psu"}, "only one value of psu"),
        (lambda d: d, {"weights": "w"}, "takes frequencies.*survey_weights="),
        (lambda d: d, {"weights": "psu", "survey_weights": "w"}, "not both"),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(tp.TwopartError, match=message):
        tp.Model("y ~ x", **options).fit(change(simulated_survey()), seed=1)


def test_meps(shared, run):
    path, formula = shared / "data/meps.csv", "exp_tot ~ age + female"
    fit = tp.Model(formula).fit(path, seed=1)
    ours = pd.concat([fit.average().table, fit.effects().table])
    middle, error = likelihood_fit(pd.read_csv(path), "meps")
    assert ours["estimate"].tolist() == pytest.approx(middle[:3], rel=0.01)
    assert ours["sd"].tolist() == pytest.approx(error[:3], rel=0.1)
    code, out, _ = run("fit", path, formula, "--seed", 1)
    assert code == 0 and "is 3,70" in out and "the observed mean is 3,685" in out

    weighted = tp.Model(formula, survey_weights="wtdper", cluster="duid").fit(path, seed=1)
    ours = pd.concat([weighted.average().table, weighted.effects().table])
    assert ours["estimate"].tolist() == pytest.approx([3868, 127.6, 1137], rel=0.01)
    assert ours["sd"].tolist() == pytest.approx([96, 6.5, 192], rel=0.1)
    with pytest.raises(tp.DataError, match="survey_weights="):
        tp.Model(formula, weights="wtdper").fit(path)


def test_a_clustered_treatment_beside_a_wide_category():
    data, rng = heavy(6000, groups=150).eval("c = index // 150"), np.random.default_rng(3)
    data["z"] = data["c"] % 2
    data["y"] = (data["y"] > 0) * rng.gamma(4, np.exp(rng.normal(0, 0.4, 40)[data["c"]]))
    wide, narrow = (
        tp.Model(f"y ~ z{more}", cluster="c").fit(data, seed=1) for more in (" + C(g)", "")
    )
    assert sds(wide, "level", ["z"]) == pytest.approx(sds(narrow, "level", ["z"]), rel=0.1)


def test_random_folds_keep_each_cluster_whole():
    data = heavy(300, groups=30)
    found = tp.cross_validate(tp.Model("y ~ 1", cluster="g"), data, folds=3, seed=1)
    assert (found.predictions.groupby(data["g"]).std() < 1e-9).all() and len(found.folds) == 3


@pytest.mark.parametrize("depth", ["log(depth)", "bs(depth, df=4)"])
def test_a_bent_posterior_is_not_stretched_off_its_ridge(shared, depth):
    model = tp.Model(f"catch_count ~ C(year) + {depth}", family="zero_inflated_negbinomial")
    fit = model.fit(shared / "data/yelloweye.csv", seed=1)
    for quantity in ("mean", "p_zero"):
        wide, own = (
            each.thinned(500).average(quantity).table.iloc[0] for each in (fit, fit.unwidened())
        )
        assert (
            abs(wide["estimate"] - own["estimate"]) < 0.5 * own["sd"]
            and wide["sd"] < 2.5 * own["sd"]
        )


def test_what_a_design_cannot_give_is_said():
    data = (
        simulated_survey()
        .eval("c = 6 * stratum + psu")
        .assign(kind=lambda d: np.minimum(d["c"], 1))
    )
    rare = tp.Model("y ~ C(kind)", cluster="c").fit(data, seed=1)
    assert "kind = 0: in under 5 clusters" in repr(rare.effect("kind"))
    assert "The model does not use urban" in repr(rare.average(by="urban"))
    grouped = tp.Model("y ~ 1 + (1 | c)", survey_weights="w").fit(data, seed=1, draws=200)
    with pytest.raises(tp.ModelError, match="survey weights do not reach"):
        grouped.average(groups="population")


def test_a_top_coded_mean_is_said_to_rest_on_the_tail():
    said = " ".join(str(tp.Model("y ~ 1", top=6).fit(heavy(), seed=1)).split())
    assert (
        "With censoring, the mean rests on the gamma law's form" in said
        and "effects do not" not in said
    )
