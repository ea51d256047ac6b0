"""Each analysis, through the library and the command: `python -m benchmarks.analyses`.

The inputs are simulated, one small and one large. Words after it pick analyses by name.
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import twopart as tp
from benchmarks import fields
from benchmarks.width import command

_FUNCTIONS = {"trial": "analyse_trial", "index": "survey_index"}


def plots(*sizes: int) -> pd.DataFrame:
    """For so many sites, blocks at each, treatments and dates."""
    rng, names = np.random.default_rng(3), ["site", "block", "treatment", "date"]
    data = pd.MultiIndex.from_product(map(range, sizes), names=names).to_frame(index=False)
    level = sum(
        rng.normal(0, 0.6, size)[data[name]] for name, size in zip(names, sizes, strict=True)
    )
    place = rng.permuted(np.tile(np.arange(sizes[2]), (sizes[0] * sizes[1], 1)), axis=1)
    data["column"] = place.ravel().repeat(sizes[3])
    data["a"], data["b"] = np.divmod(data["treatment"], 4)
    plants = rng.poisson(np.exp(level + np.sin(data["column"] / 4) / 2))
    return data.assign(row=data["block"], y=rng.gamma(2 * plants, 5).round(1))


def visits(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(3)
    user = rng.integers(rows // 3, size=rows)
    before = rng.lognormal(size=rows // 3)[user]
    y = (rng.random(rows) < 0.1) * before**0.5 * rng.lognormal(2, 1, rows)
    columns = {
        "arm": user % 2,
        "before": before,
        "country": np.char.add("c", (user % 13).astype(str)),
    }
    return pd.DataFrame(
        {"user": user, "y": y.round(2), "pages": rng.integers(1, 6, rows)} | columns
    )


class Analysis(NamedTuple):
    command: str
    options: dict[str, Any]
    data: Callable[..., pd.DataFrame]
    sizes: list[tuple[int, ...]]


_TRIAL = {"outcome": "y", "treatment": "treatment", "block": "block"}
_TEST = {"outcome": "y", "treatment": "arm", "covariates": ["before"]}
_EVENTS = {"unit": "user", "per": "pages", "by": "country", "cap": 0.999}
_SPLIT = {"treatment": ["a", "b"], "whole_plot": "a"}
ANALYSES = {
    "trial in blocks": Analysis("trial", _TRIAL, plots, [(1, 4, 8, 1), (1, 6, 150, 1)]),
    "split plot": Analysis("trial", _TRIAL | _SPLIT, plots, [(1, 4, 12, 1), (1, 8, 60, 1)]),
    "sites": Analysis("trial", _TRIAL | {"site": "site"}, plots, [(4, 3, 6, 1), (12, 3, 60, 1)]),
    "dates": Analysis("trial", _TRIAL | {"time": "date"}, plots, [(1, 4, 6, 4), (1, 6, 30, 10)]),
    "rows and columns": Analysis(
        "trial", _TRIAL | {"row": "row", "column": "column"}, plots, [(1, 5, 10, 1), (1, 10, 60, 1)]
    ),
    "experiment": Analysis("experiment", _TEST, visits, [(3000,), (1_000_000,)]),
    "events, ratio, segments": Analysis(
        "experiment", _TEST | _EVENTS, visits, [(3000,), (1_000_000,)]
    ),
    "power": Analysis(
        "power", {"outcome": "y", "lift": 0.1, "solve": "size"}, visits, [(3000,), (1_000_000,)]
    ),
    "index": Analysis(
        "index",
        {"outcome": "y", "time": "year"},
        lambda rows, years: fields.simulated(rows, years, 40, 3)[0],
        [(400, 3), (4000, 8)],
    ),
}


def seconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def row(analysis: Analysis, data: pd.DataFrame, folder: Path) -> list[float]:
    """The library's printed answer; the command; and the command with its report."""
    data.to_csv(file := folder / "data.csv", index=False)
    options = analysis.options | {"seed": 1}
    if analysis.command == "index":
        options["grid"] = folder / "grid.csv"
        data[["X", "Y"]].drop_duplicates().to_csv(options["grid"], index=False)
    words = [analysis.command, file]
    for name, value in options.items():
        words += [f"--{name.replace('_', '-')}", *np.atleast_1d(value)]
    function = getattr(tp, _FUNCTIONS.get(analysis.command, analysis.command))
    return [
        seconds(lambda: str(function(data, **options))),
        seconds(command, *words),
        seconds(command, *words, "--report", folder / "report.html"),
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore", tp.TwopartWarning)
    str(tp.analyse_trial(plots(1, 3, 3, 1), **_TRIAL))  # imports and loads nearly everything
    print("| Analysis | Rows | Library | Command | With a report |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for title, own in ANALYSES.items():
            chosen = not sys.argv[1:] or any(word in title for word in sys.argv[1:])
            for table in (own.data(*size) for size in own.sizes if chosen):
                cells = (f"{each:.1f}" for each in row(own, table, Path(scratch)))
                print(f"| {title} | {len(table):,} | {' | '.join(cells)} |", flush=True)
