import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import make_smoothing_spline
from scipy.special import expit

import twopart as tp
from twopart.priors import Uniform

GRID = pd.DataFrame({"x": np.linspace(0.02, 0.98, 40)})


def table(curve, rows=1500, seed=0):
    """The level follows the curve, and so does the chance of a positive value."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.random(rows), "z": rng.random(rows)})
    data = data.assign(g=rng.choice(["a", "b"], rows), month=rng.integers(1, 13, rows))
    height = curve(data)
    return data.assign(y=(rng.random(rows) < expit(1 + height)) * rng.gamma(3, np.exp(height) / 3))


def log_error(fit, rows, curve):
    return np.log(fit.predict(rows, "level").table["estimate"]).to_numpy() - curve(rows)


def test_it_is_the_cubic_smoothing_spline():
    """With known variances, its mean is SciPy's spline for the same degrees of freedom."""
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 30)
    data = pd.DataFrame({"x": x, "y": np.exp(np.sin(7 * x) + rng.normal(0, 0.3, 30))})
    priors = {"level": tp.priors.Normal(0, 100), "sd": Uniform(0.499, 0.501)}
    priors["dispersion"] = Uniform(0.299, 0.301)
    model = tp.Model("y ~ s(x, k=30)", family="lognormal", priors=priors)
    ours = np.log(model.fit(data, seed=1, draws=4000, robust=False).predict(data, "level").values)
    gaps = [
        np.abs(make_smoothing_spline(x, np.log(data["y"]), lam=lam)(x) - ours.mean(axis=1)).max()
        for lam in np.geomspace(1e-5, 1e-1, 200)
    ]
    assert min(gaps) < 0.01 and min(gaps[0], gaps[-1]) > 0.2


def test_a_straight_line_is_recovered_as_one():
    data = table(lambda rows: 2 * rows["x"] - 1)
    smooth, line = (tp.Model(f"y ~ {term}").fit(data, seed=1) for term in ("s(x)", "x"))
    ours, theirs = (np.log(fit.predict(GRID).values) for fit in (smooth, line))
    assert np.abs(ours.mean(axis=1) - theirs.mean(axis=1)).max() < theirs.std(axis=1).max()
    assert ours.std(axis=1).mean() < 1.5 * theirs.std(axis=1).mean()


@pytest.mark.parametrize(
    ("term", "curve"),
    [
        ("s(x)", lambda d: np.sin(9 * d["x"])),
        ("s(x, by=g)", lambda d: np.where(d["g"] == "a", np.sin(6 * d["x"]), 1 - d["x"])),
        ("s(x, by=z)", lambda d: d["z"] * np.cos(6 * d["x"])),
        ("s(x, z)", lambda d: np.sin(4 * d["x"]) * np.cos(4 * d["z"])),
        ("s(month, bs='cc')", lambda d: np.cos(np.pi * d["month"] / 6 + 1)),
    ],
)
def test_curves_are_found_and_drawn(term, curve):
    data = table(curve)
    fit = tp.Model(f"y ~ {term}").fit(data, seed=1)
    assert fit.diagnostics.ok and fit.check().ok
    assert np.sqrt(np.mean(log_error(fit, table(curve, 200, 1), curve) ** 2)) < 0.12
    panels = np.ravel(fit.plot("smooths"))
    assert len(panels) == (4 if "by=g" in term else 2)
    plt.close("all")


def test_the_figure_sets_the_curve_beside_the_raw_shares_of_zeros():
    data = table(lambda rows: np.sin(9 * rows["x"]))
    ax = tp.Model("y ~ s(x)").fit(data, seed=1).plot("smooths", "zero")
    (x, curve), (places, seen) = (line.get_data() for line in ax.lines[:2])
    raw = (data["y"] == 0).groupby(pd.qcut(data["x"], 20), observed=True).mean()
    assert seen == pytest.approx(raw.to_numpy(), abs=0.025)
    assert curve == pytest.approx(expit(-1 - np.sin(9 * x)), abs=0.12) and len(places) == 20
    plt.close("all")


def test_curves_by_group():
    data = table(lambda rows: np.where(rows["g"] == "a", rows["x"], -rows["x"]))
    ax = tp.Model("y ~ s(x, by=g)").fit(data, seed=1).plot("curves", "x", by="g")
    for line, sign in zip(ax.lines, (1, -1), strict=True):
        x, mean = line.get_data()
        assert mean == pytest.approx(expit(1 + sign * x) * np.exp(sign * x), rel=0.25)
    plt.close("all")


def test_a_cycle_joins_up():
    data = table(lambda rows: np.cos(np.pi * rows["month"] / 6))
    fit = tp.Model('y ~ s(month, bs="cc")').fit(data, seed=1)
    first, again = fit.predict({"month": [1.5, 13.5]}).values
    assert first == pytest.approx(again) and "repeats every 12" in fit.notes[0]


def test_units_change_nothing():
    data = table(lambda rows: np.sin(6 * rows["x"]), 300)
    other = data.assign(x=2000 + 1e4 * data["x"], y=1e-5 * data["y"])
    ours, theirs = (
        np.log(tp.Model("y ~ s(x)").fit(rows, seed=1, draws=3000).predict(rows[:20]).values)
        for rows in (data, other)
    )
    assert theirs.mean(axis=1) - np.log(1e-5) == pytest.approx(ours.mean(axis=1), abs=0.015)
    assert theirs.std(axis=1) == pytest.approx(ours.std(axis=1), rel=0.06)


def test_a_curve_carried_beyond_its_own_group_says_so():
    data = table(lambda rows: rows["x"], 300).query("g == 'a' or x < 0.5")
    fit = tp.Model("y ~ s(x, by=g)").fit(data, seed=1)
    assert not fit.average(by="g").notes and not fit.predict(data).notes
    assert "carries s(x, by=g)[b] beyond" in fit.marginal("g").notes[0]


def test_slopes_follow_the_curve():
    data = table(lambda rows: np.sin(6 * rows["x"]), 4000)
    fit = tp.Model("y ~ s(x)").fit(data, seed=1)
    slopes = fit.effect("x", "level", "ratio", data={"x": [0.5]}).table
    assert np.log(slopes["lower"][0]) < 6 * np.cos(3) < np.log(slopes["upper"][0])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("s(pmin(month, 3))", "only 3 different values"),
        ("s(I(month + 3), bs='cc')", "only part of a cycle"),
        ("s(g)", "number"),
        ("s(x, k=2)", "whole number from 3"),
        ("s(x, k=500)", "limited to k=200"),
        ("s(x, bs='ps')", "Cannot read bs="),
        ("s(x, bs='re')", r"write \(1 \| x\)"),
        ("te(x, z)", r"write s\(x, z\)"),
        ("s(x, m=2)", "no option m="),
        ("s(x, x)", "twice"),
        ("s(x, I(2 * x))", "move together"),
        ("s(x, z, bs='cc')", "cannot be cyclic"),
        ("s(x):g", "s\\(x\\)"),
        ("s()", "Write it like"),
    ],
)
def test_messages(term, message):
    with pytest.raises(tp.TwopartError, match=message):
        tp.Model(f"y ~ {term}").fit(table(lambda rows: rows["x"], 60), seed=1)
