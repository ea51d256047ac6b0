"""A trial's default answer, beside its raw data."""

import json

import numpy as np
import pandas as pd
import pytest

import twopart as tp

pytestmark = pytest.mark.filterwarnings("ignore:.*rows dropped")
COLUMNS = {"outcome": "y", "treatment": "t", "block": "block"}


def table(**plots):
    rows = [(name, k, y) for name, own in plots.items() for k, y in enumerate(own)]
    return pd.DataFrame(rows, columns=["t", "block", "y"])


HERBICIDE = table(
    Untreated=[210, 340, 155, 280],
    Weak=[120, 190, 70, 160],
    Medium=[35, 60, 0, 41],
    Good=[1.2, 2.5, 0.8, 1.9],
    Perfect=[0, 0, 0, 0],
)


def row(estimate, **keys):
    own = getattr(estimate, "table", estimate)
    return own[(own[list(keys)] == pd.Series(keys)).all(axis=1)].iloc[0]


def assert_faithful(trial):
    ranks, seen = trial.ranks, trial.observed().to_numpy()
    assert trial.fit.diagnostics.ok and 0.7 < ranks["estimate"].sum() / seen.sum() < 1.35
    assert set(ranks["rank"][seen == 0]) == set(range(1, (seen == 0).sum() + 1))


@pytest.mark.parametrize("model", [None, 2, 3])
def test_a_herbicide_that_kills_every_weed_comes_first(model):
    trial = tp.analyse_trial(HERBICIDE, **COLUMNS, control="Untreated", model=model, seed=1)
    assert row(trial.ranks, t="Perfect")["rank"] == 1
    assert row(trial.reduction, t="Perfect")["lower"] > 0


def test_the_unit_changes_no_conclusion():
    grams, tonnes = (
        tp.analyse_trial(HERBICIDE.assign(y=HERBICIDE["y"] * unit), **COLUMNS, seed=1)
        for unit in (1, 1e-6)
    )
    ratios = tonnes.overall.table["estimate"] / grams.overall.table["estimate"]
    assert np.delete(ratios, 2) == pytest.approx(1e-6, rel=0.06)


def test_the_chance_of_a_zero_follows_the_data_where_zeros_have_causes_of_their_own():
    rng, t = np.random.default_rng(0), np.arange(240) % 4
    y = rng.gamma(3, 10 * 2.0**t) * (rng.random(240) > 0.1 + 0.2 * t)
    data = pd.DataFrame({"t": t, "block": np.arange(240) // 4, "y": y})
    trial = tp.analyse_trial(data, **COLUMNS, seed=1)
    seen = (data["y"] == 0).groupby(t).mean()
    assert trial.p_zero.table["estimate"].tolist() == pytest.approx(seen.tolist(), abs=0.04)
    assert_faithful(trial)


@pytest.mark.parametrize(
    ("values", "options", "family"),
    [
        ([0, 1, 3, 2, 9, 14, 6, 11], {}, "negbinomial"),
        ([0, 48, 0, 73, 91, 0, 140, 66], {}, "tweedie"),  # zeros apart from the rest: no counts
        ([0, 5, 10, 5, 40, 25, 60, 35], {}, "tweedie"),
        ([0, 5, 10, 5, 100, 85, 60, 100], {"maximum": 100}, "ordered_beta"),
        ([0, 1, 3, 2, 9, 14, 6, 11], {"trials": 15}, "betabinomial"),
        ([0, "T", 3, "<1", 9, 14, 6, 11], {"trace": 0.5}, "tweedie"),
    ],
)
def test_the_default_family_suits_the_outcome(values, options, family):
    trial = tp.analyse_trial(table(a=values[:4], b=values[4:]), **COLUMNS, seed=1, **options)
    assert trial.fit.family.name == family and not trial.warnings
    assert (
        trial.overall.table["upper"] <= options.get("maximum", options.get("trials", 1e9))
    ).all()
    assert "Design: 2 treatments" in str(trial)
    assert_faithful(trial)


def test_a_failed_check_stands_beside_the_answer(run, tmp_path):
    data = HERBICIDE.assign(y=HERBICIDE["y"].replace({70: 1e-6, 1.2: 1e-6}))
    data.to_csv(tmp_path / "t.csv", index=False)
    words = ["trial", tmp_path / "t.csv", "--outcome", "y", "--treatment", "t", "--block", "block"]
    words += ["--model", 0, "--family", "hurdle_lognormal", "--seed", 1]
    printed = run(*words, "--report", tmp_path / "r.html")[1]
    for text in (printed[-1200:], json.loads(run(*words, "--json")[1])["warnings"][0]):
        assert "A check failed for y (means)" in text
    report = (tmp_path / "r.html").read_text()
    assert report.index("A check failed") < report.index("<h2")


def real(shared, name, outcome, treatment, block, query=None, **options):
    data = pd.read_csv(shared / "data" / f"{name}.csv")
    columns = {"outcome": outcome, "treatment": treatment, "block": block}
    return tp.analyse_trial(data.query(query) if query else data, **columns, seed=1, **options)


SEASONS = {"summer": "Trial in ['COOP1', 'COOP3']", "winter": "Trial in ['COOP2', 'COOP4']"}
SPECIES = ["weed_biomass", "common_lambsquarters", "annual_ragweed", "wild_mustard"]
BLOCKS = ["Trial", "Site", "Block"]


@pytest.mark.parametrize("maximum", [None, 100])
@pytest.mark.parametrize(
    "columns",
    [
        ("nettle", "nettle", "gen", "block"),
        ("lodging", "y", "gen", "env"),
        ("hoppers", "hoppers", "gen", "rep"),
    ],
)
def test_percentages(shared, columns, maximum):
    trial = real(shared, *columns, maximum=maximum)
    assert_faithful(trial)
    assert trial.overall.table["upper"].max() <= (maximum or np.inf)
    assert trial.checks["ok"][0] and "prior" not in trial.checks["check"].tolist()


@pytest.mark.parametrize("sites", [None, BLOCKS[:2]])
@pytest.mark.parametrize(
    ("season", "species"),
    [(a, b) for a in SEASONS for b in SPECIES] + [("winter", "common_chickweed")],
)
def test_each_season_and_species(shared, season, species, sites):
    assert_faithful(
        real(shared, "biomass", species, "CoverCrop", BLOCKS, SEASONS[season], site=sites)
    )


def test_crops_with_only_zeros_come_first_across_both_seasons(shared):
    trial = real(shared, "biomass", "common_lambsquarters", "CoverCrop", BLOCKS)
    assert (trial.observed() == 0).sum() == 4 and "They come first" in str(trial)
    assert_faithful(trial)


@pytest.mark.parametrize("model", [None, 2])
def test_trace_codes_do_not_inflate_means(shared, model):
    nettle = real(shared, "nettle", "nettle", "gen", "block", model=model)
    assert row(nettle.overall, gen="G10")["estimate"] == pytest.approx(34.7, rel=0.35)
    biomass = real(shared, "biomass", "weed_biomass", "CoverCrop", BLOCKS, model=model)
    assert row(biomass.overall, CoverCrop="Tilled")["estimate"] == pytest.approx(104, rel=0.35)


def test_one_bad_site_widens_the_interval_across_sites(shared):
    options = {"site": BLOCKS[:2], "control": "Tilled"}
    trial = real(
        shared, "biomass", "weed_biomass", "CoverCrop", "Block", SEASONS["summer"], **options
    )
    own = row(trial.reduction, CoverCrop="SH")
    assert 0.2 < 1 - own["estimate"] < 0.5 and 1 - own["upper"] < 0.1 and 1 - own["lower"] > 1.5
    there = trial.by_site.contrasts("ratio", "Tilled")
    assert row(there, Trial="COOP3", Site="Musgrave", CoverCrop="SH")["lower"] > 1


@pytest.mark.parametrize("sites", [None, BLOCKS[:2]])
def test_crops_that_never_share_a_block(shared, sites):
    trial = real(
        shared, "biomass", "annual_ragweed", "CoverCrop", BLOCKS, control="Tilled", site=sites
    )
    assert "linked only through Tilled" in " ".join(trial.notes)
    assert row(trial.overall, CoverCrop="SH")["estimate"] < 2 * trial.observed()["SH"]
    assert sites is None or len(trial.by_site) == 40


@pytest.mark.parametrize("options", [{}, {"model": 2}, {"model": 3}])
def test_a_variety_near_the_maximum(shared, options):
    trial = real(shared, "hoppers", "hoppers", "gen", "rep", maximum=100, **options)
    assert row(trial.overall, gen="Taichung")["estimate"] > 88
    assert row(trial.p_zero, gen="Taichung")["estimate"] < 0.1


def test_non_detects_are_censored(shared):
    trial = real(
        shared, "streams", "alachlor", "sampletype", "site", "sampletype in ['S1', 'S2', 'S3']"
    )
    assert trial.fit.observed.censored.sum() > 100 and trial.overall.table["estimate"].mean() < 0.3
    assert "takes each row alone" in trial.design.describe() and trial.fit.diagnostics.ok


def test_one_command_each(shared, run, tmp_path):
    grapes = [
        "--outcome",
        "diseased",
        "--trials",
        "total",
        "--treatment",
        "trt",
        "--block",
        "block",
    ]
    biomass = [
        "--outcome",
        *SPECIES,
        "common_chickweed",
        "--treatment",
        "CoverCrop",
        "--block",
        "Block",
    ]
    for name, words, expected in (
        (
            "grapes",
            [*grapes, "--control", "T1"],
            "on 18 plots in 3 blocks. Each plot has 15 subsamples",
        ),
        ("biomass", [*biomass, "--site", "Trial", "Site", "--control", "Tilled"], "at 8 sites"),
    ):
        path, report = shared / "data" / f"{name}.csv", tmp_path / f"{name}.html"
        code, printed, _ = run("trial", path, *words, "--seed", 1, "--report", report)
        assert code == 0 and expected in report.read_text() and "cannot be trusted" not in printed


def test_fewer_draws_give_a_large_trial_the_same_chances(monkeypatch):
    whole = tp.analyse_trial(HERBICIDE, **COLUMNS, seed=1).p_zero
    monkeypatch.setattr("twopart.analyses.trials.findings._SIDE_WORK", 0)
    trial = tp.analyse_trial(HERBICIDE, **COLUMNS, seed=1)
    assert trial.p_zero.values.shape == (5, 400)
    assert trial.p_zero.table["estimate"].tolist() == pytest.approx(
        whole.table["estimate"].tolist(), abs=0.04
    )
    assert row(trial.level, t="Untreated")["estimate"] == pytest.approx(246, rel=0.2)


def test_whole_centimetres_are_not_counts():
    """As counts, their sd could not be under 10, and the difference would be lost."""
    heights = table(a=[100, 102, 98, 101, 99], b=[108, 106, 109, 110, 107])
    trial = tp.analyse_trial(heights, **COLUMNS, control="a", seed=1)
    gap = trial.overall.contrasts("difference", "a").table.iloc[0]
    # The paired t interval is 8 ± 3.3.
    assert 3 < gap["lower"] < 7 and 9 < gap["upper"] < 13 and trial.fit.diagnostics.ok
