import json

import duckdb
import numpy as np
import pytest
from scipy import stats

import twopart as tp
from benchmarks.experiments import shop, tidy

pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")
STATED = {"p_zero": 0.8, "cv": 1, "seed": 1}
VARIANCE = 2 / 0.2 - 1  # of one row, over the squared mean
SCORES = stats.norm.ppf(0.975) + stats.norm.ppf(0.8)


def test_power_agrees_with_the_normal_formula():
    table = tp.power(**STATED, lift=0.1, sizes=[2000, 14_000, 100_000])
    error = np.sqrt(VARIANCE * (1 + 1.1**2) / table["rows_per_arm"])
    assert table["power"].tolist() == pytest.approx(stats.norm.cdf(0.1 / error - 1.96), abs=0.03)
    grid = tp.power(**STATED, lift=-0.2)
    assert grid["power"].is_monotonic_increasing and grid["power"].iloc[-1] > 0.95
    assert tp.power(p_zero=0.5, lift=0, sizes=1000, seed=1)["power"][0] == pytest.approx(
        0.05, abs=0.015
    )


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({}, (0.5, 0.5)),
        ({"arms": 4}, (0.25, 0.25)),
        ({"allocation": 0.1}, (0.9, 0.1)),
        ({"allocation": [2, 1, 5]}, (0.25, 0.125)),
        ({"allocation": {"new": 0.8, "control": 0.2}}, (0.2, 0.8)),
    ],
)
def test_solving_for_the_size(options, shares):
    plan = tp.power(**STATED, lift=0.02, solve="size", **options).iloc[0]
    needed = VARIANCE * (1 / shares[0] + 1.02**2 / shares[1]) * (SCORES / 0.02) ** 2
    assert plan["rows"] == pytest.approx(needed, rel=0.05) and plan["power"] == pytest.approx(
        0.8, abs=0.01
    )
    back = tp.power(**STATED, sizes=plan["rows_per_arm"], solve="lift", **options)
    assert back["lift"][0] == pytest.approx(0.02, rel=0.02)


def test_clusters_bring_their_design_effect():
    alone, clustered = (
        tp.power(**STATED, solve="size", **options).iloc[0]
        for options in ({}, {"cluster_size": 21, "icc": 0.1})
    )
    assert clustered["rows"] == pytest.approx(3 * alone["rows"], rel=0.06)
    assert clustered["clusters"] * 21 == clustered["rows"]


def test_more_buyers_are_found_sooner_than_larger_orders():
    sizes = [
        tp.power(**STATED, lift=0.25, p_zero_effect=change, solve="size")["rows"][0]
        for change in (0, -0.05)
    ]
    assert sizes[1] / sizes[0] == pytest.approx(
        (VARIANCE + 1.25**2 * (2 / 0.25 - 1)) / (VARIANCE * (1 + 1.25**2)), rel=0.05
    )


def test_the_promised_power_is_delivered():
    """On skewed revenue, with its earlier value as the covariate."""
    rng, options = np.random.default_rng(1), {"covariates": "before", "seed": 1}
    pilot = shop(rng, 100_000)
    plan = tp.power(pilot, outcome="y0", lift=0.4, solve="size", power=0.9, **options).iloc[0]
    found = []
    for _ in range(150):
        data = shop(rng, int(plan["rows"])).eval("y = y0 * (1 + 0.4 * arm)")
        found.append(
            tp.experiment(data, outcome="y", treatment="arm", **options).directions[0] == 1
        )
    assert np.mean(found) == pytest.approx(0.9, abs=0.06)


def test_a_pilot_of_clusters_in_any_engine():
    pilot = tidy(np.random.default_rng(1), 40_000, cluster_size=20)
    means = pilot.groupby("cluster")["y0"].mean()
    needed = 2 * means.var() / means.mean() ** 2 * (1 + 1.05**2) * (SCORES / 0.05) ** 2
    for given in (pilot, duckdb.from_df(pilot)):
        plan = tp.power(given, outcome="y0", cluster="cluster", solve="size", seed=1)
        assert plan["clusters"][0] == pytest.approx(needed, rel=0.05)
        summed = tp.power(given, outcome="y0", unit="cluster", solve="size", seed=1)
        assert summed["rows"][0] == pytest.approx(needed, rel=0.05)


def test_a_size_at_which_no_lift_is_found():
    assert np.isnan(tp.power(p_zero=0.999, sizes=100, solve="lift", seed=1)["lift"][0])


@pytest.mark.parametrize(
    "options",
    [
        {"solve": "lift"},
        {"solve": "size", "sizes": 100},
        {"solve": "size", "lift": 0},
        {"power": 80},
        {"lift": -1},
        {"arms": 1},
        {"allocation": [1, 0]},
        {"allocation": [1, 1], "arms": 3},
        {"icc": 0.1},
        {"p_zero_effect": 0.3},
        {"covariates": "x"},
    ],
)
def test_refusals(options):
    with pytest.raises(tp.ModelError):
        tp.power(**STATED, **options)


def test_the_command(run, tmp_path):
    asked = "power --p-zero 0.8 --lift 0.1 -0.1 --solve size --allocation 0.7 0.3 --seed 1"
    code, out, _ = run(*asked.split(), "--json")
    ours = tp.power(**STATED, lift=[0.1, -0.1], solve="size", allocation=[0.7, 0.3])
    assert code == 0 and [each["rows"] for each in json.loads(out)["plan"]] == ours["rows"].tolist()
    asked = "--outcome re78 --covariates re75 --sizes 500 1e4 --solve lift --seed 1 --report"
    code, out, _ = run("power", tp.datasets.path("nsw"), *asked.split(), tmp_path / "p.html")
    assert code == 0 and "With 10,000 rows per arm (20,000 in all), the smallest lift" in out
    assert "smallest lift" in (tmp_path / "p.html").read_text()


@pytest.mark.parametrize("lift", [-0.05, 0.05])
def test_a_conversion_grows_by_its_rate(lift):
    plan = tp.power({"y": [1] * 900 + [0] * 100}, outcome="y", lift=lift, solve="size", seed=1)
    rates = np.array([0.9, 0.9 * (1 + lift)])
    assert plan["rows_per_arm"][0] == pytest.approx(
        rates @ (1 - rates) * (SCORES / 0.045) ** 2, rel=0.15
    )
    with pytest.raises(tp.ModelError, match="chance of a zero"):
        tp.power(p_zero=0.4, cv=0, lift=1.0, solve="size")


def test_a_cap_takes_some_of_the_lift():
    rng = np.random.default_rng(2)

    def revenue(rows):
        return (rng.random(rows) < 0.3) * rng.lognormal(0, 1.5, rows)

    options = {"outcome": "y", "cap": 0.95, "seed": 1}
    rows = tp.power({"y": revenue(100_000)}, lift=0.2, solve="size", **options)["rows"][0]
    arm = np.arange(rows) % 2
    made = ({"y": revenue(rows) * (1 + 0.2 * arm), "arm": arm} for _ in range(150))
    found = [tp.experiment(each, treatment="arm", **options).directions[0] == 1 for each in made]
    assert np.mean(found) == pytest.approx(0.8, abs=0.08)
