"""Fitting several models to the rows of one trial."""

from collections.abc import Mapping

import pandas as pd

from twopart.api import Fit, Model
from twopart.checking.jobs import Failure, run_many
from twopart.tables import Source


def _fitted(model: Model, frame: pd.DataFrame, seed: int) -> Fit:
    return model.fit(Source.of_rows(frame), seed=seed, robust=False)


def fit_all(
    models: Mapping[str, Model], frame: pd.DataFrame, seed: int
) -> tuple[dict[str, Fit], dict[str, str]]:
    """The fits, and why the others failed."""
    results = run_many(_fitted, [(model, frame, seed) for model in models.values()], "Fitting")
    named = dict(zip(models, results, strict=True))
    fits = {name: each for name, each in named.items() if not isinstance(each, Failure)}
    return fits, {name: each.message for name, each in named.items() if name not in fits}
