"""A field trial from its file to the tables that an agronomist reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pandas as pd

from twopart.analyses.comparison import compare
from twopart.analyses.presets import checked_structure
from twopart.analyses.trials.columns import Columns, distinct
from twopart.analyses.trials.design import TrialDesign
from twopart.analyses.trials.findings import Wording
from twopart.analyses.trials.fits import fit_all
from twopart.analyses.trials.models import Measure, TrialModels
from twopart.analyses.trials.reach import find_reach
from twopart.analyses.trials.result import Trial, Trials
from twopart.api import Fit, Model
from twopart.errors import DataError, ModelError, checked_seed, choices, warn
from twopart.families import get_family
from twopart.results.averages import as_list
from twopart.tables import Source, label

BODIES = ("hurdle_lognormal", "hurdle_gamma")
_ACROSS_SITES = (
    "Across sites, treatments are compared by their typical ratio, and intervals allow for how "
    "that varies. So a mean can differ from the observed one, which a single site may dominate."
)
Names = str | Sequence[str] | None


@dataclass(frozen=True)
class _Request:
    """All that is the same for every outcome."""

    source: Source
    columns: Columns
    model: int | str | None
    families: list[str]
    priors: Any
    control: Any
    quantity: str
    best: str
    own_blocks: bool
    seed: int
    wording: Wording

    def read(self, measure: Measure) -> tuple[pd.DataFrame, list[str]]:
        return self.columns.read(self.source, measure.reader(self.columns.covariates))

    def check_labels(self, frames: list[pd.DataFrame], measures: list[Measure]) -> None:
        known = {label(measure.name) for measure in measures}
        for frame in frames:
            levels = (frame[name].unique() for name in self.columns.labels)
            known.update(map(label, chain(frame.columns, *levels)))
        for name in (name for name in map(label, self.wording.labels) if name not in known):
            warn(f"The label for {name!r} fits no column or level. {choices(name, sorted(known))}")

    def paper_models(self, models: TrialModels) -> dict[str, tuple[int, Model]]:
        """Those asked for: by `model`, by a family that has a gate, or by the paper's priors."""
        gated = [name for name in self.families if get_family(name).named("gate")]
        if self.model is None and not gated and self.priors != "paper":
            return {}
        families = self.families or [models.paper_family(self.quantity)]
        if self.model == "all":
            families = gated or [models.paper_family(self.quantity)]
            families = list(BODIES) if families[0] in BODIES and not gated else families
        structures = range(4) if self.model in (None, "all") else [checked_structure(self.model)]
        return {
            f"Model {k} ({family})": (k, models.paper(k, family, self.priors))
            for family in families
            for k in structures
        }

    def plain_family(self, models: TrialModels) -> str:
        ungated = [name for name in self.families if not get_family(name).named("gate")]
        if len(ungated) > 1:
            raise ModelError("Give one family with no gate; tp.compare compares several fits.")
        return ungated[0] if ungated else models.usual_family


def _fit_paper_models(
    wanted: dict[str, tuple[int, Model]], frame: pd.DataFrame, seed: int
) -> tuple[dict[str, Fit], pd.DataFrame | None, list[str]]:
    """The fits, their comparison if there are several, and notes on any that failed."""
    if len(wanted) == 1:
        ((name, (_, model)),) = wanted.items()
        return {name: model.fit(Source.of_rows(frame), seed=seed, robust=False)}, None, []
    fits, failures = fit_all({name: model for name, (_, model) in wanted.items()}, frame, seed)
    if failures and not fits:
        raise ModelError(next(iter(failures.values())))
    notes = [f"{name} could not be fitted. {why}" for name, why in failures.items()]
    return fits, compare(fits) if len(fits) > 1 else None, notes


def _analyse(request: _Request, measure: Measure, frame: pd.DataFrame, notes: list[str]) -> Trial:
    design = TrialDesign(request.columns, frame)
    control = None if request.control is None else design.find_control(request.control)
    reach, models = (
        find_reach(design, control),
        TrialModels(design, measure, measure.observe(frame)),
    )

    paper = request.paper_models(models)
    fits, comparison, failures = (
        _fit_paper_models(paper, frame, request.seed) if paper else ({}, None, [])
    )
    if paper and request.model != "all":
        order = list(fits if comparison is None else comparison.index)
        name = next((each for each in order if fits[each].diagnostics.ok), order[0])
        fit, structure = fits[name], paper[name][0]
        if len(paper) > 1 and not fit.diagnostics.ok:
            warn(str(fit.diagnostics))
    else:
        priors = None if paper else request.priors  # beside the paper's models, they are for those
        fit = models.fit_plain(request.plain_family(models), priors, request.seed)
        name, structure = f"Default ({fit.family.name})", None
    fit.remember_source(request.source)
    of_fit = [note.replace(measure.modelled, measure.written) for note in fit.notes]
    if design.has_site_effects and not request.own_blocks:
        notes = [*notes, _ACROSS_SITES]
    return Trial(
        fit=fit,
        name=name,
        structure=structure,
        models=models,
        reach=reach,
        control_at=control,
        quantity=request.quantity,
        best=request.best,
        own_blocks=request.own_blocks,
        priors_given=bool(request.priors) and (structure is not None or not paper),
        fits=fits,
        comparison=comparison,
        notes=tuple(distinct(notes, design.notes, reach.notes, models.notes, failures, of_fit)),
        wording=request.wording,
    )


def _analyse_each(
    request: _Request, measures: list[Measure], tables: list[tuple[pd.DataFrame, list[str]]]
) -> Trials:
    """An outcome that cannot be analysed, such as a species that never came up, stops no other."""
    trials, failures = {}, {}
    for measure, (frame, notes) in zip(measures, tables, strict=True):
        try:
            trials[label(measure.name)] = _analyse(request, measure, frame, notes)
        except DataError as error:
            failures[label(measure.name)] = error
    if not trials:
        raise next(iter(failures.values()))
    said = tuple(f"{name} was not analysed. {why}" for name, why in failures.items())
    for note in said:
        warn(note)
    return Trials(trials, said)


def analyse_trial(
    data: Any,
    *,
    outcome: str | Sequence[str],
    treatment: str | Sequence[str],
    block: Names = None,
    control: Any = None,
    whole_plot: Names = None,
    plot: Names = None,
    site: Names = None,
    time: str | None = None,
    row: str | None = None,
    column: str | None = None,
    covariates: Names = None,
    maximum: float | None = None,
    trials: str | int | None = None,
    trace: float | None = None,
    replicate: str | None = None,
    replicate_effects: bool = False,
    model: int | str | None = None,
    family: Names = None,
    priors: Any = None,
    quantity: str = "mean",
    best: str = "lowest",
    own_blocks: bool = False,
    title: str | None = None,
    unit: str | None = None,
    labels: Mapping[Any, str] | None = None,
    seed: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    blanks: str | None = None,
) -> Any:
    """A `Trial`; or for a list of outcomes, `Trials`, which gives one for each by its name.

    `treatment` may list the factors of a factorial, and `whole_plot` those that were applied to
    whole plots. Blocks are taken within `site`. Rows that repeat a treatment in a block are
    subsamples of one plot, unless `plot` tells them apart. `time` names a column of dates on which
    the same plots were measured. `row` and `column` give each plot's place, for a spatial trend.
    `maximum=100` says that the outcome is a percentage, and `trials` names the totals of a count.

    `model` is 0 to 3 for one of the paper's models, or "all" to compare them beside the default.
    """
    if quantity not in ("mean", "median") or best not in ("lowest", "highest"):
        raise ModelError("quantity is 'mean' or 'median', and best is 'lowest' or 'highest'.")

    def names(given: Any) -> list[str]:
        return distinct(map(label, as_list(given)))

    position = distinct(names(row), names(column))
    columns = Columns(
        factors=names(treatment),
        block=distinct(names(replicate), names(block)),
        replicate_effects=replicate_effects,
        whole_plot=names(whole_plot),
        plot=names(plot) or position,
        site=names(site),
        time=None if time is None else label(time),
        covariates=names(covariates),
        position=position,
    )
    request = _Request(
        source=Source.of(data, sheet, encoding, blanks),
        columns=columns,
        model=model if model in (None, "all") else checked_structure(model),
        families=as_list(family),
        priors=priors,
        control=control,
        quantity=quantity,
        best=best,
        own_blocks=own_blocks,
        seed=checked_seed(seed),
        wording=Wording(title, unit, labels or {}),
    )
    measures = [Measure(name, maximum, trials, trace) for name in names(outcome)]
    if not measures:
        raise ModelError("Name the outcome's column, or several.")
    tables = [request.read(measure) for measure in measures]  # a bad cell in any is an error
    request.check_labels([frame for frame, _ in tables], measures)
    if isinstance(outcome, list | tuple):
        return _analyse_each(request, measures, tables)
    return _analyse(request, measures[0], *tables[0])
