"""Simulates the bundled tables `survey` and `survey_grid`, and writes them to the current folder.

The catch is a Poisson number of schools from an exact Matérn field, which is not the fitted model.
"""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import k1

STOCK = {2019: 1.0, 2020: 1.1, 2021: 0.8, 2023: 0.5, 2024: 0.6}  # relative to the first year's
SIDE, SCHOOL = 3, 20  # km, and kg/km²


def shelf() -> pd.DataFrame:
    """A coast in the east, and water that deepens westward around a bank."""
    x, y = (each.ravel() for each in np.meshgrid(np.arange(0, 90, SIDE), np.arange(0, 120, SIDE)))
    offshore = 75 + 12 * np.sin(y / 20) - x
    bank = np.exp(-(np.hypot(x - 30, y - 70) ** 2) / 400)
    cells = pd.DataFrame({"X": x, "Y": y, "depth": 30 * np.exp(offshore / 28 - 1.2 * bank)})
    cells["region"] = np.where(y < 60, "south", "north")
    return cells[(offshore > 0) & (cells["depth"] < 450)].round(0).reset_index(drop=True)


def field(rng, cells: pd.DataFrame, sd: float, reach: float) -> np.ndarray:
    scaled = np.maximum(8**0.5 * cdist(cells[["X", "Y"]], cells[["X", "Y"]]) / reach, 1e-9)
    return sd * np.linalg.cholesky(scaled * k1(scaled)) @ rng.normal(size=len(cells))


def survey(rng, cells: pd.DataFrame) -> tuple[pd.DataFrame, list[float]]:
    """The tows, and the true totals. The last two years' tows crowd into the north."""
    lasting = field(rng, cells, 0.8, 50) - 1.5 * np.log(cells["depth"] / 120) ** 2
    tows, totals = [], []
    for year, stock in STOCK.items():
        schools = 2.5 * stock * np.exp(lasting + field(rng, cells, 0.4, 35))
        totals.append(SIDE**2 * SCHOOL * schools.sum())
        effort = np.where((cells["region"] == "north") & (year > 2022), 4, 1)
        towed = cells.sample(150, weights=effort, replace=True, random_state=rng)
        density = rng.gamma(0.7 * rng.poisson(schools[towed.index]), SCHOOL / 0.7)
        tows.append(towed[["X", "Y", "depth"]].assign(year=year, density=density.round(1)))
    return pd.concat(tows)[["year", "X", "Y", "depth", "density"]], totals


if __name__ == "__main__":
    grid = shelf()
    table, truth = survey(np.random.default_rng(1), grid)
    grid.to_csv("survey_grid.csv", index=False)
    table.to_csv("survey.csv", index=False)
    print("True totals in tonnes:", *(f"{each / 1000:.0f}" for each in truth))
