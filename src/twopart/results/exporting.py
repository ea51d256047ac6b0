"""A fit as ArviZ's data structure."""

from typing import TYPE_CHECKING, Any

import numpy as np

from twopart.errors import TwopartError

if TYPE_CHECKING:
    from twopart.results.fit import Fit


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
    groups: dict[str, Any] = {
        "posterior": xr.Dataset(posterior, coords | levels),
        "observed_data": xr.Dataset({safe(fit.outcome): ("row", fit.y)}),
    }
    if fit.record:
        groups["sample_stats"] = xr.Dataset({"diverging": (dims, fit.record.divergent > 0)}, coords)
    if log_likelihood:
        pointwise = {safe(fit.outcome): ((*dims, "row"), fit.log_likelihood())}
        groups["log_likelihood"] = xr.Dataset(pointwise, coords)
    if arviz.__version__.startswith("0."):  # the newest that Python 3.11 can install
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)
