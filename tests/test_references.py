"""Posteriors from Stan, brms and JAGS, each stored as five points of each quantity."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import twopart as tp

SHARES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def gap(draws, points):
    """Draws equal to a point may count on either side."""
    draws = np.ravel(draws)[:, None]
    below, up_to = (draws < points).mean(axis=0), (draws <= points).mean(axis=0)
    return np.maximum(below - SHARES, SHARES - up_to).max()


def stored(name):
    return json.loads((Path(__file__).parent / "references" / f"{name}.json").read_text())


@pytest.mark.parametrize("body", ["lognormal", "gamma"])
@pytest.mark.parametrize("k", range(4))
def test_trial(k, body):
    reference = stored("trial")[f"model{k}_{body}"]
    model = tp.trial_model(k, **reference["columns"], family=reference["family"], priors="paper")
    fit = model.fit(tp.datasets.path("trial"), seed=1, draws=10_000, robust=False)
    gaps = {name: gap(fit.draws(name), points) for name, points in reference["parameters"].items()}
    for quantity, by_label in reference["by_treatment"].items():
        estimate = fit.average(quantity, by="treatment")
        for label, draws in zip(estimate.table["treatment"], estimate.values, strict=True):
            gaps[quantity, label] = gap(draws, by_label[str(label)])
    print(max(gaps.values()), reference["tolerance"])
    assert max(gaps.values()) <= reference["tolerance"], gaps
    assert fit.diagnostics.ok


@pytest.mark.parametrize(
    "name", ["randhie", "cover_demo", "nsw", "nmes1988", "salamanders", "appleshoots"]
)
def test_regression(request, name, long_run):
    if name == "randhie" and not long_run:
        pytest.skip("40,000 draws of 12,000 effects take minutes; give --long")
    reference = stored(name)
    priors = {
        key: getattr(tp.priors, law)(*rest) for key, (law, *rest) in reference["priors"].items()
    }
    if name in tp.datasets.NAMES:
        data = pd.read_csv(tp.datasets.path(name))
    else:
        data = pd.read_csv(request.getfixturevalue("shared") / "data" / reference["data"])
    fit = tp.Model(**reference["model"], priors=priors).fit(
        data, seed=1, draws=10_000, robust=False
    )
    gaps = {
        key: gap(fit.draws(key), points) for key, points in dict(reference["parameters"]).items()
    }
    for quantity, rows in reference["predictions"].items():
        values = fit.predict(data.iloc[reference["rows"]], quantity).values
        gaps |= {(quantity, k): gap(values[k], points) for k, points in enumerate(rows)}
    print(max(gaps.values()), reference["tolerance"], fit.record.methods)
    assert max(gaps.values()) <= reference["tolerance"], gaps
    assert fit.diagnostics.ok


# Zeileis, Kleiber and Jackman, "Regression Models for Count Data in R": estimate, standard error.
TERMS = ["Intercept", "hospital", "health[T.poor]", "health[T.excellent]", "chronic",
         "gender[T.male]", "school", "insurance[T.yes]"]  # fmt: skip
HURDLE_COUNT = [(1.197699, 0.058973), (0.211898, 0.021396), (0.315958, 0.048056),
                (-0.331861, 0.066093), (0.126421, 0.012452), (-0.068317, 0.032416),
                (0.020693, 0.004535), (0.100172, 0.042619)]  # fmt: skip
HURDLE_POSITIVE = [(0.043147, 0.139852), (0.312449, 0.091437), (-0.008716, 0.161024),
                   (-0.289570, 0.142682), (0.535213, 0.045378), (-0.415658, 0.087608),
                   (0.058541, 0.011989), (0.747120, 0.100880)]  # fmt: skip
INFLATED_COUNT = [(1.194, 0.057), (0.201, 0.020), (0.285, 0.045), (-0.319, 0.060), (0.129, 0.012),
                  (-0.080, 0.031), (0.021, 0.004), (0.126, 0.042)]  # fmt: skip
INFLATED_ZERO = [(-0.047, 0.269), (-0.800, 0.421), None, None, (-1.248, 0.178), (0.648, 0.200),
                 (-0.084, 0.026), (-1.176, 0.220)]  # fmt: skip


@pytest.mark.parametrize(
    ("gate", "zero", "count", "zeros", "sign"),
    [
        ("hurdle", None, HURDLE_COUNT, HURDLE_POSITIVE, -1),
        ("zero_inflated", "hospital + chronic + insurance + school + gender", INFLATED_COUNT,
         INFLATED_ZERO, 1),
    ],
)  # fmt: skip
def test_published_fits_under_default_priors(shared, gate, zero, count, zeros, sign):
    formula = "visits ~ hospital + health + chronic + gender + school + insurance"
    model = tp.Model(formula, zero=zero, family=f"{gate}_negbinomial")
    medians = model.fit(shared / "data" / "nmes1988.csv", seed=1).summary()["estimate"]
    distances = {
        f"{part}[{term}]": (direction * medians[f"{part}[{term}]"] - published[0]) / published[1]
        for part, table, direction in (("level", count, 1), ("zero", zeros, sign))
        for term, published in zip(TERMS, table, strict=True)
        if published
    }
    print({k: round(v, 2) for k, v in distances.items()})
    assert max(map(abs, distances.values())) < 0.5


GLMMTMB = stored("glmmtmb")


@pytest.mark.parametrize("case", GLMMTMB, ids=lambda c: f"{c['data']}-{c['model']['family']}")
def test_glmmtmb(request, case):
    """At default priors, each median is within half a standard error of its point estimate."""
    name = case["data"]
    bundled = name in tp.datasets.NAMES
    path = (
        tp.datasets.path(name)
        if bundled
        else request.getfixturevalue("shared") / "data" / f"{name}.csv"
    )
    fit = tp.Model(**case["model"]).fit(path, seed=1, draws=4000, robust=False)
    medians = fit.summary()["estimate"]
    ours = {
        "level": medians.filter(regex=r"^level\["),
        "zero": medians.filter(regex=r"^zero\["),
        "dispersion": np.log(medians.filter(["phi", "precision"])),
        "scalars": pd.concat([logit(medians.filter(["power"]) - 1), medians.filter(like="cut_")]),
    }
    gaps = pd.concat(
        (ours[kind] - np.array(case[kind])[:, 0]) / np.array(case[kind])[:, 1]
        for kind in ours
        if case[kind]
    )
    print(gaps.abs().max())
    assert fit.diagnostics.ok and (gaps.abs() < 0.5).all(), gaps
