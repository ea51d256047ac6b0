"""Each family, exact or censored, through everything that can be done with a fit."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from any_family import PLAIN_FIGURES, parameters

import twopart as tp
from twopart.families import get_family

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
CASES = {
    "tweedie": {},
    "ordered_beta": {},
    "binomial": {"trials": "n"},
    "zero_inflated_binomial": {"trials": "n"},
    "hurdle_betabinomial": {"trials": "n"},
    "betabinomial": {"trials": "n", "top": 11},
    "hurdle_gamma": {"trace": 0.3, "top": 5},
    "zero_one_inflated_beta": {"upper": "high"},
}


@pytest.fixture(scope="module", params=CASES)
def fit(request):
    name, rng = request.param, np.random.default_rng(0)
    design = pd.DataFrame({"x": rng.normal(size=120), "g": np.arange(120) % 6})
    design = design.assign(n=rng.integers(4, 16, 120), other=np.arange(120) % 2)
    gates = dict.fromkeys(get_family(name).named("gate"), "1")
    model = tp.Model("y ~ x + (1 | g)", family=name, **gates, **CASES[name])
    data = model.simulate(
        design, parameters(name, -0.8, level=[-0.3, 0.6], dispersion=2) | {"sd": 0.3}, 1
    )
    if "high" in data:
        data = data.assign(y=np.floor(4 * data["y"]) / 4, high=np.ceil(4 * data["y"]) / 4)
    return model.fit(data, seed=1)


def test_it_is_sound_and_passes_its_checks(fit):
    assert fit.diagnostics.ok and fit.check(by="other").ok
    effect = fit.effect("x").table.iloc[0]
    assert effect["lower"] > 0 and len(fit.marginal("x", "median", values=[0, 1])) == 2


def test_leave_one_out_agrees_with_refitting(fit):
    loo = fit.loo(refit=2)
    folds = tp.cross_validate(fit.model, fit.data, folds=10, seed=1)
    assert loo.elpd == pytest.approx(folds.elpd, abs=4) and np.isfinite(folds.rmse)
    assert tp.compare({"a": fit, "b": fit}, refit=False)["elpd_diff"].tolist() == [0, 0]


def test_it_is_saved_and_exported(fit, tmp_path):
    fit.save(tmp_path / "m.twopart")
    loaded = tp.load(tmp_path / "m.twopart")
    assert str(loaded) == str(fit)
    np.testing.assert_array_equal(loaded.log_likelihood(), fit.log_likelihood())
    new = fit.data[:3].assign(g=99)
    np.testing.assert_array_equal(loaded.predict(new).draws, fit.predict(new).draws)
    seen = fit.to_arviz().observed_data["y"].to_numpy()
    np.testing.assert_array_equal(np.isnan(seen), fit.observed.censored)


def test_its_figures(fit):
    for kind in PLAIN_FIGURES:
        if kind != "rootogram" or fit.family.body.discrete:
            assert np.ravel(fit.plot(kind))[0].has_data()
            plt.close("all")


def test_studies(fit):
    table = tp.simulation_study(fit, fit.model, fit.data, replicates=3, parameters=True, seed=1)
    assert (table["fits"] == 3).all() and len(table) == 1 + len(fit.parameters)
    moved = tp.prior_sensitivity(fit, {"wide": {"level": tp.priors.Normal(0, 20)}})
    assert moved["shift"].abs().max() < 0.3


def test_the_command_gives_the_librarys_answer(fit, run, tmp_path):
    data, saved, report = tmp_path / "t.csv", tmp_path / "m.twopart", tmp_path / "r.html"
    fit.data.to_csv(data, index=False)
    options = CASES[fit.family.name] | dict.fromkeys(fit.family.named("gate"), "1")
    options |= {"family": fit.family.name, "seed": 1, "save": saved, "report": report}
    words = [word for key, value in options.items() for word in (f"--{key}", value)]
    code, printed, errors = run("fit", data, fit.model.formula, *words, "--json")
    assert code == 0 and not errors and "Checks" in report.read_text()
    mean = json.loads(printed)["overall"]["mean"][0]["estimate"]
    assert mean == pytest.approx(fit.average().table["estimate"][0])
    rows = json.loads(run("predict", saved, data, "--quantile", 0.9, "--json")[1])["predictions"]
    expected = fit.predict(quantity=tp.quantile(0.9)).table["estimate"]
    assert [row["estimate"] for row in rows] == pytest.approx(expected.tolist())
