"""A fit as ArviZ's data structure."""

from typing import Any

import numpy as np

from twopart import limits
from twopart.errors import TwopartError, warn
from twopart.results.fitted import Fitted


def _observations(fit: Fitted) -> np.ndarray | None:
    """Each row as often as it occurred, since ArviZ takes every entry for one observation."""
    counts = fit.frequencies
    if (counts % 1 == 0).all() and counts.sum() * np.prod(fit.shape) <= limits.ESTIMATE_VALUES:
        return np.repeat(np.arange(fit.n_rows), counts.astype(int))
    warn(
        "The export has no log likelihood: ArviZ needs an entry for each observation in each "
        f"draw, up to {limits.ESTIMATE_VALUES:,}. fit.loo() needs no such table; or export "
        "fit.thinned(200)."
    )
    return None


def _outcomes(fit: Fitted, rows: np.ndarray | None) -> dict[str, np.ndarray]:
    """A censored value is NaN, and has its bounds beside it."""
    observed = fit.observed if rows is None else fit.observed.take(rows)
    columns = {fit.outcome: np.where(observed.censored, np.nan, observed.lower)}
    if observed.censored.any():
        columns |= {f"{fit.outcome}_lower": observed.lower, f"{fit.outcome}_upper": observed.upper}
    if observed.trials is not None:
        columns[f"{fit.outcome}_trials"] = observed.trials
    return columns


def _predictive(fit: Fitted, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which draws of each chain are used, and their outcomes. Many rows get fewer draws."""
    chains, draws = fit.shape
    count = int(np.clip(limits.PREDICTIVE_VALUES // (chains * len(rows)), 1, draws))
    kept, own = np.linspace(0, draws - 1, count).astype(int), fit.unwidened()
    fewer = own.with_sample(own.sample.mapped(lambda each: each[..., kept]))
    return kept, fewer.simulate(None if len(rows) == fit.n_rows else fit.data.iloc[rows], fit.seed)


def to_arviz(fit: Fitted, log_likelihood: bool, posterior_predictive: bool) -> Any:
    try:
        import arviz
        import xarray as xr
    except ImportError:
        raise TwopartError("to_arviz() needs ArviZ. Install it with: pip install arviz") from None

    def safe(name: str) -> str:
        return name.replace("/", "\u2215")  # a slash would make it a path in a tree of datasets

    dims = "chain", "draw"
    coords: dict[str, Any] = dict(zip(dims, map(np.arange, fit.shape), strict=True))
    posterior: dict[str, Any] = {safe(name): (dims, fit.draws(name)) for name in fit.parameters}
    levels = {}
    for name, dimension, labels in fit.layout.latents:
        along = safe(f"{dimension}_level")
        levels[along] = list(labels)
        posterior[safe(name)] = (*dims, along), np.moveaxis(fit.sample.effects[name], 0, -1)
    rows = _observations(fit) if log_likelihood else None
    groups: dict[str, Any] = {
        "posterior": xr.Dataset(posterior, coords | levels),
        "observed_data": xr.Dataset({safe(k): ("row", v) for k, v in _outcomes(fit, rows).items()}),
    }
    if fit.record:
        groups["sample_stats"] = xr.Dataset({"diverging": (dims, fit.record.divergent > 0)}, coords)
    if rows is not None:
        scores = fit.log_likelihood()
        if len(rows) > fit.n_rows:
            scores = (scores / fit.frequencies)[..., rows]
        pointwise = {safe(fit.outcome): ((*dims, "row"), scores)}
        groups["log_likelihood"] = xr.Dataset(pointwise, coords)
    if posterior_predictive:
        kept, outcomes = _predictive(fit, np.arange(fit.n_rows) if rows is None else rows)
        groups["posterior_predictive"] = xr.Dataset(
            {safe(fit.outcome): ((*dims, "row"), outcomes)}, coords | {"draw": kept}
        )
    if arviz.__version__.startswith("0."):  # the newest that Python 3.11 can install
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)
