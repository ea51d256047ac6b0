"""A field trial from its file to the tables that an agronomist reports."""

from collections.abc import Sequence
from typing import Any

from twopart.analyses.comparison import compare
from twopart.analyses.presets import trial_model
from twopart.analyses.reported import Reported
from twopart.analyses.trials.document import trial_document
from twopart.analyses.trials.findings import Findings
from twopart.api import Fit, Model
from twopart.checking.jobs import Failure, failure_note, run_many
from twopart.display.document import Document
from twopart.errors import ModelError, checked_seed, warn
from twopart.fitting import Problem
from twopart.results.averages import as_list
from twopart.tables import Source
from twopart.tables.labels import find_level

BODIES = ("hurdle_lognormal", "hurdle_gamma")


class Trial(Findings, Reported):
    def document(self, full: bool = False) -> Document:
        return trial_document(self, full)


def _sampled(problem: Problem, seed: int) -> Fit:
    return Fit.of(problem.sample(seed, 4, 1000))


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
    return Trial(
        fit=fits[name],
        name=name,
        structure=models[name][0],
        treatment=treatment,
        block=blocks,
        control=control,
        quantity=quantity,
        best=best,
        own_blocks=own_blocks,
        fits=fits,
        comparison=comparison,
        notes=tuple(dict.fromkeys([*notes, *fits[name].notes])),
    )
