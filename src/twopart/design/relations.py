"""Testing whether a column is a given kind of function of others, up to its rounding."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_EXACT = 1e-7  # misfits, as shares of the column's spread
_CLOSE = 5e-3
_ROUNDED = 5e-2  # if the column's own last digit explains that much
_GAIN = 3  # times closer than the simpler relation has to be
_LEAST_CELL = 4  # rows; fewer could make one indicator the product of two others by chance


@dataclass(frozen=True)
class Form:
    spelling: str  # in a formula, with {} for each input
    function: Callable[..., np.ndarray] | None  # or else any product of powers


FORMS = (
    Form("I({}**2)", np.square),
    Form("log({})", np.log),
    Form("I({}**3)", lambda x: x**3),
    Form("log1p({})", np.log1p),
    Form("sqrt({})", np.sqrt),
    Form("I(1 / {})", np.reciprocal),
)
product = Form("{}:{}", np.multiply)
power_product = Form("", None)  # such as weight / height²


def _left_over(targets: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
    """For each column of `targets`, the root mean square of its residuals on these columns."""
    basis = np.column_stack(columns)
    basis = basis / np.maximum(np.linalg.norm(basis, axis=0), 1e-300)
    axes, sizes, _ = np.linalg.svd(basis, full_matrices=False)
    axes = axes[:, sizes > 1e-12]
    residuals = targets - axes @ (axes.T @ targets)
    return np.sqrt(np.einsum("ij,ij->j", residuals, residuals) / len(targets))


def _rounding_error(values: np.ndarray) -> float:
    """A little over the sd of what rounding to the values' last decimal takes away."""
    whole = (d for d in range(7) if np.allclose(values, values.round(d), rtol=1e-12, atol=0))
    return 0.35 * 10.0 ** -next(whole, 99)


def _is_evidence(
    target: np.ndarray, fits: list[list[np.ndarray]], inputs: list[np.ndarray], rounding: float
) -> bool:
    """Whether one of the fits is too close for chance. Few different rows fit almost anything."""
    counts = np.unique(np.column_stack(inputs), axis=0, return_counts=True)[1]
    if len(np.unique(target)) <= 2:
        indicators = len(inputs) == 2 and len(counts) == 4 and counts.min() >= _LEAST_CELL
        return bool(indicators and _left_over(target[:, None], fits[0]) < _EXACT * target.std())
    for columns in fits:
        spare, misfit = len(counts) - len(columns), _left_over(target[:, None], columns)[0]
        allowed = _EXACT if spare < 2 else _CLOSE
        if spare > 0 and (misfit < allowed * target.std() or (spare > 6 and misfit < rounding)):
            return True
    return False


def _regressions(
    targets: np.ndarray, form: Form, inputs: list[np.ndarray]
) -> tuple[np.ndarray, list[list[np.ndarray]], list[list[np.ndarray]]]:
    """The targets on the form's scale; ways to fit them, the fullest last; and simpler fits."""
    ones = np.ones(len(targets))
    if form.function is None:
        logs = list(np.log(inputs))
        return np.log(targets), [[ones, *logs]], [[ones, each] for each in logs]
    made = form.function(*inputs)
    return targets, [[made], [ones, made], [ones, made, *inputs]], [[ones, *inputs]]


def candidates(targets: np.ndarray, form: Form, inputs: list[np.ndarray]) -> list[int]:
    """The columns of `targets` that come near this form, perhaps shifted, and are no mere line."""
    targets, (*_, fullest), simpler = _regressions(targets, form, inputs)
    if not np.isfinite(fullest).all():
        return []
    misfit, spread = _left_over(targets, fullest), targets.std(axis=0)
    close = np.flatnonzero(misfit < _ROUNDED * spread)
    plain = np.min([_left_over(targets[:, close], columns) for columns in simpler], axis=0)
    return close[plain > np.maximum(_GAIN * misfit, _EXACT * spread)[close]].tolist()


def follows(target: np.ndarray, form: Form, inputs: list[np.ndarray]) -> bool:
    if not candidates(target[:, None], form, inputs):
        return False
    rounding = _rounding_error(target) / (1 if form.function else np.median(target))
    scaled, fits, _ = _regressions(target, form, inputs)
    return _is_evidence(scaled, fits, inputs, rounding)


def is_smooth_in(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether y lies on some curve in x: a cubic through its neighbours gives each point."""
    order = np.argsort(x, kind="stable")
    x, y = x[order], y[order]
    first = np.append(True, np.diff(x) > 0)
    if np.diff(y)[~first[1:]].any() or first.sum() < 20 or len(np.unique(y)) < 10:
        return False
    x, y = x[first], y[first]
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(len(x)), 5)
    near, middle = windows[:, [0, 1, 3, 4]], windows[:, 2]
    guess = np.zeros(len(middle))
    for k in range(4):  # Lagrange's formula
        others = x[np.delete(near, k, axis=1)]
        ratios = (x[middle, None] - others) / (x[near[:, k], None] - others)
        guess += y[near[:, k]] * ratios.prod(axis=1)
    spans = np.ptp(y[windows], axis=1)
    return bool(np.quantile(np.abs(guess - y[middle])[spans > 0] / spans[spans > 0], 0.75) < _CLOSE)
