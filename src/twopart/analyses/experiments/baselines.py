"""The usual frequentist estimates, to set beside ours. They know nothing of strata."""

from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import sparse, special

from twopart import limits
from twopart.analyses.experiments.basis import Basis
from twopart.analyses.experiments.rows import Rows
from twopart.analyses.experiments.units import Units
from twopart.errors import LimitError

LOGS = "OLS on log(y + 1), in logs"


def _least_squares(
    units: Units, covariates: np.ndarray, y: np.ndarray, interval: float
) -> pd.DataFrame:
    """The arms' coefficients, with robust intervals."""
    weights, arms = units.weights, units.arms
    x = np.column_stack([units.arm[:, None] == np.arange(1, arms), covariates]).astype(float)
    x -= np.average(x, axis=0, weights=weights)
    x[:, arms - 1 :] /= np.maximum(np.abs(x[:, arms - 1 :]).max(axis=0), 1e-300)
    gram = (x.T * weights) @ x
    bread, y = np.linalg.pinv(gram, rtol=1e-12, hermitian=True), y - np.average(y, weights=weights)
    slopes = bread @ ((weights * y) @ x)
    influence = x @ bread[:, : arms - 1] * (y - x @ slopes)[:, None]
    variances = ((units.independent @ influence) ** 2).sum(axis=0)
    count = units.count(units.arm >= 0)
    freedom = max(count - (1 + round(np.sum(bread * gram)) if units.cluster is None else arms), 1)
    half = special.stdtrit(freedom, (1 + interval) / 2) * np.sqrt(variances * count / freedom)
    own = slopes[: arms - 1]
    return pd.DataFrame({"estimate": own, "lower": own - half, "upper": own + half})


def _linearised(rows: Rows) -> np.ndarray:
    """An outcome whose mean in each arm is the ratio of totals, by the delta method."""
    if rows.per is None:
        return rows.y
    units = rows.units
    y, per, size = (
        np.bincount(units.arm, units.weights * each)[units.arm] for each in (rows.y, rows.per, 1)
    )
    return y / per + (rows.y - y / per * rows.per) * size / per


def difference_in_means(rows: Rows, interval: float) -> pd.DataFrame:
    return _least_squares(rows.units, np.empty((len(rows.y), 0)), _linearised(rows), interval)


def regressions(
    rows: Rows, basis: Basis, interval: float, with_logs: bool
) -> dict[str, pd.DataFrame]:
    """Empty, if the columns are too many to be held in full."""
    columns: sparse.csc_array = basis.columns[:, np.flatnonzero(basis.ordinary)]
    outcomes = {"OLS": _linearised(rows)} | ({LOGS: np.log1p(rows.y)} if with_logs else {})
    with suppress(LimitError):
        limits.refuse_matrix("OLS", len(rows.y), columns.shape[1])
        x = (basis.base @ columns).toarray()
        return {name: _least_squares(rows.units, x, y, interval) for name, y in outcomes.items()}
    return {}
