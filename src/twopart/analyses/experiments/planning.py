"""The chance that an experiment will be decisive, against its size."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from twopart.design import Specification, learn_design
from twopart.errors import DataError, ModelError, checked_count, checked_seed
from twopart.formulas import quote
from twopart.results.averages import as_list
from twopart.tables import Source

_SIMULATIONS = 2000
_MOST_SIMULATED = 3000  # positive outcomes in an arm; with more, the normal limit is used


def _pilot(data: Source, outcome: str | None, covariates: list[str]) -> tuple[np.ndarray, float]:
    """The pilot's outcomes, and the share of their variance that covariates leave."""
    if outcome is None:
        raise ModelError("Name the pilot data's outcome column with outcome=.")
    formula = f"{quote(outcome)} ~ {' + '.join(['1', *map(quote, covariates)])}"
    learned = learn_design(Specification(formula, family="hurdle_gamma", zero="1"), data)
    assert learned.observed is not None
    if learned.observed.censored.any():
        raise DataError(f"{outcome!r} has censored values, and planning needs exact ones.")
    y = learned.observed.y
    if len(y) < 2 or np.ptp(y) == 0:
        raise DataError(f"{outcome!r} does not vary in the pilot data. Use a larger pilot.")
    x = learned.layout.parts["level"].written_out()
    slopes, _, rank, _ = np.linalg.lstsq(x, y)
    return y, min(1.0, ((y - x @ slopes) ** 2).sum() / max(len(y) - rank, 1e-9) / y.var(ddof=1))


def _arm(
    rng: np.random.Generator, size: int, share: float, amounts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Simulated means, and their estimated variances."""
    mean, square = share * amounts.mean(), share * np.mean(amounts**2)
    if size * share > _MOST_SIMULATED:
        variance = np.full(_SIMULATIONS, (square - mean**2) / size)
        scores = special.ndtri((rng.permutation(_SIMULATIONS) + 0.5) / _SIMULATIONS)
        return mean + np.sqrt(variance) * scores, variance
    owner = np.repeat(np.arange(_SIMULATIONS), rng.binomial(size, share, _SIMULATIONS))
    drawn = rng.choice(amounts, len(owner))
    means, squares = (np.bincount(owner, each, _SIMULATIONS) / size for each in (drawn, drawn**2))
    return means, np.maximum(squares - means**2, 0) / (size - 1)


def power(
    data: Any = None,
    *,
    outcome: str | None = None,
    covariates: str | Sequence[str] = (),
    p_zero: float | None = None,
    cv: float = 1.0,
    lift: float | Sequence[float] = 0.05,
    p_zero_effect: float = 0.0,
    sizes: int | Sequence[int] | None = None,
    level: float = 0.95,
    seed: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    blanks: str | None = None,
) -> pd.DataFrame:
    """For each lift and size of an arm, the chance that the interval excludes 0 on the right side.

    Give pilot `data` with its `outcome`, or state `p_zero` and `cv`, the positive amounts' sd over
    their mean (they are then lognormal). `lift` is the whole relative change in the mean;
    `p_zero_effect` says how much the chance of a zero changes along with it.
    """
    rng, left = np.random.default_rng(checked_seed(seed)), 1.0
    if data is not None:
        y, left = _pilot(Source.of(data, sheet, encoding, blanks), outcome, as_list(covariates))
        share, amounts = float(np.mean(y > 0)), y[y > 0]
    elif isinstance(p_zero, Real) and 0 <= p_zero < 1 and isinstance(cv, Real) and 0 <= cv < 100:
        scores = special.ndtri((np.arange(100_000) + 0.5) / 100_000)
        share, amounts = 1 - p_zero, np.exp(np.sqrt(np.log1p(cv**2)) * scores)
    else:
        raise ModelError("Give pilot data, or p_zero (from 0 to under 1) and cv (from 0 to 100).")
    lifts = np.atleast_1d(lift)
    if (
        lifts.dtype.kind not in "if"
        or not (lifts > -1).all()
        or not 0 < share - p_zero_effect <= 1
        or not 0 < level < 1
    ):
        raise ModelError(
            "lift must be above -1 and level between 0 and 1, and the chance of a zero must stay "
            "from 0 to under 1 after p_zero_effect."
        )
    if sizes is None:
        relative = left * (np.mean(amounts**2) / amounts.mean() ** 2 / share - 1)
        enough = 16 * relative / max(np.abs(lifts).max(), 1e-3) ** 2
        sizes = sorted(
            {max(10, int(float(f"{enough * k:.2g}"))) for k in (0.125, 0.25, 0.5, 1, 2, 4)}
        )
    rows = []
    for each in lifts:
        treated = amounts * (1 + each) * share / (share - p_zero_effect)
        truth = each * share * amounts.mean()
        for size in np.atleast_1d(sizes):
            count = checked_count(
                "A size", int(size) if size == int(size) else size, 10**12, least=2
            )
            arms = (
                _arm(rng, count, share, amounts),
                _arm(rng, count, share - p_zero_effect, treated),
            )
            effect = truth + left**0.5 * (arms[1][0] - arms[0][0] - truth)
            half = special.stdtrit(count - 1, (1 + level) / 2) * np.sqrt(
                left * (arms[0][1] + arms[1][1])
            )
            decisive = (np.sign(each) * effect if each else np.abs(effect)) > half
            rows.append((each, count, decisive.mean(), np.median(half) / (share * amounts.mean())))
    return pd.DataFrame(rows, columns=["lift", "rows_per_arm", "power", "lift_margin"])
