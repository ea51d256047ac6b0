"""Designs with combinations that never occur."""

import numpy as np
import pandas as pd
import pytest

import twopart as tp

pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")
CELLS = [(a, b) for a in "ABC" for b in "uvw"]


def trial(cells, replicates=40):
    data = pd.DataFrame(cells * replicates, columns=["a", "b"])
    rng = np.random.default_rng(0)
    means = np.tile(np.arange(1, len(cells) + 1), replicates)
    return data.assign(y=rng.gamma(20, means / 20) * (rng.random(len(data)) < 0.8))


@pytest.mark.parametrize("empty", [0, 4, 8])
@pytest.mark.parametrize(
    "terms", ["a * b", "a / b", "0 + a:b", "C(a, contr.sum) * C(b, contr.sum)"]
)
def test_an_empty_cell_is_undefined_and_the_others_are_their_own_means(terms, empty, tmp_path):
    data = trial(CELLS[:empty] + CELLS[empty + 1 :])
    with pytest.warns(tp.TwopartWarning, match="Left out of level and zero"):
        tp.Model(f"y ~ {terms}", family="hurdle_gamma").fit(data, seed=1).save(tmp_path / "m")
    fit = tp.load(tmp_path / "m")
    assert len(fit.parameters) == 2 * 8 + 1 and "Left out of" in str(fit)
    with pytest.warns(tp.TwopartWarning, match="cannot estimate"):
        cells = fit.marginal("b", by="a")
    observed = data.groupby(["a", "b"])["y"].mean().reindex(CELLS)
    np.testing.assert_allclose(cells.table["estimate"], observed, rtol=0.05)
    assert "cannot estimate" in str(cells) and "cannot estimate" in str(cells.contrasts())
    everywhere = pd.DataFrame(CELLS, columns=["a", "b"])
    for undefined in (fit.predict(everywhere, "median").draws, fit.simulate(everywhere, 1)):
        assert np.isnan(undefined).any(axis=(0, 1)).tolist() == [k == empty for k in range(9)]
    assert fit.marginal("b").table["estimate"].isna().tolist() == [k == empty % 3 for k in range(3)]


@pytest.mark.parametrize("terms", ["a * C(b)", "a * b", "a + a:b"])
def test_a_factorial_with_a_control_outside_it(terms, tmp_path):
    data = trial([("none", 0), ("P", 1), ("P", 2), ("Q", 1), ("Q", 2)])
    fit = tp.Model(f"y ~ {terms}", family="hurdle_gamma").fit(data, seed=1)
    means = fit.average(by=["a", "b"]).table.set_index(["a", "b"])["estimate"]
    np.testing.assert_allclose(means, data.groupby(["a", "b"])["y"].mean()[means.index], rtol=0.05)
    doses = fit.effect("b", values=[1, 2], by="a").table.set_index("a")["estimate"]
    assert doses.isna().to_dict() == {"none": True, "P": False, "Q": False}
    if "C(b)" not in terms:
        assert fit.effect("b", by="a").table["estimate"].isna().tolist() == [True, False, False]
    fit.report(tmp_path / "r.html")
    assert "cannot estimate" in (tmp_path / "r.html").read_text()


def test_a_number_that_is_fixed_by_a_category_has_no_effect_of_its_own():
    data = trial(CELLS).assign(rain=lambda d: d["a"].map({"A": 500, "B": 620, "C": 910}))
    fit = tp.Model("y ~ rain + a + b", zero="b", family="hurdle_gamma").fit(data, seed=1)
    assert fit.effect("rain").table["estimate"].isna().all()
    assert fit.effect("a").table["estimate"].isna().all()
    assert fit.effect("b").table["estimate"].notna().all()
    assert fit.effect("rain", "p_zero").table["estimate"].tolist() == [0]


@pytest.mark.parametrize("rows", [160, 1001, 300_000])
@pytest.mark.parametrize("seed", range(4))
def test_a_calendar_year_that_is_fixed_by_the_site(seed, rows):
    rng = np.random.default_rng(seed)
    site = rng.integers(4, size=rows)
    data = {"site": site, "year": 2020 + site // 2, "y": rng.gamma(2, size=rows)}
    fit = tp.Model("y ~ C(site) + year", family="gamma").fit_prior(data, seed=1, draws=2)
    assert "level[year]" not in fit.parameters and fit.effect("year").table["estimate"].isna().all()


def test_many_nested_levels():
    data = pd.DataFrame(
        {"b": np.arange(3000) % 300, "y": np.random.default_rng(0).gamma(2, size=3000)}
    )
    fit = tp.Model("y ~ C(a) + C(b)", family="gamma").fit_prior(
        data.assign(a=data["b"] // 3), draws=2
    )
    assert len(fit.parameters) == 301 and np.isfinite(fit.predict().values).all()


def test_covariates_that_determine_the_arm_are_refused():
    data = trial(CELLS).assign(arm=lambda d: d["a"] == "A")
    with pytest.raises(tp.DataError, match="covariates determine arm"):
        tp.experiment(data, outcome="y", treatment="arm", covariates=["a"])
