"""Every feature's time on small and large simulated inputs: `python -m benchmarks.width`."""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import twopart as tp
from benchmarks.workloads import simulated


def case(family: str, rows: int, columns: int, levels: int = 5, groups: int = 0) -> tuple:
    rng, data = np.random.default_rng(7), simulated(family, rows, columns, seed=7)
    terms = [*data.columns[:-1], "f", *["(1 | g)"] * bool(groups)]
    data["f"], data["g"] = (
        np.char.add("f", (np.arange(rows) % levels).astype(str)),
        rng.integers(groups or 1, size=rows),
    )
    if groups:
        data["y"] *= np.exp(rng.normal(0, 0.5, groups))[data["g"]]
    return tp.Model(f"y ~ {' + '.join(terms)}", family=family), data


def other_case(family: str, rows: int, limit: float = 0, **given: float) -> tuple:
    """For a family with no peer workload. Values under `limit` are censored."""
    rng = np.random.default_rng(7)
    data = pd.DataFrame({f"x{k}": rng.normal(size=rows) for k in range(4)})
    data["f"], data["n"] = (
        np.char.add("f", (np.arange(rows) % 5).astype(str)),
        rng.integers(5, 60, rows),
    )
    options = {"trials": "n"} if "binomial" in family else {}
    model = tp.Model("y ~ x0 + x1 + x2 + x3 + f", family=family, **options)
    slopes = dict.fromkeys(["level", *model.family.named("gate")], np.linspace(-0.5, 0.4, 9))
    data = model.simulate(data, slopes | given, seed=7)
    if limit:
        data["y"] = data["y"].astype(object).mask(data["y"] < limit, f"<{limit}")
    return model, data


def term_case(terms: str, rows: int, **options: str) -> tuple:
    """Skewed amounts with a curve, a trend in time, patches in space and clusters."""
    rng = np.random.default_rng(7)
    data = pd.DataFrame(rng.uniform(-2, 2, (rows, 3)), columns=["x0", "X", "Y"])
    data["f"] = np.char.add("f", (np.arange(rows) % 5).astype(str))
    data["t"], data["g"] = rng.integers(12, size=rows), rng.integers(rows // 10, size=rows)
    data["w"] = rng.uniform(0.5, 2, rows)
    height = np.sin(2 * data["x0"]) + np.cos(data["X"] * data["Y"]) / 2 + np.sin(data["t"]) / 3
    data["y"] = (rng.logistic(height) > 0) * rng.lognormal(height)
    return tp.Model(f"y ~ f + {terms}", **options), data


CASES = {
    "500 rows": lambda: case("hurdle_gamma", 500, 3),
    "50,000 gamma": lambda: case("hurdle_gamma", 50_000, 6),
    "10,000 beta": lambda: case("zero_one_inflated_beta", 10_000, 4),
    "10,000 counts": lambda: case("zero_inflated_negbinomial", 10_000, 4),
    "200 columns": lambda: case("hurdle_lognormal", 10_000, 200),
    "500 levels": lambda: case("hurdle_gamma", 20_000, 2, levels=500),
    "20,000 groups": lambda: case("hurdle_lognormal", 80_000, 2, groups=20_000),
    "500 Tweedie": lambda: other_case("tweedie", 500, phi=1.5, power=1.5),
    "10,000 Tweedie": lambda: other_case("tweedie", 10_000, phi=1.5, power=1.5),
    "10,000 ordered": lambda: other_case(
        "ordered_beta", 10_000, precision=6, cut_zero=-2, cut_one=2
    ),
    "10,000 totals": lambda: other_case("betabinomial", 10_000, precision=4),
    "10,000 censored": lambda: other_case("hurdle_gamma", 10_000, 0.2, shape=1.5),
    "50,000 survey": lambda: term_case("x0", 50_000, survey_weights="w", cluster="g"),
    "50,000 exposure": lambda: term_case("x0", 50_000, exposure="w"),
    "500 smooth": lambda: term_case("s(x0)", 500),
    "20,000 smooths": lambda: term_case("s(x0) + s(X, Y)", 20_000),
    "20,000 series": lambda: term_case("x0 + ar1(t, by=f)", 20_000),
    "500 field": lambda: term_case("x0 + field(X, Y)", 500),
    "10,000 field": lambda: term_case("x0 + field(X, Y)", 10_000),
}


def command(*arguments: object) -> None:
    subprocess.run(
        [sys.executable, "-m", "twopart", *map(str, arguments)], check=True, capture_output=True
    )


def features(model: tp.Model, data: pd.DataFrame, folder: Path) -> dict[str, float]:
    times, kept = {}, {}

    def timed(name: str, action: Callable[[], object]) -> None:
        start = time.perf_counter()
        kept[name] = action()
        times[name] = time.perf_counter() - start

    data.to_csv(folder / "data.csv", index=False)
    timed("read CSV", lambda: tp.read_table(folder / "data.csv"))
    timed("fit", lambda: model.fit(data, seed=1))
    fit = kept["fit"]
    assert fit.diagnostics.ok, fit.diagnostics
    timed("summary", fit.summary)
    timed("average", fit.average)
    for name, quantity in {
        "mean": "mean",
        "90%": tp.quantile(0.9),
        "exceeds": tp.exceeds(0.5),
    }.items():
        timed(f"predict {name}, 1,000 rows", lambda q=quantity: fit.predict(data[:1000], q).table)
    timed("effect of a number", lambda: fit.effect("x0").table)
    timed("effect of a category", lambda: fit.effect("f").table)
    timed("all predictions", lambda: fit.predict().table)
    timed("median at each level", lambda: fit.marginal("f", "median", data=data[:1000]).table)
    if "g" in model.formulas.grouping_columns:
        timed("population median", lambda: fit.predict(data[:1000], "median", "population").table)
    if fit.layout.fields:
        timed("total", lambda: fit.total(data).table)
    timed("check", fit.check)
    timed("loo", lambda: fit.loo(refit=False))
    timed("report", lambda: fit.report(folder / "report.html"))
    timed("save", lambda: fit.save(folder / "fit.twopart"))
    timed("load", lambda: tp.load(folder / "fit.twopart"))
    if times["fit"] < 3:
        timed("5-fold cross-validation", lambda: tp.cross_validate(model, data, folds=5, seed=1))
        options = ["--family", model.family.name]
        options += ["--trials", model.outcome.trials] if model.outcome.trials else []
        options += ["--exposure", "w"] if model.outcome.exposure else []
        options += ["--survey-weights", "w", "--cluster", "g"] if model.survey else []
        timed("fit command", lambda: command("fit", folder / "data.csv", model.formula, *options))
    data[:1000].to_csv(folder / "new.csv", index=False)
    timed("predict command", lambda: command("predict", folder / "fit.twopart", folder / "new.csv"))
    return times


if __name__ == "__main__":
    warnings.simplefilter("ignore", tp.TwopartWarning)
    table = {}
    with tempfile.TemporaryDirectory() as scratch:
        features(*case("hurdle_gamma", 100, 1), Path(scratch))  # imports and loads everything
        for name, make in CASES.items():
            if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
                table[name] = features(*make(), Path(scratch))
                print(name, {k: round(v, 2) for k, v in table[name].items()}, file=sys.stderr)
    print(pd.DataFrame(table).round(2).to_string())
