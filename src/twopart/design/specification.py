"""What a user writes down: formulas, a family, links and priors."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from twopart.design.censoring import Censoring
from twopart.design.exposure import exposure_column, with_exposure
from twopart.design.outcomes import Outcome
from twopart.design.survey import Survey
from twopart.errors import ModelError, choices, printable
from twopart.families import get_family
from twopart.formulas.formulas import DOT, Formulas, follows_level, with_dot_as
from twopart.priors import Prior
from twopart.tables import Source
from twopart.terms import NamedTerm

DEFAULT_FAMILY = "hurdle_gamma"  # its mean holds whatever the shape of the amounts


class Specification:
    def __init__(
        self,
        formula: str,
        *,
        family: str | None = None,
        zero: str | None = None,
        boundary: str | None = None,
        one: str | None = None,
        dispersion: str | None = None,
        links: Mapping[str, str] | None = None,
        priors: Mapping[str, Prior] | None = None,
        weights: str | None = None,
        trials: str | int | None = None,
        upper: str | None = None,
        trace: float | None = None,
        top: float | None = None,
        exposure: str | None = None,
        cluster: str | None = None,
        survey_weights: str | None = None,
        strata: str | None = None,
    ) -> None:
        self.family = get_family(DEFAULT_FAMILY if family is None else family, links)
        self.family_was_given = family is not None
        given = {"zero": zero, "boundary": boundary, "one": one, "dispersion": dispersion}
        parts = self.family.formula_parts
        for part, text in given.items():
            if text is not None and part not in parts:
                known = choices(part, parts)
                raise ModelError(f"{self.family.name} has no part {part!r} for a formula. {known}")
        if not isinstance(priors, Mapping | None) or not all(
            isinstance(key, str) and isinstance(prior, Prior)
            for key, prior in (priors or {}).items()
        ):
            raise ModelError('priors maps names to priors: {"level": tp.priors.Normal(0, 5)}.')
        self.formulas = Formulas(
            formula,
            {part: given[part] for part in parts if part != "level"},
            gates=self.family.named("gate"),
            named_terms=frozenset(NamedTerm.KINDS.values()),
        )
        self.family, self.log_exposure = with_exposure(
            self.family, self.formulas, exposure, given, links or {}
        )
        self.survey = Survey(cluster, survey_weights, strata)
        censoring = Censoring(self.formulas.measured_column, upper, trace, top)
        self.outcome = Outcome(
            self.formulas.outcome,
            self.family,
            weights,
            trials,
            censoring,
            self.survey,
            exposure_column(self.log_exposure),
        )
        self.formula, self.priors, self.weights = formula, dict(priors or {}), weights
        options = {"weights": weights, "trials": trials, "upper": upper, "trace": trace, "top": top}
        options |= {
            "exposure": exposure,
            "cluster": cluster,
            "survey_weights": survey_weights,
            "strata": strata,
        }
        self._arguments: dict[str, Any] = {
            **given,
            "formula": formula,
            "family": family and self.family.name,
            "links": dict(links or {}),
            "priors": self.priors,
            **{k: v.item() if isinstance(v, np.generic) else v for k, v in options.items()},
        }

    def replace(self, **changes: Any) -> Self:
        """The same model with some arguments changed."""
        return type(self)(**(self._arguments | changes))

    def with_priors(self, priors: Mapping[str, Prior | None]) -> Self:
        """The same model with these priors laid over its own. None removes a key."""
        merged = {**self.priors, **priors}
        return self.replace(priors={key: prior for key, prior in merged.items() if prior})

    def source_for(self, data: Any) -> Source:
        """Blanks can stand for zeros only in a family that has zeros."""
        source = Source.of(data)
        return source if self.family.gives_zeros else source.without_question()

    def written_out(self, data: Any) -> Self:
        """The same model with the table's columns in place of a dot in its formulas."""
        if DOT not in self.formulas.predictors:
            return self
        names = Source.of(data).column_names()
        columns = self.formulas.dot_columns(names, self.outcome.companions)
        texts = {key: self._arguments.get(key) for key in ("formula", *self.family.formula_parts)}
        for gate in self.family.named("gate"):
            if follows_level(texts[gate]):  # a gate that is only a dot stays as it is
                del texts[gate]
        return self.replace(**{k: with_dot_as(text, columns) for k, text in texts.items() if text})

    def to_json(self) -> dict[str, Any]:
        priors = {key: prior.to_json() for key, prior in self.priors.items()}
        return self._arguments | {"family": self.family.name, "priors": priors}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        priors = {key: Prior.from_json(prior) for key, prior in stored["priors"].items()}
        arguments: dict[str, Any] = {**stored, "priors": priors}
        return cls(**arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_json, (self.to_json(),)

    def describe_parts(self) -> list[tuple[str, str, str]]:
        """For each part with a formula: what it means, its link and that formula."""
        family, texts = self.family, self.formulas.texts
        return [
            (f"{part} ({family.meaning(part)})", family.links[part].name, texts[part])
            for part in family.formula_parts
        ]

    def heading(self) -> str:
        lines = [f"{self.family.name} model of {self.outcome.describe()}"]
        lines += [f"  {part}: {link} ~ {text}" for part, link, text in self.describe_parts()]
        return printable("\n".join(lines))

    def __repr__(self) -> str:
        given = printable("".join(f"\n  {key}: {prior}" for key, prior in self.priors.items()))
        return (
            f"{self.heading()}\nPriors:{given}\n  {'any other' if given else 'all'}: defaults, in "
            "units set by the data (a fit lists their values): Normal(·, 2.5) on\n"
            "    coefficients, Normal(0, 1.5) on part() terms, HalfNormal(2) on group sds, LKJ(2) "
            "on\n    correlations, LogNormal(·, 1.5) on a constant dispersion, "
            "others on smooths and fields"
        )
