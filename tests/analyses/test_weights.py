"""A row with a frequency of 3 is three rows, wherever it goes."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats

import twopart as tp

MODEL = tp.Model("y ~ g", family="hurdle_poisson", weights="w")
rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"g": np.tile(["a", "b"], 150), "y": rng.poisson(np.tile([1.0, 3.0], 150))})
TALLY = ROWS.value_counts().rename("w").reset_index()


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit(TALLY, seed=1)


def test_a_study_has_a_weighted_truth_and_independent_rows():
    design = pd.DataFrame({"g": np.tile(["a", "b"], 10), "w": np.tile([40, 2], 10)})
    truth = MODEL, {"level": [0, 2], "zero": [0, -1]}
    row = tp.simulation_study(truth, MODEL, design, replicates=60, seed=1).iloc[0]
    assert abs(row["bias"]) < 0.03 and row["coverage"] > 0.85
    known = MODEL.simulate_with_truth(design, truth[1], 1)[1]
    each = known.predict().values[:, 0]
    assert known.average(data=design).values[0] == pytest.approx(
        np.average(each, weights=design["w"])
    )


@pytest.mark.parametrize("weights", [[1, -1], [0, 0], [1, np.inf]])
def test_impossible_weights_in_new_rows_are_refused(fit, weights):
    data = {"g": ["a", "b"], "w": weights}
    for ask in (fit.average, lambda data: fit.effect("g", data=data)):
        with pytest.raises(tp.DataError, match="not negative"):
            ask(data=data)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_leaves_out_one_observation_at_a_time(fit):
    import arviz

    theirs = arviz.loo(fit.to_arviz())
    assert (theirs.elpd_loo if hasattr(theirs, "elpd_loo") else theirs.elpd) == pytest.approx(
        fit.loo().elpd, abs=0.1
    )
    with pytest.warns(tp.TwopartWarning, match="no log likelihood"):
        exported = MODEL.fit(TALLY.assign(w=TALLY["w"] * 10**4), seed=1).to_arviz()
    assert not hasattr(exported, "log_likelihood")


def test_random_folds_split_a_rows_occurrences(fit):
    tallied = tp.cross_validate(MODEL, TALLY, folds=5, seed=1)
    assert tallied.elpd == pytest.approx(fit.loo().elpd, abs=4)
    assert len(tallied.predictions) == len(TALLY) and tallied.predictions.notna().all()


def test_a_row_on_which_smoothing_fails_is_doubtful(fit, monkeypatch):
    def fail(*_, **__):
        raise ValueError("All tail values are the same")

    exact = fit.loo(refit="all")
    monkeypatch.setattr(type(array_stats), "psislw", fail)
    with pytest.warns(tp.TwopartWarning, match="not refitted"):
        assert fit.loo(refit=False).unreliable == len(TALLY)
    assert fit.loo().refitted.all() and fit.loo().elpd == pytest.approx(exact.elpd)
