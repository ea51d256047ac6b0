"""A whole posterior against glmmTMB's point estimate: `python -m benchmarks.point_estimates`.

It needs R's glmmTMB and TWOPART_SHARED. Words after it pick workloads by name.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import twopart as tp
from benchmarks.repeats import real_table
from benchmarks.workloads import simulated, simulated_in_groups

SEEDS = 1, 2, 3
_IN_R = {
    "hurdle_gamma": "ziGamma('log')",
    "zero_inflated_negbinomial": "nbinom2()",
    "hurdle_negbinomial": "truncated_nbinom2()",
    "tweedie": "tweedie()",
}
_NINE = "y ~ " + " + ".join(f"x{k}" for k in range(9))


class Workload(NamedTuple):
    data: Callable[[], pd.DataFrame]
    formula: str
    family: str = "hurdle_gamma"
    gate: str | None = None  # by default, the level's terms

    @property
    def model(self) -> tp.Model:
        return tp.Model(
            self.formula, family=self.family, **{"zero": self.gate} if self.gate else {}
        )


def _real(name: str, *model: str) -> Workload:
    return Workload(partial(real_table, name), *model)


WORKLOADS = {
    "meps": _real("meps", "exp_tot ~ age + female + lninc + (1|duid)"),
    "randhie": _real("randhie", "meddol ~ logc + xage + female + (1|zper)"),
    "2,000 groups": Workload(partial(simulated_in_groups, 20_000, 9, 2_000), f"{_NINE} + (1|g)"),
    "salamanders": _real(
        "salamanders", "count ~ spp + mined + (1|site)", "zero_inflated_negbinomial", "mined"
    ),
    "nmes1988": _real(
        "nmes1988",
        "visits ~ health + chronic + gender + school + insurance + (1|region)",
        "hurdle_negbinomial",
    ),
    "lodging": _real("lodging", "y ~ gen + (1|env)"),
    "100,000 rows": Workload(partial(simulated, "hurdle_gamma", 100_000, 9), _NINE),
    "fineroot": _real("fineroot", "RLD ~ Stock * Zone + (1|Plant)", "tweedie"),
}


def ours(workload: Workload, data: pd.DataFrame) -> tuple[float, list[tp.Fit]]:
    """The median time of the whole of `fit`, at default settings."""
    workload.model.fit(data, seed=0, draws=100)  # loads the compiled code
    seconds, fits = [], []
    for seed in SEEDS:
        start = time.perf_counter()
        fits.append(workload.model.fit(data, seed=seed))
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), fits


def theirs(workload: Workload, data: pd.DataFrame) -> tuple[float, np.ndarray, np.ndarray]:
    """The time with the better number of threads, the level's coefficients and their errors."""
    gate = "~ 0" if workload.family == "tweedie" else f"~ {workload.gate or '.'}"
    script = Path(__file__).parent / "peers" / "point_estimate.R"
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        data.to_csv(file.name, index=False)
        command = ["Rscript", script, file.name, workload.formula, gate, _IN_R[workload.family]]
        out = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    numbers = np.array(out.splitlines()[-1].replace("NA", "nan").split(), dtype=float)
    return numbers[:2].min(), *numbers[2:].reshape(2, -1)


def compare(names: list[str]) -> None:
    print("| Workload | twopart (s) | glmmTMB (s) | Ratio | Least ESS | Median gap (SEs) |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = []
    for name in names:
        data = WORKLOADS[name].data()
        seconds, fits = ours(WORKLOADS[name], data)
        other_seconds, estimates, errors = theirs(WORKLOADS[name], data)
        medians = [
            np.median(fits[0].draws(n)) for n in fits[0].parameters if n.startswith("level[")
        ]
        gap = np.nanmedian(np.abs(medians - estimates) / errors)
        flag = "" if all(fit.diagnostics.ok for fit in fits) else " FLAGGED"
        ess = min(fit.diagnostics.min_ess for fit in fits)
        ratios.append(other_seconds / seconds)
        cells = f"{seconds:.3f} | {other_seconds:.2f} | {ratios[-1]:.1f}× | {ess:,.0f}{flag}"
        print(f"| {name} | {cells} | {gap:.2f} |", flush=True)
    print(f"\nGeometric mean: {np.exp(np.mean(np.log(ratios))):.1f}× (aim: 4×)")


if __name__ == "__main__":
    warnings.simplefilter("ignore", tp.TwopartWarning)
    compare([n for n in WORKLOADS if not sys.argv[1:] or any(w in n for w in sys.argv[1:])])
