"""Group effects, as in (1 + x | g): normal, independent across levels, correlated within one."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twopart import limits
from twopart.columns.maker import ColumnMaker
from twopart.columns.matrices import INTERCEPT, Indexed
from twopart.errors import FormulaError, LimitError, ModelError
from twopart.formulas import Formulas
from twopart.terms.choices import PriorBook
from twopart.terms.covariances import choose_covariance
from twopart.terms.groupings import EffectSet, GroupEffect, Grouping
from twopart.terms.sample import Sample
from twopart.terms.term import Block, Latent, Parameter, Term, TermDraws, TermPrior

Members = Mapping[frozenset[str], pd.DataFrame]


class GroupEffects(Term):
    """`number` tells it from the model's other sets, so that their new groups are independent."""

    def __init__(self, own: EffectSet, number: tuple[int, int]) -> None:
        self.set, self.number = own, number
        self.parts = tuple(dict.fromkeys(effect.part for effect in own.effects))

    def blocks(self) -> list[Block]:
        levels, codes = self.set.grouping.levels, self.set.grouping.codes
        known = self.set.grouping.known
        return [
            Block(effect.part, Indexed(levels, codes, effect.values), name, True, known=known)
            for effect, name in zip(self.set.effects, self.set.names, strict=True)
        ]

    def parameters(self) -> list[Parameter]:
        sds = [Parameter(n, "sd", (0, math.inf), reaches_bounds=True) for n in self.set.sd_names]
        names = self.set.cor_names.values()
        return sds + [Parameter(name, "cor", (-1, 1), reaches_bounds=True) for name in names]

    def latents(self) -> list[Latent]:
        grouping = self.set.grouping
        return [Latent(name, grouping.name, grouping.levels) for name in self.set.names]

    def priors(self, book: PriorBook) -> list[TermPrior]:
        return [choose_covariance(self.set, book)]

    def covariance_root(self, sample: Sample) -> np.ndarray:
        """(draw, effect, effect): times standard normals, it gives one level's effects."""
        sds, count = np.transpose([sample.flat[n] for n in self.set.sd_names]), len(self.set.names)
        correlation = np.tile(np.eye(count), (len(sds), 1, 1))
        for (i, j), name in self.set.cor_names.items():
            correlation[:, j, i] = sample.flat[name]
        try:
            # The nudge lets a correlation be exactly ±1.
            return sds[:, :, None] * np.linalg.cholesky(correlation + 1e-12 * np.eye(count))
        except np.linalg.LinAlgError:
            name = self.set.grouping.name
            raise ModelError(f"The correlations of {name} contradict each other.") from None

    def draws(self, sample: Sample, seed: int) -> TermDraws:
        return _GroupDraws(self, sample, seed)

    def simulate_latents(self, sample: Sample, rng: np.random.Generator) -> dict[str, np.ndarray]:
        noise = rng.standard_normal((len(self.set.effects), len(self.set.grouping.levels)))
        return dict(zip(self.set.names, self.covariance_root(sample)[0] @ noise, strict=True))


class _GroupDraws(TermDraws):
    def __init__(self, term: GroupEffects, sample: Sample, seed: int) -> None:
        self._term, self._sample, self._seed, self._names = term, sample, seed, term.set.names
        super().__init__({name: sample.flat_effects(name) for name in self._names})

    @cached_property
    def _root(self) -> np.ndarray:
        return self._term.covariance_root(self._sample)

    def unseen(self, owner: str, column: int) -> np.ndarray:
        """The seed takes the group, so all its rows and effects see the same noise."""
        rng = np.random.default_rng([self._seed, *self._term.number, column])
        noise = rng.standard_normal(self._root.shape[:2])
        return np.einsum("dj,dj->d", self._root[:, self._names.index(owner)], noise)

    def loadings(self) -> Iterator[dict[str, np.ndarray]]:
        return (dict(zip(self._names, column, strict=True)) for column in self._root.T)


def _refuse_correlations(count: int, grouping: str) -> None:
    if count > limits.CORRELATED_EFFECTS:
        raise LimitError(
            f"At most {limits.CORRELATED_EFFECTS} effects of {grouping} may be correlated. Write "
            f"(… || {grouping}) to leave them independent, or for a category g, (1 | {grouping}:g)."
        )


def _effect_sets(
    formulas: Formulas, maker: ColumnMaker
) -> dict[tuple[str, ...], dict[Any, list[GroupEffect]]]:
    """By the columns of a grouping, and then by what ties the effects of a set together."""
    sets: dict[tuple[str, ...], dict[Any, list[GroupEffect]]] = {}
    for part in formulas.texts:
        for position, group in enumerate(formulas.parts[part].groups):
            by = next((known for known in sets if set(known) == set(group.by)), group.by)
            for columns in maker.columns(group.terms):
                if group.correlated:
                    _refuse_correlations(len(columns.names), ":".join(by))
                for name, values in zip(columns.names, maker.written_out(columns), strict=True):
                    tie = group.tie or (part, position, None if group.correlated else name)
                    effect = GroupEffect(part, name, None if name == INTERCEPT else values)
                    sets.setdefault(by, {}).setdefault(tie, []).append(effect)
    return sets


def _refuse_repeats(sets: list[list[GroupEffect]], grouping: str) -> None:
    labels = [effect.label for correlated in sets for effect in correlated]
    for twice in (each for each in labels if labels.count(each) > 1):
        raise FormulaError(
            f"{twice} varies by {grouping} in two terms. Remove one; (0 + x | {grouping}) is a "
            "slope with no intercept."
        )


def group_terms(
    formulas: Formulas, maker: ColumnMaker, levels: dict[str, list[str]], members: Members
) -> list[GroupEffects]:
    """`members` has other rows to take some groupings' levels from, by their columns."""
    terms = []
    for g, (by, tied) in enumerate(_effect_sets(formulas, maker).items()):
        sets = list(tied.values())
        _refuse_repeats(sets, ":".join(by))
        _refuse_correlations(max(map(len, sets)), ":".join(by))
        grouping = Grouping.of(members.get(frozenset(by), maker.frame), by, levels)
        terms += [
            GroupEffects(EffectSet(grouping, tuple(own)), (g, k)) for k, own in enumerate(sets)
        ]
    return terms
