"""The models of a trial: the default, the paper's four, and one for the chance of a zero."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from twopart import limits
from twopart.analyses.presets import structured_model, written_outcome
from twopart.analyses.trials.design import TrialDesign
from twopart.api import Fit, Model
from twopart.design import Specification, learn_design
from twopart.errors import DataError, LimitError, ModelError, quietly
from twopart.families import Observations, get_family
from twopart.formulas import quote
from twopart.priors import HalfNormal, Normal
from twopart.tables import Source, row_label

_SKEWED = 0.5  # an sd over the mean, above which a covariate that is never negative is logged
_DISPERSION_SLOPE = Normal(0, 0.3)  # of log φ on the log mean; at about 0.5, zeros ignore the mean
_DISPERSION_SD = HalfNormal(0.5, upper=1)  # among the treatments' log dispersions
_FEWEST_PLOTS = 3  # of a treatment, to say anything of its own scatter
_NEAR = 1.25  # fitted means over observed ones, all treatments together
_TREATMENT_SD = 4.0  # of the logits: one treatment may have only zeros, and the next none


@dataclass(frozen=True)
class Measure:
    """An outcome, and what is known of its scale."""

    name: str
    maximum: float | None = None
    trials: str | int | None = None
    trace: float | None = None

    def __post_init__(self) -> None:
        top = self.maximum
        if top is not None and not (isinstance(top, Real) and 0 < top < math.inf):
            raise ModelError(f"maximum must be a positive number, such as 100, and not {top!r}.")
        if top is not None and self.trials is not None:
            raise ModelError(
                "Give maximum= for a percentage, or trials= for a count out of a total."
            )

    @property
    def written(self) -> str:
        return written_outcome(self.name)

    @property
    def modelled(self) -> str:
        return f"I({self.written} / {self.maximum:.15g})" if self.maximum else self.written

    @property
    def options(self) -> dict[str, Any]:
        return {"trials": self.trials, "trace": self.trace}

    def reader(self, covariates: Sequence[str] = ()) -> Specification:
        """A model that serves only to read the outcome and these columns."""
        family = "binomial" if self.trials else "tweedie"  # any that takes the options
        terms = " + ".join(["1", *map(quote, covariates)])
        return Specification(f"{self.written} ~ {terms}", family=family, **self.options)

    def observe(self, frame: pd.DataFrame) -> Observations:
        """In the outcome's own units."""
        with quietly():
            observed = learn_design(self.reader(), Source.of_rows(frame)).observed
        assert observed is not None
        if self.maximum and (over := observed.lower > self.maximum).any():
            at = int(over.argmax())
            raise DataError(
                f"{self.name} is {observed.lower[at]:g} in {row_label(frame, at)}, which is above "
                f"the maximum of {self.maximum:g}."
            )
        return observed


def _combined(columns: list[str]) -> str:
    names = ", ".join(map(quote, columns))
    return names if len(columns) == 1 else f"interaction({names})"


def _series(columns: list[str]) -> str:
    return f"ar1({quote(columns[-1])}, by={_combined(columns[:-1])})"


def _trend(design: TrialDesign) -> str:
    """Plots are seldom square, so each direction has its own range; and each site its own field."""
    own = design.columns
    arguments = list(map(quote, own.position))
    if all(design.count([name]) > 1 for name in own.position):
        arguments.append("anisotropic=True")
    if design.count(own.site) > 1:
        arguments.append(f"time={_combined(own.site)}")
    return f"field({', '.join(arguments)})"


class TrialModels:
    def __init__(self, design: TrialDesign, measure: Measure, observed: Observations) -> None:
        self.design, self.measure, self.observed = design, measure, observed
        self._groupings = [stratum.columns for stratum in design.strata if not stratum.serial]
        factors = list(map(quote, design.columns.factors))
        combined = f"interaction({', '.join(factors)}, sep=', ')"
        self._treatments = f"0 + C({factors[0]})" if len(factors) == 1 else f"0 + {combined}"
        self.logged: list[str] = []  # the covariates that enter as logarithms
        self.notes: list[str] = []
        self._others = [
            term for name in design.columns.covariates for term in self._covariate(name)
        ]
        if design.date.any():
            self._others.insert(0, f"C({quote(design.columns.time)})")
        self._others += [_trend(design)] if design.columns.position else []
        # For the level alone. A yes or no on each date says next to nothing about a series.
        self._series = [_series(each.columns) for each in design.strata if each.serial]

    def _covariate(self, name: str) -> list[str]:
        """Effects multiply, so an amount such as last year's weeds belongs there as a logarithm."""
        values = self.design.frame[name]
        if values.nunique() < 2:
            self.notes.append(f"{name} never varies, and was left out.")
            return []
        amount = values.dtype.kind in "iuf" and values.nunique() > 2 and values.min() >= 0
        if not amount or values.std() < _SKEWED * values.mean():
            return [quote(name)]
        self.logged.append(name)
        shift = f" + {values[values > 0].min() / 2:.3g}" if values.min() == 0 else ""
        return [f"log({quote(name)}{shift})"]

    def _terms(self, first: str, groupings: list[list[str]]) -> str:
        groups = [f"(1 | {':'.join(map(quote, by))})" for by in groupings]
        return " + ".join([first, *self._others, *groups])

    @property
    def usual_family(self) -> str:
        """One whose means are faithful, and whose zeros bear on the level."""
        if self.measure.trials:
            return "betabinomial"
        if self.measure.maximum:
            return "ordered_beta"
        return "negbinomial" if self._looks_like_counts() else "tweedie"

    def _looks_like_counts(self) -> bool:
        """Whole numbers may be rounded amounts. Among counts, zeros come with ones and twos.

        With neither, they may be heights or weights, which can vary far less than any count.
        """
        y, treatment = self.observed.y, self.design.treatment
        whole = (y == np.floor(y)).all() and y.max() <= limits.COUNT
        if self.observed.censored.any() or not whole or np.gcd.reduce(y.astype(np.int64)) > 1:
            return False
        among_others = (y == 0) & (np.bincount(treatment, y) > 0)[treatment]
        return 2 * np.isin(y, [1, 2]).sum() >= max(among_others.sum(), 1)

    def paper_family(self, quantity: str) -> str:
        """The paper pairs a gamma body with means, and a lognormal one with medians."""
        if self.measure.trials:
            return "hurdle_betabinomial"
        if self.measure.maximum:
            full = (self.observed.upper >= self.measure.maximum).any()
            return "zero_one_inflated_beta" if full else "zero_inflated_beta"
        return "hurdle_gamma" if quantity == "mean" else "hurdle_lognormal"

    def _checked(self, family: str) -> str:
        if self.measure.maximum and get_family(family).body.upper != 1:
            raise ModelError(
                f"With maximum=, the family must be one for proportions, unlike {family}."
            )
        return family

    def _freer(self, model: Model) -> Model | None:
        """The model with a dispersion that may vary, where that makes its answers truer."""
        factors, observed = self.design.columns.factors, self.observed
        by_treatment = model.replace(
            dispersion=f"(1 | {':'.join(map(quote, factors))})",
            priors={f"sd(dispersion|{':'.join(factors)})": _DISPERSION_SD},
        )
        if model.family.name != "tweedie":
            # A beta law's mean is faithful only if its precision is about right.
            return by_treatment if model.family.name == "ordered_beta" else None
        # The power lets a Tweedie's scatter follow its level, unless zeros pin that power down.
        # Strata finer than blocks take up the scatter themselves, and so does a spatial trend.
        only_blocks = all(each.name in ("blocks", "replicates") for each in self.design.strata)
        only_blocks &= not self.design.columns.position
        too_few = len(observed) < _FEWEST_PLOTS * len(self.design.names)
        if too_few or not only_blocks or observed.censored.any() or observed.y.all():
            return None
        if not np.bincount(self.design.treatment, observed.y).all():
            return by_treatment  # the tie of zeros to the level is all that places that treatment
        slope = {"dispersion[part(level)]": _DISPERSION_SLOPE}
        return model.replace(dispersion="part(level)", priors=slope)

    def _gap(self, fit: Fit) -> float:
        """Between the fitted means and the observed ones, all treatments together, as a log."""
        treatment = self.design.treatment
        seen = np.bincount(treatment, fit.y) / np.bincount(treatment)
        fitted = fit.marginal(self.design.columns.factors).table["estimate"]
        return abs(np.log(fitted.sum() / seen.sum()))

    def fit_plain(self, family: str, priors: Any, seed: int) -> Fit:
        """Each treatment has its own level, and the strata add noise to it.

        With default priors a freer dispersion is tried first. It is kept if it samples soundly,
        unless a Tweedie's means then stray from the plots' own further than without it.
        """
        terms = [self._terms(self._treatments, self._groupings), *self._series]
        formula = f"{self.measure.modelled} ~ {' + '.join(terms)}"
        model = Model(formula, family=self._checked(family), priors=priors, **self.measure.options)
        rows, tried = Source.of_rows(self.design.frame), None
        if not priors and (freer := self._freer(model)):
            with quietly(), suppress(LimitError):  # as when a treatment's plots are all the same
                tried = freer.fit(rows, seed=seed, robust=False)
        if tried is None or not tried.diagnostics.ok:
            return model.fit(rows, seed=seed, robust=False)
        if model.family.name != "tweedie" or self._gap(tried) < math.log(_NEAR):
            return tried
        return min(tried, model.fit(rows, seed=seed, robust=False), key=self._gap)

    def paper(self, k: int, family: str, priors: Any) -> Model:
        return structured_model(
            k,
            self.measure.modelled,
            self._treatments,
            self._groupings,
            self._checked(family),
            priors,
            self._others,
            self._series,
            **self.measure.options,
        )

    def presence(self) -> tuple[Model, pd.DataFrame] | None:
        """A model of whether a row is zero, and its table; None if censoring hides that.

        The default model ties zeros to the level. That sharpens the means, but misstates the zeros
        where they have causes of their own.
        """
        observed, frame, factors = self.observed, self.design.frame, self.design.columns.factors
        if (observed.censored & (observed.lower == 0)).any():
            return None
        name = "present" + "_" * sum(str(column).startswith("present") for column in frame)
        priors = {f"sd(level|{':'.join(factors)})": HalfNormal(_TREATMENT_SD)}
        formula = f"{name} ~ {self._terms('1', [factors, *self._groupings])}"
        model = Model(formula, family="binomial", trials=1, priors=priors)
        return model, frame.assign(**{name: (observed.lower > 0).astype(np.int64)})
