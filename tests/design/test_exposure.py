import numpy as np
import pandas as pd
import pytest
from scipy import stats

import twopart as tp
from twopart.families import FAMILY_NAMES, get_family

pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")
LOGGED = [name for name in FAMILY_NAMES if get_family(name).links["level"].name == "log"]


def claims(rows=2000, seed=0):
    """A Poisson number of gamma amounts: 0.5 a year, of 30 each."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"years": rng.uniform(0.05, 6, rows), "x": rng.normal(size=rows)})
    count = rng.poisson(0.5 * data["years"])
    return data.assign(count=count, y=rng.gamma(3 * count, 10))


@pytest.mark.parametrize("name", LOGGED)
def test_the_mean_is_proportional_to_the_exposure(name):
    family, data = get_family(name), claims(400)
    data = data.assign(y=data["count"]) if family.body.discrete else data
    fit = tp.Model("y ~ x", family=name, exposure="years").fit(
        data if family.gives_zeros else data.query("y > 0"), seed=1, draws=200
    )
    means = fit.predict({"x": [1, 1], "years": [1e-4, 1.0]}).values
    # A count's hurdle has two rates. Its mean is proportional only where those agree.
    assert np.median(means[1] / means[0]) == pytest.approx(
        1e4, rel=0.15 if "hurdle" in name and family.body.discrete else 1e-9
    )


def test_the_poisson_links_likelihood():
    data = claims(50)
    fit = tp.Model("y ~ 1", exposure="years").fit(data, seed=1, draws=100)
    rate, each, shape = (
        np.exp(-fit.draws("zero[Intercept]")[0, 0]),
        np.exp(fit.draws("level[Intercept]")[0, 0]),
        fit.draws("shape")[0, 0],
    )
    events = rate * data["years"]
    positive = 1 - np.exp(-events)
    amounts = stats.gamma(shape, scale=events * each / positive / shape).logpdf(data["y"])
    expected = np.where(data["y"] > 0, np.log(positive) + amounts, -events)
    np.testing.assert_allclose(fit.log_likelihood()[0, 0], expected)
    assert fit.predict(data[:1], "level").values[0, 0] == pytest.approx(each)


@pytest.mark.parametrize("family", ["hurdle_gamma", "tweedie"])
def test_both_spellings_recover_the_rate_in_any_unit(family):
    data = claims()
    named = tp.Model("y ~ x", family=family, exposure="years").fit(data, seed=1)
    offset = tp.Model("y ~ x + offset(log(years))", family=family).fit(data, seed=1)
    days = tp.Model("y ~ x", family=family, exposure="years").fit(
        data.eval("years = years * 365"), seed=1
    )
    assert named.summary().equals(offset.summary())
    rate = named.average(at={"years": 1}).table
    assert rate["estimate"][0] == pytest.approx(data["y"].sum() / data["years"].sum(), rel=0.02)
    assert days.average(at={"years": 365}).table["estimate"][0] == pytest.approx(
        rate["estimate"][0], rel=0.004
    )
    assert named.average("p_zero", at={"years": 2}).table["estimate"][0] == pytest.approx(
        np.exp(-1), abs=0.025
    )


def test_an_offset_beside_a_written_gate_is_plain():
    fit = tp.Model("y ~ offset(log(years))", zero="1").fit(claims(200), seed=1)
    chances = fit.predict({"years": [1, 5]}, "p_zero").values
    assert fit.family.links["zero"].name == "logit" and (chances[0] == chances[1]).all()


def test_fish_a_hook():
    rng = np.random.default_rng(1)
    hooks = rng.integers(200, 2000, 800)
    data = {"fish": rng.poisson(0.001 * hooks), "hooks": hooks}
    fit = tp.Model("fish ~ offset(log(hooks))", family="hurdle_poisson").fit(data, seed=1)
    assert fit.predict({"hooks": [1]}).table["estimate"][0] == pytest.approx(0.001, rel=0.1)


@pytest.mark.parametrize("family", [None, "tweedie"])
def test_car_claims(shared, family):
    formula = "claimcst0 ~ veh_value + C(veh_age) + gender + area + C(agecat)"
    data = pd.read_csv(shared / "data/car_claims.csv")
    for model in (
        tp.Model(formula, family=family, exposure="exposure"),
        tp.Model(f"{formula} + offset(log(exposure))", family=family),
    ):
        mean = model.fit(data, seed=1).thinned(200).average().table["estimate"][0]
        assert mean / data["exposure"].mean() == pytest.approx(293, rel=0.03)


@pytest.mark.parametrize("spelling", [{"exposure": "years"}, {"formula": "y ~ offset(log(years))"}])
def test_an_exposure_of_zero(spelling):
    data, model = claims(100), tp.Model(**{"formula": "y ~ 1"} | spelling)
    zero, positive = data["y"].idxmin(), data["y"].idxmax()
    fit = model.fit(data.assign(years=data["years"].mask(data.index == zero, 0)), seed=1)
    assert fit.n_rows == 99 and "1 rows have an exposure of 0" in fit.notes[0]
    with pytest.raises(tp.DataError, match=f"'years' is 0 in row {positive}, where the outcome is"):
        model.fit(data.assign(years=data["years"].mask(data.index == positive, 0)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "zero_inflated_beta"}, "cannot be proportional"),
        ({"links": {"zero": "probit"}}, "has the Poisson link"),
        ({"formula": "y ~ offset(log(years))"}, "both the exposure and an offset"),
        ({"formula": "y ~ part(zero)", "zero": "x"}, "would carry the exposure"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(tp.ModelError, match=message):
        tp.Model(**{"formula": "y ~ x", "exposure": "years"} | options)
