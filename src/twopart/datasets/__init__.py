"""Small example tables: seven simulated ones and one real experiment."""

from pathlib import Path

import pandas as pd

from twopart.errors import DataError, choices
from twopart.tables import read_table

_DESCRIPTIONS = {
    "trial": (
        "A simulated weed trial: 40 plots, with 10 treatments in 8 incomplete blocks within "
        "4 replicates. The outcome, biomass, is zero in 19 plots."
    ),
    "split_plot": (
        "A simulated split plot: 3 kinds of tillage on whole plots and 4 herbicide programmes "
        "within them, in 4 blocks. The outcome, weeds, is in grams."
    ),
    "sites": (
        "A simulated series of trials: 5 cover crops in 4 blocks, on 3 farms in 2 years. The "
        "outcome, weeds, is in grams."
    ),
    "survey": (
        "A simulated trawl survey: 150 tows in each of 5 years, at X and Y in km. The outcome, "
        "density, is in kg/km². The true totals over survey_grid are 184, 221, 145, 109 and 84 "
        "tonnes."
    ),
    "survey_grid": "The simulated survey's area, in cells of 3 × 3 km, with their depth in metres.",
    "watch_time": (
        "A simulated A/B test on videos, with the covariates genre, length and popular_channel. "
        "The outcome, watch_time, is in hours, and the true effect of treatment on its mean "
        "is 68.1."
    ),
    "cover_demo": (
        "Simulated cover: a proportion y, with exact zeros and ones, along a gradient x."
    ),
    "nsw": (
        "The National Supported Work job-training experiment: 445 men, 185 of them trained "
        "(treat = 1). The outcome, re78, is earnings in 1978. Real data, from LaLonde (1986), "
        "in the sample of Dehejia and Wahba (1999)."
    ),
}
NAMES = tuple(_DESCRIPTIONS)


def path(name: str) -> Path:
    """The CSV file of a bundled table."""
    return Path(__file__).with_name(f"{_known(name)}.csv")


def load(name: str) -> pd.DataFrame:
    """A bundled table, with its rows counted from 0."""
    return read_table(path(name)).reset_index(drop=True)


def describe(name: str) -> str:
    """What a bundled table holds, and whether it is simulated or real."""
    return _DESCRIPTIONS[_known(name)]


def _known(name: str) -> str:
    if name not in NAMES:
        raise DataError(f"There is no bundled table {name!r}. {choices(name, NAMES)}")
    return name
