"""Experiments as they are run: skewed covariates, ramps, events, ratios, segments, whales."""

import json
import pickle
from dataclasses import replace

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import twopart as tp
from benchmarks.coverage import peers
from benchmarks.experiments import SCENARIOS

pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")
PLAIN = {"outcome": "y", "treatment": "arm", "seed": 1}
ENGINES = {
    "duckdb": duckdb.from_df,
    "polars": lambda frame: pl.from_pandas(frame).lazy(),
    # As from a folder of files, each partition counts its rows from 0.
    "dask": lambda frame: dd.from_map(lambda k: frame[k::3].reset_index(drop=True), range(3)),
}
every_engine = pytest.mark.parametrize("engine", ENGINES)
ENDS = ["estimate", "lower", "upper"]


def row(estimate, k=0):
    return estimate.table.iloc[k]


def covers(estimate, truth, k=0):
    return row(estimate, k)["lower"] <= truth <= row(estimate, k)["upper"]


def text(result):
    return " ".join(str(result).split())


def made(name, seed=1):
    return SCENARIOS[name].data(seed)


def analysed(name, seed=1, **more):
    return tp.experiment(made(name, seed), **PLAIN | SCENARIOS[name].options | more)


def difference(data, column="y"):
    means = data.groupby("arm")[column].mean()
    return means.iloc[1] - means.iloc[0]


def assert_same(first, second, within=0.01):
    """To that share of an interval's width."""
    ours, theirs = (each.table[ENDS].to_numpy() for each in (first, second))
    assert first.keys.astype(str).equals(second.keys.astype(str))
    assert (np.abs(ours - theirs) <= within * (theirs[:, 2:] - theirs[:, 1:2]) + 1e-12).all()


def test_with_no_covariates_it_is_welchs_interval():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {"y": np.append(rng.normal(5, 1, 14), rng.normal(6, 1.2, 14)), "arm": np.repeat([0, 1], 14)}
    )
    for interval in (0.95, 0.8):
        welch = stats.ttest_ind(
            data["y"][14:], data["y"][:14], equal_var=False
        ).confidence_interval(interval)
        result = tp.experiment(data, **PLAIN, interval=interval)
        assert row(result.ate)[ENDS].tolist() == pytest.approx([difference(data), *welch], abs=0.04)
        assert f"({interval:.0%} interval" in text(result) and f"{interval:.0%} interval" in repr(
            result.lift
        )


@pytest.mark.parametrize(
    "name",
    [
        "skewed earlier value",
        "an outlier in a covariate",
        "10% treated, a large effect",
        "missing covariates",
    ],
)
def test_adjustment_does_no_harm(name):
    scenario, errors, hits = SCENARIOS[name], [], 0
    truth = scenario.truths(400_000)[0]
    for seed in range(50):
        ate = analysed(name, seed).ate
        errors.append([row(ate)["estimate"], *peers(made(name, seed), scenario.options)])
        hits += covers(ate, truth)
    ours, *theirs = np.sqrt(np.mean((np.array(errors) - truth) ** 2, axis=0))
    assert ours < 1.08 * min(theirs) and hits >= 43


def test_a_strong_linear_covariate_gives_lins_answer():
    rng = np.random.default_rng(2)
    x, arm = rng.lognormal(0, 1, 5000), 1 * (rng.random(5000) < 0.2)
    data = pd.DataFrame({"x": x, "arm": arm, "y": (3 + arm) * np.minimum(x, 6) + rng.random(5000)})
    data["x"] = data["x"].clip(upper=6)
    result = tp.experiment(data, **PLAIN, covariates="x")
    assert row(result.ate)["estimate"] == pytest.approx(
        peers(data, {"covariates": ["x"]})[1], abs=0.003
    )
    # The effect varies with x, so which units there are is most of its uncertainty.
    assert row(result.ate)["sd"] == pytest.approx(
        np.sqrt((data["x"].var() + 1 / 12 / 0.16) / 5000), rel=0.05
    )


def test_real_spending_on_its_earlier_value(shared):
    errors = [row(analysed("randhie", seed).ate)["estimate"] for seed in range(100)]
    plain = [difference(made("randhie", seed)) for seed in range(100)]
    assert np.sqrt(np.mean(np.square(errors))) < 1.03 * np.sqrt(np.mean(np.square(plain))) < 25
    assert abs(row(analysed("randhie").model_ate)["estimate"]) < 60


def test_hillstrom_with_an_outlier_and_with_gaps(shared):
    data = pd.read_csv(shared / "data/hillstrom.csv")
    options = {
        "outcome": "spend",
        "treatment": "segment",
        "control": "No E-Mail",
        "covariates": "history",
        "seed": 1,
    }
    wild = tp.experiment(
        data.assign(history=data["history"].mask(data.index == 0, 10_000)), **options
    )
    assert row(wild.ate)[ENDS].tolist() == pytest.approx([0.77, 0.49, 1.05], abs=0.025)
    gaps = tp.experiment(data.assign(history=data["history"].mask(data["newbie"] == 1)), **options)
    assert row(gaps.ate, 1)["estimate"] == pytest.approx(0.42, abs=0.01)
    assert gaps.arms["rows"].sum() == gaps.fit.n_rows == 64_000 and "history (32,144)" in text(gaps)


def test_an_arm_with_no_zeros(shared):
    options = {"outcome": "invest", "treatment": "grade", "control": "6-8", "seed": 1}
    real = tp.experiment(shared / "data/loss_aversion.csv", **options)
    assert abs(row(real.p_zero_effect)["estimate"]) == pytest.approx(0.035, abs=0.002)


def test_an_arm_in_which_all_convert():
    data = pd.DataFrame({"y": [0] * 15 + [1] * 286, "arm": [0] * 150 + [1] * 151})
    result = tp.experiment(data, **PLAIN)
    assert row(result.ate)[ENDS].tolist() == pytest.approx([0.10, 0.05, 0.15], abs=0.012)
    assert row(result.p_zero_effect)["estimate"] == pytest.approx(-0.10, abs=0.004)
    assert result.means.values.max() == 1


DAYS = {
    "whole": lambda day, rng: day,
    "text": lambda day, rng: day.map("day {}".format),
    "dates": lambda day, rng: pd.Timestamp("2026-03-01") + pd.to_timedelta(day, "D"),
    "dates as text": lambda day, rng: day.map("{:02}/03/2026".format),
    "times": lambda day, rng: (
        pd.Timestamp("2026-03-01") + pd.to_timedelta(day + rng.random(len(day)), "D")
    ),
    "fractions": lambda day, rng: day + rng.random(len(day)),
}


@pytest.mark.parametrize("form", DAYS)
def test_a_ramp_is_noticed(form):
    data = made("a ramp, unannounced")
    named = tp.experiment(data, **PLAIN, strata="day")
    means = data.groupby(["day", "arm"])["y"].mean().unstack()
    by_hand = np.average(means[1] - means[0], weights=data.groupby("day").size())
    assert row(named.ate)["estimate"] == pytest.approx(by_hand) and covers(named.ate, 0)
    assert not named.warnings and named.difference_in_means["lower"][0] > 0
    data["day"] = DAYS[form](data["day"], np.random.default_rng(1))
    with pytest.warns(tp.TwopartWarning, match="allocation varies with day.*strata"):
        found = tp.experiment(data, **PLAIN, covariates="day")
    assert_same(found.ate, named.ate, {"fractions": 0.15, "times": 0.03}.get(form, 1e-4))
    assert "treated as strata" in text(found)
    for engine in ENGINES.values():
        assert_same(tp.experiment(engine(data), **PLAIN, covariates="day").ate, found.ate)


def test_two_phases_with_few_buyers():
    sizes, buyers = [9000, 1000, 1000, 1000], [0, 0, 24, 24]
    cells = [
        np.append(np.full(b, 50.0) + np.arange(b), np.zeros(n - b))
        for n, b in zip(sizes, buyers, strict=True)
    ]
    data = pd.DataFrame(
        {
            "y": np.concatenate(cells),
            "arm": np.repeat([0, 1, 0, 1], sizes),
            "phase": np.repeat([1, 1, 2, 2], sizes),
        }
    )
    for role in ("covariates", "strata", "by"):
        assert row(tp.experiment(data, **PLAIN, **{role: "phase"}).ate)[
            "estimate"
        ] == pytest.approx(0, abs=0.005)


def test_a_stratum_that_lacks_an_arm_is_left_out():
    data = made("a ramp, unannounced").query("day > 1 or arm == 0")
    result = tp.experiment(data, **PLAIN, strata="day")
    assert_same(result.ate, tp.experiment(data.query("day > 1"), **PLAIN, strata="day").ate, 1e-9)
    assert f"{(data['day'] == 1).sum():,} of {len(data):,} units were left out" in text(result)


def test_matched_pairs_give_the_paired_interval():
    rng = np.random.default_rng(3)
    y = rng.normal(50, 10, (60, 1)) + rng.normal(0, 1, (60, 2)) + [0, 0.5]
    data = pd.DataFrame({"y": y.ravel(), "arm": [0, 1] * 60, "pair": np.arange(120) // 2})
    paired = stats.ttest_rel(y[:, 1], y[:, 0]).confidence_interval()
    assert row(tp.experiment(data, **PLAIN, strata="pair").ate)[ENDS[1:]].tolist() == pytest.approx(
        paired, abs=0.04
    )


def test_each_stratum_is_checked_against_its_plan():
    data = (
        made("a ramp, unannounced")
        .eval("phase = day > 5")
        .replace({"phase": {False: "early", True: "late"}})
    )
    plan = {"early": {0: 0.9, 1: 0.1}, "late": "equal"}
    assert not tp.experiment(data, **PLAIN, strata="phase", allocation=plan).warnings
    broken = data.drop(data.query("phase == 'early' and arm == 1").index[:150])
    result = tp.experiment(broken, **PLAIN, strata="phase", allocation=plan)
    assert len(result.warnings) == 1 and "in phase = early contradict" in result.warnings[0]
    early = result.strata.iloc[0]
    exact = 2 * stats.binom.cdf(early["1"], early["0"] + early["1"], 0.1)
    assert early["p_value"] == pytest.approx(exact)
    with pytest.raises(tp.ModelError, match="stratum 'middle'"):
        tp.experiment(data, **PLAIN, strata="phase", allocation={"middle": "equal"})


def test_balanced_covariates_are_seldom_made_strata():
    flagged = sum(
        bool(analysed("21 useless covariates", seed).strata_columns) for seed in range(12)
    )
    flagged += sum(bool(analysed("12 clusters", seed).strata_columns) for seed in range(20))
    assert flagged == 0


def test_events_are_summed_by_user():
    events = made("events by user")
    users = events.groupby("user").agg({"y": "sum", "arm": "first", "before": "first"})
    result = analysed("events by user")
    assert_same(result.ate, tp.experiment(users, **PLAIN, covariates="before").ate, 0.03)
    assert "mean of y per user" in result.ate.title and result.fit.n_rows == 4000


@pytest.mark.parametrize("engine", [None, *ENGINES])
def test_a_unit_in_two_arms_is_counted_and_left_out(engine):
    events = made("events by user").assign(user=lambda own: "u" + own["user"].astype(str))
    crossed = events.drop_duplicates("user")[:7].eval("arm = 1 - arm")
    nameless = events[:5].assign(user=["", None, "", None, None])
    given = pd.concat([events, crossed, nameless], ignore_index=True)
    result = tp.experiment(ENGINES.get(engine, lambda own: own)(given), **PLAIN, unit="user")
    clean = tp.experiment(events[~events["user"].isin(crossed["user"])], **PLAIN, unit="user")
    assert_same(result.ate, clean.ate, 1e-3)
    assert "7 of 4,000 values of user" in result.warnings[0] and result.notes[0].startswith("5 ")


def test_traits_must_not_vary_within_a_unit():
    events = made("events by user").assign(device=lambda own: own.index % 2)
    with pytest.raises(tp.DataError, match=r"device varies within .* when it was assigned"):
        tp.experiment(events, **PLAIN, unit="user", covariates="device")
    with pytest.raises(tp.DataError, match=r"more than one arm.*cluster="):
        tp.experiment(events.assign(arm=events["device"]), **PLAIN, unit="user")


def test_a_ratio_of_totals_by_the_delta_method():
    users = (
        made("a ratio metric").groupby("user").agg({"y": "sum", "visits": "sum", "arm": "first"})
    )
    ratios, variance = [], 0
    for _, own in users.groupby("arm"):
        ratios.append(own["y"].sum() / own["visits"].sum())
        variance += (
            (own["y"] - ratios[-1] * own["visits"]).var() / len(own) / own["visits"].mean() ** 2
        )
    result = analysed("a ratio metric", covariates=())
    assert row(result.ate)["estimate"] == pytest.approx(
        ratios[1] - ratios[0], abs=0.03 * variance**0.5
    )
    assert row(result.ate)["sd"] == pytest.approx(variance**0.5, rel=0.07)
    assert result.difference_in_means["estimate"][0] == pytest.approx(ratios[1] - ratios[0])
    assert row(result.per_unit.ate)["estimate"] == pytest.approx(difference(users), rel=0.01)
    assert "ratio of y per visits" in text(result) and "mean of y per user" in text(result)


def test_a_treatment_that_adds_rows_to_clusters():
    events = replace(SCENARIOS["events by user"], rows=30_000).data(1)
    result = tp.experiment(events, **PLAIN, cluster="user")
    assert covers(result.lift, 1.1 / 1.4 - 1) and covers(result.denominator.lift, 0.4)
    assert_same(result.per_unit.ate, tp.experiment(events, **PLAIN, unit="user").ate, 0.03)
    said = text(result)
    assert said.index("raises the mean of y per user") < said.index("lowers the mean of y per row")


def test_one_order_drives_the_result():
    data = made("2% non-zero")
    data.loc[data["arm"].idxmin(), "y"] = 25_000
    for given in (data, *(engine(data) for engine in ENGINES.values())):
        result = tp.experiment(given, **PLAIN)
        assert "One row drives the result: with y of 25,000 in arm = 0" in result.warnings[0]
        without = float(result.warnings[0].split("about ")[1].split(". ")[0])
        assert without == pytest.approx(difference(data.query("y < 25000")), abs=0.015)
        assert row(result.lift)["upper"] == np.inf and "to unbounded)" in text(result)
    assert json.loads(result.document().json())["lift_unbounded"] == [True]
    assert not analysed("lognormal").warnings


@pytest.mark.parametrize("engine", [None, *ENGINES])
@pytest.mark.parametrize("cap", [0.5, 0.99, 0.999, 1])
def test_a_cap_winsorises_each_units_total(cap, engine):
    events = made("events by user").round({"y": 0 if cap == 0.5 else 6})
    users = events.groupby("user").agg({"y": "sum", "arm": "first"})
    limit = np.quantile(users["y"][users["y"] > 0], cap)
    result = tp.experiment(
        ENGINES.get(engine, lambda own: own)(events), **PLAIN, unit="user", cap=cap
    )
    assert row(result.ate)["estimate"] == pytest.approx(
        difference(users.assign(y=users["y"].clip(upper=limit)))
    )
    assert f"{(users['y'] > limit).sum()} lay above" in result.notes[0]


def test_an_arm_with_no_buyers():
    data = made("2% non-zero").eval("y = y * arm")
    result = tp.experiment(data, **PLAIN)
    assert (
        row(result.means)["estimate"] == pytest.approx(0, abs=1e-3)
        and row(result.means)["upper"] > 0
    )
    assert row(result.ate)["lower"] > 0 and "the lift is unbounded" in text(result)
    assert np.isfinite(result.participation_effect.values).all()


def test_refunds(tmp_path):
    data = made("lognormal")
    data.loc[::9, "y"] *= -1
    result = tp.experiment(data, **PLAIN)
    assert row(result.ate)["estimate"] == pytest.approx(difference(data))
    assert "gives no negative values" in text(result)
    result.report(tmp_path / "r.html")
    assert "Methods" in (tmp_path / "r.html").read_text()
    with pytest.raises(tp.DataError, match="negative"):
        _ = result.model_ate
    losses = tp.experiment(data.eval("y = y - 100"), **PLAIN)
    assert np.isnan(row(losses.lift)["estimate"]) and "control's mean is negative" in text(losses)


@pytest.mark.parametrize("name", ["holdout", "is_control", "isControl", "Held out", "no_email"])
def test_a_flag_that_marks_the_control_is_asked_about(name):
    data = made("lognormal").rename(columns={"arm": name})
    for given in (data, data.astype({name: bool}), duckdb.from_df(data)):
        with pytest.raises(tp.ModelError, match=r"which value.*is the control"):
            tp.experiment(given, outcome="y", treatment=name)
    assert tp.experiment(data, outcome="y", treatment=name, control=1).ate.keys[name][0] == 0


def test_segments_with_ten_buyers():
    truths, hits = SCENARIOS["segments with ten buyers"].truths(400_000), []
    for seed in range(25):
        table = analysed("segments with ten buyers", seed).segments.table
        hits += list((table["lower"] <= truths) & (truths <= table["upper"]))
    assert np.mean(hits) >= 0.95


def test_segments_their_lifts_and_their_differences():
    data = replace(SCENARIOS["no effect"], rows=40_000).data(1)
    data["device"] = np.where(data.index % 3, "phone", "desk")
    data["y"] *= 1 + 0.6 * data["arm"] * (data["device"] == "desk")
    result = tp.experiment(data, **PLAIN, by=["device", "z"])
    assert result.segments.keys[["device", "z"]].to_numpy().tolist() == [
        ["desk", "all"],
        ["phone", "all"],
        ["all", 0],
        ["all", 1],
    ]
    assert covers(result.segment_lifts, 0.6) and covers(result.segment_lifts, 0, 1)
    assert (
        covers(result.segment_lift_differences, -0.6)
        and row(result.segment_differences)["versus"] == "desk"
    )
    np.testing.assert_allclose(
        result.segment_differences.values[0], np.diff(result.segments.values[:2], axis=0)[0]
    )
    assert "the lift is clearly higher in device = desk than in device = phone." in text(result)


def test_looking_at_many_is_allowed_for():
    rng, alone, together = np.random.default_rng(4), 0, 0
    for _ in range(12):
        data = pd.DataFrame(rng.exponential(size=(1200, 5)), columns=list("abcde"))
        data = data.assign(arm=rng.integers(2, size=1200), s=rng.integers(4, size=1200))
        results = tp.experiment(data, outcome=list("abcde"), treatment="arm", by="s", seed=1)
        tables = [each.segments.table for each in results.values()]
        alone += any((table["lower"] * table["upper"] > 0).any() for table in tables)
        together += any(each.by_segment.clear.any() for each in results.values())
    assert alone >= 6 and together <= 2


def test_several_outcomes(tmp_path):
    data = made("lognormal").eval("bought = 1 * (y > 0)").assign(refunds=0.0)
    data.loc[:9, "bought"] = np.nan
    results = tp.experiment(data, **PLAIN | {"outcome": ["y", "bought", "refunds"]}, covariates="x")
    assert list(results) == ["y", "bought"] and "'refunds' is 0 for every row" in results.notes[0]
    assert_same(results["y"].ate, tp.experiment(data, **PLAIN, covariates="x").ate, 1e-9)
    assert [each.arms["rows"].sum() for each in results.values()] == [4000, 3990]
    assert results.table["outcome"].tolist() == ["y", "bought"]
    with pytest.raises(tp.ModelError, match="no outcome 'z'"):
        results["z"]
    results.report(tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text().count("<h1") == 3


@pytest.mark.parametrize("engine", [None, *ENGINES])
def test_covariates_may_be_expressions(engine):
    data = made("missing covariates").assign(k=lambda own: own.index % 4)
    columns = data.assign(
        a=np.log1p(data["before"]),
        b=(data["before"] > 9).mask(data["before"].isna()).astype(float),
        c=data["k"].astype(str) + "!",
    )
    given = ENGINES.get(engine, lambda own: own)(data)
    result = tp.experiment(given, **PLAIN, covariates=["log1p(before)", "I(before > 9)", "C(k)"])
    assert_same(result.ate, tp.experiment(columns, **PLAIN, covariates=list("abc")).ate)
    assert result.why_no_model is None
    spline = tp.experiment(given, **PLAIN, covariates="bs(before, df=5)")
    assert_same(spline.ate, tp.experiment(data, **PLAIN, covariates="before").ate)
    with pytest.raises(tp.DataError, match="cannot use the outcome"):
        tp.experiment(given, **PLAIN, covariates="log1p(y)")


@every_engine
@pytest.mark.parametrize("name", [name for name, each in SCENARIOS.items() if not each.real])
def test_every_engine_gives_the_same_answer(name, engine, long_run):
    if (name, engine) == ("21 useless covariates", "dask") and not long_run:
        pytest.skip("Dask is slow to plan hundreds of sums; give --long")
    eager = analysed(name)
    lazy = tp.experiment(ENGINES[engine](made(name)), **PLAIN, **SCENARIOS[name].options)
    for part in ("ate", "p_zero_effect", "means", *["segments"] * ("segments" in name)):
        assert_same(getattr(lazy, part), getattr(eager, part), 0.03)
    np.testing.assert_allclose(
        lazy.ate.table["estimate"], eager.ate.table["estimate"], atol=1e-3 * row(eager.ate)["sd"]
    )
    assert lazy.warnings == eager.warnings and lazy.arms["rows"].equals(eager.arms["rows"])


def test_a_warehouse_returns_few_cells_for_many_units():
    query = """select range % 300000 as user, range % 2 as arm,
        (range % 7 = 0) :: int * (1 + range % 11 / 10) as y from range(900000)"""
    result = tp.experiment(duckdb.sql(query), **PLAIN, unit="user", cap=0.99)
    assert result.arms["rows"].tolist() == [150_000] * 2 and result.fit.n_rows < 10
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_frequencies_are_repeated_rows():
    data = made("skewed earlier value").assign(n=lambda own: 1 + own.index % 3)
    options = PLAIN | {"covariates": "before", "cap": 0.99}
    repeated = tp.experiment(data.loc[data.index.repeat(data["n"])], **options)
    assert_same(tp.experiment(data, **options, weights="n").ate, repeated.ate, 0.03)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_of_measure_do_not_matter(scale):
    data = made("skewed earlier value")
    scaled = tp.experiment(
        data.assign(y=data["y"] * scale, before=data["before"] / scale),
        **PLAIN,
        covariates="before",
    )
    assert_same(scaled.lift, analysed("skewed earlier value").lift, 0.002)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cap": 99}, "quantile from 0.5 to 1"),
        ({"interval": 95}, "probability"),
        ({"per": "x"}, "cannot be negative"),
        ({"per": "y"}, "another role"),
        ({"strata": "arm"}, "another role"),
        ({"strata": "cluster"}, "strata determine arm"),
        ({"by": "x"}, "over 200 values"),
        ({"unit": ["x", "z"]}, "take one column"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(tp.TwopartError, match=message):
        tp.experiment(made("lognormal"), **PLAIN | options)


def midday_ramp():
    """5% are treated until 17:00 on the second day, and then half. Evenings are busier."""
    rng = np.random.default_rng(5)
    hours = 168 * rng.random(60_000)
    y = (rng.random(60_000) < 0.1 + 0.3 * (hours % 24 >= 17)) * rng.gamma(2, 10, 60_000)
    arm = 1 * (rng.random(60_000) < np.where(hours < 41, 0.05, 0.5))
    times = pd.Timestamp("2026-03-01") + pd.to_timedelta((3600 * hours).astype(int), "s")
    return pd.DataFrame(
        {"y": y, "arm": arm, "time": times, "phase": hours // 24 + 9 * (hours >= 41)}
    )


@pytest.mark.parametrize("role", ["strata", "covariates"])
def test_a_ramp_within_a_day(role):
    data = midday_ramp()
    result = tp.experiment(data, **PLAIN, **{role: "time"})
    assert result.strata["time"][:4].tolist() == [
        "2026-03-01",
        "from 2026-03-02",
        "from 2026-03-02 17:00",
        "2026-03-03",
    ]
    assert_same(result.ate, tp.experiment(data, **PLAIN, strata="phase").ate, 0.05)
    assert_same(tp.experiment(duckdb.from_df(data), **PLAIN, **{role: "time"}).ate, result.ate)


@pytest.mark.parametrize(
    ("zone", "stray"),
    [(" UTC", "unknown"), ("+00", "0000-00-00 00:00:00"), ("Z", "9999-12-31 00:00:00")],
)
def test_times_as_warehouses_export_them(zone, stray):
    data = midday_ramp()[:20_000]
    written = (data["time"].astype(str) + zone).mask(data.index == 7, stray)
    result = tp.experiment(data.assign(time=written), **PLAIN, covariates="time")
    assert_same(result.ate, tp.experiment(data.drop(7), **PLAIN, covariates="time").ate, 1e-3)
    assert "time (1)" in text(result)


def test_a_duration_is_a_number():
    data = made("skewed earlier value")
    spans = data.assign(before=pd.to_timedelta(data["before"], "D"))
    assert_same(
        tp.experiment(spans, **PLAIN, covariates="before").ate, analysed("skewed earlier value").ate
    )


@pytest.mark.parametrize("engine", [None, *ENGINES])
def test_rows_with_gaps_are_not_lost_in_silence(engine):
    given, events = ENGINES.get(engine, lambda own: own), made("events by user")
    blank = events.assign(y=events["y"].mask((events["y"] == 0) & (events.index > 20)))
    with pytest.raises(tp.DataError, match=r'is 0 in only .*blanks="zero"'):
        tp.experiment(given(blank), **PLAIN, unit="user")
    uneven = events.assign(y=events["y"].mask((events.index % 25 == 0) & (events["arm"] == 1)))
    assert "dropped for missing values: 0% in 0, 4" in tp.experiment(
        given(uneven), **PLAIN
    ).warnings[0].replace("0.0%", "0%")
    once = events.assign(
        arm=events["arm"].map({0: "control", 1: "new"}).mask(events["user"].duplicated())
    )
    found, whole = (tp.experiment(each, **PLAIN, unit="user") for each in (given(once), events))
    assert row(found.ate)["estimate"] == pytest.approx(row(whole.ate)["estimate"])


def test_a_first_phase_of_one_percent_is_pointed_out():
    data = made("a ramp, unannounced")
    thinned = data.drop(data.query("day <= 5 and arm == 1").sample(frac=0.9, random_state=1).index)
    assert "most of the uncertainty: 1, 2, 3, 4, 5." in text(
        tp.experiment(thinned, **PLAIN, strata="day")
    )


def test_a_lift_prior_does_not_make_the_model_disagree():
    assert not analysed("gamma", lift_prior=0.01, family="hurdle_gamma").disagrees.any()


@pytest.mark.parametrize("engine", [None, "duckdb"])
def test_the_model_allows_for_thousands_of_clusters(engine):
    rng, user = np.random.default_rng(0), np.arange(2500).repeat(6)
    habit = rng.normal(size=2500)[user]
    y = (rng.logistic(2 * habit) > 0) * rng.lognormal(0.6 * habit, 0.3)
    data = pd.DataFrame({"user": user, "arm": user % 2, "y": y})
    result = tp.experiment(ENGINES.get(engine, lambda own: own)(data), **PLAIN, cluster="user")
    assert row(result.model_ate)["sd"] == pytest.approx(row(result.ate)["sd"], rel=0.2)


def test_segments_count_only_the_units_that_they_use():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"pair": np.arange(800) // 2, "arm": np.arange(800) % 2})
    data = data.assign(kind=rng.choice(["a", "b"], 800), y=rng.gamma(2, size=800))
    result = tp.experiment(data, **PLAIN, strata="pair", by="kind")
    alike = data.groupby("pair")["kind"].transform("nunique") == 1
    counts = [each.units for each in result.by_segment.each]
    assert counts == data[alike].groupby("kind").size().tolist()
    assert "leave out units" in str(result)


def test_a_plan_by_stratum_survives_a_further_stratum():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"phase": np.repeat(["early", "late"], 2000), "y": rng.gamma(2, size=4000)})
    data["country"] = rng.choice(["US", "UK"], 4000)
    data["arm"] = (rng.random(4000) < np.where(data["country"] == "US", 0.2, 0.5)).astype(int)
    plan = {"early": "equal", "late": "equal"}
    result = tp.experiment(data, **PLAIN, strata="phase", covariates="country", allocation=plan)
    assert "early, US" in " ".join(result.warnings)
