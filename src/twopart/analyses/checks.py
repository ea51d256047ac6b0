"""Prior and posterior predictive checks, each with a plain verdict."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from twopart.analyses.residuals import Residuals, event_test, grouped_event_test, smooth_test
from twopart.errors import ModelError, checked_seed, printable
from twopart.fitting import Problem
from twopart.results import Fit
from twopart.results.averages import as_list
from twopart.results.estimate import flagged
from twopart.results.predictor import map_blocks
from twopart.tables import ordered_levels
from twopart.tables.text import table_text

FALSE_ALARMS = 0.05  # the most often that a true model is flagged, over all its checks
MOST_ROWS = 20_000
_MOST_VARIABLES = 12
_BINS = 5


@dataclass(frozen=True, repr=False)
class Check:
    table: pd.DataFrame  # a row for each check: p_value, ok and a verdict
    statistics: pd.DataFrame  # of the data, beside their posterior and prior predictive intervals
    fit: Fit
    rows: pd.DataFrame  # those checked: all, or a sample of very many
    y: np.ndarray
    replicated: np.ndarray  # (row, draw)
    residuals: np.ndarray  # randomised quantile residuals, as normal scores
    groups: dict[str, tuple[np.ndarray, list[Any]]]

    @property
    def ok(self) -> bool:
        return bool(self.table["ok"].all())

    @property
    def messages(self) -> list[str]:
        return self.table.loc[~self.table["ok"], "verdict"].tolist()

    @property
    def conclusion(self) -> str:
        found = (
            "The checks find nothing that the model misses." if self.ok else " ".join(self.messages)
        )
        return f"{found} A true model is flagged at most {FALSE_ALARMS:.0%} of the time."

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        from twopart.plots import checks

        return checks(self, kind, ax=ax)

    def __repr__(self) -> str:
        tables = table_text(self.table.drop(columns="ok")), table_text(self.statistics)
        return printable("\n\n".join(filter(None, [self.conclusion, *tables, self.fit.warning])))

    def _repr_html_(self) -> str:
        tables = (
            t.to_html(index=False, float_format="{:.3g}".format)
            for t in (self.table, self.statistics)
        )
        return printable(f"<p>{escape(self.conclusion)}</p>" + "".join(tables))


def _groups(fit: Fit, rows: pd.DataFrame, by: list[str]) -> dict[str, tuple[np.ndarray, list[Any]]]:
    groups = {}
    for name in dict.fromkeys([*by, *fit.design.formulas.predictors[:_MOST_VARIABLES]]):
        values = rows[name]
        if (
            name not in fit.design.categories
            and values.dtype.kind in "iuf"
            and values.nunique() > 12
        ):
            values = pd.qcut(values, _BINS, duplicates="drop", precision=2)
        groups[name] = ordered_levels(values)
    return groups


def _worst(p_values: dict[str, float]) -> tuple[float, str]:
    name = min(p_values, key=lambda key: p_values[key])
    return min(1.0, p_values[name] * len(p_values)), name


def _tests(
    fit: Fit, y: np.ndarray, found: Residuals, groups: dict[str, np.ndarray]
) -> Iterator[tuple[str, float, str]]:
    """Each check's name, its p-value, and what to say if it fails."""
    family, zero = fit.family, (y == 0)[:, None]
    coupled = any(matrix.couplings for matrix in fit.matrices.parts.values())
    untie = " The coupling between the parts may be wrong: give each its own terms." * coupled
    inside = (y > 0) & (y < family.body.upper)
    within = found.within[inside]
    if family.gate or family.body.discrete:
        side = "more" if zero.mean() > found.p_zero.mean() else "fewer"
        fix = "Try a hurdle." if family.gate else f"It lacks a gate: try hurdle_{family.body.name}."
        said = f"The data have {side} zeros than the model gives. {fix}"
        yield "share of zeros", event_test(zero, found.p_zero), said
        cuts = np.quantile(found.level, np.arange(1, _BINS) / _BINS, axis=0)
        bins = {"the level": (found.level > cuts[:, None]).sum(axis=0), **groups}
        p, name = _worst({k: grouped_event_test(zero, found.p_zero, v) for k, v in bins.items()})
        fix = "Add it to the gate's formula, or try another gate." if family.gate else fix
        yield (
            "zeros by group",
            p,
            f"The model misses how zeros vary with {name}.{untie or f' {fix}'}",
        )
    if "one" in family.parts:
        one = (y == 1)[:, None]
        tests = {k: grouped_event_test(one, found.p_one, v) for k, v in groups.items()}
        p, name = _worst({"all rows": event_test(one, found.p_one), **tests})
        yield "share of ones", p, f"The model misses the share of ones, over {name}.{untie}"
    said = f"The positive values do not have a {family.body.name} shape. Try another body."
    yield "shape of positive values", smooth_test(within, range(1, 5)), said
    if len(within):
        rare = 0.01 if len(within) > 500 else 0.05
        side = "heavier" if (within > 1 - rare).mean() > rare else "lighter"
        said = f"The data's upper tail is {side} than the model's, so its means are in doubt."
        yield "upper tail", event_test(within > 1 - rare, np.full(within.shape, rare)), said
    if groups:
        p, name = _worst(
            {k: smooth_test(within, range(1, 2), v[inside]) for k, v in groups.items()}
        )
        fix = untie or " Add it, or a curve in it, to the formula."
        yield "level by group", p, f"The model misses how the level varies with {name}.{fix}"
        p, name = _worst(
            {k: smooth_test(within, range(2, 3), v[inside]) for k, v in groups.items()}
        )
        fix = "Give dispersion a formula." if family.body.dispersion_name else "Try a negbinomial."
        yield "spread by group", p, f"The model misses how the spread varies with {name}. {fix}"


def _statistics(y: np.ndarray, ones: bool) -> dict[str, np.ndarray]:
    """For each column of (row, draw)."""
    ordered, zeros = np.sort(y.T, axis=1), (y == 0).sum(axis=0)

    def positive(share: float) -> np.ndarray:
        places = np.minimum(zeros + (share * (len(y) - 1 - zeros)).round().astype(int), len(y) - 1)
        return ordered[np.arange(len(ordered)), places]

    shares = {"share of zeros": zeros / len(y)} | (
        {"share of ones": (y == 1).mean(axis=0)} if ones else {}
    )
    return shares | {
        "median positive value": positive(0.5),
        "95% point of positive values": positive(0.95),
        "largest value": ordered[:, -1],
    }


def _replicate(fit: Fit, rows: pd.DataFrame, seed: int) -> np.ndarray:
    predictor = fit.predictor(rows)
    blocks = map_blocks(lambda at: predictor.outcomes(at, [seed]), len(rows), predictor.draws)
    return np.concatenate(list(blocks))


def check(fit: Fit, by: Any = None, seed: int | None = None) -> Check:
    """`by` adds columns to check by; the model's own predictors are always used."""
    if fit.record is None:
        raise ModelError("Checks need a fit to data; they cover its prior too.")
    seed, by = checked_seed(fit.seed if seed is None else seed), as_list(by)
    rng, rows, ones = np.random.default_rng(seed), fit.rows(extra=by), "one" in fit.family.parts
    total = max(1, round(fit.weights.sum()))
    chosen = np.sort(rng.choice(total, min(total, MOST_ROWS), replace=False)) + 0.5
    chosen = np.minimum(np.searchsorted(fit.weights.cumsum(), chosen), fit.n_rows - 1)
    rows, y = rows.iloc[chosen], fit.y[chosen]
    law = fit.thinned(int(np.clip(300_000 // len(y), 20, 200))).predictor(rows).law(slice(None))
    found = Residuals.of(law, y, fit.family.body.discrete, ones, rng.random(len(y)))
    groups = _groups(fit, rows, by)
    tests = list(_tests(fit, y, found, {name: codes for name, (codes, _) in groups.items()}))

    replicated = _replicate(fit.thinned(200), rows, seed)
    some = rows.iloc[:: -(-len(rows) // 1000)]
    prior = _statistics(_replicate(Problem.of(fit).sample_prior(seed, 600), some, seed), ones)
    seen, posterior = _statistics(y[:, None], ones), _statistics(replicated, ones)
    tails = {
        name: 2 * min(1 - np.mean(prior[name] > value), 1 - np.mean(prior[name] < value))
        for name, value in list(_statistics(y[:: -(-len(rows) // 1000), None], ones).items())[:-2]
    }
    p, name = _worst(tails)
    tests.append(
        ("prior", p, f"The priors make the data's {name} very unlikely. Check their units.")
    )

    table = pd.DataFrame(tests, columns=["check", "p_value", "verdict"])
    table.insert(2, "ok", table["p_value"] >= FALSE_ALARMS / len(table))
    table.loc[table["ok"], "verdict"] = "Agrees with the data."
    statistics = pd.DataFrame(
        [
            (
                name,
                value[0],
                *(
                    np.quantile(own[name], q, method="nearest")
                    for own in (posterior, prior)
                    for q in (0.025, 0.975)
                ),
            )
            for name, value in seen.items()
        ],
        columns=["statistic", "observed", "lower", "upper", "prior_lower", "prior_upper"],
    )
    scores = special.ndtri(np.clip(found.uniform.mean(axis=1), 1e-9, 1 - 1e-9))
    return Check(flagged(table, fit.warning), statistics, fit, rows, y, replicated, scores, groups)
