"""A simulated survey: 12 strata of 6 clusters, which are numbered anew in each stratum."""

import numpy as np
import pandas as pd
from scipy.special import expit


def simulated_survey():
    rng, cluster = np.random.default_rng(7), np.arange(2880) // 40
    stratum, shared = cluster // 6, rng.normal(0, 0.35, 72)[cluster]
    x, urban = rng.normal(rng.normal(0, 0.6, 72)[cluster]), rng.integers(2, size=72)[cluster]
    level = 4 + 0.5 * x + 0.3 * urban + shared + 0.05 * stratum
    y = (rng.random(2880) < expit(0.5 + 0.5 * x + 1.5 * shared)) * rng.lognormal(level, 0.7)
    weight = rng.uniform(0.5, 1.5, 2880) * (40 + 10 * stratum) * (1.5 - urban)
    columns = {"y": y, "x": x, "urban": urban, "stratum": stratum, "psu": cluster % 6, "w": weight}
    return pd.DataFrame(columns)


if __name__ == "__main__":
    print(simulated_survey().to_csv(index=False), end="")
