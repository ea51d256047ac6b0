"""Prior and posterior predictive checks, each with a plain verdict."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from twopart.checking.neighbours import Neighbours, ways_to_be_near
from twopart.checking.residuals import Residuals, event_test, grouped_event_test, smooth_test
from twopart.errors import ModelError, checked_seed, printable
from twopart.families import Family, Observations
from twopart.families.lookup import gated_names
from twopart.fitting import Problem
from twopart.formulas.functions import BASES
from twopart.results import FitData
from twopart.results.averages import as_list
from twopart.results.batches import map_blocks
from twopart.results.estimate import flagged
from twopart.tables import ordered_levels
from twopart.tables.text import table_text

FALSE_ALARMS = 0.05  # the most often that a true model is flagged, over all its checks
AGREES = "Agrees with the data."
IN_FORMULA = "It is in the formula: let the dispersion vary with it, or try another body."
MOST_ROWS = 20_000
OF_SHAPE = "shape of positive values", "upper tail", "spread by group"  # and not of the mean
_MOST_VARIABLES = 12
_BINS = 5
_RESIDUAL_VALUES = 300_000  # rows × draws
_PRIOR_ROWS = 1000


class Test(NamedTuple):
    check: str
    p_value: float
    finding: str  # what to say if it fails
    remedy: str = ""


@dataclass(frozen=True, repr=False)
class CheckData:
    table: pd.DataFrame  # a row for each check: p_value, ok and a verdict
    findings: list[str]  # the verdicts without their remedies
    statistics: pd.DataFrame  # of the data, beside their posterior and prior predictive intervals
    fit: FitData
    rows: pd.DataFrame  # those checked: all, or a sample of very many
    y: np.ndarray  # with each censored value drawn from the fit, within its interval
    replicated: np.ndarray  # (row, draw)
    residuals: np.ndarray  # randomised quantile residuals, as normal scores
    groups: dict[str, tuple[np.ndarray, list[Any]]]
    neighbours: Neighbours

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
        said = f"{found} A true model is flagged at most {FALSE_ALARMS:.0%} of the time."
        if self.fit.observed.censored.any():
            said += " Each censored value was drawn from the fit, within its interval."
        return said

    def __repr__(self) -> str:
        tables = table_text(self.table.drop(columns="ok")), table_text(self.statistics)
        return printable("\n\n".join(filter(None, [self.conclusion, *tables, self.fit.warning])))

    def _repr_html_(self) -> str:
        tables = (
            t.to_html(index=False, float_format="{:.3g}".format)
            for t in (self.table, self.statistics)
        )
        return printable(f"<p>{escape(self.conclusion)}</p>" + "".join(tables))


def _groups(
    fit: FitData, rows: pd.DataFrame, by: list[str]
) -> dict[str, tuple[np.ndarray, list[Any]]]:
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


def _untie(fit: FitData) -> str:
    said = "The coupling between the parts may be wrong: give each its own terms."
    return said if fit.layout.coupled else ""


def _with_a_gate(family: Family) -> str:
    """A family like this one, whose zeros have a formula of their own."""
    similar = gated_names(family.body.name) or ["hurdle_gamma"]
    return similar[-1] if family.gate.gives_ones else similar[0]


def _spike_tests(fit: FitData, found: Residuals, groups: dict[str, np.ndarray]) -> Iterator[Test]:
    family, gated = fit.family, bool(fit.family.named("gate"))
    if family.gives_zeros:
        side = "more" if found.zero.mean() > found.p_zero.mean() else "fewer"
        own_zeros = family.gate.keeps_zeros_of(family.body)
        other = "Try a hurdle." if own_zeros else "Give the gate more terms."
        fix = other if gated else f"It lacks a gate: try {_with_a_gate(family)}."
        said = f"The data have {side} zeros than the model gives."
        yield Test("share of zeros", event_test(found.zero, found.p_zero), said, fix)
        cuts = np.quantile(found.level, np.arange(1, _BINS) / _BINS, axis=0)
        bins = {"the level": (found.level > cuts[:, None]).sum(axis=0), **groups}
        tests = {k: grouped_event_test(found.zero, found.p_zero, v) for k, v in bins.items()}
        p, name = _worst(tests)
        fix = (
            "Add it, or a curve in it, to the gate's formula; or try another gate."
            if gated
            else fix
        )
        said = f"The model misses how zeros vary with {name}."
        yield Test("zeros by group", p, said, _untie(fit) or fix)
    if family.gate.gives_ones:
        tests = {k: grouped_event_test(found.one, found.p_one, v) for k, v in groups.items()}
        p, name = _worst({"all rows": event_test(found.one, found.p_one), **tests})
        said = f"The model misses the share of ones, over {name}."
        yield Test("share of ones", p, said, _untie(fit))


def _is_free_in(fit: FitData, name: str) -> bool:
    """Whether the level can follow this variable: as a category, a flag or a curve."""
    level = fit.design.formulas.parts["level"]
    if level.has_main_effect(name) and (
        name in fit.design.categories or fit.data[name].nunique() <= 2
    ):
        return True
    if any(name in each.roles() for call in level.calls for each in call.variables):
        return True
    return any(each.function in BASES and name in each.roles() for each in level.expressions())


def _body_tests(fit: FitData, found: Residuals, groups: dict[str, np.ndarray]) -> Iterator[Test]:
    family, within, inside = fit.family, found.within, found.inside
    said = f"The positive values do not have a {family.body.name} shape."
    p = smooth_test(within, inside, range(1, 5))
    yield Test("shape of positive values", p, said, "Try another body.")
    if inside.any():
        rare = 0.01 if inside.sum(axis=0).mean() > 500 else 0.05
        high = within > 1 - rare
        side = "heavier" if high[inside].mean() > rare else "lighter"
        doubted = "high quantiles" if family.body.keeps_the_mean else "means"
        said = f"The data's upper tail is {side} than the model's, so its {doubted} are in doubt."
        yield Test("upper tail", event_test(high, np.full(high.shape, rare), inside), said)
    if groups:
        p, name = _worst(
            {k: smooth_test(within, inside, range(1, 2), v) for k, v in groups.items()}
        )
        fix = _untie(fit) or "Add it, or a curve in it, to the formula."
        fix = IN_FORMULA if _is_free_in(fit, name) else fix
        yield Test("level by group", p, f"The model misses how the level varies with {name}.", fix)
        p, name = _worst(
            {k: smooth_test(within, inside, range(2, 3), v) for k, v in groups.items()}
        )
        wider = "betabinomial" if family.body.has_trials else "negbinomial"
        fix = "Give dispersion a formula." if family.dispersion_name else f"Try a {wider}."
        yield Test(
            "spread by group", p, f"The model misses how the spread varies with {name}.", fix
        )


def _correlation_tests(neighbours: Neighbours) -> Iterator[Test]:
    if ways := {way.name: way for way in neighbours.ways}:
        p, name = _worst({name: neighbours.p_value(way) for name, way in ways.items()})
        said = f"Rows that are near in {name} are more alike than the model says."
        yield Test("correlation of neighbours", p, said, ways[name].remedy)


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


def _replicate(fit: FitData, rows: pd.DataFrame, seed: int) -> np.ndarray:
    predictor = fit.predictor(rows)
    blocks = map_blocks(lambda at: predictor.outcomes(at, [seed]), len(rows), predictor.draws)
    return np.concatenate(list(blocks))


def _completed(
    fit: FitData, rows: pd.DataFrame, observed: Observations, noise: np.ndarray
) -> np.ndarray:
    """The outcomes, with each censored one drawn from its interval, in one of a few draws."""
    censored, y = np.flatnonzero(observed.censored), observed.lower.copy()
    if len(censored):
        own = observed.take(censored)
        law = fit.thinned(20).predictor(rows.iloc[censored]).law(slice(None))
        drawn, each = law.ppf(own.residuals(law, noise[censored])), np.arange(len(own))
        picked = np.nan_to_num(drawn[each, each % drawn.shape[1]], posinf=0.0)
        y[censored] = np.clip(picked, own.lower, own.upper)
    return y


def _prior_test(prior: dict[str, np.ndarray], seen: dict[str, np.ndarray]) -> Test:
    tails = {
        name: 2 * min(1 - np.mean(prior[name] > value), 1 - np.mean(prior[name] < value))
        for name, value in list(seen.items())[:-2]  # the last two are extremes
    }
    p, name = _worst(tails)
    return Test(
        "prior", p, f"The priors make the data's {name} very unlikely.", "Check their units."
    )


def _statistics_table(*sources: dict[str, np.ndarray]) -> pd.DataFrame:
    """From the statistics of the data, and of replicates from the posterior and the prior."""
    seen, *replicates = sources
    rows = []
    for name, value in seen.items():
        ends = [np.quantile(own[name], [0.025, 0.975], method="nearest") for own in replicates]
        rows.append((name, value[0], *np.concatenate(ends)))
    columns = ["statistic", "observed", "lower", "upper", "prior_lower", "prior_upper"]
    return pd.DataFrame(rows, columns=columns)


def _checked_rows(fit: FitData, rng: np.random.Generator) -> np.ndarray:
    """Each row as often as it occurred, or a sample of that if there are very many."""
    if fit.model.survey.weights:
        # Rows kept in proportion to their weights are like the population, with none repeated.
        most = max(np.quantile(fit.weights, 0.98), fit.n_rows / MOST_ROWS)
        return np.flatnonzero(rng.random(fit.n_rows) * most < fit.weights)
    total = max(1, round(fit.frequencies.sum()))
    chosen = np.sort(rng.choice(total, min(total, MOST_ROWS), replace=False)) + 0.5
    return np.minimum(np.searchsorted(fit.frequencies.cumsum(), chosen), fit.n_rows - 1)


def check(
    fit: FitData, by: Any = None, seed: int | None = None, space: Any = None, time: Any = None
) -> CheckData:
    """`by`, `space` and `time` add columns to check by; the model's own are always used."""
    if fit.record is None:
        raise ModelError("Checks need a fit to data; they cover its prior too.")
    fit = fit.unwidened()
    seed, by = checked_seed(fit.seed if seed is None else seed), as_list(by)
    rng, ones = np.random.default_rng(seed), fit.family.gate.gives_ones
    chosen = _checked_rows(fit, rng)
    extra = list(dict.fromkeys([*by, *as_list(space), *as_list(time)]))
    rows, observed = fit.rows(extra=extra).iloc[chosen], fit.observed.take(chosen)
    noise, groups = rng.random(len(rows)), _groups(fit, rows, by)

    fewer = fit.thinned(int(np.clip(_RESIDUAL_VALUES // len(rows), 20, 200)))
    found = Residuals.of(fit.family, fewer.predictor(rows).law(slice(None)), observed, noise)
    codes = {name: own for name, (own, _) in groups.items()}
    tests = [*_spike_tests(fit, found, codes), *_body_tests(fit, found, codes)]
    once = np.unique(chosen, return_index=True)[1]  # a row's repeats are no neighbours of it
    ways = ways_to_be_near(fit, rows.iloc[once], as_list(space), time)
    neighbours = Neighbours.of(ways, found.uniform[once])
    tests += _correlation_tests(neighbours)

    y, replicated = _completed(fit, rows, observed, noise), _replicate(fit.thinned(200), rows, seed)
    problem = Problem.of(fit)
    some = slice(None, None, -(-len(rows) // _PRIOR_ROWS))
    from_prior = _replicate(problem.sample_prior(seed, 600), rows.iloc[some], seed)
    prior = _statistics(from_prior, ones)
    if problem.book.given:  # default priors are scaled from these very data
        tests.append(_prior_test(prior, _statistics(y[some, None], ones)))

    table = pd.DataFrame(tests)
    table["ok"] = table["p_value"] >= FALSE_ALARMS / len(table)
    table.loc[table["ok"], ["finding", "remedy"]] = AGREES, ""
    findings = table.pop("finding")
    table["verdict"] = (findings + " " + table.pop("remedy")).str.rstrip()
    statistics = _statistics_table(
        _statistics(y[:, None], ones), _statistics(replicated, ones), prior
    )
    scores = special.ndtri(np.clip(found.uniform.mean(axis=1), 1e-9, 1 - 1e-9))
    return CheckData(
        flagged(table, fit.warning),
        findings.tolist(),
        statistics,
        fit,
        rows,
        y,
        replicated,
        scores,
        groups,
        neighbours,
    )
