"""Counts out of totals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import twopart as tp

DATA = {"y": [0, 3, 5, 1], "n": [4, 10, 5, 7]}
MODEL = tp.Model("y ~ 1", family="binomial", trials="n")


def test_a_beta_prior_gives_the_conjugate_posterior():
    fit = MODEL.with_priors({"level": tp.priors.Beta(2, 3)}).fit(DATA, seed=1, draws=10_000)
    draws = fit.average("proportion").values[0]
    assert stats.kstest(draws, stats.beta(2 + 9, 3 + 17).cdf).statistic < 0.015


def test_the_mean_is_a_count_and_the_proportion_needs_no_total():
    fit = MODEL.fit(DATA, seed=1)
    share = fit.predict({"x": [1]}, "proportion").values
    np.testing.assert_allclose(fit.predict({"n": [1, 20]}).values, share * [[1], [20]])
    np.testing.assert_allclose(fit.average().values, share * 6.5)
    assert (fit.simulate(seed=1) <= DATA["n"]).all()
    with pytest.raises(tp.DataError, match="column of totals"):
        fit.predict({"x": [1]})


def test_a_marginal_average_keeps_each_rows_total():
    fit = tp.Model("y ~ g", family="binomial", trials="n").fit(DATA | {"g": list("abab")}, seed=1)
    np.testing.assert_allclose(
        fit.marginal("g").values, 6.5 * fit.marginal("g", "proportion").values
    )


def test_one_total_for_all_rows_and_rows_with_none():
    same = MODEL.replace(trials=np.int64(10)).fit(DATA, seed=1)
    with pytest.warns(tp.TwopartWarning, match="0 out of 0"):
        column = MODEL.fit({"y": [*DATA["y"], 0], "n": [10] * 4 + [0]}, seed=1)
    assert same.summary().equals(column.summary())


@pytest.mark.parametrize(
    ("options", "changes", "words"),
    [
        ({}, {"y": [0, 11, 5, 1]}, "is 11 in row 1, but its total is 10"),
        ({}, {"y": [0, ">10", 5, 1]}, "above its total"),
        ({}, {"y": [0, 0.3, 1, 0.1]}, "not their share"),
        ({}, {"n": [4, 10.5, 5, 7]}, "whole number"),
        ({}, {"n": [4, 0, 5, 7]}, "1 or more"),
        ({"trials": None}, {}, "needs the total"),
        ({"trials": 2.5}, {}, "whole number"),
        ({"family": "poisson"}, {}, "takes no trials"),
        ({"formula": "cbind(y, n - y) ~ 1"}, {}, "trials="),
        ({"formula": "y | trials(n) ~ 1"}, {}, "trials="),
    ],
)
def test_refusals(options, changes, words):
    with pytest.raises(tp.TwopartError, match=words):
        MODEL.replace(**options).fit(DATA | changes)


def test_rows_with_very_different_totals(run, tmp_path):
    totals = np.tile([10, 1000], 20)
    data = pd.DataFrame({"n": totals, "g": np.arange(40) // 20})
    data["y"] = np.random.default_rng(0).binomial(totals, 0.3)
    plain, grouped, shares = (
        tp.cross_validate(MODEL, data, folds=4, seed=1, **options)
        for options in ({}, {"by": "g"}, {"quantity": "proportion"})
    )
    assert grouped.rmse == pytest.approx(plain.rmse, rel=0.01)
    assert shares.rmse == pytest.approx(
        np.sqrt(np.mean((shares.predictions - data["y"] / totals) ** 2))
    )
    pd.DataFrame({"y": [5, 40] * 20, "n": [10, 990] * 20, "g": totals}).to_csv(
        tmp_path / "t.csv", index=False
    )
    options = "--family", "binomial", "--trials", "n", "--seed", 1
    printed = run("fit", tmp_path / "t.csv", "y ~ C(g)", *options)[1]
    assert "or 4.5% (" in printed  # 45 of every 1,000


def test_differences_between_treatments_are_not_taken_for_overdispersion():
    rng, covered = np.random.default_rng(0), 0
    chances = np.repeat([0.9, 0.5, 0.05, 0.01], 4)
    for seed in range(20):
        data = {"y": rng.binomial(100, rng.beta(200 * chances, 200 * (1 - chances))), "t": chances}
        fit = tp.Model("y ~ C(t)", family="betabinomial", trials=100).fit(data, seed=seed)
        lower, upper = np.quantile(fit.draws("precision"), [0.025, 0.975])
        covered += lower < 200 < upper
    assert covered >= 17
