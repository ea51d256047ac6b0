"""The arms' means, corrected for the chance imbalance of covariates, and their uncertainty.

An arm's mean in a stratum is moved along the slopes to the covariates of the whole stratum, and
the strata are averaged by size. Randomisation makes this consistent whatever the outcome's law.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from twopart.analyses.experiments.basis import Basis
from twopart.analyses.experiments.slopes import BLOCK, Moments, Regression
from twopart.analyses.experiments.tails import lopsided, unseen_square, welch_freedom
from twopart.analyses.experiments.units import Units, summing

SHAPE = 4, 1000  # of the draws, as for a fit's chains
DRAWS = SHAPE[0] * SHAPE[1]
_STRETCHES = 250


@dataclass(frozen=True)
class Response:
    """Columns that are adjusted alike, as suits the sum of them that `guide` weighs."""

    values: np.ndarray  # (row, column)
    guide: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, per: np.ndarray | None, weights: np.ndarray) -> "Response":
        if per is None:
            return cls(y[:, None].astype(float), np.ones(1))
        ratio = weights @ y / max(weights @ per, 1e-300)
        return cls(np.column_stack([y, per]), np.array([1, -ratio]))


def _root(covariance: np.ndarray) -> np.ndarray:
    """The symmetric root, which changes smoothly: one seed gives the same draws in any engine."""
    sds = np.sqrt(np.maximum(np.diag(covariance), 0))
    safe = np.where(sds > 0, sds, 1)
    sizes, axes = np.linalg.eigh(covariance / np.outer(safe, safe))
    return sds[:, None] * (axes * np.sqrt(np.maximum(sizes, 0))) @ axes.T


def _even_normals(count: int, rng: np.random.Generator) -> np.ndarray:
    """Mirrored and whitened, so that the draws' median and spread have no noise of their own."""
    raw = rng.standard_normal((count, DRAWS // 2))
    half = np.linalg.solve(np.linalg.cholesky(raw @ raw.T / raw.shape[1]), raw)
    return np.hstack([half, -half])


def _student_stretch(freedom: float) -> np.ndarray:
    """What turns normal draws into Student's. Mirrored draws are stretched alike."""
    shares = (np.arange(_STRETCHES) + 0.5) / _STRETCHES
    return np.tile(np.sqrt(freedom / special.chdtri(freedom, shares)), DRAWS // _STRETCHES)


class Corrected:
    """Every stratum must have every arm. Arrays are by column, over all the responses, and arm."""

    def __init__(self, units: Units, basis: Basis, responses: list[Response]) -> None:
        self.units, self._base, self._responses = units, basis.base, responses
        self._values = np.hstack([each.values for each in responses])
        self._sizes = units.by_cell(units.weights)
        self._shares = self._sizes.sum(axis=1) / self._sizes.sum()
        # What one row counts for in its arm's mean.
        self.reach = (self._shares[:, None] / self._sizes).ravel()[units.cell]
        origin = np.median(self._values[:1000], axis=0)
        centred = self._values - origin
        self._fit_slopes(basis, centred)
        rest = centred - self.predictions
        self._intercepts = np.array(
            [units.by_cell(units.weights * each) / self._sizes for each in rest.T]
        )
        average = units.weights @ basis.base / units.weights.sum()
        self._centres = self._shares @ self._intercepts + np.einsum(
            "b,abc->ca", average, self._slopes
        )
        self.means = self._centres + origin[:, None]
        self.residuals = self._honest(rest)

    def _fit_slopes(self, basis: Basis, centred: np.ndarray) -> None:
        units, columns = self.units, centred.shape[1]
        moments = Moments(units, basis, centred)
        regression = Regression(moments, np.ones(units.arms))
        averages = (summing(units.arm, units.weights * self.reach) @ basis.base).toarray()
        imbalance = averages - units.weights @ basis.base / units.weights.sum()
        self._slopes = np.empty((units.arms, basis.base.shape[1], columns))
        self._used = np.empty((columns, units.arms))
        self._slope_error = np.zeros((columns * units.arms,) * 2)
        start = 0
        for response in self._responses:
            own, guide = slice(start, start + len(response.guide)), np.zeros(columns)
            guide[own], start = response.guide, own.stop
            fitted = regression.fit(guide, imbalance)
            if (
                not own.start
                and len(response.guide) == 1
                and (basis.ordinary & ~basis.by_arm).any()
            ):
                # An arm's own line stops short of a skewed tail. There, its lift serves.
                means = np.bincount(units.arm, units.weights * self.reach * self._values[:, 0])
                means -= np.einsum("ab,ab->a", imbalance, fitted.in_base[..., 0])
                if (means > 0).all():
                    lifts = np.clip(means / np.average(means, weights=units.sizes), 0.25, 4)
                    fitted = Regression(moments, lifts).fit(guide, imbalance)
            self._slopes[..., own], self._used[own] = fitted.in_base[..., own], fitted.used
            block = slice(own.start * units.arms, own.stop * units.arms)
            self._slope_error[block, block] = fitted.error[block, block]

    @cached_property
    def predictions(self) -> np.ndarray:
        """(row, column): what the covariates add to each row, in its own arm."""
        predicted = np.empty(self._values.shape)
        for arm, slopes in enumerate(self._slopes):
            rows = np.flatnonzero(self.units.arm == arm)
            predicted[rows] = self._base[rows] @ slopes
        return predicted

    def _honest(self, rest: np.ndarray) -> np.ndarray:
        """Residuals, (row, column), enlarged for what the means and the slopes took from them."""
        units, stratum = self.units, self.units.stratum
        residuals = rest - self._intercepts[:, stratum, units.arm].T
        leverage = units.piece_size / self._sizes.ravel()[units.cell]
        in_stratum = units.piece_size / self._sizes.sum(axis=1)[stratum]
        if (alone := leverage > 1 - 1e-9).any():
            # A unit that is alone in its cell, as in a matched pair, is set against its stratum.
            gaps = self._intercepts - (self._shares @ self._intercepts)[:, None]
            gaps -= np.average(
                gaps, axis=2, weights=np.broadcast_to(self._sizes, gaps.shape), keepdims=True
            )
            residuals[alone] = gaps[:, stratum[alone], units.arm[alone]].T
            leverage = np.where(
                alone, in_stratum + self._shares[stratum] * (1 - in_stratum), leverage
            )
        # The noise in the strata's means is in the variance between them as well.
        counted_once = 1 - in_stratum * (1 - self._shares[stratum])
        kept = np.maximum(1 - self._used / units.free, 0.25)[:, units.arm].T
        return residuals * np.sqrt((counted_once / np.maximum(1 - leverage, 0.01))[:, None] / kept)

    def _within_arms(self) -> np.ndarray:
        """The covariance that comes from the units' residuals."""
        units = self.units
        influences = sparse.hstack(
            [summing(units.arm, self.reach * each).T for each in self.residuals.T]
        )
        terms = units.independent @ influences.tocsr()
        return (terms.T @ terms).toarray() + self._slope_error

    def _between_units(self) -> np.ndarray:
        """The covariance that comes from which units there are: their covariates and strata."""
        units, width = self.units, self.means.size
        in_stratum = summing(units.stratum, np.ones(len(units.arm))).T
        x = units.independent @ sparse.hstack([self._base, in_stratum], format="csr")
        intercepts = (self._intercepts - self._centres[:, None]).transpose(1, 0, 2)
        coefficients = np.vstack([self._slopes.transpose(1, 2, 0), intercepts]).reshape(-1, width)
        blocks = (x[start : start + BLOCK] @ coefficients for start in range(0, x.shape[0], BLOCK))
        return (
            sum((each.T @ each for each in blocks), np.zeros((width, width)))
            / units.weights.sum() ** 2
        )

    def _unseen(self, amounts: tuple[float, float] | None) -> np.ndarray:
        units, squares = self.units, []
        for column, values in enumerate(self._values.T):
            weights = units.weights * (values != 0)
            moments = amounts if amounts and not column else (1.0, 1.0)
            if weights.any():
                moments = (
                    np.average(values, weights=weights),
                    np.average(values**2, weights=weights),
                )
            zeros = 1 - weights.sum() / units.weights.sum() if (values == 0).any() else 0.0
            squares.append(unseen_square(zeros, *moments) if zeros else 0.0)
        # A denominator's zeros go with the outcome's, so it needs no allowance of its own.
        first = np.concatenate([np.arange(len(each.guide)) == 0 for each in self._responses])
        reach = np.bincount(units.arm, units.weights * self.reach**3) / np.bincount(
            units.arm, units.weights * self.reach
        )
        return np.outer(np.array(squares) * first, reach)

    def _freedom(self) -> np.ndarray:
        """For each arm: the effective number of its units, or of those that are not zero."""
        units = self.units
        weight = (self.reach * units.piece_size) ** 2

        def effective(counts: np.ndarray) -> np.ndarray:
            first, second = (np.bincount(units.arm, counts * weight**power) for power in (1, 2))
            return first**2 / np.maximum(second, 1e-300)

        taking_part = np.bincount(units.piece, self._values[:, 0] != 0)[units.piece] > 0
        of_all = effective(units.assigned) * units.free / units.sizes - self._used[0]
        return np.maximum(np.minimum(of_all, effective(units.assigned * taking_part) + 1), 1)

    def _cubes(self, residuals: np.ndarray) -> np.ndarray:
        """The third moment of each arm's mean. The arms of a stratum pool their shape, since a
        small arm has seldom seen its own."""
        units = self.units
        terms = residuals * self.reach
        if units.cluster is not None:
            terms = np.bincount(units.piece, terms * units.weights)[units.piece]
        counts = units.by_cell(units.assigned)
        sizes = units.by_cell(units.assigned * np.abs(terms)) / counts
        scaled = terms / np.maximum(sizes.ravel()[units.cell], 1e-300)
        shapes = units.by_cell(units.assigned * scaled * scaled**2).sum(axis=1) / counts.sum(axis=1)
        return shapes @ (counts * sizes**3)

    def draws(
        self, rng: np.random.Generator, amounts: tuple[float, float] | None = None
    ) -> np.ndarray:
        """(column, arm, draw). `amounts` are the mean and mean square of non-zero values
        elsewhere, for a first column that has none."""
        arms, guide, unseen = self.units.arms, self._responses[0].guide, self._unseen(amounts)
        within = self._within_arms() + np.diag(unseen.ravel())
        own, shared = np.split(_even_normals(2 * len(within), rng), 2)
        noise = (_root(within) @ own).reshape(-1, arms, DRAWS)

        # The first response, as the sum that guides it, sets the tails.
        columns, leading = len(guide), np.kron(guide, np.eye(arms))
        variances = np.diag(leading @ within[: columns * arms, : columns * arms] @ leading.T)
        cubes, errors = (
            self._cubes(self.residuals[:, :columns] @ guide),
            np.tensordot(guide, noise[:columns], 1),
        )
        widths = np.sqrt(1 + lopsided(variances, cubes, unseen[0]) / np.maximum(variances, 1e-300))
        noise[:columns] *= np.where(errors < 0, widths[0, :, None], widths[1, :, None])
        freedom = welch_freedom(variances, self._freedom())
        noise *= np.array([_student_stretch(each) for each in (freedom.max(), *freedom)])

        noise += (_root(self._between_units()) @ shared).reshape(-1, arms, DRAWS)
        noise -= np.median(noise - noise[:, :1], axis=2, keepdims=True)  # each effect stays put
        return self.means[..., None] + noise[..., rng.permutation(DRAWS)]
