"""Simulates the bundled tables `split_plot` and `sites`, and writes them to the current folder."""

import numpy as np
import pandas as pd


def layout(**levels) -> pd.DataFrame:
    return pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)


def noise(rng, plots: pd.DataFrame, columns: list[str], sd: float) -> np.ndarray:
    """A lognormal multiplier that plots share if they agree in these columns."""
    codes = plots.groupby(columns).ngroup().to_numpy()
    return rng.lognormal(0, sd, codes.max() + 1)[codes]


def weigh(rng, seedlings) -> np.ndarray:
    """A Poisson number of plants of about 3 g each, to the nearest 0.1 g."""
    return rng.gamma(1.5 * rng.poisson(seedlings), 2).round(1)


def split_plot(rng) -> pd.DataFrame:
    """Tillage on whole plots. The pre-emergence herbicide does much less without it."""
    surviving = {"untreated": 1, "pre": 0.08, "post": 0.2, "both": 0.02}
    density = {"plough": 20, "disc": 30, "no-till": 45}
    plots = layout(block=range(1, 5), tillage=density, herbicide=surviving)
    seedlings = plots["tillage"].map(density) * plots["herbicide"].map(surviving)
    seedlings *= np.where((plots["tillage"] == "no-till") & (plots["herbicide"] == "pre"), 7, 1)
    seedlings *= noise(rng, plots, ["block"], 0.3) * noise(rng, plots, ["block", "tillage"], 0.3)
    return plots.assign(weeds=weigh(rng, seedlings))


def sites(rng) -> pd.DataFrame:
    """Cover crops on three farms in two years, whose effects vary from one site to the next."""
    surviving = {"fallow": 1, "clover": 0.6, "radish": 0.3, "rye": 0.08, "mixture": 0.05}
    plots = layout(farm=["Hill", "Marsh", "Vale"], year=[1, 2], block=range(1, 5), crop=surviving)
    site = ["farm", "year"]
    seedlings = 15 * plots["crop"].map(surviving) * noise(rng, plots, site, 0.6)
    seedlings *= noise(rng, plots, [*site, "block"], 0.3) * noise(rng, plots, [*site, "crop"], 0.5)
    return plots.assign(weeds=weigh(rng, seedlings))


if __name__ == "__main__":
    for simulate in (split_plot, sites):
        simulate(np.random.default_rng(1)).to_csv(f"{simulate.__name__}.csv", index=False)
