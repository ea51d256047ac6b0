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
    return len(tests) * min(_balance(rows.units, codes) for codes in tests)


def _as_strata(rows: Rows, name: str) -> pd.Categorical:
    """Neighbouring values of a number are joined until they are likely to hold every arm."""
    if name not in rows.numbers:
        return rows.traits[name].array
    codes, anchors, units = _step_codes(rows, name), rows.numbers[name].anchors, rows.units
    missing = np.isnan(anchors)
    sizes = np.bincount(codes[~missing], units.assigned[~missing]).round(6)
    enough = min(_LEAST_IN_STEP * units.sizes.sum() / units.sizes.min(), sizes.sum() / 4)
    joined, held, left = [0], 0.0, sizes.sum()
    for size in sizes:
        held, left = held + size, left - size
        full = held >= enough and left >= enough
        joined.append(joined[-1] + full)
        held = 0.0 if full else held
    stratum = np.where(missing, joined[-1] + 1, np.array(joined)[codes])
    firsts = pd.Series(anchors[~missing]).groupby(stratum[~missing]).idxmin().to_numpy()
    alone = rows.numbers[name].scale.listed & (np.bincount(joined[:-1]) == 1)
    shown = rows.traits[name].to_numpy(object)[~missing][firsts]
    names = [("" if one else "from ") + label(each) for each, one in zip(shown, alone, strict=True)]
    return pd.Categorical.from_codes(stratum, [*names, MISSING])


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


def _crossed(rows: Rows, columns: list[str]) -> tuple[Rows, list[tuple[Any, ...]]]:
    table = pd.DataFrame({name: _as_strata(rows, name) for name in columns}, range(len(rows.y)))
    codes, levels = combined_levels(table, columns)
    return rows.in_strata(codes), levels


def _found_warning(name: str, rows: Rows, arms: list[Any]) -> str:
    counts = _counts(rows.units, renumbered(_as_strata(rows, name).codes.astype(int)))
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


def stratify(collected: Collected) -> Strata:
    roles, arms = collected.roles, collected.events.arms
    columns, warnings = list(roles.strata), []
    rows, levels = _crossed(collected.rows, columns)
    while candidates := [name for name in roles.traits if name not in columns]:
        p_values = [_evenness(rows, name) for name in candidates]
        if min(p_values) * len(candidates) >= MISMATCH:
            break
        columns.append(candidates[np.argmin(p_values)])
        collected.cut_finely(columns[-1])
        rows, levels = _crossed(collected.rows, columns)
        warnings.append(_found_warning(columns[-1], rows, arms))
    found, sizes = columns[len(roles.strata) :], _counts(rows.units, rows.units.stratum)
    lacking, kept = (sizes == 0).any(axis=1), rows.units.comparable()
    lost = sizes[lacking].sum()
    if lacking.all() or (found and lost > 0.75 * sizes.sum()):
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
    names = pd.Series(strata.names, name=", ".join(strata.columns))
    for name, own in allocation.items():
        stratum = strata.names.index(find_level(names, row_name(name), "stratum"))
        shares[stratum] = planned_shares(own, arms)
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
