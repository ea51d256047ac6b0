"""Each shortcut that depends on size, forced on and forced off, has to give one answer."""

import csv
import io

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from any_family import inputs, is_bounded, model_of
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import twopart as tp
from twopart.analyses.experiments import modelled as experiments
from twopart.checking import checks, loo
from twopart.columns import patterns
from twopart.families import FAMILY_NAMES, get_family
from twopart.families.arrays import add_values
from twopart.fitting import Problem
from twopart.posterior import rows as piece_rows
from twopart.results import (
    averages,
    batches,
    corners,
    interpolation,
    linear,
    order,
    predictor,
    sums,
)
from twopart.results.estimate import summarise
from twopart.results.quadrature import population_average
from twopart.results.quantile_curves import as_polynomial
from twopart.results.quantities import resolve
from twopart.results.row_samples import SampledAverages
from twopart.tables import Source, delimited
from twopart.terms import fixed

pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")
every_family = pytest.mark.parametrize("name", FAMILY_NAMES)
WITHOUT_TRIALS = [name for name in FAMILY_NAMES if not get_family(name).body.has_trials]
SUMMABLE = [name for name in WITHOUT_TRIALS if "weibull" not in name and name != "tweedie"]


def quantities(name):
    plain = ["mean", "median", "mean_positive", "median_positive", "p_zero", "p_one"]
    plain += ["proportion"] if get_family(name).body.has_trials else []
    return [*plain, *get_family(name).parts, tp.quantile(0.9), tp.exceeds(0.6)]


def simulated(name, rows, levels=2, skewed=False):
    rng = np.random.default_rng(FAMILY_NAMES.index(name))
    data = pd.DataFrame({"f": np.arange(rows) % levels, "s": rng.integers(3, size=rows)})
    data["x"] = rng.lognormal(-1, 0.9, rows) if skewed else rng.normal(size=rows).round()
    shift = 0.25 * data["x"] + 0.5 * np.cos(data["f"] * 2.0)
    predictors = {
        "level": shift + (not is_bounded(name)),
        "dispersion": 0.8 - 1.2 * ("log" in name),
    }
    predictors["dispersion"] += 0.4 * (data["f"] % 2)
    law = get_family(name).law_at(inputs(name, -0.4 - shift, **predictors))
    return data.assign(y=law.rvs(random_state=rng))


def few_draws(model, data):
    return model.fit(data, seed=1, chains=1, draws=4)


def both_ways(monkeypatch, module, setting, on, off, ask):
    answers = []
    for value in (on, off):
        monkeypatch.setattr(module, setting, value)
        answers.append(ask())
    return answers


SHAPES = [
    (name, shape)
    for name in FAMILY_NAMES
    for shape in (
        ["level", "both", "gate", "coupled"] if get_family(name).named("gate") else ["level"]
    )
]


class Declined(Exception):
    """The shortcut does not serve, so both ways would be the plain one."""


@pytest.mark.parametrize("groups", ["conditional", "population"])
@pytest.mark.parametrize(("name", "shape"), SHAPES)
def test_interpolation(name, shape, groups, monkeypatch):
    gates = get_family(name).named("gate")
    gate = {"level": "x", "coupled": "part(level)"}.get(shape, "x + C(f)")
    level = "x" if shape == "gate" else "x + C(f)"
    model = model_of(f"y ~ {level} + (1 | s)", name, **dict.fromkeys(gates[:1], gate))
    data = simulated(name, 400, levels=40)
    fit = few_draws(model, data)
    served = []

    def noting(*arguments):
        served.append(interpolation.interpolated_marginal(*arguments))
        if served[-1] is None and interpolation.LEAST_WORK == 0:
            raise Declined
        return served[-1]

    monkeypatch.setattr(averages, "interpolated_marginal", noting)
    for quantity in quantities(name):
        try:
            on, off = both_ways(
                monkeypatch,
                interpolation,
                "LEAST_WORK",
                0,
                np.inf,
                lambda q=quantity: fit.marginal("f", q, "s", data=data[:6], groups=groups).values,
            )
        except Declined:
            continue
        # Over a population both ways are quadratures, on grids that need not be the same.
        np.testing.assert_allclose(
            on, off, rtol=1e-7 if groups == "conditional" else 1e-4, err_msg=str(quantity)
        )
    # All that a plain binomial gives depends on a level that does not simply multiply it.
    assert any(each is not None for each in served) == (name != "binomial")


@pytest.mark.parametrize("q", [0.3, 0.5, 0.9])
@pytest.mark.parametrize("name", ["hurdle_gamma", "hurdle_lognormal", "hurdle_weibull"])
def test_quantiles_at_many_levels(name, q, monkeypatch):
    data = simulated(name, 600, levels=40, skewed=True)
    fit, served = few_draws(model_of("y ~ x + C(f) + (1 | s)", name), data), []
    monkeypatch.setattr(sums, "sums_below", lambda *a: served.append(1) or corners.sums_below(*a))

    def ask():
        return fit.marginal("f", tp.quantile(q), "s").values

    on, off = both_ways(monkeypatch, interpolation, "FEWEST_QUANTILES", 0, np.inf, ask)
    assert served and ((on == 0) == (off == 0)).all()
    np.testing.assert_allclose(on, off, rtol=2e-6, atol=2e-6 * off.mean())


def no_patterns(_, count):
    return np.arange(count), np.arange(count)


@every_family
def test_alike_rows_are_predicted_once_and_large_tables_on_demand(name, monkeypatch):
    data = simulated(name, 300, levels=10).assign(w=np.arange(300) % 4 + 1)
    fit = few_draws(model_of("y ~ x + C(f) + (1 | s)", name, weights="w"), data)

    def ask():
        asked = quantities(name)
        return np.vstack(
            [each.values for q in asked for each in (fit.average(q, "f"), fit.marginal("s", q))]
        )

    usual = ask()
    for module, setting, value in [
        (patterns, "SAMPLE_ROWS", 2),
        (linear, "distinct_rows", no_patterns),
        (averages, "distinct_rows", no_patterns),
        (averages, "HELD_VALUES", 0),
        (batches, "_BLOCK_VALUES", 150),
        (linear, "_NARROW", 100),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(module, setting, value)
            np.testing.assert_allclose(ask(), usual, rtol=1e-9, err_msg=setting)


@every_family
@pytest.mark.parametrize("terms", ["x", "x + C(f) + offset(s)", "C(f) + (1 + x | s)"])
def test_pooling(name, terms, monkeypatch):
    varying = (
        {"dispersion": "C(s)"} if "dispersion" in get_family(name).parts and "C" in terms else {}
    )
    model = model_of(f"y ~ {terms}", name, weights="w", **varying)
    problem = Problem.from_data(
        model, simulated(name, 600, levels=6).assign(w=np.arange(600) % 3 + 1)
    )

    def densities():
        for target in problem.posteriors():
            points = np.zeros((4, target.stride))
            points[:, : target.dimension] = np.random.default_rng(0).normal(
                0, 0.3, (4, target.dimension)
            )
            values, gradients = target.evaluate(points, gradient=True)
            yield from (np.diff(values), gradients.ravel())

    pooled = np.concatenate(list(densities()))
    for reduction in ("_pooled", "_least_squares"):
        monkeypatch.setattr(piece_rows, reduction, lambda rows: rows)
    np.testing.assert_allclose(pooled, np.concatenate(list(densities())), rtol=1e-8, atol=1e-7)


@pytest.mark.parametrize("name", [each for each in FAMILY_NAMES if "negbinomial" in each])
def test_a_negative_binomial_in_parts_is_the_whole(name):
    data = simulated(name, 300)
    data.loc[:20, "y"] = np.geomspace(10, 1e6, 21).round()  # on both sides of a large count
    problem = Problem.from_data(model_of("y ~ x", name, dispersion="C(f)"), data)
    (whole,) = (piece for piece in problem.model.family.pieces(problem.observed) if piece.apart)
    predictors = np.random.default_rng(0).normal(1, 2, (2, 300))
    at, sums = dict(zip(whole.parts, predictors, strict=True)), np.zeros((2, 300))
    for out, pieces in zip(sums, ([whole], whole.apart), strict=True):
        for own in pieces:
            add_values(out, own.mask, own.statistics, [at[part] for part in own.parts], own.kernel)
    np.testing.assert_allclose(*sums, rtol=1e-10)


def assert_one_posterior(first, second, name):
    for quantity in quantities(name):
        a, b = (fit.marginal("f", quantity, values=[0, 1]).values for fit in (first, second))
        assert stats.ks_2samp(a, b, axis=1, method="asymp").statistic.max() < 0.05, quantity


@every_family
def test_the_independence_sampler(name):
    model, data = model_of("y ~ x + C(f)", name), simulated(name, 4000)
    quick, nuts = (model.fit(data, seed=1, draws=2000, sampler=each) for each in ("auto", "nuts"))
    assert set(quick.record.methods) == {"independence"}
    assert_one_posterior(quick, nuts, name)


@every_family
def test_a_wide_category_sampled_level_by_level(name, monkeypatch):
    model, data = model_of("y ~ 0 + C(f)", name), simulated(name, 1500, levels=6)
    wide, joint = both_ways(
        monkeypatch,
        fixed,
        "WIDE_TERM",
        2,
        100,
        lambda: model.fit(data, seed=1, draws=2000, robust=False),
    )
    assert_one_posterior(wide, joint, name)


@every_family
def test_a_sample_of_rows(name):
    data = simulated(name, 5000, skewed=True).assign(w=np.arange(5000) % 5 + 1)
    fit = model_of("y ~ x + C(f)", name, weights="w").fit(data, seed=1).thinned(60)
    sampled = SampledAverages(fit, 600)
    for quantity in quantities(name):
        exact = fit.effect("f", quantity).values
        quick = sampled.estimate(quantity, lambda rows: rows.effect("f")).values
        # A count's quantile leaps in single rows, which no sample can follow draw by draw.
        steps = resolve(quantity, fit.family).kinked and fit.family.body.discrete
        assert np.abs(quick - exact).mean() <= (0.4 if steps else 0.08) * exact.std() + 1e-12, (
            quantity
        )


@pytest.mark.parametrize("name", WITHOUT_TRIALS)
def test_an_experiments_samples_of_rows(name, monkeypatch):
    data = simulated(name, 3000, skewed=True)
    result = tp.experiment(data, outcome="y", treatment="f", covariates="x", family=name, seed=1)
    monkeypatch.setattr(
        result.fit, "thinned", lambda count, own=result.fit.thinned: own(min(count, 30))
    )
    for setting, most, ask in [
        ("MOST_ROWS", 400, lambda: result._modelled("mean", result.fit.thinned(30)).values),
        ("MOST_QUANTILE_ROWS", 400, lambda: result.quantile_effect(0.8).values),
    ]:
        on, off = both_ways(monkeypatch, experiments, setting, most, 10**6, ask)
        assert np.abs(on - off).mean() <= 0.1 * off.std()


@every_family
def test_leave_one_out_and_checks_on_many_rows(name, monkeypatch):
    data = simulated(name, 600)
    fit = model_of("y ~ x + C(f)", name).fit(data, seed=1, draws=250)
    on, off = both_ways(monkeypatch, loo, "SMOOTH_ALL", 0, 10**6, lambda: fit.loo(refit=False).elpd)
    assert on == pytest.approx(off, abs=0.05)
    blind = model_of("y ~ s", name).fit(simulated(name, 6000), seed=1, draws=250)
    assert (
        both_ways(monkeypatch, checks, "MOST_ROWS", 2000, 10**6, lambda: blind.check(by="x").ok)
        == [False] * 2
    )


CELLS = st.sampled_from(["", " ", "1", " 2.5", "3,5", "NA", "a", " b ", 'c"d', "e;f", "g\nh", "é"])


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.lists(CELLS, min_size=3, max_size=3) | st.just([]), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", '"', '1,"x', " "]),
)
def test_the_fast_way_through_csv(rows, delimiter, ending, quoting, damage):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    writer.writerows([["Title"], ["y", "g", "note"], *rows[:2]])
    text.write(damage)
    writer.writerows(rows[2:])

    def read():
        try:
            frame, notes = Source(text.getvalue().encode()).read(["y", "g"], roles={"g": "label"})
        except tp.DataError as error:
            return str(error)
        return frame.to_csv(), notes

    with pytest.MonkeyPatch.context() as patch:
        fast, plain = both_ways(patch, delimited, "FAST_CHARACTERS", 0, np.inf, read)
    assert fast == plain


ENGINES = {"DuckDB": lambda frame: duckdb.from_arrow(frame.to_arrow()), "Polars": pl.DataFrame.lazy}


def assert_alike(lazy, eager):
    assert lazy.arms["rows"].tolist() == eager.arms["rows"].tolist()
    assert lazy.fit.model.formulas.texts == eager.fit.model.formulas.texts
    for name in ("ate", "lift", "p_zero_effect", "model_ate", "model_p_zero_effect"):
        ours, theirs = (getattr(each, name).table.iloc[0] for each in (lazy, eager))
        assert ours["mean"] == pytest.approx(theirs["mean"], abs=0.12 * theirs["sd"] + 1e-9), name
        assert ours["sd"] == pytest.approx(theirs["sd"], rel=0.1, abs=1e-9), name


@pytest.mark.parametrize("covariates", [[], ["x", "s"]])
@pytest.mark.parametrize("name", SUMMABLE)
def test_lazy_frames(name, covariates):
    data = simulated(name, 3000).astype({"s": str})
    options = {
        "outcome": "y",
        "treatment": "f",
        "covariates": covariates,
        "family": name,
        "seed": 1,
    }
    lazy, eager = (
        tp.experiment(pl.from_pandas(data).lazy(), **options),
        tp.experiment(data, **options),
    )
    assert_alike(lazy, eager)
    ours, theirs = (each.quantile_effect(0.8).table.iloc[0] for each in (lazy, eager))
    assert ours["mean"] == pytest.approx(theirs["mean"], abs=0.25 * theirs["sd"] + 1e-9)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("gap", ["", " ", "NA", np.nan])
@pytest.mark.parametrize("role", ["treatment", "covariates", "by", "cluster"])
def test_a_lazy_frames_gaps_are_treated_as_in_memory(role, gap, engine):
    data = simulated("hurdle_lognormal", 1600).assign(user=np.arange(1600) % 200)
    column = {"treatment": "f", "cluster": "user"}.get(role, "s")
    holes = np.arange(1600) % 7 == 0
    data[column] = data[column].astype(type(gap)).mask(holes, gap)
    data.loc[holes, "y"] *= 20
    options = {"outcome": "y", "treatment": "f", "seed": 1, role: column}
    lazy = tp.experiment(ENGINES[engine](pl.from_pandas(data, nan_to_null=False)), **options)
    kept = role in ("covariates", "by")
    assert ("s (229)" if kept else "229 of 1,600 rows dropped") in lazy.notes[0]
    assert_alike(lazy, tp.experiment(data, **options))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_lazy_frames_blank_outcomes(engine):
    data, options = simulated("hurdle_gamma", 1500), {"outcome": "y", "treatment": "f", "seed": 1}
    lazy = ENGINES[engine](pl.from_pandas(data.assign(y=data["y"].replace(0, np.nan))))
    with pytest.raises(tp.DataError, match='blanks="zero"'):
        tp.experiment(lazy, **options)
    assert_alike(tp.experiment(lazy, **options, blanks="zero"), tp.experiment(data, **options))


def test_spark(long_run, tmp_path):
    if not long_run:
        pytest.skip("Spark needs --long, the `long` extra and Java")
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False)
    builder.config("spark.driver.host", "127.0.0.1").config("spark.sql.shuffle.partitions", 2)
    with builder.config("spark.sql.warehouse.dir", str(tmp_path)).getOrCreate() as spark:
        for name in ("hurdle_lognormal", "hurdle_negbinomial", "zero_one_inflated_beta"):
            data = simulated(name, 3000).rename(columns={"y": "dry.weight"})
            data["s"] = data["s"].map({0: "north", 1: "south", 2: ""})
            data.to_parquet(tmp_path / "t.parquet")
            lazy = spark.read.parquet(str(tmp_path / "t.parquet"))
            options = {
                "outcome": "dry.weight",
                "treatment": "f",
                "covariates": ["x", "s"],
                "seed": 1,
            }
            assert_alike(tp.experiment(lazy, **options), tp.experiment(data, **options))
            model = tp.Model("dry.weight ~ x", family=name)
            assert model.fit(lazy, seed=1).summary().equals(model.fit(data, seed=1).summary())


@pytest.mark.parametrize("groups", ["conditional", "population"])
@every_family
def test_the_fused_kernel(name, groups, monkeypatch):
    gates = get_family(name).named("gate")
    model = model_of("y ~ x + C(f) + (1 | s)", name, **dict.fromkeys(gates[:1], "x + (1 | s)"))
    data = simulated(name, 200, levels=10)
    fit = model.fit(data, seed=1, chains=1, draws=131, robust=False)  # past one tile, by 3 lanes
    few = data[:9].assign(s=[0, 1, 7] * 3)  # one group is new
    slow = groups == "population" and not get_family(name).body.scales_with_level
    monkeypatch.setattr(predictor, "FEWEST_FOR_POLYNOMIAL", 0)
    for quantity in ["mean", "p_zero"] if slow else quantities(name):

        def ask(q=quantity):
            both = fit.predict(few, q, groups), fit.average(q, "s", few, groups=groups)
            return np.vstack([each.values for each in both])

        on, off = both_ways(monkeypatch, predictor, "FEWEST_FUSED", 0, np.inf, ask)
        np.testing.assert_allclose(on, off, rtol=1e-8, err_msg=str(quantity))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in FAMILY_NAMES if name != "hurdle_betabinomial"),
        ("hurdle_gamma", {"links": {"zero": "cloglog"}}),
        ("hurdle_gamma", {"links": {"level": "identity"}, "zero": "x"}),
        ("hurdle_gamma", {"exposure": "e"}),
        ("hurdle_lognormal", {"dispersion": "x", "zero": "part(level)"}),
    ],
)
def test_means_are_fused_for_narrow_and_wide_models(name, options, monkeypatch):
    data = simulated(name, 300).assign(e=np.linspace(1, 2, 300))
    fit = few_draws(model_of("y ~ x", name, **options), data)
    plain, mean = fit.predict().values, resolve("mean", fit.family)
    monkeypatch.setattr(predictor, "FEWEST_FUSED", 0)
    monkeypatch.setattr(predictor.Predictor, "_plain_values", None)
    for most in (0, 24):
        monkeypatch.setattr(predictor, "_MOST_FUSED_COLUMNS", most)
        np.testing.assert_allclose(fit.predictor(data).values(mean, slice(None)), plain, rtol=1e-12)


@pytest.mark.parametrize("q", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("name", ["hurdle_gamma", "hurdle_lognormal", "hurdle_weibull"])
def test_quantiles_as_polynomials(name, q):
    family, rng = get_family(name), np.random.default_rng(0)
    shapes, gates = {"dispersion": np.linspace(-1.5, 3, 40)}, rng.normal(0, 4, (200, 1))
    gates[:20, 0] = special.logit(q) - np.geomspace(1e-6, 1, 20)  # just before it falls to 0
    law, exact = family.law_at(shapes | {"level": 1.0, "zero": gates}), tp.quantile(q)
    quick = as_polynomial(resolve(exact, family), family, shapes)
    np.testing.assert_allclose(quick.of(law), exact.of(law), rtol=1e-8)


@pytest.mark.parametrize("sd", [0.01, 0.7, 3])
@pytest.mark.parametrize("name", ["hurdle_gamma", "hurdle_lognormal"])
def test_a_quantile_over_a_population_against_adaptive_quadrature(name, sd):
    family, at = get_family(name), {"level": 0.3, "dispersion": 0.4, "zero": -0.2}
    median, loading = resolve("median", family), dict.fromkeys(at, 0.0) | {"zero": sd}

    def weighted(z):
        return stats.norm.pdf(z) * family.law_at(at | {"zero": sd * z - 0.2}).median()

    exact = integrate.quad(weighted, -9, min(0.2 / sd, 9))[0]
    assert population_average(family, median, at, [loading]) == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize("draws", [501, 4000])
def test_order_statistics_by_bins(draws, monkeypatch):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(12, draws))
    odd = [np.where(np.arange(draws) == 7, each, z[0]) for each in (np.nan, np.inf, -np.inf, 1e9)]
    values = np.vstack([z, np.exp(2 * z), z.round(1), np.maximum(z, 0), 0 * z, 1e8 + z, *odd])
    on, off = both_ways(
        monkeypatch, order, "FEWEST_BINNED", 0, np.inf, lambda: summarise(values, 0.9)
    )
    np.testing.assert_array_equal(on[:, [0, 3, 4]], off[:, [0, 3, 4]])
    np.testing.assert_allclose(on, off, rtol=1e-9, atol=1e-14)
    exact = np.quantile(values[:-4], [0.5, 0.05, 0.95], axis=1).T
    np.testing.assert_allclose(on[:-4, [0, 3, 4]], exact, rtol=1e-12)
