"""A fit as ArviZ's data structure."""

from typing import TYPE_CHECKING, Any

import numpy as np

from twopart import limits
from twopart.errors import TwopartError, warn

if TYPE_CHECKING:
    from twopart.results.fit import Fit


def _observations(fit: "Fit") -> np.ndarray | None:
    """Each row as often as it occurred, since ArviZ takes every entry for one observation."""
    counts = fit.weights
    if (counts == 1).all():
        return np.arange(fit.n_rows)
    if (counts % 1 == 0).all() and counts.sum() * np.prod(fit.shape) <= limits.ESTIMATE_VALUES:
        return np.repeat(np.arange(fit.n_rows), counts.astype(int))
    warn(
        "The export has no log likelihood: ArviZ needs an entry for each observation, and these "
        "weights are fractions or stand for too many. fit.loo() takes them as they are."
    )
    return None


def to_arviz(fit: "Fit", log_likelihood: bool) -> Any:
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
    for name, values in fit.sample.effects.items():
        grouping = fit.grouping_of(name)
        levels[safe(f"{grouping}_level")] = fit.design.memory["groups"][grouping]
        posterior[safe(name)] = (*dims, safe(f"{grouping}_level")), np.moveaxis(values, 0, -1)
    rows = _observations(fit) if log_likelihood else None
    groups: dict[str, Any] = {
        "posterior": xr.Dataset(posterior, coords | levels),
        "observed_data": xr.Dataset(
            {safe(fit.outcome): ("row", fit.y if rows is None else fit.y[rows])}
        ),
    }
    if fit.record:
        groups["sample_stats"] = xr.Dataset({"diverging": (dims, fit.record.divergent > 0)}, coords)
    if rows is not None:
        scores = fit.log_likelihood()
        if len(rows) > fit.n_rows:
            scores = (scores / fit.weights)[..., rows]
        pointwise = {safe(fit.outcome): ((*dims, "row"), scores)}
        groups["log_likelihood"] = xr.Dataset(pointwise, coords)
    if arviz.__version__.startswith("0."):  # the newest that Python 3.11 can install
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)
