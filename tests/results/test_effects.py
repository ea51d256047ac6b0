"""What setting a variable moves and what it leaves, and the effects that do not exist."""

import numpy as np
import pandas as pd
import pytest
from any_family import inputs
from scipy import stats

import twopart as tp
from twopart.families import FAMILY_NAMES, get_family
from twopart.results.quantities import resolve


def known(model, design, parameters):
    return model.simulate_with_truth(pd.DataFrame(design), parameters, seed=1)[1]


def value(estimate):
    return estimate.table["estimate"].to_numpy()


def plots(seed):
    rng, plot = np.random.default_rng(seed), np.repeat(range(12), 8)
    y = np.exp(rng.normal(0, 0.8, 12)[plot] + rng.normal(0, 0.5, 96)) * (rng.random(96) < 0.8)
    return pd.DataFrame(
        {"plot": plot, "block": plot // 2, "trt": np.array(["a", "b"])[plot % 2], "y": y}
    )


def test_plot_noise_is_not_taken_for_the_treatments_effect():
    model, excluded = tp.Model("y ~ trt + (1 | block/trt)"), 0
    for seed in range(30):
        row = model.fit(plots(seed), seed=seed).effect("trt", scale="ratio").table.iloc[0]
        excluded += not row["lower"] < 1 < row["upper"]
    assert excluded <= 3


@pytest.mark.parametrize(
    "groups", ["(1 | block/trt)", "(1 | trt:block)", "(1 | trt) + (1 | block)"]
)
def test_a_row_stays_in_its_own_group(groups):
    fit = known(
        tp.Model(f"y ~ trt + {groups}", family="gamma"),
        plots(0),
        {"level": [0, 0.3], "sd": 1, "shape": 2},
    )
    assert value(fit.effect("trt", scale="ratio")) == pytest.approx(np.exp(0.3))
    assert value(fit.effect("trt", scale="ratio", by="block")) == pytest.approx(np.exp(0.3))
    assert value(fit.effect("trt", scale="ratio", data=plots(1)[:20])) == pytest.approx(np.exp(0.3))


def test_a_trend_beside_yearly_effects_has_its_slope():
    model, years = tp.Model("y ~ year + (1 | year)", family="gamma"), np.arange(2000, 2020)
    fit = known(model, {"year": years}, {"level": [-99, 0.05], "sd": 0.3, "shape": 2})
    assert value(fit.effect("year")) == pytest.approx(0.05 * value(fit.average()), rel=1e-5)
    between = fit.effect("year", scale="ratio", values=[2003, 2010.5])
    assert value(between) == pytest.approx(np.exp(0.05 * 7.5))


def test_a_grouping_with_no_fixed_term_gives_each_levels_own_effect():
    design = plots(0).assign(site=lambda frame: frame["block"] % 3)
    fit = known(
        tp.Model("y ~ (1 | site/plot)", family="gamma"), design, {"level": 0, "sd": 1, "shape": 2}
    )
    own, means = np.exp(fit.sample.effects["level|site"].ravel()), value(fit.marginal("site"))
    assert means / means[0] == pytest.approx(own / own[0], rel=1e-6)
    model = tp.Model("y ~ plot:C(site) + (1 | site)", family="gamma")
    fit = known(model, design, {"level": 0, "sd": 1, "shape": 2})
    assert value(fit.marginal("site")) == pytest.approx(
        np.exp(fit.sample.effects["level|site"].ravel())
    )
    # The gate knows the treatment only as a grouping, so that is where its effect lies.
    model = tp.Model("y ~ trt", zero="(1 | trt)", family="hurdle_gamma")
    fit = known(model, plots(0), {"level": 0, "zero": 0, "sd": 1, "shape": 2})
    assert value(fit.marginal("trt", "p_zero")) == pytest.approx(
        value(fit.average("p_zero", "trt"))
    )


QUANTITIES = ["mean", "median", "mean_positive", "median_positive", "p_zero", "p_one", "level",
              tp.quantile(0.9), tp.exceeds(0.6)]  # fmt: skip


@pytest.mark.parametrize("quantity", QUANTITIES, ids=str)
@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_what_a_quantity_declares_is_true(name, quantity):
    family = get_family(name)
    asked, base = resolve(quantity, family), inputs(name, -0.6, level=0.4)
    here = asked.of(family.law_at(base))
    if asked.follows_level:
        assert asked.of(family.law_at(base | {"level": 1.7})) == pytest.approx(here * np.exp(1.3))
    assert asked.of(family.law_at({part: base[part] for part in asked.inputs})) == here


def test_the_positive_mean_of_counts_over_a_population():
    fit = known(
        tp.Model("y ~ (1 | g)", zero="1", family="hurdle_poisson"),
        {"g": [1]},
        {"level": -1, "zero": 0, "sd": 1},
    )
    expected = stats.lognorm(1, scale=np.exp(-1)).expect(lambda rate: rate / -np.expm1(-rate))
    assert value(fit.predict(None, "mean_positive", "population")) == pytest.approx(expected)


@pytest.mark.parametrize("rows", [9_998, 10_000])
def test_the_positive_mean_of_counts_at_any_size(rows):
    design = pd.DataFrame(
        {"t": np.arange(rows) % 2, "x": np.random.default_rng(0).normal(size=rows)}
    )
    model = tp.Model("y ~ t + x", zero="1", family="hurdle_poisson")
    fit = known(model, design, {"level": [-0.5, 0.7, 0.2], "zero": 0})
    rates = np.exp(-0.5 + 0.2 * design["x"].to_numpy() + [[0], [0.7]])
    assert value(fit.effect("t", "mean_positive")) == pytest.approx(
        np.diff((rates / -np.expm1(-rates)).mean(axis=1))
    )


AGES = pd.DataFrame({"age": np.arange(400) % 50 + 20.0, "x": np.random.default_rng(0).random(400)})


@pytest.mark.parametrize(
    "term",
    ["floor(age/10)", "ceil(age)", "round(age/10)", "I(age // 10)", "I(age % 7)",
     "C(floor(age/10))",
     "offset(floor(age/10))", "age + I(age > 40):x", "bs(age, df=3, degree=0)", "sqrt(age - 20)",
     "(0 + floor(age/10) | x)"],
)  # fmt: skip
def test_a_term_with_no_slope_is_refused(term):
    fit = tp.Model(f"y ~ {term}", family="gamma").fit_prior(
        AGES.assign(y=AGES["x"]), seed=1, draws=3
    )
    with pytest.raises(tp.ModelError, match=r"no slope.*values="):
        fit.effect("age")
    assert np.isfinite(value(fit.effect("age", values=[30, 45]))).all()


def test_a_quantile_of_counts_has_no_slope():
    fit = known(tp.Model("y ~ age", family="poisson"), AGES, {"level": [0, 0.03]})
    with pytest.raises(tp.ModelError, match="steps"):
        fit.effect("age", "median")


def test_a_slope_is_exact_over_many_powers_of_ten():
    x = np.geomspace(1e-6, 1e6, 60)
    fit = known(tp.Model("y ~ log(x)", family="gamma"), {"x": x}, {"level": [0, 0.5], "shape": 1})
    slope = np.mean(0.5 / np.sqrt(x))
    assert value(fit.effect("x")) == pytest.approx(slope, rel=1e-3)
    assert value(fit.effect("x", scale="ratio")) == pytest.approx(
        np.exp(slope / np.sqrt(x).mean()), rel=1e-3
    )


def with_column(**column):
    data = AGES.assign(
        y=AGES["x"], sex=np.tile(["f", "m", "m"], 134)[:400], one=np.arange(400) % 7 < 3, **column
    )
    model = tp.Model("y ~ age + x + sex + one + w", family="gamma")
    return model.fit_prior(data, seed=1, draws=3)


@pytest.mark.parametrize(
    ("column", "spelling"),
    [
        (lambda d: d["age"] ** 2, r"I\(age\*\*2\)"),
        (lambda d: ((d["age"] - 41) ** 2 / 100).round(2), r"I\(age\*\*2\)"),
        (lambda d: np.log(d["age"]).round(4), r"log\(age\)"),
        (lambda d: np.log(d["age"]).round(2), r"log\(age\)"),
        (lambda d: (d["age"] ** 2 / 1000).round(1), r"I\(age\*\*2\)"),
        (lambda d: d["age"] / d["x"] ** 2, "follows from"),
        (lambda d: d["age"] * d["x"], "age:x"),
        (lambda d: d["age"] * d["one"], "age:one"),
        (lambda d: d["age"] * (d["sex"] == "m"), "sex"),
        (lambda d: np.sin(d["age"] / 9), "w follows from age"),
        (lambda d: np.maximum(d["age"] - 45, 0), "w follows from age"),
    ],
)
def test_a_column_that_was_worked_out_from_another_is_refused(column, spelling):
    fit = with_column(w=column)
    for ask in (fit.effect, fit.marginal):
        with pytest.raises(tp.ModelError, match=spelling):
            ask("age")
    with pytest.raises(tp.ModelError, match="cannot change by itself"):
        fit.effect("w")


@pytest.mark.parametrize("seed", range(20))
def test_columns_that_are_only_related_keep_their_effects(seed):
    rng = np.random.default_rng(seed)
    sites = rng.choice([5, 8, 40])
    site = np.arange(200) % sites
    data = pd.DataFrame({"a": rng.normal(size=sites)[site], "b": rng.gamma(2, size=sites)[site]})
    data["c"] = data["a"] + rng.normal(0, 0.03, 200)
    data["d"], data["e"], data["y"] = rng.random(200) < 0.03, rng.random(200) < 0.5, rng.random(200)
    data.loc[0, "d"] = True
    fit = tp.Model("y ~ a + b + c + d + e", family="gamma").fit_prior(data, seed=1, draws=2)
    assert all(len(fit.effect(name)) == 1 for name in "abcde")


def prior_fit(terms, data):
    return tp.Model(f"y ~ {terms}", family="gamma").fit_prior(
        data.assign(y=1 + data.index % 7), draws=2
    )


@pytest.mark.parametrize("derive", [lambda x: np.log2(x / 2.2), lambda x: (x - 5) ** 2])
def test_a_derived_column_with_only_four_values(derive):
    data = pd.DataFrame({"dose": np.tile([2.2, 4.4, 8.8, 17.6], 10)})
    with pytest.raises(tp.ModelError, match="w follows from dose"):
        prior_fit("dose + w", data.assign(w=derive(data["dose"]))).effect("dose")


@pytest.mark.parametrize("seed", range(10))
def test_rare_columns_neither_hide_a_product_nor_make_one_up(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        1.0 * (rng.random((20_000, 3)) < [0.01, 0.004, 0.5]), columns=["a", "b", "t"]
    )
    data = data.assign(age=rng.integers(20, 70, 20_000), packs=data["a"] * rng.gamma(2, 5, 20_000))
    fit = prior_fit("t + a + b + age + packs", data)
    assert all(len(fit.effect(name)) == 1 for name in ("t", "b", "age"))
    with pytest.raises(tp.ModelError, match="both follows from a and t"):
        prior_fit("t + a + both", data.assign(both=data["a"] * data["t"])).effect("a")


def test_a_report_says_why_an_effect_is_missing(tmp_path):
    data = AGES.assign(age2=AGES["age"] ** 2, y=np.random.default_rng(1).gamma(2, size=400))
    tp.Model("y ~ age + age2 + x", family="gamma").fit(data, seed=1).report(tmp_path / "r.html")
    assert "I(age**2) for age2" in (tmp_path / "r.html").read_text()


def test_a_reference_is_matched_exactly_before_loosely():
    design = {"g": pd.Categorical(["a", "A", "b"], ["a", "A", "b"])}
    fit = known(tp.Model("y ~ 0 + g", family="gamma"), design, {"level": [0, 1, 3], "shape": 1})
    assert value(fit.effect("g", scale="ratio", reference="A")) == pytest.approx(np.exp([-1, 2]))


def test_several_variables_are_set_at_once():
    design = pd.DataFrame({"a": list("xxyyxy"), "b": [1, 2, 1, 2, 3, 3], "z": [0.0, 1, 2, 5, 7, 3]})
    model = tp.Model("y ~ a * b + z", family="gamma")
    fit = known(model, design, {"level": [0, 1, 0.5, 0.1, -1], "shape": 1})
    both = fit.marginal(["a", "b"], values={"b": [0, 3]})
    assert both.keys.to_numpy().tolist() == [["x", 0], ["x", 3], ["y", 0], ["y", 3]]
    assert value(both) == pytest.approx(
        np.exp([0, 1.5, 1, -0.5]) * np.exp(0.1 * design["z"]).mean()
    )


@pytest.mark.parametrize("kind", [int, bool])
def test_a_category_given_as_columns_of_flags_has_the_categorys_effects(kind):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"health": rng.choice(["best", "fair", "poor"], 90), "x": rng.normal(size=90)}
    )
    data = data.join(pd.get_dummies(data["health"], dtype=kind)).assign(male=np.arange(90) % 2)
    truth = {"level": [0.2, 0.8, 1.5, 0.3, 0.4], "zero": [0.1, -0.5, -1, 0.2, 0.3], "shape": 1}
    whole, flags = (
        known(tp.Model(f"y ~ {terms} + x + male"), data, truth)
        for terms in ("health", "fair + poor")
    )
    effects = [flags.effect(name) for name in ("fair", "poor")]
    assert np.concatenate(list(map(value, effects))) == pytest.approx(value(whole.effect("health")))
    assert "never 1 along with fair: poor" in effects[0].notes[0] and not flags.effect("male").notes
    poor = whole.average(at={"health": "poor"})
    assert value(flags.average(at={"poor": kind(1)})) == pytest.approx(value(poor))
