"""The usual frequentist estimates, to set beside ours."""

import numpy as np
import pandas as pd
from scipy import special

from twopart.analyses.experiments.corrected import Units


def least_squares(
    units: Units, x: np.ndarray, y: np.ndarray, variance: np.ndarray, arms: int
) -> pd.DataFrame:
    """The arms' coefficients, which follow the intercept, with robust 95% intervals."""
    weights = units.weights
    x = (x - np.append(0, np.average(x[:, 1:], axis=0, weights=weights))) / np.append(
        np.ones(arms), x[:, arms:].std(axis=0)
    )
    bread = np.linalg.pinv((x.T * weights) @ x, hermitian=True)
    slopes = bread @ ((weights * y) @ x)
    reach, residuals = x @ bread[:, 1:arms], y - x @ slopes
    if units.cluster is None:
        variances = (weights * (residuals**2 + variance)) @ reach**2
    else:
        sums = [np.bincount(units.cluster, weights * residuals * each) for each in reach.T]
        variances = np.square(sums).sum(axis=1)
    count = units.count(units.arm >= 0)
    freedom = max(count - (x.shape[1] if units.cluster is None else arms), 1)
    half = special.stdtrit(freedom, 0.975) * np.sqrt(variances * count / freedom)
    own = slopes[1:arms]
    return pd.DataFrame({"estimate": own, "lower": own - half, "upper": own + half})
