"""A two-part model as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import qr

from twopart.api import Fit, Model
from twopart.errors import DataError, ModelError
from twopart.formulas import quote
from twopart.limits import refuse_matrix
from twopart.results.quantities import resolve
from twopart.robust import Robust
from twopart.tables import Source, label

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError:
    raise ImportError("TwoPartRegressor needs scikit-learn: pip install scikit-learn") from None

_OUTCOME = "the outcome"
_PREDICTING_DRAWS = 400


def _independent_columns(x: np.ndarray) -> np.ndarray:
    """Without those that are constant or follow from the others, as one of a one-hot set does."""
    varied = np.flatnonzero(np.ptp(x, axis=0) > 1e-9 * np.abs(x).max(axis=0))
    if not len(varied):
        return varied
    centred = x[:, varied] - x[:, varied].mean(axis=0)
    triangle, order = qr(centred / np.linalg.norm(centred, axis=0), mode="r", pivoting=True)
    rank = min(int((np.abs(np.diag(triangle)) > 1e-5).sum()), len(x) - 1)
    return np.sort(varied[order[:rank]])


class TwoPartRegressor(RegressorMixin, BaseEstimator):
    """It predicts the mean, zeros included, and keeps the whole posterior as `fit_`.

    By default every column of X is a number in both parts. With `terms`, such as
    "age + C(region) + (1 | site)", X is a data frame and may hold categories; `zero`, `dispersion`
    and `exposure` are then as in `Model`.
    """

    def __init__(
        self,
        family: str = "hurdle_gamma",
        *,
        terms: str | None = None,
        zero: str | None = None,
        dispersion: str | None = None,
        exposure: str | None = None,
        priors: Any = None,
        robust: Robust = "auto",
        chains: int = 4,
        draws: int = 1000,
        random_state: Any = None,
    ) -> None:
        self.family, self.terms, self.zero, self.dispersion = family, terms, zero, dispersion
        self.exposure, self.priors, self.robust = exposure, priors, robust
        self.chains, self.draws, self.random_state = chains, draws, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        tags.input_tags.sparse = True
        return tags

    def _names(self) -> list[str]:
        numbered = [f"x{k}" for k in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", numbered))

    def _table(self, x: Any, reset: bool) -> pd.DataFrame:
        if self.terms is not None and isinstance(x, pd.DataFrame):
            validate_data(self, x, reset=reset, skip_check_array=True)
            return x.set_axis(self._names(), axis=1).reset_index(drop=True)
        values = validate_data(
            self, x, reset=reset, dtype=float, accept_sparse="csr", ensure_min_samples=1 + reset
        )
        if sparse.issparse(values):
            refuse_matrix("these features", *values.shape)
            values = values.toarray()
        return pd.DataFrame(values, columns=self._names())

    def _formula(self, table: pd.DataFrame) -> str:
        if self.terms is not None:
            return f"{quote(_OUTCOME)} ~ {self.terms}"
        numbers = table.drop(columns=self.exposure or [], errors="ignore")
        kept = numbers.columns[_independent_columns(numbers.to_numpy())]
        return f"{quote(_OUTCOME)} ~ {' + '.join(map(quote, kept)) or 1}"

    def fit(self, X: Any, y: Any) -> Self:
        if y is None:
            raise ModelError("TwoPartRegressor requires y to be passed, but the target y is None.")
        outcomes = column_or_1d(
            check_array(y, ensure_2d=False, dtype=float, input_name="y"), warn=True
        )
        table = self._table(X, reset=True)
        if len(table) != len(outcomes):
            raise DataError(f"X has {len(table):,} rows, and y has {len(outcomes):,}.")
        model = Model(
            self._formula(table),
            family=self.family,
            zero=self.zero,
            dispersion=self.dispersion,
            exposure=self.exposure,
            priors=self.priors,
        )
        rows, seed = (
            table.assign(**{_OUTCOME: outcomes}),
            check_random_state(self.random_state).randint(10**9),
        )
        options: dict[str, Any] = {
            "chains": self.chains,
            "draws": self.draws,
            "robust": self.robust,
        }
        self.fit_: Fit = model.fit(Source.of_rows(rows), seed=int(seed), **options)
        return self

    def estimate(self, X: Any, quantity: Any = "mean") -> Any:
        """Any quantity for each row, as an `Estimate` with its draws and intervals."""
        check_is_fitted(self)
        return self.fit_.predict(self._table(X, reset=False), quantity)

    def predict(self, X: Any) -> np.ndarray:
        """The posterior median of each row's mean. A new group has the population's mean."""
        check_is_fitted(self)
        table, fewer = self._table(X, reset=False), self.fit_.unwidened().thinned(_PREDICTING_DRAWS)
        means = fewer.predict(table).table["estimate"].to_numpy(copy=True)
        if not (groupings := fewer.design.formulas.grouping_columns):
            return means
        seen, given = (own[groupings].astype(object).map(label) for own in (fewer.data, table))
        is_new = ~given.isin(seen.to_dict("list"))
        for pattern in is_new[is_new.any(axis=1)].drop_duplicates().to_numpy():
            rows, new = (is_new == pattern).all(axis=1).to_numpy(), list(is_new.columns[pattern])
            if set(new) & set(fewer.design.formulas.predictors):  # it cannot be left out
                found = fewer.predict(table[rows], groups="population")
            else:  # a grouping that rows do not name is averaged over, and the others are kept
                unnamed = fewer.rows(table[rows]).drop(columns=new)
                mean = resolve("mean", fewer.family)
                found = fewer.predict_rows(unnamed, mean, "conditional", ())
            means[rows] = found.table["estimate"]
        return means
