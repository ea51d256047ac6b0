"""Default priors where only zeros were seen."""

import numpy as np
import pandas as pd
import pytest

import twopart as tp

pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")
ENDS = ["estimate", "lower", "upper"]


def one_way(levels, each):
    """Level 2 has only zeros."""
    rng, g = np.random.default_rng(0), np.arange(levels).repeat(each)
    y = (rng.random(len(g)) < 0.8) * rng.gamma(2, 1 + g % 4) * (g != 2)
    return pd.DataFrame({"g": g, "x": rng.normal(size=len(g)), "y": y})


@pytest.mark.parametrize(
    ("family", "levels"),
    [
        *((f"hurdle_{body}", 5) for body in ("gamma", "lognormal", "negbinomial")),
        ("zero_inflated_poisson", 5),
        ("tweedie", 5),
        ("hurdle_gamma", 120),
    ],
)
def test_a_category_with_only_zeros(family, levels):
    data = one_way(levels, 6)
    data = (
        data.assign(y=np.ceil(data["y"])) if "poisson" in family or "binomial" in family else data
    )
    uppers = [
        tp.Model(f"y ~ {term} + x", family=family)
        .fit(data, seed=1, draws=2500)
        .average(by="g")
        .table["upper"][2]
        for term in ("C(g)", "C(g, Treatment(2))", "0 + C(g)", "C(g, Sum)")[
            : 3 if levels > 100 else 4
        ]
    ]
    assert max(uppers) < data["y"].quantile(0.8) and max(uppers) < 1.5 * min(uppers)


def test_a_cell_of_a_factorial_with_its_own_dispersion():
    data = one_way(9, 5).eval("a = g // 3\nb = g % 3")
    uppers = [
        tp.Model(f"y ~ {terms}", family="hurdle_lognormal", dispersion=terms)
        .fit(data, seed=1, draws=2500)
        .average(by=["a", "b"])
        .table["upper"][2]
        for terms in (
            "C(a) * C(b)",
            "C(a, Treatment(1)) * C(b, Treatment(2))",
            "C(a) * C(b, Treatment(2))",
        )
    ]
    assert max(uppers) < data["y"].max() and max(uppers) < 1.35 * min(uppers)


def test_informed_levels_are_not_pulled_and_units_do_not_matter():
    data = one_way(4, 60)
    data["y"] *= np.where(data["g"] == 3, 300, 1)
    model = tp.Model("y ~ C(g)")
    whole, informed, grams = (
        model.fit(each, seed=1).average(by="g").table.set_index("g")[ENDS]
        for each in (data, data.query("g != 2"), data.eval("y = y * 1000"))
    )
    np.testing.assert_allclose(whole.drop(2), informed, rtol=0.04)
    np.testing.assert_allclose(grams.drop(2) / 1000, whole.drop(2), rtol=0.03)
    assert grams["upper"][2] / 1000 == pytest.approx(whole["upper"][2], rel=0.2)


@pytest.mark.parametrize("curve", ["bs(x, df=7)", "poly(x, 4)", "x + I(x**2) + I(x**3)"])
def test_the_end_of_a_curve(curve):
    rng = np.random.default_rng(1)
    x = rng.lognormal(0, 0.6, 600)
    data = pd.DataFrame({"x": x, "y": (rng.random(600) < 0.6) * (x < 1.7) * rng.gamma(0.8, 10 * x)})
    mean = tp.Model(f"y ~ {curve}").fit(data, seed=1).average().table.iloc[0]
    assert mean["upper"] - mean["lower"] == pytest.approx(3.92 * data["y"].sem(), rel=0.3)


def test_a_steep_line_is_not_pulled_towards_the_zeros():
    rng = np.random.default_rng(2)
    x = rng.uniform(-6, 1, 300)
    data = pd.DataFrame(
        {"x": x, "f": x % 0.1 > 0.05, "y": (x > 0) * rng.gamma(20, np.exp(2 * x) / 20)}
    )
    slope = tp.Model("y ~ x + f").fit(data, seed=1).summary().loc["level[x]"]
    assert slope["lower"] < 2 < slope["upper"]


def test_pacific_cod(shared):
    fit = tp.Model("density ~ C(year) + bs(depth, df=6)").fit(shared / "data/pcod_2011.csv", seed=1)
    first = fit.average(by="year").table.iloc[0]
    assert first["estimate"] == pytest.approx(44, abs=8.5) and first["upper"] < 85
