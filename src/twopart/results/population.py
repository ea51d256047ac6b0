"""What an average gains in uncertainty because its rows are a sample of a population.

The posterior says how well each row's quantity is known. Another sample would have other rows, and
this is the variance from that: by linearisation, with the survey's strata and sampling units.
"""

import numpy as np
from scipy import sparse

from twopart.columns.matrices import summing
from twopart.results.fit import FitData

_MOST_TERMS = 512  # more units are added up at random, which keeps this sd to about 3%


class RowSampling:
    """Every question to a fit gets the same noise, so that their differences stay right."""

    def __init__(self, fit: FitData) -> None:
        self._units, rng = fit.model.survey.units(fit.data), np.random.default_rng(fit.seed)
        count = len(self._units)
        terms = min(count, _MOST_TERMS)
        signs = rng.choice([-1.0, 1.0], count) * self._units.inflation
        self._adding = summing(rng.permutation(count) % terms, signs)
        half = rng.standard_normal((terms, -(-fit.sample.size // 2)))
        self._normals = np.hstack([half, -half])[:, : fit.sample.size]

    def noise(
        self, values: np.ndarray, rows: np.ndarray, codes: np.ndarray, shares: np.ndarray
    ) -> np.ndarray:
        """(group, draw), for each group's sum of share × value. `rows` are fitted ones."""
        units, groups = self._units, codes.max() + 1
        gaps = np.nan_to_num(
            shares * (values - np.bincount(codes, shares * values)[codes]), posinf=0, neginf=0
        )
        totals = sparse.csr_array((gaps, (units.of_row[rows], codes)), (len(units), groups))
        in_stratum, sizes = units.strata_summing, np.bincount(units.stratum)
        of_means = (self._adding @ in_stratum.T * (1 / sizes)) @ (in_stratum @ totals)
        return (self._adding @ totals - of_means).T @ self._normals
