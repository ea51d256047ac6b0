"""A model with its data, described once for twopart and for every peer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

import twopart as tp

# Each family's gate and dispersion, by twopart's names.
FAMILIES = {
    "hurdle_lognormal": ("zero", "sigma"),
    "hurdle_gamma": ("zero", "shape"),
    "zero_inflated_negbinomial": ("zero", "shape"),
    "zero_one_inflated_beta": ("boundary", "precision"),
}
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Trial:
    """One of the paper's models, under its priors, for a frame like the bundled trial's."""

    frame: pd.DataFrame
    structure: int
    body: str = "lognormal"

    @property
    def variables(self) -> list[str]:
        """What the peers' programs call the parameters, in the paper's notation."""
        own = [["beta", "var_v"], ["beta", "var_v", "psi"], *[["at_pivot", "slope"]] * 2]
        return ["alpha", "phi", "var_b", *own[self.structure]]

    @cached_property
    def pivot(self) -> float:
        """A typical value of the coupled predictor, at which the peers centre it."""
        y = self.frame["biomass"]
        if self.structure == 3:
            return float(np.log(y[y > 0]).mean())
        zeros = (y == 0).groupby(self.frame["treatment"])
        return float(
            logit((zeros.transform("sum") + 1) / (zeros.transform("size") + 2))[y > 0].mean()
        )

    def arrays(self, first_index: int) -> dict[str, Any]:
        """The peers' data, with the positive rows first."""
        frame = self.frame.sort_values("biomass", ascending=False)
        y = frame["biomass"].to_numpy()
        data = {"rows": len(y), "positives": int((y > 0).sum()), "pivot": self.pivot}
        for column in ("treatment", "block"):
            codes, levels = pd.factorize(frame[column], sort=True)
            data |= {column: codes + first_index, f"{column}s": len(levels)}
        return data | {"y": y[y > 0], "is_zero": (y == 0).astype(int)}

    def model(self) -> Any:
        columns = {"outcome": "biomass", "treatment": "treatment", "block": "block"}
        return tp.trial_model(
            self.structure, **columns, family=f"hurdle_{self.body}", priors="paper"
        )

    def _by_treatment(self, part: str, values: np.ndarray) -> Arrays:
        labels = np.unique(self.frame["treatment"])
        return {f"{part}[C(treatment)[{label}]]": values[..., k] for k, label in enumerate(labels)}

    def named(self, raw: Arrays, centred: bool) -> Arrays:
        """Draws of `variables`, each (chain, draw, element), as twopart's parameters."""
        first = {name: values[..., 0] for name, values in raw.items()}
        sd_b = np.sqrt(first["var_b"])
        named = {FAMILIES[f"hurdle_{self.body}"][1]: first["phi"], "sd(level|block)": sd_b}
        free, coupled = ("zero", "level") if self.structure == 2 else ("level", "zero")
        named |= self._by_treatment(free, raw["alpha"])
        if self.structure >= 2:
            named[f"{coupled}[Intercept]"] = first["at_pivot"] - first["slope"] * self.pivot
            named[f"{coupled}[part({free})]"] = first["slope"]
            return named
        shared = first.get("psi", 0) * sd_b
        named["sd(zero|block)"] = np.sqrt(first["var_v"] + shared**2)
        if self.structure == 1:
            named["cor(level,zero|block)"] = shared / named["sd(zero|block)"]
        return named | self._by_treatment("zero", raw["beta"])


@dataclass(frozen=True)
class Effect:
    """A group effect. A part's first effect is an intercept."""

    part: str
    grouping: str
    slope: bool = False  # on the first predictor
    paired: bool = False  # correlated with the effect before it

    def centred_in(self, form: str) -> bool:
        return form in ("centred", f"{self.part} centred")


@dataclass(frozen=True)
class Regression:
    """The same predictors in every part. Group effects are for the hurdle lognormal alone.

    Priors: Normal(0, 5) on coefficients, LogNormal(0, 1.5) on the dispersion, HalfNormal(2) on the
    sds of group effects and LKJ(1), which is uniform, on their correlations.
    """

    frame: pd.DataFrame
    family: str
    outcome: str
    predictors: tuple[str, ...]
    group_terms: str = ""  # in formula notation
    effects: tuple[Effect, ...] = ()  # the same, for the peers

    @property
    def parts(self) -> dict[str, str]:
        """twopart's name for each of the peers' vectors of coefficients."""
        gate = FAMILIES[self.family][0]
        return {"level": "level", "gate": gate} | ({"one": "one"} if gate == "boundary" else {})

    @property
    def variables(self) -> list[str]:
        scales = ["scale"] * bool(self.effects)
        correlations = ["cor"] * any(effect.paired for effect in self.effects)
        return [*self.parts, "dispersion", *scales, *correlations]

    @cached_property
    def _on_spike(self) -> np.ndarray:
        return self.frame[self.outcome].isin([0, 1] if "one" in self.parts else [0]).to_numpy()

    @cached_property
    def _sorted(self) -> pd.DataFrame:
        return self.frame.iloc[np.argsort(self._on_spike, kind="stable")]

    @property
    def inside(self) -> int:
        """The number of rows off the spikes. They come first in `x`, `y` and `codes`."""
        return int((~self._on_spike).sum())

    @cached_property
    def y(self) -> np.ndarray:
        return self._sorted[self.outcome].to_numpy(float)

    @cached_property
    def x(self) -> np.ndarray:
        return np.column_stack([np.ones(len(self.y)), self._sorted[list(self.predictors)]])

    @cached_property
    def means(self) -> np.ndarray:
        """What to subtract from `x` to centre all but its column of ones."""
        return np.r_[0, self.x[:, 1:].mean(axis=0)]

    def codes(self, effect: Effect) -> np.ndarray:
        return pd.factorize(self._sorted[effect.grouping], sort=True)[0]

    def least_squares(self, x: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        """A lognormal body's sufficient statistics: estimate, residual squares, Gram matrix."""
        x = x[: self.inside]
        estimate, (squares,), *_ = np.linalg.lstsq(x, np.log(self.y[: self.inside]))
        return estimate, squares, x.T @ x

    def model(self) -> Any:
        terms = " + ".join(filter(None, [*self.predictors, self.group_terms]))
        priors = {part: tp.priors.Normal(0, 5) for part in self.parts.values()}
        priors[FAMILIES[self.family][1]] = tp.priors.LogNormal(0, 1.5)
        if "scale" in self.variables:
            priors["sd"] = tp.priors.HalfNormal(2)
        if "cor" in self.variables:
            priors["cor"] = tp.priors.LKJ(1)
        gates = {part: terms for part in self.parts.values() if part != "level"}
        return tp.Model(f"{self.outcome} ~ {terms}", family=self.family, priors=priors, **gates)

    def named(self, raw: Arrays, centred: bool) -> Arrays:
        """Draws of `variables`, each (chain, draw, element), as twopart's parameters."""
        named = {FAMILIES[self.family][1]: raw["dispersion"][..., 0]}
        for variable, part in self.parts.items():
            values = raw[variable]
            named[f"{part}[Intercept]"] = values[..., 0] - centred * (values @ self.means)
            for k, predictor in enumerate(self.predictors, 1):
                named[f"{part}[{predictor}]"] = values[..., k]
        labels = [e.part + f"[{self.predictors[0]}]" * e.slope for e in self.effects]
        pairs = 0
        for k, effect in enumerate(self.effects):
            named[f"sd({labels[k]}|{effect.grouping})"] = raw["scale"][..., k]
            if effect.paired:
                name = f"cor({labels[k - 1]},{labels[k]}|{effect.grouping})"
                named[name] = raw["cor"][..., pairs]
                pairs += 1
        return named


Problem = Trial | Regression
