"""Simulated experiments, and real outcomes with arms by coin flip. Each knows its true effect."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.repeats import real_table

SHAPES = ("lognormal", "wider under treatment", "gamma", "price points", "small buyers join")
_MANY = 4_000_000


@dataclass(frozen=True)
class Scenario:
    """`make(rng, rows)` gives both outcomes, y0 and y1, and a random `arm`."""

    make: Callable[[np.random.Generator, int], pd.DataFrame]
    rows: int = 4000
    options: dict = field(default_factory=dict)  # of `tp.experiment`
    one_allocation: bool = True
    real: bool = False

    def data(self, seed: object) -> pd.DataFrame:
        frame = self.make(np.random.default_rng(seed), self.rows)
        seen = {
            name: frame[f"{name}1"].where(frame["arm"] == 1, frame[f"{name}0"])
            for name in ("y", "visits")
            if f"{name}0" in frame
        }
        frame = frame.assign(**seen)
        if "unit" not in self.options:
            return frame
        # Each visit becomes a row, and the first holds all that its user spent.
        events = frame.loc[frame.index.repeat(frame["visits"])].assign(
            user=lambda own: own.index, visits=1
        )
        return events.assign(y=events["y"].mask(events.index.duplicated(), 0)).reset_index(
            drop=True
        )

    def truths(self, rows: int = _MANY) -> np.ndarray:
        """The effect; or with segments, that in each."""
        if self.real:
            return np.zeros(1)
        frame = self.make(np.random.default_rng(0), rows)
        if "per" in self.options:
            return np.diff([frame[f"y{arm}"].sum() / frame[f"visits{arm}"].sum() for arm in (0, 1)])
        return (
            (frame["y1"] - frame["y0"])
            .groupby(frame.get("segment", frame["arm"] * 0))
            .mean()
            .to_numpy()
        )


def tidy(
    rng: np.random.Generator,
    rows: int,
    shape: str = "lognormal",
    odds: float = -0.8,
    effect: float = 1.0,
    cluster_size: int = 1,
    treated: float = 0.5,
) -> pd.DataFrame:
    """A normal covariate x and a binary one, z."""
    x, z = rng.standard_normal(rows), rng.integers(2, size=rows)
    unit, units = np.arange(rows) // cluster_size, rows // cluster_size
    shared = rng.normal(0, 0.4 * (cluster_size > 1), units)[unit]
    chance, noise, gamma = (
        rng.random(rows),
        rng.standard_normal(rows),
        rng.gamma(0.7, 1 / 0.7, rows),
    )
    frame = pd.DataFrame({"x": x, "z": z, "cluster": unit})
    for arm in (0, 1):
        level = 3 + 0.5 * x + 0.3 * z + shared + 0.1 * effect * arm
        share = expit(odds + 0.6 * x + shared + 0.15 * effect * arm)
        amount = np.exp(level + noise * (0.8 + 0.3 * arm * (shape == "wider under treatment")))
        if shape == "gamma":
            amount = np.exp(level) * gamma
        elif shape == "price points":
            amount = np.array([0.99, 9.99, 49.99, 99.99])[np.digitize(amount, [10, 35, 90])]
        joining = (shape == "small buyers join") * arm * (chance > 0.85) * np.exp(0.3 * noise)
        frame[f"y{arm}"] = np.where(chance < share, amount, joining)
    return frame.assign(arm=1 * rng.permutation(np.arange(units) < treated * units)[unit])


def shop(
    rng: np.random.Generator, rows: int, lift: float = 0.1, treated: float = 0.5
) -> pd.DataFrame:
    """Revenue, and the same metric before the experiment. Most of both are zero."""
    taste = rng.standard_normal(rows)

    def period() -> np.ndarray:
        buys = rng.random(rows) < expit(-1.5 + 1.2 * taste)
        return buys * np.exp(3 + taste + 0.7 * rng.standard_normal(rows))

    before, now = period(), period()
    return pd.DataFrame(
        {
            "before": before,
            "y0": now,
            "y1": now * (1 + lift),
            "arm": 1 * (rng.random(rows) < treated),
        }
    )


def steady(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Revenue that is nearly its very skewed earlier value. 10% get a lift of 30%."""
    before = (rng.random(rows) < 0.3) * rng.lognormal(3, 1.5, rows)
    now, arm = before * rng.gamma(20, 0.05, rows), 1 * (rng.random(rows) < 0.1)
    return pd.DataFrame({"before": before, "y0": now, "y1": 1.3 * now, "arm": arm})


def outlier(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    frame = tidy(rng, rows)
    return frame.assign(x=frame["x"].mask(frame.index == 0, 9999))


def cluttered(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Covariates that say nothing: 20 skewed numbers, and a category with many rare levels."""
    frame = tidy(rng, rows)
    if rows > 100_000:
        return frame
    numbers = {f"noise{k}": rng.lognormal(0, 1.5, rows) for k in range(20)}
    return frame.assign(**numbers, town=[f"t{k}" for k in rng.zipf(1.5, rows) % 300])


def gapped(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """New users have no earlier value, and the treatment does more for them."""
    frame, new = shop(rng, rows), rng.random(rows) < 0.4
    return frame.assign(before=frame["before"].mask(new), y1=frame["y1"] * (1 + 0.4 * new))


def ramp(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """14 days with no effect: 10% treated in the first 5, then 50%. Weekends are busier."""
    day = rng.integers(1, 15, rows)
    weekend = np.isin(day, (6, 7, 13, 14))
    y = (rng.random(rows) < 0.2 + 0.15 * weekend) * rng.lognormal(3 + 0.4 * weekend, 0.8)
    arm = 1 * (rng.random(rows) < np.where(day <= 5, 0.1, 0.5))
    return pd.DataFrame({"day": day, "y0": y, "y1": y, "arm": arm})


def spreads(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Three strata, each with its own allocation, level, spread and lift."""
    stratum = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    buyers, level, sd, lift, treated = np.array(
        [[0.1, 2, 0.5, 0, 0.7], [0.3, 3, 0.8, 0.1, 0.5], [0.6, 3.5, 1.2, 0.2, 0.2]]
    )[stratum].T
    y = (rng.random(rows) < buyers) * rng.lognormal(level, sd)
    arm = 1 * (rng.random(rows) < treated)
    return pd.DataFrame({"stratum": stratum, "y0": y, "y1": y * (1 + lift), "arm": arm})


def visitors(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """The treatment adds 40% to a user's visits, and 10% to revenue."""
    keenness = rng.lognormal(0, 0.7, rows)
    visits = 1 + rng.poisson(2 * keenness)
    y = rng.gamma(2 * rng.binomial(visits, 0.1), 15 * keenness**0.5)
    frame = pd.DataFrame(
        {"before": rng.poisson(3 * keenness), "y0": y, "y1": 1.1 * y, "visits0": visits}
    )
    return frame.assign(visits1=visits + rng.poisson(0.4 * visits), arm=rng.integers(2, size=rows))


def small_segments(rng: np.random.Generator, rows: int, lift: float = 0.2) -> pd.DataFrame:
    """Eight segments, which in 4,000 rows have ten buyers each, over both arms."""
    segment = np.arange(rows) % 8
    y = (rng.random(rows) < 0.02) * rng.lognormal(3 + 0.1 * segment, 1)
    return pd.DataFrame(
        {"segment": segment, "y0": y, "y1": y * (1 + lift), "arm": rng.integers(2, size=rows)}
    )


@cache
def _real(name: str) -> pd.DataFrame:
    table = real_table(name)
    if name == "hillstrom":
        return table.rename(columns={"spend": "y0"}).drop(columns="segment")
    years = table.pivot(index="zper", columns="year", values="meddol")[[1, 2]].dropna()
    return years.set_axis(["before", "y0"], axis=1).reset_index(drop=True)


def coin_flips(rng: np.random.Generator, rows: int, name: str) -> pd.DataFrame:
    table = _real(name)
    return table.assign(y1=table["y0"], arm=rng.integers(2, size=len(table)))


_XZ = {"covariates": ["x", "z"]}
_BEFORE = {"covariates": ["before"]}
_CUSTOMERS = ["history", "recency", "mens", "womens", "newbie", "zip_code", "channel"]
SCENARIOS = {shape: Scenario(partial(tidy, shape=shape), options=_XZ) for shape in SHAPES} | {
    "200 rows": Scenario(tidy, 200, _XZ),
    "200 rows, gamma": Scenario(partial(tidy, shape="gamma"), 200, _XZ),
    "2% non-zero": Scenario(partial(tidy, odds=-4.3), options=_XZ),
    "40 clusters": Scenario(partial(tidy, cluster_size=100), 4000, _XZ | {"cluster": "cluster"}),
    "12 clusters": Scenario(partial(tidy, cluster_size=100), 1200, _XZ | {"cluster": "cluster"}),
    "no effect": Scenario(partial(tidy, effect=0), options=_XZ),
    "skewed earlier value": Scenario(shop, options=_BEFORE),
    "skewed earlier value, 500 rows": Scenario(shop, 500, _BEFORE),
    "skewed earlier value, 10% treated": Scenario(partial(shop, treated=0.1), 20_000, _BEFORE),
    "nearly its earlier value, 10% treated": Scenario(steady, options=_BEFORE),
    "10% treated, a large effect": Scenario(partial(tidy, effect=8, treated=0.1), options=_XZ),
    "an outlier in a covariate": Scenario(outlier, options=_XZ),
    "21 useless covariates": Scenario(
        cluttered, 1000, {"covariates": ["town", *(f"noise{k}" for k in range(20))]}
    ),
    "missing covariates": Scenario(gapped, options=_BEFORE),
    "a ramp, unannounced": Scenario(ramp, 14_000, {"covariates": ["day"]}, one_allocation=False),
    "strata with different spreads": Scenario(
        spreads, options={"strata": "stratum"}, one_allocation=False
    ),
    "events by user": Scenario(visitors, options=_BEFORE | {"unit": "user"}),
    "a ratio metric": Scenario(visitors, options=_BEFORE | {"unit": "user", "per": "visits"}),
    "segments with ten buyers": Scenario(small_segments, options={"by": "segment"}),
    "segments with ten buyers, doubled": Scenario(
        partial(small_segments, lift=1), options={"by": "segment"}
    ),
    "randhie": Scenario(partial(coin_flips, name="randhie"), options=_BEFORE, real=True),
    "hillstrom": Scenario(
        partial(coin_flips, name="hillstrom"), options={"covariates": _CUSTOMERS}, real=True
    ),
}
