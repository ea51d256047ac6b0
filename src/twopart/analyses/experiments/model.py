"""An experiment's two-part model. The headline does not use it, so it is fitted when asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twopart.analyses.experiments import warehouse
from twopart.analyses.experiments.effects import Setup
from twopart.analyses.experiments.roles import ModelOptions
from twopart.analyses.experiments.rows import Collected
from twopart.analyses.experiments.scales import Scale
from twopart.api import Fit, Model
from twopart.errors import DataError, ModelError
from twopart.families import Observations, check_outcome, get_family, suggest_family
from twopart.formulas import quote
from twopart.priors import LogNormal, Prior
from twopart.tables import Source, label

WEIGHT = "rows represented"
_MOST_MODELLED_CLUSTERS = 2000
_MOST_FIXED_LEVELS = 100  # with more, a category's levels are group effects
_SAME_PRICE = 1e-5  # a relative spread that is only the rounding of an engine's sums
_FAR = 6  # sds from the mean. Under a log link, such a value would swamp every average
_EXAMPLES = {warehouse.FRACTIONS: 0.5, warehouse.AMOUNTS: 1.5}


def _column_name(trait: str) -> str:
    return str(trait).replace("`", "")


def _has_spread(y: np.ndarray, weights: np.ndarray) -> bool:
    """Told from what a lazy frame's cells also have: their total weight and their spread."""
    return bool(weights.sum() > 2 and np.ptp(y) > _SAME_PRICE * y.max())


def _tamed(name: str, x: np.ndarray, weights: np.ndarray, scale: Scale | None) -> list[str]:
    """A number's terms. A skewed one enters as a logarithm, and one with outliers is clipped."""
    mean = np.average(x, weights=weights)
    sd = np.sqrt(np.average((x - mean) ** 2, weights=weights))
    if scale is None or (len(np.unique(x[:1000])) <= 2 and len(np.unique(x)) <= 2):
        return [name]
    far = max(scale.most - mean, mean - scale.least) > _FAR * sd
    if scale.least >= 0 and (far or sd > mean):
        zeros = [f"I({name} > 0)"] if scale.least == 0 == x.min() else []
        return [f"log1p({name} / {scale.typical / 4:.3g})", *zeros]
    if far and len(scale.knots) > 3:
        return [f"clip({name}, {scale.knots[1]:.6g}, {scale.knots[-2]:.6g})"]
    return [name]


@dataclass(frozen=True)
class ModelData:
    """A warehouse's cells, or the rows themselves, and what else the model needs."""

    setup: Setup
    options: ModelOptions
    table: pd.DataFrame  # the engine's plain columns
    traits: pd.DataFrame
    scales: dict[str, Scale]
    strata: list[str]
    summarised: bool
    has_negatives: bool
    source: Source  # whose rows these are, if they are any table's

    @classmethod
    def of(
        cls,
        collected: Collected,
        setup: Setup,
        options: ModelOptions,
        strata: list[str],
        source: Source,
    ) -> "ModelData":
        events, table, roles = collected.events, collected.table, setup.roles
        traits, scales = collected.traits, collected.survey.scales
        if events.in_warehouse:
            # A number takes the mean of its bin. That of its cell would give away the outcome.
            means = warehouse.cell_means(table, events, collected.survey)
            for name, plain in events.numbers.items():
                if plain in means:
                    known = table["w"] * table[plain].notna()
                    sums = (
                        pd.DataFrame({"x": means[plain] * known, "w": known})
                        .groupby(table[f"{plain} key"])
                        .transform("sum")
                    )
                    traits = traits.assign(
                        **{name: (sums["x"] / sums["w"]).map("{:.10g}".format).astype(float)}
                    )
        own_rows = not (events.in_warehouse or roles.unit or roles.cap)
        kept = source if own_rows else Source(None, paths=source.paths)
        return cls(
            setup,
            options,
            table,
            traits,
            scales,
            strata,
            events.in_warehouse,
            collected.has_negatives,
            kept,
        )

    def _family(self) -> str:
        if not self.summarised:
            return self.options.family or suggest_family(self.table["y"])
        # A few values that stand for the outcome's support let the usual checks speak.
        examples = self.table["kind"].drop_duplicates().replace(_EXAMPLES).to_numpy()
        family = get_family(self.options.family or suggest_family(examples))
        if not (family.body.sufficient or family.body.discrete):
            raise ModelError(
                f"A {family.body.name.title()} body has no sufficient statistics, so it cannot be "
                "fitted to a lazy frame. Use hurdle_gamma or hurdle_lognormal, or collect the "
                "data first."
            )
        if family.body.discrete and (examples % 1).any():
            raise DataError(
                f"{self.setup.outcome!r} is not all whole counts. Use {suggest_family(examples)}."
            )
        check_outcome(
            family, Observations.exact(examples), self.setup.outcome, lambda _: "the lazy frame"
        )
        return family.name

    def _design(self) -> pd.DataFrame:
        """Every column but the outcome. A missing number takes the mean of the others."""
        setup, table = self.setup, self.table
        arm, frame = table["arm"].to_numpy(int), pd.DataFrame(index=table.index)
        flag = setup.arms == [0, 1]
        frame[setup.treatment] = (
            np.take(setup.arms, arm) if flag else pd.Categorical.from_codes(arm, setup.arms)
        )
        for name, values in self.traits.items():
            if values.dtype.kind == "f" and values.hasnans:
                known = table["w"] * values.notna()
                values = values.fillna((values * known).sum() / max(known.sum(), 1e-300))
            frame[_column_name(name)] = values
        if setup.roles.cluster and setup.roles.cluster not in frame:
            frame[setup.roles.cluster] = table["cluster"]
        return frame

    def _stand_ins(self, frame: pd.DataFrame, family: str) -> pd.DataFrame:
        """A cell of amounts becomes two rows with the same likelihood."""
        table, body, outcome = self.table, get_family(family).body, self.setup.outcome
        kind = table["kind"]
        # Amounts that are known exactly, as whole numbers are, are a row each.
        sums = table.reindex(columns=["w", "y sum", *warehouse.STATISTICS]).rename(
            columns={"y sum": "y"}
        )
        keys = [*(frame[name] for name in frame), kind.mask(kind < 0, -1)]
        groups = sums.groupby(keys, observed=True, sort=True)
        sums, first = (
            groups.sum(),
            pd.Series(range(len(table))).groupby(groups.ngroup().to_numpy()).first(),
        )
        frame, kind = frame.iloc[first], kind.iloc[first].to_numpy()
        rows = frame.assign(**{outcome: kind, WEIGHT: sums["w"].to_numpy()})
        if not (amounts := kind < 0).any():
            return rows.reset_index(drop=True)
        twins = body.twins(
            *((sums[name] / sums["w"]).to_numpy()[amounts] for name in body.sufficient)
        )
        halves = rows[amounts].assign(**{WEIGHT: rows[WEIGHT][amounts] / 2})
        return pd.concat(
            [rows[~amounts], *(halves.assign(**{outcome: y}) for y in twins)], ignore_index=True
        )

    def _terms(self, frame: pd.DataFrame, weights: np.ndarray) -> list[str]:
        roles, terms = self.setup.roles, [quote(self.setup.treatment)]
        with_priors = " ".join(self.options.priors or ())
        for trait in self.traits:
            values, name = frame[_column_name(trait)], quote(_column_name(trait))
            levels, number = values.nunique(), values.dtype.kind == "f"
            if levels == 1 or (not number and levels > _MOST_MODELLED_CLUSTERS):
                continue
            if not number and levels > _MOST_FIXED_LEVELS:
                terms.append(f"(1 | {name})")
            elif trait not in roles.covariates or (
                number and trait in self.strata and levels <= _MOST_FIXED_LEVELS
            ):
                terms.append(f"C({name})")
            elif number and f"[{trait}]" not in with_priors:
                terms += _tamed(name, values.to_numpy(), weights, self.scales.get(trait))
            else:
                terms.append(name)
        return list(dict.fromkeys(terms))

    def _priors(self) -> dict[str, Prior]:
        """`level[treatment]` stands for the coefficient of every arm."""
        setup, given = self.setup, dict[str, Prior]()
        for key, prior in (self.options.priors or {}).items():
            whole = key.endswith(f"[{setup.treatment}]") and setup.arms != [0, 1]
            keys = [f"{key[:-1]}[T.{label(each)}]]" for each in setup.arms[1:]] if whole else [key]
            given |= {each: prior for each in keys if not whole or each not in given}
        return given

    def _model(self, frame: pd.DataFrame, name: str, weights: str | None) -> Model:
        setup, family, priors = self.setup, get_family(name), self._priors()
        counts = frame[weights].to_numpy(float) if weights else np.ones(len(frame))
        dispersion = self.options.dispersion
        if family.dispersion_name and dispersion is None:
            y, arm = frame[setup.outcome].to_numpy(float), frame[setup.treatment]
            inside = (y > 0) & (y < family.body.upper)
            by_arm = (inside & (arm == each).to_numpy() for each in setup.arms)
            varied = [_has_spread(y[rows], counts[rows]) for rows in by_arm]
            by_arms = all(varied) and family.dispersion_name not in priors
            dispersion = quote(setup.treatment) if by_arms else "1"
            constant = {"dispersion", family.dispersion_name}
            if not any(varied) and not family.body.discrete and not constant & priors.keys():
                priors["dispersion"] = LogNormal(0, 1, lower=0.02, upper=500)  # as with one price
        terms, cluster = self._terms(frame, counts), setup.roles.cluster
        clusters = frame[cluster].nunique() if cluster else np.inf
        if clusters >= counts.sum():
            cluster = None
        elif clusters <= _MOST_MODELLED_CLUSTERS:  # more are left to the sandwich, which is quicker
            terms, cluster = list(dict.fromkeys([*terms, f"(1 | {quote(cluster)})"])), None
        formula = f"{quote(setup.outcome)} ~ {' + '.join(terms)}"
        options: dict[str, Any] = {"priors": priors, "weights": weights, "cluster": cluster}
        return Model(formula, family=name, dispersion=dispersion, **options)

    @cached_property
    def fitted(self) -> Fit:
        setup, roles = self.setup, self.setup.roles
        if self.has_negatives:
            raise DataError(
                f"{setup.outcome!r} has negative values, which no two-part model can give. The "
                "headline takes them, and needs no family, dispersion or priors."
            )
        family, frame = self._family(), self._design()
        weights = None if roles.unit else roles.weights
        if self.summarised:
            frame, weights = self._stand_ins(frame, family), WEIGHT
        else:
            frame[setup.outcome] = self.table["y"]
            frame = frame.assign(**{weights: self.table["w"]}) if weights else frame
        model = self._model(frame, family, weights)
        robust = bool(model.survey.cluster)
        fit = model.fit(Source.of_rows(frame), seed=setup.questions.seed, robust=robust)
        if self.source.data is not None:
            fit.remember_source(self.source)
        fit.inputs = setup.inputs
        return fit
