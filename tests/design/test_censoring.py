"""Censored outcomes, from the cells of a file to the likelihood."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from any_family import inputs, is_bounded, model_of
from scipy import stats

import twopart as tp
from twopart.families import FAMILY_NAMES, get_family
from twopart.fitting import Problem
from twopart.priors import LogNormal, Normal
from twopart.tables import Source

ABOVE_ZERO = np.nextafter(0, 1)


def learned(cells, formula="y ~ 1", high=None, blanks=None, **options):
    data = {"y": cells} | ({} if high is None else {"high": high})
    options = {"family": "hurdle_gamma", "upper": None if high is None else "high"} | options
    source = Source.of(pd.DataFrame(data), blanks=blanks)
    return Problem.from_data(tp.Model(formula, **options), source).learned


def bounds(*arguments, **options):
    observed = learned(*arguments, **options).observed
    return list(
        zip(observed.lower.round(12).tolist(), observed.upper.round(12).tolist(), strict=True)
    )


def test_signs_in_cells():
    cells = ["<0.05", "< .05", "≤0.05", "<=5e-2", ">1000", "≥ 1000", "0", "2.5", 3]
    assert bounds(cells) == [(0, 0.05)] * 4 + [(1000, np.inf)] * 2 + [(0, 0), (2.5, 2.5), (3, 3)]
    counts = bounds(["<3", "<=3", ">5", ">=5", "<1", "<2.5", 4], family="hurdle_poisson")
    assert counts == [(0, 2), (0, 3), (6, np.inf), (5, np.inf), (0, 0), (0, 2), (4, 4)]


def test_traces_and_a_top():
    cells = ["T", "tr", "Trace", "+", 0.1, np.float32(0.1), 0.02, 0, 0.2, 50, 70]
    assert (
        bounds(cells, trace=0.1, top=50)
        == [(0, 0.1)] * 7 + [(0, 0), (0.2, 0.2)] + [(50, np.inf)] * 2
    )
    assert (learned(cells, trace=0.1).observed.lower[:7] == ABOVE_ZERO).all()


def test_limits_pass_through_the_outcomes_expression():
    found = bounds(["T", "<5", ">95", 40, 100], "I(y / 100) ~ 1", family="ordered_beta", trace=1)
    assert found == [(0, 0.01), (0, 0.05), (0.95, 1), (0.4, 0.4), (1, 1)]
    assert bounds(["< 5%", "40%", "0"], family="ordered_beta") == [(0, 0.05), (0.4, 0.4), (0, 0)]


def test_upper_bounds_and_blanks():
    low, high = [None, 5, 2, 7, None, 0], [1, 25, 2, None, None, 0]
    with pytest.warns(tp.TwopartWarning, match="1 of 6 rows dropped"):
        assert bounds(low, high=high) == [(0, 1), (5, 25), (2, 2), (7, np.inf), (0, 0)]
    with pytest.warns(tp.TwopartWarning, match="read as 0"):
        assert bounds(low, high=high, blanks="zero")[4] == (0, 0)


def test_a_class_from_zero_leaves_out_the_zeros_that_are_recorded_apart():
    apart = learned([0, 0, 0.05, 0.75, 1], high=[0, 0.05, 0.25, 1, 1], family="ordered_beta")
    assert apart.observed.lower[1] == ABOVE_ZERO and apart.observed.upper[3] < 1
    assert sum("taken not to include" in note for note in apart.notes) == 2
    together = learned([0, 0.05, 0.25, 0.75], high=[0.05, 0.25, 0.5, 1], family="ordered_beta")
    assert together.observed.lower[0] == 0 and together.observed.upper[3] == 1
    assert learned([0, None, 2], high=[0, 1, 3]).observed.lower[1] == 0


@pytest.mark.parametrize(
    ("cells", "options", "words"),
    [
        ([1, 5, 2], {"high": [2, 3, 2]}, "row 1.*wrong order"),
        (["<1", "<1", "<2"], {}, "Every value of 'y' is censored"),
        (["<1", ">9", 0], {}, "Every positive value of 'y' is censored"),
        ([0, 0.1, "T"], {"trace": 0.1}, "Every positive value"),
        ([60, 70], {"top": 50}, "Every value"),
        ([5] * 6, {"high": [25] * 6}, "same interval"),
        ([1, 2, "T"], {}, "trace=0.1"),
        ([1, 2, "ND"], {}, "bias.*limit as a number"),
        ([1, 2, "<LOD"], {}, "limit as a number"),
        ([1, 2, "<0"], {}, "leaves no value"),
        ([1, 2.2], {"high": [1, 2.8], "family": "poisson"}, "leaves no count"),
        ([0.2, "<5"], {"family": "beta"}, "percentages"),
        ([0.2, 0.3, "<0.1"], {"formula": "I(1 - y) ~ 1"}, "must rise"),
        ([1, 2], {"trace": -1}, "positive number"),
        ([1, 2], {"trace": 5, "top": 2}, "above trace"),
        ([1, 2], {"upper": "y"}, "other columns"),
    ],
)
def test_what_cannot_be_meant_is_refused(cells, options, words):
    with pytest.raises(tp.TwopartError, match=words):
        learned(cells, **options)


def test_a_bound_among_predictors_is_refused():
    with pytest.raises(tp.DataError, match="not a number"):
        tp.Model("y ~ x").fit({"y": [0, 1.5, 2], "x": ["<1", "2", "3"]})


def test_every_kind_of_file_gives_the_same_fit(tmp_path):
    text = "y,g\n<0.05,a\n0.27,a\n1.5,b\nT,b\n0,a\n>9.5,b\n2.25,a\n"
    frame = pd.read_csv(io.StringIO(text))
    (tmp_path / "plain.csv").write_text(text)
    (tmp_path / "german.csv").write_text(
        text.replace(",", ";").replace(".", ",").replace("<", "< ")
    )
    mixed = frame.assign(y=[c if c[0] in "<>T" else float(c) for c in frame["y"]])
    mixed.to_excel(tmp_path / "t.xlsx", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    sources = [frame, mixed, frame.astype("category"), pl.from_pandas(frame), *tmp_path.iterdir()]
    model = tp.Model("y ~ g", family="hurdle_gamma", trace=0.1)
    first, *rest = (model.fit(s, seed=1) for s in [*sources, tp.read_table(tmp_path / "plain.csv")])
    assert first.data["y"].tolist() == ["<0.05", 0.27, 1.5, "trace", 0, ">9.5", 2.25]
    assert all(np.array_equal(first.sample.values, each.sample.values) for each in rest)


@pytest.mark.parametrize(("family", "law"), [("lognormal", stats.lognorm), ("gamma", stats.gamma)])
def test_agreement_with_scipys_censored_fit(family, law):
    y = law(0.8, scale=2).rvs(3000, random_state=1)
    kind, classes = np.arange(3000) % 2, np.floor(y)
    low, high = np.where(kind, classes, y), np.where(kind, classes + 1, y)
    low[y < 1], high[y < 1], low[y > 6], high[y > 6] = 0, 1, 6, np.inf
    shape, _, scale = law.fit(stats.CensoredData.interval_censored(low, high), floc=0)
    table = (
        tp.Model("y ~ 1", family=family, upper="high")
        .fit({"y": low, "high": high}, seed=1)
        .summary()
    )
    level = np.log(scale * (shape if family == "gamma" else 1))
    assert (np.abs(table["estimate"] - [level, shape]) < 0.15 * table["sd"]).all()


def censored_table(name, rows=200):
    rng = np.random.default_rng(0)
    given = inputs(name, 0.3, level=0.4 if is_bounded(name) else 3, dispersion=1.5)
    y = pd.Series(tp.distribution(name, **given).rvs(rows, rng))
    low, high = (0.2, 0.8) if get_family(name).body.upper == 1 else (2, 6)
    kind = np.arange(rows) % 3
    cells = y.astype(object).mask((y < low) & (kind == 0), f"<{low}")
    cells = cells.mask((y > 0) & (y <= low) & (kind == 1), "T").mask(
        (y > high) & (kind < 2), f">{high}"
    )
    data = pd.DataFrame({"y": cells, "x": rng.normal(size=rows), "g": np.arange(rows) % 7})
    return data, low


@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_the_sampled_density_is_the_laws_and_has_its_gradient(name):
    data, trace = censored_table(name)
    family = get_family(name)
    priors = dict.fromkeys(family.parts, Normal(0, 1e8))
    links = dict.fromkeys(family.named("gate")[:1], "cloglog")
    varying = {"dispersion": "x"} if family.dispersion_name else {}
    model = model_of("y ~ x", name, trace=trace, priors=priors, links=links, **varying)
    fit, problem = (
        model.replace(priors=None).fit_prior(data, seed=1, draws=1),
        Problem.from_data(model, data),
    )
    for target in problem.posteriors():
        points = np.zeros((2, target.stride))
        points[:, : target.dimension] = np.random.default_rng(1).normal(
            0, 0.3, (2, target.dimension)
        )
        steps, plain = 1e-4 * np.eye(target.stride)[: target.dimension], []
        for point in points:
            for key, value in zip(target.names, target.report(point[None])[0], strict=True):
                fit.sample.values[fit.parameters.index(key)] = value
            jacobian = (target.report(point + steps) - target.report(point - steps)) / 2e-4
            plain.append(fit.log_likelihood().sum() + np.linalg.slogdet(jacobian)[1])
        values, gradients = target.evaluate(points, gradient=True)
        assert np.diff(values) == pytest.approx(np.diff(plain), abs=1e-6)
        slopes = (target.evaluate(point + steps)[0] - target.evaluate(point - steps)[0]) / 2e-4
        assert gradients[1, : target.dimension] == pytest.approx(slopes, rel=1e-5, abs=1e-5)


def test_the_identity_link():
    data, trace = censored_table("hurdle_gamma", 600)
    fits = (
        tp.Model("y ~ C(g)", family="hurdle_gamma", trace=trace, links={"level": link}).fit(
            data, seed=1
        )
        for link in ("log", "identity")
    )
    log, identity = (fit.average().table.iloc[0] for fit in fits)
    assert identity["estimate"] == pytest.approx(log["estimate"], abs=0.7 * log["sd"])


def test_frequencies_stand_for_repeated_rows():
    data = pd.DataFrame({"y": ["<1", 2.0, 3.5, ">5", 0.0], "w": [9, 4, 3, 2, 5]})
    model = tp.Model("y ~ 1", family="hurdle_weibull")
    weighted = model.replace(weights="w").fit(data, seed=1)
    repeated = model.fit(data.loc[data.index.repeat(data["w"])], seed=1)
    assert weighted.priors == repeated.priors
    table = repeated.summary()
    assert (np.abs(weighted.summary()["estimate"] - table["estimate"]) < 0.1 * table["sd"]).all()


def test_a_gate_that_no_zero_identifies_says_so(run, tmp_path):
    data = censored_table("gamma")[0].query("y != 'T'")
    data.to_csv(tmp_path / "t.csv", index=False)
    fit = tp.Model("y ~ 1", family="hurdle_gamma").fit(data, seed=1)
    printed = run("fit", tmp_path / "t.csv", "y ~ 1", "--family", "hurdle_gamma", "--json")[1]
    for text in (
        fit,
        fit.average("p_zero"),
        fit.predict(quantity="level"),
        json.loads(printed)["notes"],
    ):
        assert "barely identified" in str(text)
    assert "barely identified" not in str(fit.average())
    assert "barely" not in str(
        fit.model.fit(censored_table("hurdle_gamma")[0].query("y != 'T'"), seed=1)
    )


def test_checks_pass_the_true_model_and_catch_a_wrong_one():
    def fitted(family, seed):
        y = pd.Series(
            tp.distribution("hurdle_lognormal", zero=0.2, level=1, dispersion=1.5).rvs(800, seed)
        )
        cells = y.astype(object).mask(y < 0.3, "<0.3").mask(y > 40, ">40")
        priors = {"dispersion": LogNormal(0, 1)}
        return tp.Model("y ~ x", family=family, priors=priors).fit(
            {"y": cells, "x": np.arange(800) % 2}, seed=1, draws=500
        )

    assert sum(fitted("hurdle_lognormal", seed).check().ok for seed in range(20)) >= 18
    assert not fitted("gamma", 0).check().ok


def test_a_category_bounded_on_one_side_is_named():
    data = {"y": [120, 340, 560, 80, *["<1"] * 4, *[">2400"] * 4], "t": np.repeat(list("abc"), 4)}
    notes = " ".join(tp.Model("y ~ t", family="hurdle_gamma").fit(data, seed=1).notes)
    assert "t b has no value above a limit" in notes and "rests on the prior" in notes
    assert "t c has no value below a limit" in notes


@pytest.mark.parametrize("limit", [{"trace": 0.5}, {"trace": 1}, {"top": 75}])
def test_a_limit_in_percent_beside_percent_signs_is_refused(limit):
    cells = ["0%", "0.4%", "12%", "3%", "80%"]
    with pytest.raises(tp.ModelError, match="would be"):
        learned(cells, family="ordered_beta", **limit)
    assert bounds(cells, family="ordered_beta", trace=0.005)[1] == (0, 0.005)
