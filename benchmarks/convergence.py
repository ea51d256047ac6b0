"""How many default fits of newly simulated trials converge: `python -m benchmarks.convergence`."""

import sys
import time
import warnings
from itertools import product

import pandas as pd

import twopart as tp
from twopart.analyses.presets import PAPER_TRUTHS

COLUMNS = {"outcome": "biomass", "treatment": "treatment", "block": "block"}


def study(priors: str | None, trials: int) -> pd.DataFrame:
    """Each trial comes from one of the paper's four truths in turn, and gets all eight models."""
    design, rows = tp.datasets.load("trial"), []
    for trial in range(trials):
        truth = tp.trial_model(trial % 4, **COLUMNS, family="hurdle_lognormal")
        data = truth.simulate(design, PAPER_TRUTHS[trial % 4], seed=trial)
        for k, body in product(range(4), ("lognormal", "gamma")):
            model = tp.trial_model(k, **COLUMNS, family=f"hurdle_{body}", priors=priors)
            start = time.perf_counter()
            checked = model.fit(data, seed=trial).diagnostics
            seconds = time.perf_counter() - start
            clean = not checked.divergences and checked.max_rhat < 1.01 and checked.min_ess > 400
            figures = checked.divergences, checked.min_ess, checked.max_rhat
            rows.append((trial, k, body, clean, seconds, *figures))
    names = ["trial", "model", "body", "clean", "seconds", "divergences", "ess", "rhat"]
    return pd.DataFrame(rows, columns=names)


if __name__ == "__main__":
    warnings.simplefilter("ignore", tp.TwopartWarning)
    for priors in (None, "paper"):
        table = study(priors, int(sys.argv[1]) if sys.argv[1:] else 25)
        print(
            f"{priors or 'default'} priors: {table['clean'].sum()} of {len(table)} fits are clean"
        )
        print(table.groupby("model")[["seconds", "ess"]].agg(["median", "min", "max"]).round(3))
        if not table["clean"].all():
            print(table[~table["clean"]].to_string(index=False))
