"""A field trial from its file to the tables that an agronomist reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twopart.analyses.comparison import compare
from twopart.analyses.jobs import Failure, failure_note, run_many
from twopart.analyses.presets import STRUCTURES, trial_model
from twopart.analyses.reported import Reported
from twopart.errors import ModelError, checked_seed, warn
from twopart.fitting import Problem
from twopart.model import Model
from twopart.results import Estimate, Fit
from twopart.results.averages import as_list
from twopart.tables import Source, combined_levels, label
from twopart.tables.labels import find_level

BODIES = ("hurdle_lognormal", "hurdle_gamma")


@dataclass(frozen=True, repr=False)
class Trial(Reported):
    fit: Fit  # the one reported
    name: str
    structure: int
    treatment: str
    block: list[str]
    control: Any
    quantity: str
    best: str
    own_blocks: bool
    fits: dict[str, Fit]
    comparison: pd.DataFrame | None
    notes: tuple[str, ...]

    def estimate(self, quantity: str, fit: Fit | None = None) -> Estimate:
        """By treatment: each in all the observed blocks, unless its own were asked for."""
        fit = fit or self.fit
        return (
            fit.average(quantity, self.treatment)
            if self.own_blocks
            else fit.marginal(self.treatment, quantity)
        )

    @cached_property
    def overall(self) -> Estimate:
        return self.estimate(self.quantity)

    @cached_property
    def p_zero(self) -> Estimate:
        return self.estimate("p_zero")

    @cached_property
    def level(self) -> Estimate:
        """The median or the mean where the outcome is positive, whichever the body models."""
        median = self.fit.family.body.level_meaning == "median"
        return self.estimate("median_positive" if median else "mean_positive")

    @cached_property
    def ranks(self) -> pd.DataFrame:
        return self.overall.rank(self.best)

    @cached_property
    def reduction(self) -> Estimate | None:
        """1 − the treatment's overall value over the control's."""
        if self.control is None:
            return None
        ratios = self.overall.contrasts("ratio", self.control)
        return ratios.transformed(lambda ratio: 1 - ratio, f"reduction in the {self.overall.title}")

    @cached_property
    def below_control(self) -> np.ndarray:
        return self.overall.contrasts(reference=self.control).prob(below=0)

    @cached_property
    def above_control(self) -> np.ndarray:
        return self.overall.contrasts(reference=self.control).prob(above=0)

    def data_summary(self, by: list[str]) -> pd.DataFrame:
        """The plots' own figures, with and without their zeros."""
        codes, levels = combined_levels(self.fit.data, by)
        y = pd.Series(self.fit.y)
        table = pd.DataFrame({":".join(by): [":".join(map(label, each)) for each in levels]})
        own = {"plots": np.bincount(codes), "zeros": np.bincount(codes, y == 0).astype(int)}
        for suffix, values in (("", y), ("_positive", y.where(y > 0))):
            own |= {
                f"{n}{suffix}": values.groupby(codes).agg(f)
                for n, f in (("mean", "mean"), ("median", "median"), ("sd", "std"))
            }
        return pd.concat([table, pd.DataFrame(own)], axis=1)

    @property
    def choice(self) -> str:
        """Which model is reported, and why."""
        said = f"{self.name}, in which {STRUCTURES[self.structure]}"
        if self.comparison is None:
            return f"Reported: {said}."
        table = self.comparison
        alike = [name for name in table.index[~table["clearly_worse"]] if name != self.name]
        among = "" if table["converged"].all() else " that converged"
        reason = (
            f"Reported: {said}. Of the {len(table)} models{among}, it best predicts left-out plots."
        )
        if not alike:
            return f"{reason} Every other is clearly worse."
        rest = "any of the others" if len(alike) == len(table) - 1 > 2 else "; ".join(alike)
        winners = {
            label(
                self.estimate(self.quantity, self.fits[n])
                .rank(self.best)
                .sort_values("rank")
                .iloc[0, 0]
            )
            for n in (self.name, *alike)
        }
        agreed = (
            "They all put the same treatment first."
            if len(winners) == 1
            else f"They differ on which treatment comes first: {', '.join(sorted(winners))}."
        )
        return f"{reason} The data cannot tell it apart from {rest}. {agreed}"

    def document(self, full: bool = False) -> Any:
        from twopart.display.trials import trial_document

        return trial_document(self, full)


def _sampled(problem: Problem, seed: int) -> Fit:
    return problem.sample(seed, 4, 1000)


def analyse_trial(
    data: Any,
    *,
    outcome: str,
    treatment: str,
    block: str | Sequence[str],
    replicate: str | None = None,
    replicate_effects: bool = False,
    model: int | None = None,
    family: str | Sequence[str] | None = None,
    priors: Any = None,
    control: Any = None,
    quantity: str = "mean",
    best: str = "lowest",
    own_blocks: bool = False,
    seed: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    blanks: str | None = None,
) -> Trial:
    """Fit one of the four models, or without `model` all of them, and report the best.

    Without `family`, one model gets a lognormal body, and all four get that and a gamma body.
    """
    if quantity not in ("mean", "median") or best not in ("lowest", "highest"):
        raise ModelError("quantity is 'mean' or 'median', and best is 'lowest' or 'highest'.")
    seed, families = (
        checked_seed(seed),
        as_list(family) or list(BODIES[: 2 if model is None else 1]),
    )
    columns: dict[str, Any] = {"outcome": outcome, "treatment": treatment, "block": block}
    columns |= {"replicate": replicate, "replicate_effects": replicate_effects, "priors": priors}
    models: dict[str, tuple[int, Model]] = {
        f"Model {k} ({name})": (k, trial_model(k, family=name, **columns))
        for name in families
        for k in (range(4) if model is None else [model])
    }
    source = Source.of(data, sheet, encoding, blanks)
    first = Problem.from_data(next(iter(models.values()))[1], source)
    frame, notes = first.learned.data, list(first.learned.notes)
    if frame[treatment].nunique() < 2:
        raise ModelError(f"{treatment!r} has only one value, so there is nothing to compare.")
    control = None if control is None else find_level(frame[treatment], control, "control")
    jobs = [(Problem.from_data(each, Source.of_rows(frame)), seed) for _, each in models.values()]
    results = run_many(_sampled, jobs, "Fitting")
    fits = {
        name: fit for name, fit in zip(models, results, strict=True) if not isinstance(fit, Failure)
    }
    if note := failure_note(results, "models"):
        if not fits:
            raise ModelError(results[0].message)
        notes.append(note)
    comparison = compare(fits) if len(fits) > 1 else None
    order = list(fits if comparison is None else comparison.index)
    name = next((each for each in order if fits[each].diagnostics.ok), order[0])
    fits[name].remember_source(source)
    if not fits[name].diagnostics.ok:
        warn(str(fits[name].diagnostics))
    blocks = list(dict.fromkeys([*as_list(replicate), *as_list(block)]))
    settings = treatment, blocks, control, quantity, best, own_blocks
    return Trial(
        fits[name], name, models[name][0], *settings, fits, comparison, (*notes, *fits[name].notes)
    )
