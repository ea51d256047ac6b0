import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import twopart as tp
from twopart.priors import Normal

WATCH = tp.datasets.load("watch_time")
CHAPTER = {
    "outcome": "watch_time",
    "treatment": "treatment",
    "covariates": ["genre", "length", "popular_channel"],
}
PLAIN = {"outcome": "y", "treatment": "arm", "seed": 1}


def row(estimate, k=0):
    return estimate.table.iloc[k]


def simulated(rows=3000, lifts=(0, 0.3), seed=0):
    rng = np.random.default_rng(seed)
    arm, x = rng.integers(len(lifts), size=rows), rng.integers(3, size=rows)
    y = (rng.random(rows) < 0.4) * rng.gamma(2, np.exp(0.4 * x) * (1 + np.take(lifts, arm)))
    return pd.DataFrame(
        {
            "y": y,
            "arm": np.take(["control", "b", "c"], arm),
            "x": x,
            "s": np.take(["n", "s"], x % 2),
        }
    )


def test_the_chapters_experiment():
    result = tp.experiment(WATCH, **CHAPTER, seed=1)
    assert row(result.ate)["lower"] < 68.1 < row(result.ate)["upper"]
    assert row(result.p_zero_effect)["lower"] < -0.057 < row(result.p_zero_effect)["upper"]
    assert (
        result.ate.prob(above=29)[0] > 0.99 and not result.warnings and not result.disagrees.any()
    )
    np.testing.assert_allclose(
        result.participation_effect.draws + result.amount_effect.draws, result.ate.draws
    )
    assert result.comparison.set_index("method").loc["OLS", "estimate"] == pytest.approx(
        63.3, abs=0.05
    )
    assert "hurdle_lognormal" in str(result)


def test_the_chapters_prior_conflicts_with_its_data():
    spread = np.log(WATCH.loc[WATCH["watch_time"] > 0, "watch_time"]).std()
    priors = {"level[treatment]": Normal(0, 0.035 * spread)}
    with pytest.warns(tp.TwopartWarning, match="conflicts with the data"):
        result = tp.experiment(WATCH, **CHAPTER, priors=priors, dispersion="1", seed=1)
    print(row(result.model_ate))
    assert row(result.model_ate)["estimate"] == pytest.approx(32, abs=4)
    assert row(result.ate)["lower"] < 68.1 < row(result.ate)["upper"] and "disagrees" in str(result)


def test_the_job_training_experiment():
    data = tp.datasets.load("nsw")
    plain = tp.experiment(data, outcome="re78", treatment="treat", seed=1)
    welch = stats.ttest_ind(
        *(data.loc[data["treat"] == k, "re78"] for k in (1, 0)), equal_var=False
    )
    assert row(plain.ate)["mean"] == pytest.approx(1794.34, abs=35)
    assert row(plain.ate)[["lower", "upper"]].tolist() == pytest.approx(
        welch.confidence_interval(), abs=130
    )
    adjusted = tp.experiment(
        data, outcome="re78", treatment="treat", covariates=["age", "educ", "re75"], seed=1
    )
    assert row(adjusted.ate)["estimate"] == pytest.approx(1794, abs=300)


def test_several_arms_segments_and_quantiles():
    data = simulated(9000, (0, 0.5, -0.3))
    result = tp.experiment(data, **PLAIN, covariates=["x"], by="s", family="hurdle_gamma")
    assert result.lift.table["arm"].tolist() == ["b", "c"]
    assert result.lift.table["estimate"].tolist() == pytest.approx([0.5, -0.3], abs=0.12)
    arms = result.arms.set_index("arm")
    assert arms.loc["b", "p_best"] > 0.99 and arms.loc["b", "expected_loss"] < 1e-3
    assert arms.loc["control", "expected_loss"] == pytest.approx(row(result.ate)["mean"], rel=0.01)
    means = data.groupby(["s", "arm"])["y"].mean()
    assert row(result.segments, 2)["estimate"] == pytest.approx(
        means["s", "b"] - means["s", "control"], abs=0.02
    )
    high = data.groupby("arm")["y"].quantile(0.9)
    assert row(result.quantile_effect(0.9))["estimate"] == pytest.approx(
        high["b"] - high["control"], rel=0.2
    )
    assert row(result.quantile_effect(0.5))["upper"] == 0


@pytest.mark.parametrize(
    ("change", "family"),
    [
        (np.round, "hurdle_negbinomial"),
        (lambda y: y / (1 + y), "zero_inflated_beta"),
        (lambda y: np.minimum(y / 6, 1), "zero_one_inflated_beta"),
        (lambda y: 9.99 * (y > 0), "hurdle_lognormal"),
        (lambda y: 1 * (y > 0), "hurdle_negbinomial"),
    ],
)
def test_the_family_follows_the_outcome(change, family):
    data = simulated().assign(y=lambda frame: change(frame["y"]))
    result, means = tp.experiment(data, **PLAIN), data.groupby("arm")["y"].mean()
    assert result.fit.family.name == family and result.fit.diagnostics.ok
    assert row(result.ate)["mean"] == pytest.approx(
        means["b"] - means["control"], abs=0.08 * row(result.ate)["sd"]
    )


def test_the_control():
    data = simulated(300).replace({"control": "red", "b": "blue"})
    with pytest.raises(tp.ModelError, match=r"control=.*blue, red"):
        tp.experiment(data, **PLAIN)
    red, blue = (tp.experiment(data, **PLAIN, control=name).ate for name in ("red", "blue"))
    assert row(red)["arm"] == "blue" and row(red)["mean"] == pytest.approx(
        -row(blue)["mean"], abs=0.03
    )


def test_repeated_rows_add_no_information_when_clustered():
    data = simulated(300).assign(user=range(300))
    once = tp.experiment(data, **PLAIN)
    repeated = tp.experiment(
        pd.concat([data.assign(y=data["y"] * k) for k in (0.8, 1, 1.2)]), **PLAIN, cluster="user"
    )
    assert row(repeated.ate)["sd"] == pytest.approx(row(once.ate)["sd"], rel=0.06)


def test_arm_sizes_are_checked_against_the_plan():
    assert not tp.experiment(simulated(), **PLAIN, allocation="equal").warnings
    with pytest.warns(tp.TwopartWarning, match="contradict the stated allocation"):
        tp.experiment(simulated(), **PLAIN, allocation={"control": 0.6, "b": 0.4})


@pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")
@pytest.mark.parametrize(("sd", "conflict"), [(0.2, False), (0.003, True)])
def test_a_lift_prior_is_weighed_by_precision(sd, conflict):
    data = simulated(20_000)
    free = np.log1p(tp.experiment(data, **PLAIN).lift.values[0])
    result = tp.experiment(data, **PLAIN, lift_prior=Normal(0, sd))
    grid = np.linspace(-0.3, 0.8, 40_001)
    scores = stats.norm(free.mean(), free.std()).logpdf(np.log1p(grid)) + stats.norm(0, sd).logpdf(
        grid
    )
    expected = np.average(grid, weights=np.exp(scores - scores.max()))
    assert row(result.lift)["mean"] == pytest.approx(expected, abs=0.07 * row(result.lift)["sd"])
    assert ("conflicts with the data" in str(result)) == conflict


def assert_alike(lazy, eager, within=0.12):
    for name in ("ate", "p_zero_effect", "model_ate"):
        ours, theirs = row(getattr(lazy, name)), row(getattr(eager, name))
        assert ours["mean"] == pytest.approx(theirs["mean"], abs=within * theirs["sd"])
        assert ours["sd"] == pytest.approx(theirs["sd"], rel=0.08)


@pytest.mark.parametrize("engine", [duckdb.from_df, lambda frame: pl.from_pandas(frame).lazy()])
@pytest.mark.parametrize(
    ("change", "family"),
    [(abs, None), (abs, "hurdle_gamma"), (np.round, None), (lambda y: np.minimum(y / 6, 1), None)],
)
def test_a_lazy_frame_gives_the_in_memory_answer(engine, change, family):
    data = simulated().assign(y=lambda frame: change(frame["y"]))
    options = PLAIN | {"covariates": ["x", "s"], "family": family}
    lazy, eager = tp.experiment(engine(data), **options), tp.experiment(data, **options)
    assert lazy.fit.n_rows < 150 and lazy.fit.family == eager.fit.family
    assert_alike(lazy, eager)
    assert lazy.comparison["estimate"][3] == pytest.approx(eager.comparison["estimate"][3])


def test_a_dask_cluster_gives_the_in_memory_answer(dask_client, tmp_path):
    dd.from_pandas(WATCH, npartitions=4).to_parquet(tmp_path)
    lazy = tp.experiment(dd.read_parquet(tmp_path), **CHAPTER, seed=1)
    assert_alike(lazy, tp.experiment(WATCH, **CHAPTER, seed=1), within=0.2)
    assert sum(dask_client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 20


def test_lazy_frames_refuse_and_count_as_eager_ones_do():
    data = simulated(300)
    with pytest.raises(tp.ModelError, match="Weibull"):
        tp.experiment(duckdb.from_df(data), **PLAIN, family="hurdle_weibull")
    with pytest.raises(tp.DataError, match="negative"):
        tp.experiment(duckdb.from_df(data.assign(y=data["y"] - 1)), **PLAIN, family="gamma")
    with pytest.warns(tp.TwopartWarning, match="5 of 300 rows"):
        tp.experiment(duckdb.from_df(data.assign(y=data["y"].mask(data.index < 5))), **PLAIN)
