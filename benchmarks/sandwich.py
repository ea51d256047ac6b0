"""Default intervals beside sandwich ones: `python -m benchmarks.sandwich [real] [true] …`.

`real` resamples surveys, and needs TWOPART_SHARED. `true` shows what widening costs on data from
the model itself, and `groups` what it gives with group effects and a wrong body.
`cost` is its time.
"""

import os
import sys
from functools import partial
from timeit import timeit

import numpy as np
import pandas as pd
from scipy.special import expit

import twopart as tp
from benchmarks.repeats import every_run, real_table
from benchmarks.workloads import regression

RUNS = int(os.environ.get("RUNS", 500))
# Name: the outcome, a number, a flag, other columns, the unit that is resampled, and how many.
SURVEYS = {
    "meps": ("exp_tot", "age", "female", [], None, 4000),
    "meps, more columns": (
        "exp_tot",
        "age",
        "female",
        ["lninc", "anylim", "ins_unins"],
        None,
        4000,
    ),
    "randhie": ("meddol", "xage", "female", ["logc"], "zper", 2000),
}


def _newton(x: np.ndarray, y: np.ndarray, gate: bool) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients, and each row's influence on them."""
    slopes = np.zeros(x.shape[1])
    slopes[0] = 0 if gate else np.log(y.mean())
    for _ in range(25):
        mean = expit(x @ slopes) if gate else np.exp(x @ slopes)
        scores, curvature = (
            (y - mean, mean * (1 - mean)) if gate else (y / mean - 1, np.ones(len(y)))
        )
        influence = (x * scores[:, None]) @ np.linalg.inv((x.T * curvature) @ x)
        step = influence.sum(axis=0)
        slopes += step / max(np.abs(x @ step).max(), 1)
    return slopes, influence


def likelihood_fit(data: pd.DataFrame, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The mean, two effects and their four coefficients by maximum likelihood, with errors."""
    outcome, number, flag, others, unit, _ = SURVEYS[name]
    x, y = (
        data.assign(one=1.0)[["one", number, flag, *others]].to_numpy(float),
        data[outcome].to_numpy(),
    )
    width, influence = x.shape[1], np.zeros((len(y), 2 * x.shape[1]))
    level, influence[y > 0, :width] = _newton(x[y > 0], y[y > 0], gate=False)
    zero, influence[:, width:] = _newton(x, 1.0 * (y == 0), gate=True)

    def by_row(both: np.ndarray) -> np.ndarray:
        def mean(moved: np.ndarray) -> np.ndarray:
            return np.exp(moved @ both[:width]) * expit(-moved @ both[width:])

        step, on = np.eye(width)[1] * 1e-4, np.eye(width)[2]
        answers = (
            mean(x),
            (mean(x + step) - mean(x)) / 1e-4,
            mean(x * (1 - on) + on) - mean(x * (1 - on)),
        )
        return np.column_stack([*answers, np.tile(both[[1, 2, width + 1, width + 2]], (len(y), 1))])

    both = np.append(level, zero)
    rows = by_row(both)
    gradient = [
        (by_row(both + 1e-6 * each) - rows).mean(axis=0) / 1e-6 for each in np.eye(2 * width)
    ]
    totals = pd.DataFrame(influence @ np.array(gradient) + (rows - rows.mean(axis=0)) / len(y))
    totals = totals.groupby(data[unit].to_numpy()).sum() if unit else totals
    return rows.mean(axis=0), np.sqrt((totals**2).sum().to_numpy())


def _survey(name: str) -> pd.DataFrame:
    return real_table(name.split(",")[0])


def _ends(fit: tp.Fit, number: str, flag: str) -> np.ndarray:
    """(quantity, 2)"""
    fewer, names = (
        fit.thinned(1000),
        [f"{part}[{each}]" for part in ("level", "zero") for each in (number, flag)],
    )
    tables = [fewer.average().table, fewer.effect(number).table, fewer.effect(flag).table]
    return pd.concat([*tables, fit.summary().loc[names]])[["lower", "upper"]].to_numpy()


def _resampled(name: str, seed: int) -> np.ndarray:
    outcome, number, flag, others, unit, count = SURVEYS[name]
    whole, rng = _survey(name), np.random.default_rng([len(name), seed])
    if unit:
        members = list(whole.groupby(unit).indices.values())
        picked = [members[k] for k in rng.integers(len(members), size=count)]
        data = whole.iloc[np.concatenate(picked)].assign(
            **{unit: np.repeat(range(count), list(map(len, picked)))}
        )
    else:
        data = whole.iloc[rng.integers(len(whole), size=count)]
    fit = tp.Model(f"{outcome} ~ {' + '.join([number, flag, *others])}", cluster=unit).fit(
        data, seed=seed
    )
    middle, error = likelihood_fit(data, name)
    sandwich = middle[:, None] + 1.96 * np.outer(error, [-1, 1])
    return np.array([_ends(fit, number, flag), sandwich, _ends(fit.unwidened(), number, flag)])


def _covered(ends: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(axis=0)


def real() -> None:
    print("| Data | Intervals | Mean | Slope | Flag's effect | Coefficients |")
    print("|---|---|--:|--:|--:|--:|")
    for name in SURVEYS:
        shares = _covered(
            every_run(_resampled, name, list(range(RUNS))), likelihood_fit(_survey(name), name)[0]
        )
        for kind, own in zip(("default", "sandwich", "robust=False"), shares, strict=True):
            cells = [
                *(f"{each:.1%}" for each in own[:3]),
                ", ".join(f"{each:.1%}" for each in own[3:]),
            ]
            print(f"| {name} | {kind} | {' | '.join(cells)} |", flush=True)


# Name: rows, the formula, and the family.
TRUE_MODELS = {
    "100 rows": (100, "y ~ x + z", "hurdle_gamma"),
    "500 rows": (500, "y ~ x + z", "hurdle_gamma"),
    "4,000 rows": (4000, "y ~ x + z + C(few)", "hurdle_gamma"),
    "lognormal": (500, "y ~ x + z + C(few)", "hurdle_lognormal"),
    "counts": (500, "y ~ x + z", "zero_inflated_negbinomial"),
    "Tweedie": (500, "y ~ x + z + C(few)", "tweedie"),
    "40 levels": (1000, "y ~ x + C(many)", "hurdle_gamma"),
    "8 groups": (800, "y ~ x + z + (1 | few)", "hurdle_gamma"),
    "200 groups": (800, "y ~ x + z + (1 | person)", "hurdle_gamma"),
}


def _design(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    at = np.arange(rows)
    frame = pd.DataFrame(
        {"few": at % 8, "many": at % 40, "person": at // 4, "x": rng.normal(size=rows)}
    )
    return frame.assign(z=rng.integers(2, size=rows))


def _growth(name: str, seed: int) -> float:
    (rows, formula, family), rng = TRUE_MODELS[name], np.random.default_rng(seed)
    model, design = tp.Model(formula, family=family), _design(rng, rows)
    fixed = {"shape": 0.8, "sigma": 1.0, "phi": 2.0, "power": 1.5, "level[Intercept]": 1.0}
    names = model.simulate_with_truth(design, seed=seed)[1].parameters
    truth = {
        each: fixed.get(each, 0.5 if each.startswith("sd") else rng.normal(0, 0.3))
        for each in names
    }
    fit = model.fit(model.simulate(design, truth, seed), seed=seed)
    widths = [np.diff(each.summary()[["lower", "upper"]]) for each in (fit, fit.unwidened())]
    return float(np.mean(widths[0] / widths[1]) - 1)


def true() -> None:
    print("| Data from the model | Intervals grow by | Fits that are widened |\n|---|--:|--:|")
    for name in TRUE_MODELS:
        growth = every_run(_growth, name, list(range(RUNS // 5)))
        print(f"| {name} | {growth.mean():.1%} | {np.mean(growth > 1e-3):.0%} |", flush=True)


def _grouped(name: str, seed: int) -> np.ndarray:
    """Amounts that are lognormal, in a gamma model. Each group may have a slope of its own."""
    rng, groups = np.random.default_rng(seed), int(name.split()[0])
    data = _design(rng, 2000).assign(g=np.arange(2000) % groups)
    slopes = 0.3 + rng.normal(0, 0.3 * ("slopes" in name), groups)
    level = rng.normal(0, 0.5, groups)[data["g"]] + slopes[data["g"]] * data["x"]
    data["y"] = (rng.random(2000) < 0.7) * rng.lognormal(level, 1.3)
    fit = tp.Model("y ~ x + z + (1 | g)", zero="1").fit(data, seed=seed)
    tables = (
        each.summary().loc[["level[x]", "level[z]"], ["lower", "upper"]]
        for each in (fit, fit.unwidened())
    )
    return np.array(list(tables))


def groups() -> None:
    print("| Groups | Default | robust=False |\n|---|--:|--:|")
    for name in ("10 groups", "100 groups", "100 groups with slopes"):
        shares = _covered(every_run(_grouped, name, list(range(RUNS // 2))), np.array([0.3, 0.0]))
        print(
            f"| {name} | {' | '.join(', '.join(f'{v:.1%}' for v in own) for own in shares)} |",
            flush=True,
        )


def cost() -> None:
    """The least of several runs, with the adjustment and without."""
    meps, randhie, claims = map(real_table, ("meps", "randhie", "car_claims"))
    spending, rated = (
        "exp_tot ~ age + female",
        "claimcst0 ~ veh_value + C(veh_age) + area + C(agecat)",
    )
    jobs = {
        "MEPS, two columns": (tp.Model(spending), meps),
        "MEPS, five columns": (tp.Model(f"{spending} + lninc + anylim + ins_unins"), meps),
        "MEPS, weights and households": (
            tp.Model(f"{spending} + lninc", survey_weights="wtdper", cluster="duid"),
            meps,
        ),
        "RAND, by person": (tp.Model("meddol ~ logc + xage + female", cluster="zper"), randhie),
        "RAND, group effects": (tp.Model("meddol ~ logc + xage + (1 | zper)"), randhie[:4000]),
        "Car claims, exposure": (tp.Model(rated, exposure="exposure"), claims),
    }
    for rows in (3000, 100_000):
        problem = regression("hurdle_gamma", rows)
        jobs[f"{rows:,} simulated rows × 10"] = problem.model(), problem.frame
    print("| Fit | robust=False | Added |\n|---|--:|--:|")
    for name, (model, data) in jobs.items():
        fits = [partial(model.fit, data, seed=1, robust=each) for each in (False, "auto")]
        own, wide = np.min([[timeit(fit, number=1) for fit in fits] for _ in range(9)], axis=0)
        print(f"| {name} | {own:.3f} s | {wide / own - 1:.0%} |", flush=True)


if __name__ == "__main__":
    for study in (real, true, groups, cost):
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            study()
