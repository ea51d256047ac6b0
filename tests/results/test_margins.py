"""Tables of effects, elasticities, held variables, new rows, the export and scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import twopart as tp
from twopart import limits

pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(20, 80, 400), "plan": rng.choice(list("abc"), 400)})
    level = np.exp(0.02 * frame["age"] + 0.5 * (frame["plan"] == "b"))
    return frame.assign(
        y=(rng.random(400) < expit(0.03 * frame["age"] - 1)) * rng.gamma(2, level / 2)
    )


@pytest.fixture(scope="module")
def fit(data):
    return tp.Model("y ~ age + plan").fit(data, seed=1, draws=100)


def test_the_table_has_every_variables_effect(fit):
    table = fit.effects()
    assert table.keys.to_numpy().tolist() == [
        ["age", "per unit"],
        ["plan", "b against a"],
        ["plan", "c against a"],
    ]
    np.testing.assert_array_equal(
        table.values, np.vstack([fit.effect(n).values for n in ("age", "plan")])
    )
    assert fit.effects(by="plan").keys["plan"].tolist() == list("abc")


def test_an_elasticity_is_each_rows_averaged(fit, data):
    level, zero = (fit.draws(f"{part}[age]").ravel() for part in ("level", "zero"))
    each_row = data["age"].to_numpy()[:, None] * (
        level - zero * fit.predict(quantity="p_zero").values
    )
    np.testing.assert_allclose(
        fit.effect("age", scale="elasticity").values[0], each_row.mean(axis=0), rtol=1e-4
    )
    table = fit.effects(scale="elasticity")
    assert (
        table.keys["variable"].tolist() == ["age"]
        and "No effect is given for plan" in table.notes[0]
    )


def test_variables_are_held_at_given_values(fit, data):
    old = data.assign(age=65)
    for ask in (
        fit.average,
        lambda **how: fit.effect("plan", **how),
        lambda **how: fit.effect("age", **how),
    ):
        np.testing.assert_allclose(ask(at={"age": 65}).values, ask(data=old).values, rtol=1e-6)
    both = fit.marginal("plan", at={"age": [30, 65]}, data=data[["plan"]])
    assert both.keys["age"].tolist() == [30] * 3 + [65] * 3
    np.testing.assert_allclose(both.values[3:], fit.marginal("plan", data=old).values)
    for wrong in ({"height": 1}, {"age": "old"}, {"plan": "z"}, "age=65"):
        with pytest.raises(tp.TwopartError):
            fit.average(at=wrong)


def test_held_variables_leave_each_row_in_its_own_plot(data):
    plots = data.assign(block=data.index % 4)
    nested = tp.Model("y ~ plan + age + (1 | block:plan)", zero="1").fit(plots, seed=1, draws=100)
    np.testing.assert_allclose(
        nested.average(at={"plan": "b"}).values[0], nested.marginal("plan").values[1]
    )
    np.testing.assert_allclose(
        nested.marginal("age", values=[50], at={"plan": "b"}).values[0],
        nested.marginal("plan", at={"age": 50}).values[1],
    )


def test_the_log_likelihood_of_new_rows(fit, data):
    np.testing.assert_allclose(fit.log_likelihood(data[5:9]), fit.log_likelihood()[..., 5:9])
    new = {"age": [40] * 3, "plan": ["a"] * 3, "y": ["0", "2.5", "<1"]}
    level, zero = (fit.unwidened().predict(new, part).values[0] for part in ("level", "zero"))
    shape = fit.unwidened().draws("shape").ravel()
    body = stats.gamma(shape, scale=level / shape)
    expected = np.log([zero, (1 - zero) * body.pdf(2.5), zero + (1 - zero) * body.cdf(1)])
    np.testing.assert_allclose(fit.log_likelihood(new).reshape(-1, 3).T, expected)
    with pytest.raises(tp.DataError, match="no column 'y'"):
        fit.log_likelihood(data[["age", "plan"]])


def test_the_export_has_predictive_draws_within_a_limit(fit, data, monkeypatch):
    outcomes = fit.to_arviz().posterior_predictive["y"]
    assert outcomes.shape == (4, 100, 400) and float(outcomes.mean()) == pytest.approx(
        data["y"].mean(), rel=0.05
    )
    monkeypatch.setattr(limits, "PREDICTIVE_VALUES", 16_000)
    monkeypatch.setattr(limits, "ESTIMATE_VALUES", 100_000)
    with pytest.warns(tp.TwopartWarning, match="no log likelihood"):
        assert fit.to_arviz().posterior_predictive["y"].shape == (4, 10, 400)


def test_a_printed_fit_sets_its_mean_beside_the_datas(data):
    rng = np.random.default_rng(1)
    skewed = pd.DataFrame({"y": rng.gamma(0.3, 100, 3000) * (rng.random(3000) < 0.8)})
    default, logged = (
        " ".join(str(tp.Model("y ~ 1", family=each).fit(skewed, seed=1)).split())
        for each in (None, "hurdle_lognormal")
    )
    assert (
        default.startswith("hurdle_gamma")
        and f"the observed mean is {skewed['y'].mean():.1f}." in default
    )
    assert "Failed checks" not in default and "Do not rely" not in default
    assert "above the observed one" in logged and "do not have a lognormal shape" in logged


@pytest.mark.parametrize(
    ("change", "family"),
    [(np.ceil, "hurdle_negbinomial"), (lambda y: y / (1 + y), "zero_inflated_beta")],
)
def test_the_default_family_stays_and_names_a_better_one(data, change, family):
    own = data.assign(y=change(data["y"]))
    fit = tp.Model("y ~ age").fit(own, seed=1)
    assert fit.family.name == "hurdle_gamma" and f'family="{family}"' in fit.notes[0]
    assert fit.average().table["estimate"][0] == pytest.approx(own["y"].mean(), rel=0.02)
    assert not any(
        "family=" in each
        for each in fit.model.replace(family="hurdle_gamma").fit(own, seed=1).notes
    )


def test_the_command(run, data, tmp_path):
    data.assign(w=1 + data["age"] / 50, home=data.index // 2, t=2).to_csv(tmp_path / "d.csv")
    asked = (
        "--survey-weights w --cluster home --exposure t --scale elasticity --at plan=b age=30,60"
    )
    code, out, _ = run(
        "fit",
        tmp_path / "d.csv",
        "y ~ age + plan",
        *asked.split(),
        "--seed",
        1,
        "--json",
        "--report",
        tmp_path / "r.html",
    )
    found = json.loads(out)
    assert code == 0 and [each["age"] for each in found["effects"]] == [30, 60]
    assert found["observed_mean"] == pytest.approx(
        np.average(data["y"], weights=1 + data["age"] / 50)
    )
    assert run("fit", tmp_path / "d.csv", "y ~ age", "--robust", "maybe")[0] == 2


@parametrize_with_checks([tp.TwoPartRegressor(chains=2, draws=400)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_pipeline_in_cross_validation(data):
    columns = make_column_transformer((StandardScaler(), ["age"]), (OneHotEncoder(), ["plan"]))
    pipeline = make_pipeline(columns, tp.TwoPartRegressor(random_state=1))
    written = tp.TwoPartRegressor(terms="age + plan", random_state=1)
    x, y = data[["age", "plan"]], data["y"]
    scores = [cross_val_score(each, x, y, cv=3) for each in (pipeline, written)]
    assert scores[0].mean() > 0.1 and scores[0] == pytest.approx(scores[1], abs=0.01)
    assert written.fit(x, y).estimate(x[:2], "p_zero").table["upper"].max() < 1


def test_the_regressor_keeps_a_known_site_in_a_new_year():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"site": np.arange(400) % 10, "year": np.arange(400) // 80})
    y = (rng.random(400) < 0.8) * rng.gamma(9, np.exp(rows["site"] / 3) / 9)
    regressor = tp.TwoPartRegressor(terms="(1 | site) + (1 | year)", random_state=1).fit(rows, y)
    known, new = (regressor.predict(rows[:10].assign(year=year)) for year in (2, 99))
    np.testing.assert_allclose(new, known, rtol=0.2)
