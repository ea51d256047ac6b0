import numpy as np
import pandas as pd
import pytest

import twopart as tp
from twopart.priors import Normal, Uniform

TIMES = np.array([1, 2, 3, 6, 7, 11, 12])
SD, NOISE = 0.8, 0.5


def about(value):
    return Uniform(value - 1e-3, value + 1e-3)


def covariance(kind, correlation, times, groups):
    same = np.equal.outer(groups, groups)
    if kind == "rw":
        return same * SD**2 * (np.minimum.outer(times, times) - TIMES[0] + 1)
    return same * SD**2 * correlation ** np.abs(np.subtract.outer(times, times))


@pytest.mark.parametrize("by", ["", ", by=g"])
@pytest.mark.parametrize(("kind", "correlation"), [("ar1", 0.8), ("ar1", -0.6), ("rw", None)])
def test_with_known_variances_it_is_the_gaussian_process(kind, correlation, by):
    """At fitted times, in the gaps, after the end, and jointly."""
    rng, wanted = np.random.default_rng(0), np.array([3, 4, 5, 9, 13, 16])
    data = pd.DataFrame({"t": np.tile(TIMES, 4), "g": np.arange(28) // 14})
    data["y"] = np.exp(np.sin(data["t"]) + rng.normal(0, 0.7, 28))
    priors = {"level": Normal(0, 1), "sd": about(SD), "dispersion": about(NOISE)}
    priors |= {"ar": about(correlation)} if correlation else {}
    model = tp.Model(f"y ~ {kind}(t{by})", family="lognormal", priors=priors)
    fit = model.fit(data, seed=1, draws=3000, robust=False)
    ours = np.log(fit.predict({"t": wanted, "g": [1] * 6}, "level").values)

    groups = np.r_[data["g"], [1] * 6] * bool(by)
    whole = 1 + covariance(kind, correlation, np.r_[data["t"], wanted], groups)
    gain = whole[28:, :28] @ np.linalg.inv(whole[:28, :28] + NOISE**2 * np.eye(28))
    left = whole[28:, 28:] - gain @ whole[:28, 28:]
    assert ours.mean(axis=1) == pytest.approx(gain @ np.log(data["y"]), abs=0.05)
    assert np.cov(ours) == pytest.approx(left, abs=0.04 * left.max())


@pytest.fixture(scope="module")
def visits():
    """60 plots on 8 dates, whose AR(1) noise has a correlation of 0.7 from week to week."""
    rng, noise = np.random.default_rng(0), np.zeros((60, 12))
    for week in range(12):
        noise[:, week] = 0.7 * noise[:, week - 1] + rng.normal(0, 0.51**0.5 if week else 1, 60)
    data = pd.DataFrame([(p, w) for p in range(60) for w in (0, 1, 2, 4, 5, 8, 9, 11)])
    data = data.set_axis(["plot", "week"], axis=1)
    data["y"] = rng.gamma(6, np.exp(noise[data["plot"], data["week"]])) * (rng.random(480) < 0.8)
    dates = pd.Timestamp("2024-03-20") + pd.to_timedelta(7 * data["week"], "D")
    return data.assign(
        date=dates, text=dates.dt.strftime("%d/%m/%Y"), name="W" + data["week"].astype(str)
    )


def test_numbers_dates_and_numbered_names_are_the_same_times(visits):
    found = [
        tp.Model(f"y ~ ar1({time}, by=plot)", zero="1").fit(visits, seed=1, robust=False)
        for time in ("week", "date", "text", "name")
    ]
    first, *others = (fit.sample.values[-1] for fit in found)
    assert all(np.allclose(first, each) for each in others)
    assert np.quantile(first, 0.01) < 0.7 < np.quantile(first, 0.99) and first.std() < 0.08


def test_dates_that_read_two_ways_are_refused_and_new_ones_may_start_with_the_year(visits):
    monthly = visits.assign(text="01/" + (visits["week"] + 1).astype(str).str.zfill(2) + "/2024")
    mixed = visits.assign(
        text=[["11/05/2024", "02/06/2024", "07/07/2024"][k % 3] for k in range(480)]
    )
    for data in (monthly, mixed, mixed.astype({"text": "category"})):
        with pytest.raises(tp.DataError, match="day or the month first"):
            tp.Model("y ~ ar1(text)").fit(data)
    fit = tp.Model("y ~ ar1(text)").fit_prior(visits, draws=5)
    ours, theirs = (fit.predict({"text": [day]}).values for day in ("2024-04-10", "10/04/2024"))
    assert (ours == theirs).all()


def test_correlation_left_in_the_residuals_is_noticed(visits):
    one = visits.assign(t=np.arange(480), y=visits["y"].clip(lower=0.1))
    plain, serial = (tp.Model(f"y ~ {t}", family="gamma").fit(one, seed=1) for t in ("1", "ar1(t)"))
    assert "Add ar1(t)" in plain.check(time="t").conclusion
    assert serial.check().table.set_index("check").loc["correlation of neighbours", "ok"]


def test_the_sandwich_takes_whole_groups(visits):
    fit = tp.Model("y ~ rw(week, by=plot)", zero="1").fit(visits, seed=1, robust=True)
    assert "60 groups of rw(week, by=plot)" in " ".join(fit.notes)
    with pytest.raises(tp.ModelError, match="drift"):
        fit.average(groups="population")


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("ar1(pmin(week, 1))", "has 2 different times"),
        ("ar1(week, by=interaction(plot, week))", "No group .* has two times"),
        ("rw(stage)", "must hold times"),
        ("ar1(week, plot)", "Write it like"),
    ],
)
def test_messages(visits, term, message):
    data = visits.assign(stage=np.array(["early", "mid", "late"])[visits["week"] % 3])
    with pytest.raises(tp.TwopartError, match=message):
        tp.Model(f"y ~ {term}").fit(data, seed=1)
