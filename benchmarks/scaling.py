"""How a fit's time grows, and what questions cost beside it: `python -m benchmarks.scaling`.

The data are simulated. Each time is the median of three, taken in turns with its yardstick's.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import twopart as tp
from benchmarks.analyses import seconds
from benchmarks.workloads import simulated, simulated_in_groups

Action = Callable[[], object]


def in_turns(*actions: Action) -> np.ndarray:
    return np.median([list(map(seconds, actions)) for _ in range(3)], axis=0)


def fitted(data: pd.DataFrame, family: str = "hurdle_gamma") -> tp.Fit:
    terms = [name if name != "g" else "(1 | g)" for name in data if name != "y"]
    fit = tp.Model(f"y ~ {' + '.join(terms)}", family=family).fit(data, seed=1)
    assert fit.diagnostics.ok, fit.diagnostics
    return fit


def show(title: str, yardstick: float, own: float, aim: float) -> None:
    cells = f"{yardstick:.2f} | {own:.2f} | {own / yardstick:.1f}× | {aim}×"
    print(f"| {title} | {cells} |", flush=True)


def cliffs() -> None:
    for family in ("hurdle_gamma", "hurdle_lognormal"):
        tables = [simulated(family, 10_000, columns) for columns in (150, 300)]
        times = in_turns(*(partial(fitted, each, family) for each in tables))
        show(f"300 columns against 150, {family}", *times, 8)
    tables = [simulated_in_groups(10 * groups, 9, groups) for groups in (2_000, 20_000)]
    show("20,000 groups against 2,000", *in_turns(*(partial(fitted, t) for t in tables)), 14)


def questions(family: str) -> None:
    data = simulated(family, 200_000, 9)
    fit = fitted(data, family)
    fitting, effect, predictions = in_turns(
        lambda: fitted(data, family), lambda: fit.effect("x0").table, lambda: fit.predict().table
    )
    show(f"An effect, {family}", fitting, effect, 2)
    show(f"All predictions, {family}", fitting, predictions, 2.5)


if __name__ == "__main__":
    warnings.simplefilter("ignore", tp.TwopartWarning)
    fitted(simulated("hurdle_gamma", 1000, 2)).effect("x0")  # loads the compiled code
    print("| Job | Yardstick (s) | Job (s) | Ratio | Aim |\n|---|--:|--:|--:|--:|")
    if "questions" not in sys.argv:
        cliffs()
    if "cliffs" not in sys.argv:
        for name in ("hurdle_gamma", "hurdle_lognormal", "hurdle_negbinomial"):
            questions(name)
