"""Strata: those that were named, and covariates that predict the arm beyond chance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from twopart.analyses.experiments.arms import MISMATCH, mismatch, mismatch_warning, planned_shares
from twopart.analyses.experiments.rows import MISSING, Collected, Rows
from twopart.analyses.experiments.units import Units, renumbered, summing
from twopart.errors import DataError, ModelError, listed
from twopart.results.estimate import row_name
from twopart.tables import combined_levels, label
from twopart.tables.labels import find_level
from twopart.tables.text import percent

_LEAST_EXPECTED = 3  # units of an arm in a level, for the level to be tested by itself
_LEAST_IN_STEP = 10  # and in a stratum that is cut from a number
_MOST_NAMED = 3


def _counts(units: Units, group: np.ndarray) -> np.ndarray:
    """Independent units, (group, arm)."""
    cells = np.bincount(
        group * units.arms + units.arm, units.assigned, (group.max() + 1) * units.arms
    )
    return cells.reshape(-1, units.arms)


def _balance(units: Units, codes: np.ndarray) -> float:
    """The p-value of Pearson's test that, within each stratum, the levels share an allocation."""
    cell = renumbered(units.stratum * (codes.max() + 1) + codes)
    counts, stratum = _counts(units, cell), np.empty(cell.max() + 1, int)
    stratum[cell] = units.stratum
    totals = _counts(units, units.stratum)
    shares = totals / totals.sum(axis=1, keepdims=True)
    rarest = np.where(shares > 0, shares, 1).min(axis=1)
    thin = (counts.sum(axis=1) * rarest[stratum]).round(6) < _LEAST_EXPECTED
    pooled = renumbered(np.where(thin, -1 - stratum, np.arange(len(thin))))
    counts, own = summing(pooled, np.ones(len(pooled))) @ counts, np.empty(pooled.max() + 1, int)
    own[pooled] = stratum
    expected = counts.sum(axis=1, keepdims=True) * shares[own]
    statistic = ((counts - expected) ** 2 / np.maximum(expected, 1e-300)).sum()
    freedom = (np.bincount(own) - 1) @ ((shares > 0).sum(axis=1) - 1)
    return float(special.chdtrc(freedom, statistic)) if freedom else 1.0


def _step_codes(rows: Rows, name: str) -> np.ndarray:
    number = rows.numbers[name]
    return renumbered(np.nan_to_num(np.floor(number.anchors / number.scale.step), nan=np.inf))


def _evenness(rows: Rows, name: str) -> float:
    """A number's few pieces show a gradual ramp, and its single values one odd day."""
    if name not in rows.numbers:
        return _balance(rows.units, rows.traits[name].cat.codes.to_numpy(int))
    number = rows.numbers[name]
    pieces = number.scale.piece(number.anchors) + 2
    pieces[number.scale.zero_apart & (number.anchors == 0)] = 1
    tests = [np.where(np.isnan(number.anchors), 0, pieces)]
    tests += [_step_codes(rows, name)] if number.scale.listed else []
    if number.scale.listed and np.nansum(number.anchors % 1):  # the hours of days
        tests.append(np.unique(number.anchors, return_inverse=True)[1])
    return len(tests) * min(_balance(rows.units, codes) for codes in tests)


def _changes(counts: np.ndarray) -> list[int]:
    """Of units by (time, arm): the times at which the allocation changes, by halving."""
    before, total = counts.cumsum(axis=0)[:-1], counts.sum(axis=0)
    if not len(before) or np.count_nonzero(total) < 2:
        return []
    share = before.sum(axis=1, keepdims=True) / total.sum()
    scores = ((before - share * total) ** 2 / np.maximum(share * (1 - share) * total, 1e-300)).sum(
        axis=1
    )
    if special.chdtrc(len(total) - 1, scores.max()) >= MISMATCH / 10:
        return []
    cut = int(scores.round(6).argmax()) + 1
    return [*_changes(counts[:cut]), cut, *(cut + each for each in _changes(counts[cut:]))]


def _joined(sizes: np.ndarray, enough: float) -> np.ndarray:
    """For steps in order, their stratum: each takes steps until it has enough units."""
    joined, held, left = [0], 0.0, sizes.sum()
    for size in sizes[:-1]:
        held, left = held + size, left - size
        full = min(held, left) >= enough
        joined.append(joined[-1] + full)
        held = 0.0 if full else held
    return np.array(joined)


def _as_strata(rows: Rows, name: str, stated: bool) -> pd.Categorical:
    """A number is cut into steps. Unless it was stated as strata, neighbouring ones are joined
    until they are likely to hold every arm. A day on which the allocation changed is cut again."""
    if name not in rows.numbers:
        return rows.traits[name].array
    number, units = rows.numbers[name], rows.units
    # Each row's moment is its hour, if the number has hours, and otherwise its step.
    steps = np.floor(number.anchors / number.scale.step)
    moment, times = pd.factorize(number.anchors if number.scale.listed else steps, sort=True)
    counts, step = _counts(units, moment + 1)[1:], renumbered(np.floor(times))
    enough = min(_LEAST_IN_STEP * units.sizes.sum() / units.sizes.min(), counts.sum() / 4)
    joined = _joined(np.bincount(step, counts.sum(axis=1)).round(6), 0 if stated else enough)[step]
    starts = np.diff(joined, prepend=-1) > 0
    for own in pd.Series(joined).groupby(joined).indices.values() if (times % 1).any() else ():
        starts[own[_changes(counts[own])]] = True
    stratum, known = starts.cumsum() - 1, np.flatnonzero(moment >= 0)
    earliest = known[pd.Series(number.anchors[known]).groupby(stratum[moment[known]]).idxmin()]
    names = []
    for k, shown in enumerate(rows.traits[name].iloc[earliest]):
        own = step[stratum == k]
        whole = own[0] == own[-1] and (step == own[0]).sum() == len(own) and number.scale.listed
        hour = round(24 * (times[stratum == k][0] % 1))
        names.append(
            label(shown) if whole else f"from {label(shown)}" + f" {hour:02}:00" * bool(hour)
        )
    return pd.Categorical.from_codes(np.append(stratum, len(names))[moment], [*names, MISSING])


@dataclass(frozen=True)
class Strata:
    rows: Rows  # those that can be compared
    columns: list[str]
    found: list[str]  # of those, the ones that nobody named
    levels: list[tuple[Any, ...]]
    sizes: np.ndarray  # (stratum, arm), with any that were left out
    warnings: list[str]

    @property
    def names(self) -> list[str]:
        return list(map(row_name, self.levels))


def _crossed(
    rows: Rows, columns: list[str], stated: list[str]
) -> tuple[Rows, list[tuple[Any, ...]]]:
    table = pd.DataFrame(
        {name: _as_strata(rows, name, name in stated) for name in columns}, range(len(rows.y))
    )
    codes, levels = combined_levels(table, columns)
    return rows.in_strata(codes), levels


def _found_warning(name: str, rows: Rows, arms: list[Any]) -> str:
    counts = _counts(rows.units, renumbered(_as_strata(rows, name, False).codes.astype(int)))
    large = counts[counts.sum(axis=1) >= np.median(counts.sum(axis=1))]
    shares = large / large.sum(axis=1, keepdims=True)
    arm = 1 + np.ptp(shares[:, 1:], axis=0).argmax()
    least, most = percent(shares[:, arm].min()), percent(shares[:, arm].max())
    span = f" (arm {label(arms[arm])} has from {least} to {most})" if least != most else ""
    return (
        f"The allocation varies with {name} beyond chance{span}, so its values were treated as "
        f"strata, and effects were taken within them. That is right for a rollout. If {name} was "
        "measured after assignment, leave it out."
    )


def _lopsided_strata(sizes: np.ndarray, levels: list[tuple[Any, ...]]) -> list[str]:
    """Strata count by their size, so one with very few in an arm can make most of the variance."""
    totals, each = sizes.sum(axis=1), (1 / sizes).sum(axis=1)
    order = np.argsort((totals * each).round(6), kind="stable")
    errors = np.sqrt((totals**2 * each)[order].cumsum()) / totals[order].cumsum()
    if errors[-1] < 1.5 * errors.min():
        return []
    thin = [row_name(levels[k]) for k in np.sort(order[errors.argmin() + 1 :])]
    return [
        f"Strata with very few units in one arm make most of the uncertainty: {listed(thin, 6)}. "
        f"Without their rows, intervals would be about {errors.min() / errors[-1]:.0%} as wide, "
        "for the effect in the other strata."
    ]


def stratify(collected: Collected) -> Strata:
    roles, arms = collected.roles, collected.events.arms
    columns, warnings = list(roles.strata), []
    rows, levels = _crossed(collected.rows, columns, roles.strata)
    while candidates := [name for name in roles.traits if name not in columns]:
        p_values = [_evenness(rows, name) for name in candidates]
        if min(p_values) * len(candidates) >= MISMATCH:
            break
        columns.append(candidates[np.argmin(p_values)])
        collected.cut_finely(columns[-1])
        rows, levels = _crossed(collected.rows, columns, roles.strata)
        warnings.append(_found_warning(columns[-1], rows, arms))
    found, sizes = columns[len(roles.strata) :], _counts(rows.units, rows.units.stratum)
    lacking, kept = (sizes == 0).any(axis=1), rows.units.comparable()
    lost = sizes[lacking].sum()
    if lacking.all() or lost > 0.75 * sizes.sum():
        raise DataError(
            f"The {'covariates' if found else 'strata'} determine {roles.treatment}: "
            f"{'hardly any' if kept.any() else 'no'} value of {listed(columns)} has every arm, so "
            "their effects cannot be told apart. Covariates and strata have to be measured before "
            "assignment; the unit of assignment is cluster=."
        )
    if lost:
        names = [row_name(levels[k]) for k in np.flatnonzero(lacking)]
        warnings.append(
            f"{lost:,.0f} of {sizes.sum():,.0f} units were left out, since their stratum lacks an "
            f"arm to compare them with: {listed(columns)} = {listed(names, 6)}."
        )
        if len(arms) > 2:
            warnings[-1] += " To use them for the other arms, analyse those without that one."
    warnings += _lopsided_strata(sizes[~lacking], [levels[k] for k in np.flatnonzero(~lacking)])
    return Strata(rows.take(kept) if lost else rows, columns, found, levels, sizes, warnings)


def _is_by_stratum(allocation: Any) -> bool:
    return isinstance(allocation, Mapping) and any(
        isinstance(each, Mapping | list | tuple) or str(each) == "equal"
        for each in allocation.values()
    )


def _planned(strata: Strata, allocation: Any, arms: list[Any]) -> np.ndarray:
    """Shares, (stratum, arm). They are NaN where no plan was given."""
    shares = np.full(strata.sizes.shape, np.nan)
    if not _is_by_stratum(allocation):
        return (
            shares
            if allocation is None
            else np.tile(planned_shares(allocation, arms), (len(shares), 1))
        )
    if not strata.columns:
        raise ModelError("An allocation for each stratum needs their column, as strata=.")
    # A plan is for the strata that were named, however those were split later.
    named = len(strata.columns) - len(strata.found) or len(strata.columns)
    names = pd.Series(
        [row_name(own[:named]) for own in strata.levels], name=", ".join(strata.columns[:named])
    )
    for name, own in allocation.items():
        shares[names == find_level(names, row_name(name), "stratum")] = planned_shares(own, arms)
    return shares


def check_allocation(
    strata: Strata, allocation: Any, arms: list[Any]
) -> tuple[pd.DataFrame, list[str]]:
    """Each stratum's sizes with their p-value, and warnings. Where there is no plan, the p-value
    is against the shares of the whole experiment, and nothing is warned about."""
    sizes, planned = strata.sizes, _planned(strata, allocation, arms)
    stated, totals = ~np.isnan(planned[:, 0]), sizes.sum(axis=0)
    p_values = mismatch(sizes, np.where(stated[:, None], planned, totals / totals.sum()))
    wrong = np.flatnonzero(stated & (p_values * stated.sum() < MISMATCH))
    warnings = []
    for k in wrong[np.argsort(p_values[wrong])][:_MOST_NAMED]:
        where = f" in {', '.join(strata.columns)} = {strata.names[k]}" if strata.columns else ""
        warnings.append(mismatch_warning(where, arms, sizes[k], planned[k]))
    if len(wrong) > _MOST_NAMED:
        warnings.append(f"So do those of {len(wrong) - _MOST_NAMED:,} more strata.")
    if stated.all() and not len(wrong):  # a small slip in every stratum shows only in the sum
        overall = sizes.sum(axis=1) @ planned / totals.sum()
        if mismatch(totals, overall) < MISMATCH:
            warnings.append(mismatch_warning("", arms, totals, overall))
    counts = pd.DataFrame(sizes.round().astype(int), columns=list(map(label, arms)))
    keys = pd.DataFrame(strata.levels, columns=strata.columns)
    return pd.concat([keys, counts, pd.DataFrame({"p_value": p_values})], axis=1), warnings
