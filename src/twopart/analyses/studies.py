"""Studies of many fits: simulation from known truths, and sensitivity to the priors."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from twopart import limits
from twopart.api import Estimate, Fit, Model
from twopart.api.model import model_of
from twopart.checking.jobs import Failure, failure_note, run_many, seeds_for
from twopart.design.outcomes import positive_weights
from twopart.errors import ModelError, checked_count, checked_seed, quietly, warn
from twopart.fitting import Problem
from twopart.priors import Prior
from twopart.results.averages import as_list
from twopart.results.estimate import summarise
from twopart.results.quantities import Quantity, resolve
from twopart.tables import Source, read_table
from twopart.tables.labels import find_columns

Truth = tuple[Model, Mapping[str, Any] | None]


def _as_truth(given: Any) -> Truth:
    if isinstance(given, Fit):
        return model_of(given), dict(
            zip(given.parameters, given.at_median().sample.values.ravel(), strict=True)
        )
    if isinstance(given, Model):
        return given, None
    if isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], Model):
        return given[0], given[1]
    raise ModelError("A truth is (model, parameters), a fit, or a model to draw from its prior.")


def _one_row_each(design: pd.DataFrame, models: list[Model]) -> pd.DataFrame:
    """Rows that a frequency stands for have outcomes of their own, so each needs simulating."""
    names = {model.weights for model in models if model.weights}
    if not names:
        return design
    if len(names) > 1:
        raise ModelError(f"The models of a study must share their weights, unlike {sorted(names)}.")
    (name,) = names
    given = read_table(design, [name], numbers=[name]).reset_index(drop=True)
    weights = positive_weights(given, name)[name]
    counts = np.ceil(weights)
    checked_count("The sum of the weights", int(counts.sum()), limits.EXPANDED_ROWS)
    rows = weights.index.repeat(counts.astype(int))
    own = design.columns[find_columns(design.columns.tolist(), [name], ())[name]]
    return design.iloc[rows].reset_index(drop=True).assign(**{own: (weights / counts)[rows].array})


def _replicate(
    truth: Truth,
    model: Model,
    design: pd.DataFrame,
    seed: int,
    quantity: Any,
    by: Any,
    parameters: bool,
) -> tuple[dict[str, np.ndarray], bool]:
    """For each target, the errors of the posterior medians and whether the intervals cover."""
    data, known = truth[0].simulate_with_truth(design, truth[1], seed)
    fit = model.fit(data, seed=seed)
    true = known.average(quantity, by, data).values[:, 0]
    pairs = {"": (fit.average(quantity, by).values, true)}
    for name in fit.parameters if parameters else ():
        if name in known.parameters:
            pairs[name] = fit.sample.flat[name][None], known.sample.flat[name]
    outcomes = {}
    for name, (draws, value) in pairs.items():
        estimate, _, _, lower, upper = summarise(draws).T
        outcomes[name] = np.array([estimate - value, (lower <= value) & (value <= upper)])
    return outcomes, fit.diagnostics.ok


def simulation_study(
    true: Any,
    fitted: Model | Mapping[str, Model],
    design: Any,
    *,
    replicates: int = 100,
    quantity: str | Quantity = "mean",
    by: Any = None,
    parameters: bool = False,
    seed: int | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Bias, RMSE and 95% coverage for each pair of a true and a fitted model.

    `true` is `(model, parameters)`, a fit (at its posterior medians), or a mapping of those by
    name. The target is each simulated table's own `average(quantity, by)`, pooled over groups;
    with `parameters=True`, also each parameter that both models have. All fitted models see the
    same simulated tables, and the estimator is the posterior median.
    """
    truths = {
        k: _as_truth(v) for k, v in (true if isinstance(true, Mapping) else {"true": true}).items()
    }
    models = dict(fitted) if isinstance(fitted, Mapping) else {"fitted": fitted}
    if not truths or not models or not all(isinstance(model, Model) for model in models.values()):
        raise ModelError("fitted must be a model, or a mapping of models by name.")
    count = checked_count("replicates", replicates, 1_000_000)
    table = design if isinstance(design, pd.DataFrame) else read_table(design)
    table = _one_row_each(table, [*models.values(), *(model for model, _ in truths.values())])
    seeds = np.reshape(seeds_for(checked_seed(seed), count * len(truths)), (-1, count)).tolist()
    for model, values in truths.values():  # bad input is refused at once, and not many times over
        data, known = model.simulate_with_truth(table, values, 0)
        target = known.average(quantity, by, data).title
    jobs = [
        (truth, model, table, own, quantity, by, parameters)
        for truth, row in zip(truths.values(), seeds, strict=True)
        for model in models.values()
        for own in row
    ]
    results, rows = run_many(_replicate, jobs, "Simulating", n_jobs), []
    if note := failure_note(results, "fits"):
        warn(note)
    for k, (true_name, name) in enumerate((a, b) for a in truths for b in models):
        done = [
            each for each in results[k * count : (k + 1) * count] if not isinstance(each, Failure)
        ]
        for key in done[0][0] if done else [""]:
            errors, covered = np.hstack(
                [each[0][key] for each in done] or [np.full((2, 1), np.nan)]
            )
            rows.append(
                {
                    "true": true_name,
                    "fitted": name,
                    "target": key or target,
                    "bias": errors.mean(),
                    "rmse": np.sqrt(np.mean(errors**2)),
                    "coverage": covered.mean(),
                    "fits": len(done),
                    "failed": count - len(done),
                    "unconverged": sum(not each[1] for each in done),
                }
            )
    return pd.DataFrame(rows)


def _conclusions(
    model: Model, data: Any, seed: int, ask: Callable[[Fit], Estimate]
) -> tuple[pd.DataFrame, np.ndarray]:
    fit = model.fit(data, seed=seed, robust=False)  # so that nothing but the prior differs
    estimate = ask(fit)
    table = estimate.rank().drop(columns=["mean", "sd", "p_best"]).rename_axis(columns=None)
    # Half the central 68% interval is an sd that exists however heavy the tails are.
    spread = np.diff(summarise(estimate.values, 0.683)[:, 3:])[:, 0] / 2
    return table.assign(converged=fit.diagnostics.ok), spread


def prior_sensitivity(
    model: Model | Fit,
    data: Any = None,
    priors: Mapping[str, Mapping[str, Prior | None]] | None = None,
    *,
    quantity: str | Quantity = "mean",
    by: Any = None,
    estimate: Callable[[Fit], Estimate] | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Refit under each named set of priors, laid over the model's own, and show what moves.

    The conclusions are `average(quantity, by)`, or whatever `estimate(fit)` returns. `shift` is
    the change in the posterior median, in posterior sds of the baseline.
    """
    if isinstance(model, Fit):
        priors, data = data if priors is None else priors, model.rows(extra=as_list(by))
        seed = model.seed if seed is None else seed
        model = model_of(model)
    if (
        not priors
        or not all(isinstance(each, Mapping) for each in priors.values())
        or "baseline" in priors
    ):
        raise ModelError(
            'priors names each alternative: {"wide": {"sd": tp.priors.HalfNormal(9)}}.'
        )
    resolve(quantity, model.family)
    data = Source.of(data)
    models = {"baseline": model} | {name: model.with_priors(own) for name, own in priors.items()}
    with quietly():
        for each in models.values():
            Problem.from_data(each, data)
    ask, seed = estimate or (lambda fit: fit.average(quantity, by)), checked_seed(seed)
    base, spread = _conclusions(model, data, seed, ask)
    jobs = [(each, data, seed, ask) for each in list(models.values())[1:]]
    results, tables = [(base, spread), *run_many(_conclusions, jobs, "Refitting", n_jobs)], []
    if note := failure_note(results, "fits"):
        warn(note)
    for name, result in zip(models, results, strict=True):
        if isinstance(result, Failure):
            table = pd.DataFrame({"converged": [False], "failure": result.message})
        else:
            change = result[0]["estimate"] - base["estimate"]
            table = result[0].assign(shift=(change / spread).where(change != 0, 0.0))
        tables.append(table.assign(priors=name))
    whole = pd.concat(tables, ignore_index=True)
    return whole[["priors", *whole.columns.drop("priors")]]
