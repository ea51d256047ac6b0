"""The corrected means of the arms: the model's predictions, calibrated to what each arm gave.

Within each arm the outcome is regressed on the model's predictions, and that fit is averaged over
all rows. Randomisation makes this consistent whether or not the model is right.
"""

from dataclasses import dataclass

import numpy as np

BOOTSTRAP_UNITS = 1000  # with more, the normal limit is as good and far cheaper
_EVENTS_PER_COLUMN = 25


@dataclass(frozen=True)
class Units:
    """Rows and how they were assigned. A row with a weight stands for that many rows."""

    arm: np.ndarray
    weights: np.ndarray
    cluster: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Units":
        cluster = (
            None if self.cluster is None else np.unique(self.cluster[rows], return_inverse=True)[1]
        )
        return Units(self.arm[rows], self.weights[rows], cluster)

    def count(self, rows: np.ndarray) -> float:
        """How many independent units these rows make."""
        return (
            self.weights[rows].sum() if self.cluster is None else len(np.unique(self.cluster[rows]))
        )


@dataclass(frozen=True)
class Response:
    y: np.ndarray
    predictions: np.ndarray  # (row, arm)
    variance: np.ndarray | float = 0.0  # among the rows that a row stands for


@dataclass(frozen=True)
class _Regression:
    rows: np.ndarray
    columns: np.ndarray  # for every row; orthonormal over the arm's own
    y: np.ndarray
    mean: float
    # Each row's influence on the mean, enlarged for its leverage as in the jackknife.
    influence: np.ndarray
    scatter: float  # the variance that comes from within rows that stand for several


def _regress(units: Units, response: Response, arm: int) -> _Regression:
    rows, y = units.arm == arm, response.y
    shares = np.where(rows, units.weights, 0) / units.weights[rows].sum()
    everyone = units.weights / units.weights.sum()
    centred = response.predictions - shares @ response.predictions
    size = np.sqrt(shares @ response.predictions**2) + 1e-300
    sizes, axes = np.linalg.eigh((centred.T * shares) @ centred / np.outer(size, size))
    # A slope that rests on a few events would add more noise than it removes.
    events = min(units.count(rows & (y != 0)), units.count(rows & (y != 1)))
    kept = np.flatnonzero(sizes > 1e-10)[::-1][: int(events // _EVENTS_PER_COLUMN)]
    columns = np.column_stack(
        [np.ones(len(y)), centred / size @ (axes[:, kept] / np.sqrt(sizes[kept]))]
    )
    fitted = columns @ ((shares * y) @ columns)
    mean = float(everyone @ fitted)
    reach = rows * (columns @ (everyone @ columns)) / units.weights[rows].sum()
    leverage = rows * np.einsum("ij,ij->i", columns, columns) / units.weights[rows].sum()
    if units.cluster is not None:
        leverage = np.bincount(units.cluster, leverage * units.weights)[units.cluster]
    own, shared = reach * (y - fitted), (fitted - mean) / units.weights.sum()
    scatter = (
        0.0 if units.cluster is not None else float(units.weights @ (reach**2 * response.variance))
    )
    # Few clusters also get heavy tails below, and the full allowance would count that twice.
    power = 1.0 if units.cluster is None else 0.5
    influence = own / (1 - np.minimum(leverage, 0.75)) ** power + shared
    return _Regression(rows, columns, y, mean, influence, scatter)


def _covariance(units: Units, influences: list[np.ndarray]) -> np.ndarray:
    if units.cluster is None:
        return (np.array(influences) * units.weights) @ np.transpose(influences)
    summed = np.array([np.bincount(units.cluster, each * units.weights) for each in influences])
    return summed @ summed.T


def _bootstrap(
    units: Units, fits: list[_Regression], draws: int, rng: np.random.Generator
) -> np.ndarray:
    unit = np.arange(len(units.arm)) if units.cluster is None else units.cluster
    if units.cluster is None:  # a row that stands for several gets the sum of their weights
        weights = rng.standard_gamma(units.weights, (draws, len(unit))) / units.weights
    else:
        weights = rng.standard_exponential((draws, unit.max() + 1))

    def sums(values: np.ndarray) -> np.ndarray:
        return weights @ np.transpose(
            [np.bincount(unit, each * units.weights) for each in values.T]
        )

    means = []
    for fit in fits:
        own, width = fit.columns * fit.rows[:, None], fit.columns.shape[1]
        gram = sums((own[:, :, None] * own[:, None]).reshape(len(own), -1)).reshape(
            -1, width, width
        )
        slopes = np.linalg.solve(gram, sums(own * fit.y[:, None])[..., None])[..., 0]
        average = sums(fit.columns)
        means.append((slopes * average).sum(axis=1) / average[:, 0])
    return np.array(means)


def corrected_means(
    units: Units, responses: list[Response], draws: int, rng: np.random.Generator
) -> np.ndarray:
    """Joint draws, (response, arm, draw)."""
    arms = responses[0].predictions.shape[1]
    fits = [_regress(units, response, arm) for response in responses for arm in range(arms)]
    centre = np.array([fit.mean for fit in fits])[:, None]
    covariance = _covariance(units, [fit.influence for fit in fits])
    covariance += np.diag([fit.scatter for fit in fits])
    spread = np.sqrt(np.diag(covariance))[:, None]
    if units.count(units.arm >= 0) <= BOOTSTRAP_UNITS and not any(fit.scatter for fit in fits):
        # The bootstrap gives the shape. Its spread is too small, so the influences set it.
        noise = _bootstrap(units, fits, draws, rng) - centre
        noise /= np.maximum(noise.std(axis=1, keepdims=True), 1e-300)
    else:
        sizes, axes = np.linalg.eigh(covariance / np.maximum(spread * spread.T, 1e-300))
        normal = rng.standard_normal((len(fits), draws))
        noise = (axes * np.sqrt(np.maximum(sizes, 0))) @ axes.T @ normal
    freedom = np.array([max(units.count(units.arm == arm) - 1, 1) for arm in range(arms)])[:, None]
    stretch = np.sqrt(freedom / rng.chisquare(freedom, (arms, draws)))
    return centre.reshape(-1, arms, 1) + (spread * noise).reshape(-1, arms, draws) * stretch
