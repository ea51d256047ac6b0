"""Whether default fits get the tails right: `python -m benchmarks.tails [data sets]`.

Zero-inflated counts have long, curved tails, where the gate and the body trade zeros. Each
simulated data set is fitted by default, by NUTS alone, and by a long run of NUTS as the yardstick.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import twopart as tp

LONG_DRAWS = 25_000
MISPLACED = 0.02  # of the posterior's mass, at a 2.5% or a 97.5% point


def simulated(seed: int) -> tuple[tp.Model, pd.DataFrame]:
    """From gates that barely show to plain ones, with 100 to 5,000 rows."""
    rng = np.random.default_rng([7, seed])
    rows, columns = rng.choice([100, 300, 900, 2000, 4000]), rng.choice([1, 1, 2, 4])
    x = np.round(2 * rng.standard_normal((rows, columns))) / 2
    family = rng.choice(["zero_inflated_poisson", "zero_inflated_negbinomial"])
    parts = {
        "level": np.exp(rng.uniform(-1.5, 1.5) + x @ rng.normal(0, 0.4, columns)),
        "zero": expit(rng.uniform(-3.5, 0) + x @ rng.normal(0, 0.5, columns)),
    }
    if "negbinomial" in family:
        parts["dispersion"] = rng.choice([0.7, 2, 6])
    data = pd.DataFrame(x).add_prefix("x")
    model = tp.Model(f"y ~ {' + '.join(data)}", family=str(family))
    return model, data.assign(y=tp.distribution(family, **parts).rvs(random_state=rng))


def misplacement(fit: tp.Fit, yardstick: tp.Fit) -> float:
    """The largest gap between a tail's nominal mass and what the long run finds there."""
    gaps = []
    for name in fit.parameters:
        lower, upper = np.quantile(fit.draws(name), [0.025, 0.975])
        exact = yardstick.draws(name)
        gaps += [np.mean(exact < lower) - 0.025, np.mean(exact > upper) - 0.025]
    return float(np.abs(gaps).max())


def study(count: int) -> pd.DataFrame:
    rows = []
    for seed in range(count):
        model, data = simulated(seed)
        yardstick = model.fit(
            data, seed=10**6 + seed, draws=LONG_DRAWS, sampler="nuts", robust=False
        )
        default, nuts = (
            model.fit(data, seed=seed, sampler=each, robust=False) for each in ("auto", "nuts")
        )
        gaps = misplacement(default, yardstick), misplacement(nuts, yardstick)
        rows.append((default.record.methods == ("independence",), *gaps))
    return pd.DataFrame(rows, columns=["independence", "default", "NUTS"])


if __name__ == "__main__":
    warnings.simplefilter("ignore", tp.TwopartWarning)
    table = study(int(sys.argv[1]) if sys.argv[1:] else 600)
    for name, some in {"all": table, "by independence": table[table["independence"]]}.items():
        gaps = some[["default", "NUTS"]]
        print(f"{len(some)} data sets, {name}")
        summary = {"misplaced": (gaps > MISPLACED).sum(), "mean gap": gaps.mean()}
        print(pd.DataFrame(summary | {"largest gap": gaps.max()}).round(4))
