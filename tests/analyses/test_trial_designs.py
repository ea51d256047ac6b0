"""Factorials, split plots, sites, dates and subsamples, on simulated trials."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import twopart as tp


def grid(**levels):
    return pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)


def grown(data, mean, seed=0):
    """Plants of gamma weights, so that the mean is as given."""
    rng = np.random.default_rng(seed)
    return data.assign(y=rng.gamma(2 * rng.poisson(np.asarray(mean) / 2 * np.ones(len(data))), 1))


def analyse(data, **options):
    return tp.analyse_trial(
        data, **({"outcome": "y", "treatment": "t", "block": "block", "seed": 1} | options)
    )


def estimates(estimate):
    return estimate.table["estimate"].tolist()


def strata(trial):
    return [name for name in trial.fit.parameters if name.startswith("sd(level")]


@pytest.fixture(scope="module")
def factorial():
    """Product B halves the weeds at the low dose, and does no more at the high one."""
    data = grid(block=range(6), product=["A", "B"], dose=[1, 2, 4])
    mean = 400 / data["dose"] * np.where((data["product"] == "B") & (data["dose"] < 4), 0.5, 1)
    control = grid(block=range(6), product=["Untreated"])
    data = pd.concat([grown(data, mean), grown(control, 800)], ignore_index=True)
    with pytest.warns(tp.TwopartWarning, match="Untreated has no dose"):
        return analyse(data, treatment=["product", "dose"], control="untreated", unit="g")


def test_a_control_outside_the_factorial(factorial):
    assert list(factorial.overall.keys) == ["product", "dose"] and factorial.control == (
        "Untreated",
        "none",
    )
    assert estimates(factorial.overall) == pytest.approx(
        [400, 200, 100, 200, 100, 100, 800], rel=0.15
    )
    assert estimates(factorial.reduction)[0] == pytest.approx(0.5, abs=0.05)
    assert len(factorial.fit.marginal(["product", "dose"])) == 7


def test_main_effects_and_interactions(factorial):
    cells = factorial.overall.values[:6].reshape(2, 3, -1)
    np.testing.assert_allclose(factorial.main_effect("product").values, cells.mean(axis=1))
    np.testing.assert_allclose(factorial.main_effect("dose").values, cells.mean(axis=0))
    seen = factorial.observed().to_numpy()
    ratios = seen[3:6] / seen[:3]
    assert estimates(factorial.interaction("product", "dose")) == pytest.approx(
        ratios[1:] / ratios[0], rel=0.03
    )
    assert "product and dose clearly interact" in str(factorial)
    additive = grid(block=range(4), a=list("xyz"), b=list("pq"))
    plain = analyse(grown(additive, np.where(additive["b"] == "p", 50, 10)), treatment=["a", "b"])
    assert "no clear interaction" in str(plain)


@pytest.mark.parametrize("name", ["both", "two"])
def test_an_interaction_is_found_whichever_level_comes_first(name):
    data = tp.datasets.load("split_plot").astype({"herbicide": str}).replace({"both": name})
    trial = analyse(data, outcome="weeds", treatment=["tillage", "herbicide"], whole_plot="tillage")
    assert "clearly interact" in str(trial)


def test_any_contrast(factorial):
    values, weights = factorial.overall.values, {("A", 1): 1, "A, 2": -0.5, "b, 1": -0.5}
    np.testing.assert_allclose(
        factorial.overall.combine({"c": weights}).values[0],
        values[0] - (values[1] + values[3]) / 2,
        atol=1e-9,
    )
    ratio = factorial.overall.combine({"c": weights}, "ratio")
    np.testing.assert_allclose(ratio.values[0], values[0] / np.sqrt(values[1] * values[3]))
    with pytest.raises(tp.ModelError, match="no product, dose 'C, 1'"):
        factorial.overall.combine({"c": {"C, 1": 1}})


def test_letters(factorial):
    assert factorial.letters["letters"].tolist() == list("cbabaad")


def test_letters_hold_for_all_pairs_at_once_and_agree_with_tukey():
    from scipy import stats

    def lettered(means):
        draws = np.random.default_rng(0).normal(means[:, None], 1, (len(means), 20_000))
        return tp.Estimate(
            pd.DataFrame({"k": range(len(means))}), draws, (1, 20_000), "x"
        ).letters()["letters"]

    means = np.random.default_rng(1).uniform(0, 14, 25)
    letters, least = lettered(means), stats.studentized_range.ppf(0.95, 25, np.inf)
    for i, j in zip(*np.triu_indices(25, 1), strict=True):
        gap = abs(means[i] - means[j])
        assert abs(gap - least) < 0.2 or (not set(letters[i]) & set(letters[j])) == (gap > least)


def test_subsamples_are_not_plots():
    data, clear = grid(block=range(4), t=list("abcd"), quadrat=range(5)), []
    for seed in range(12):
        plots = np.random.default_rng(seed).lognormal(0, 0.7, 16).repeat(5)
        trial = analyse(grown(data, 6 * plots, seed))
        table = trial.overall.contrasts().table
        clear += ((table["lower"] > 0) | (table["upper"] < 0)).tolist()
    assert np.mean(clear) < 0.12 and "16 plots" in str(trial) and "5 subsamples" in str(trial)
    separate = analyse(grown(data, 6), plot="quadrat")
    assert separate.design.n_plots == 80 and strata(separate) == ["sd(level|block)"]


def test_plots_count_the_same_whatever_their_subsamples():
    data = pd.DataFrame(
        {"block": [1, 1, 1, 2, 1, 2], "t": list("aaaabb"), "y": [1, 2, 3, 10, 4.5, 5]}
    )
    assert analyse(data).observed().tolist() == [6, 4.75]


def test_a_whole_plot_factor_is_judged_against_whole_plots():
    data = grid(block=range(4), tillage=list("abc"), crop=range(4))
    data = grown(data, 60 * np.random.default_rng(0).lognormal(0, 0.6, 12).repeat(4))
    split, blind = (
        analyse(data, treatment=["tillage", "crop"], whole_plot=w) for w in ("tillage", None)
    )

    def width(trial, factor):
        return np.log(trial.main_effect(factor).contrasts("ratio").values).std(axis=1).mean()

    assert width(split, "tillage") > 2 * width(blind, "tillage") and width(split, "crop") < width(
        blind, "crop"
    )
    assert "within 12 whole plots of tillage" in str(split)


@pytest.fixture(scope="module")
def season():
    """The weeds of b recover by the last date. Two farms, and two outcomes."""
    data = grid(farm=["north", "south"], block=range(3), t=list("abc"), day=[10, 30, 60])
    recovering = (data["t"] == "b") & (data["day"] < 60)
    mean = 4 * data["day"] * np.where(recovering, 0.1, 1) * np.where(data["farm"] == "north", 2, 1)
    data = grown(data, mean).assign(grass=grown(data, 20, 1)["y"], absent=0.0)
    with pytest.warns(tp.TwopartWarning, match="absent was not analysed"):
        return analyse(data, outcome=["y", "grass", "absent"], site="farm", time="day", control="a")


def test_results_by_date_and_by_site(season):
    trial = season["y"]
    assert "18 plots in 6 blocks at 2 sites (farm), measured on 3 dates" in trial.design.describe()
    for estimate, by in ((trial.by_time, "day"), (trial.by_site, "farm")):
        assert estimates(estimate) == pytest.approx(trial.observed([by, "t"]).tolist(), rel=0.25)
    below = trial.by_time.contrasts(reference="a").table.query("t == 'b'")["upper"] < 0
    assert below.tolist() == [True, True, False]
    assert len(trial.by_time.combine({"a - c": {"a": 1, "c": -1}})) == 3


def test_several_outcomes(season, tmp_path):
    assert list(season) == ["y", "grass"] and season["grass"].outcome == "grass"
    assert set(json.loads(season.document().json())["outcomes"]) == {"y", "grass"}
    with pytest.raises(KeyError, match="no positive values"):
        season["absent"]


def test_a_skewed_covariate_sharpens_the_comparison():
    data = grid(block=range(6), t=list("ab"))
    data["before"] = np.random.default_rng(0).lognormal(3, 1.2, 12)
    data = grown(data, 40 * data["before"] * np.where(data["t"] == "b", 0.5, 1))
    plain, adjusted = (
        analyse(data, control="a", covariates=own).reduction.table for own in (None, "before")
    )
    assert (
        adjusted["lower"][0] < 0.5 < adjusted["upper"][0] and adjusted["sd"][0] < plain["sd"][0] / 3
    )


def test_a_trial_without_blocks():
    trial = analyse(grown(grid(t=list("ab"), k=range(5)), 20), block=None)
    assert "10 plots with no blocks" in str(trial)


@pytest.mark.parametrize(
    "dates", [["28/05/2024", "11/06/2024", "02/07/2024"], ["5/2/24", "5/12/24", "6/1/24"]]
)
def test_a_date_that_a_treatment_missed_counts_for_none(dates):
    data = grid(block=range(4), t=list("ab"), date=dates)
    respelt = "0" + dates[1] if dates[1][1] == "/" else dates[1].replace("/0", "/")
    data = grown(data, np.where(data["date"] == dates[2], 200, 20))
    data = data[(data["t"] == "b") | (data["date"] != dates[2])]
    trial = analyse(data.assign(date=data["date"].mask(data.index == 7, respelt)), time="date")
    early = data[data["date"] != dates[2]].groupby("t")["y"].mean().tolist()
    assert trial.observed().tolist() == pytest.approx(early) and dates[2] in " ".join(trial.notes)
    assert estimates(trial.overall) == pytest.approx(early, rel=0.15)
    assert trial.by_time.keys["date"].tolist() == [dates[k] for k in (0, 0, 1, 1, 2)]


def test_the_answer_says_when_the_first_is_not_the_smallest_figure():
    data = grid(site=["clean", "weedy"], block=range(4), t=list("abc"))
    data = data[data["t"] != np.where(data["site"] == "clean", "b", "c")]
    mean = np.where(data["site"] == "clean", 30, 900) * np.where(data["t"] == "b", 0.1, 1)
    trial = analyse(grown(data, mean), site="site")
    assert "Allowing for where each was grown, the lowest mean of y is with t b" in str(trial)


def test_unequal_totals_are_compared_as_shares():
    data = grid(block=range(4), t=list("ab")).assign(n=[100, 20] * 4, y=[18, 7, 22, 9] * 2)
    trial = analyse(data, trials="n")
    assert "lowest share of y is with t a: 20%" in str(trial)
    assert trial.observed_shares().tolist() == pytest.approx([0.2, 0.4])


def test_a_lost_treatment_and_a_stray_label_are_named():
    data = grown(grid(block=range(4), t=list("abc")), 20)
    with pytest.warns(tp.TwopartWarning, match="label for 'd' fits no|rows dropped"):
        trial = analyse(
            data.assign(y=data["y"].mask(data["t"] == "c")), labels={"d": "D"}, blanks="drop"
        )
    assert "No complete row is left of c." in trial.notes


BASE = grown(grid(site=["n", "s"], block=range(3), t=list("ab"), u=list("pq")), 20)
BASE = BASE.assign(dose=2.0 * (BASE["t"] == "a"), soil=BASE["site"].mask(BASE["t"] == "a", "wet"))


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        (
            "block == 0",
            {"treatment": ["t", "u"], "whole_plot": "t", "plot": "site"},
            "single whole plot",
        ),
        ("block == 0 and site == 'n'", {}, "single plot.*subsamples"),
        ("(site == 'n') == (t == 'a')", {"site": "site"}, "confounded with the sites"),
        (
            "(site == 'n') == (t == 'a')",
            {"block": "site", "plot": "block"},
            "confounded with the blocks",
        ),
        ("t == 'a'", {}, "only one value"),
        (None, {"covariates": "dose"}, "dose is confounded"),
        (None, {"covariates": "soil"}, "soil is confounded"),
        (None, {"time": "soil"}, "soil is confounded"),
        (None, {"whole_plot": "u"}, "not a treatment"),
        (None, {"treatment": ["t", "u"], "control": "a"}, "any of 2 treatments"),
        (None, {"site": "t"}, "two roles"),
        (None, {"block": None, "time": "u"}, "need block"),
        (None, {"maximum": 10}, "above the maximum"),
        (None, {"maximum": 100, "family": "tweedie"}, "for proportions"),
        (None, {"model": "best"}, "0, 1, 2 and 3"),
    ],
)
def test_what_cannot_be_analysed_says_why(rows, options, words):
    with pytest.raises(tp.TwopartError, match=words):
        analyse(BASE.query(rows) if rows else BASE, **options)


def test_figures(factorial, season):
    ax = factorial.plot(title="Weeds in $5 plots", labels={"y": "Dry weight", "A": "Product $A$"})
    names = [each.get_text() for each in ax.get_yticklabels()]
    assert names[-1] == "Untreated, none" and r"Product \$A\$, 1" in names
    assert ax.get_xlabel() == "Dry weight (g)" and len(ax.collections[0].get_offsets()) == 42
    assert len(factorial.plot("interaction").get_xticks()) == 3
    assert season["y"].plot("time").get_xticks().tolist() == [10, 30, 60]
    assert len(season["y"].plot("sites").get_yticks()) == 6
    plt.close("all")


def test_a_treatment_with_only_zeros_does_not_stretch_the_figure():
    data = grid(block=range(4), t=list("abc"))
    data = grown(data, np.where(data["t"] == "c", 0, 30))
    for model in (None, 0):
        assert analyse(data, model=model).plot().get_xlim()[1] < 1.6 * data["y"].max()
    plt.close("all")


def on_a_slope(seed=0):
    """Eight treatments in four blocks of two rows, with a patch that cuts across the blocks."""
    rng, data = np.random.default_rng(seed), grid(row=range(8), col=range(8))
    data["block"] = data["row"] // 2
    data["t"] = np.concatenate([rng.permutation(np.arange(16) % 8) for _ in range(4)])
    patch = np.exp(1.2 * np.sin(data["col"] / 2 + data["row"] / 5))
    return grown(data, 60 * patch * np.where(data["t"] == 1, 0.5, 1), seed)


def test_a_spatial_trend_sharpens_the_comparisons(run, tmp_path):
    data = on_a_slope()
    plain = analyse(data, control=0, plot=["row", "col"])
    spatial = analyse(data, control=0, row="row", column="col")
    assert spatial.design.n_plots == 64 and not spatial.warnings
    before, after = (np.log(1 - each.reduction.values) for each in (plain, spatial))
    assert after.std(axis=1).mean() < 0.5 * before.std(axis=1).mean()
    assert after.mean(axis=1) == pytest.approx(np.log([0.5, *[1] * 6]), abs=0.3)
    assert estimates(spatial.overall)[0] == pytest.approx(data["y"].mean() * 8 / 7.5, rel=0.2)
    data.to_csv(tmp_path / "plots.csv", index=False)
    options = "--outcome y --treatment t --block row --row row --column col --seed 1"
    code, out, _ = run("trial", tmp_path / "plots.csv", *options.split())
    assert code == 0 and "A spatial trend over row and col" in " ".join(out.split())


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"row": lambda data: data["row"] % 2}, {}, "Several plots lie at row 0 and col 0"),
        ({"col": lambda data: "c" + data["col"].astype(str)}, {}, "must hold numbers"),
        ({}, {"column": None}, "both row= and column="),
        ({}, {"row": "t"}, "both a position and a treatment"),
    ],
)
def test_positions_that_cannot_be(changes, options, message):
    with pytest.raises(tp.TwopartError, match=message):
        analyse(on_a_slope().assign(**changes), **({"row": "row", "column": "col"} | options))


def test_near_dates_of_a_plot_may_be_more_alike():
    rng, data = np.random.default_rng(0), grid(block=range(5), t=range(4), day=range(0, 56, 7))
    drift = np.exp(rng.normal(0, 0.3, (20, 8)).cumsum(axis=1).ravel())
    data = grown(data, 80 * drift)
    result = analyse(data, time="day")
    correlation = result.fit.summary().loc["ar(level|ar1(day, by=interaction(block, t)))"]
    assert correlation["lower"] > 0.4 and not result.warnings
    ratios = result.overall.contrasts("ratio").table
    assert ((ratios["lower"] < 1) & (ratios["upper"] > 1)).all()
    stages = data[data["day"] < 21].replace({"day": {0: "early", 7: "mid", 14: "late"}})
    assert "do not say how far apart" in " ".join(analyse(stages, time="day").notes)
