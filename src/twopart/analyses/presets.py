"""The four models of Rodrigues-Motta and Forkman for a trial in blocks, and their priors."""

from collections.abc import Mapping, Sequence
from typing import Any

from scipy.special import logit

from twopart.api import Model
from twopart.design.specification import DEFAULT_FAMILY
from twopart.errors import ModelError
from twopart.families import Family, get_family
from twopart.formulas import quote
from twopart.priors import Beta, Default, HalfCauchy, InverseGamma, Normal, Prior, Regression
from twopart.terms.names import squeezed

STRUCTURES = (
    "the two parts are independent",
    "block effects are correlated across the parts",
    "the level follows the chance of a zero",
    "the chance of a zero follows the level",
)


def _paper_priors(k: int, family: Family, groupings: list[str]) -> dict[str, Prior]:
    wide, vague = Normal(0.01, 10**0.5), InverseGamma(0.01, 0.01)
    priors: dict[str, Prior] = {part: wide for part in family.parts if part != "dispersion"}
    if family.dispersion_name:
        priors[family.dispersion_name] = vague
    priors |= {key: Normal(0.01, 10**0.5, **bounds) for key, bounds in _signs(k, family).items()}
    if k == 2:
        priors |= dict.fromkeys(family.named("gate"), Beta(1, 1))
    gate = family.named("gate")[0]
    for name in groupings:
        if k == 0:
            priors |= {f"var(level|{name})": vague, f"var({gate}|{name})": vague}
        elif k == 1:
            priors[f"cor(level,{gate}|{name})"] = Regression(vague, Normal(0.01, 10), vague)
        else:
            priors[f"var(level|{name})"] = HalfCauchy(0.1)
    return priors


def checked_structure(k: Any) -> int:
    if k not in range(4):
        raise ModelError(f"The trial models are 0, 1, 2 and 3, and not {k!r}.")
    return int(k)


def _formulas(k: int, family: Family, treatments: str, rest: list[str]) -> dict[str, str]:
    """`rest` are the terms besides the treatments: blocks, and any covariates."""
    own = " + ".join([treatments, *rest])
    if not family.gate.gives_ones:
        level = " + ".join(["part(zero)", *rest]) if k == 2 else own
        return {"level": level, "zero": [own, own, treatments, "part(level)"][k]}
    # Plots are on a bound at both ends of the scale, so `boundary` cannot follow the level. It is
    # `one` that says which way a plot leans, and that the level is tied to.
    if k == 2:
        return {
            "level": " + ".join(["part(one)", *rest]),
            "boundary": treatments,
            "one": treatments,
        }
    return {"level": own, "boundary": treatments if k == 3 else own, "one": "part(level)"}


def _signs(k: int, family: Family) -> dict[str, dict[str, float]]:
    """The bounds of the coupling: zeros go with low levels, and ones with high levels.

    With a free sign, a treatment that kills every weed could rank last.
    """
    if family.gate.gives_ones:
        return {"level[part(one)]" if k == 2 else "one[part(level)]": {"lower": 0}}
    if k < 2:
        return {}
    return {"level[part(zero)]" if k == 2 else "zero[part(level)]": {"upper": 0.0}}


def structured_model(
    k: int,
    outcome: str,
    treatments: str,
    groupings: list[list[str]],
    family: str,
    priors: str | Mapping[str, Prior] | None,
    covariates: Sequence[str] = (),
    level_only: Sequence[str] = (),
    **options: Any,
) -> Model:
    """One of the four models, from its outcome and its treatments as a formula has them."""
    law = get_family(family)
    if not law.named("gate"):
        raise ModelError(
            f"The paper's trial models need a family with a gate, such as hurdle_gamma, and "
            f"{law.name} has none."
        )
    tie = " p |" if k == 1 else ""
    blocks = [f"(1 |{tie} {':'.join(map(quote, by))})" for by in groupings]
    formulas = _formulas(k, law, treatments, [*covariates, *blocks])
    if isinstance(priors, str):
        if priors != "paper":
            raise ModelError(f'priors is "paper", None or a mapping, and not {priors!r}.')
        chosen = _paper_priors(k, law, [":".join(by) for by in groupings])
    else:
        chosen = dict(priors or {})
        for key, bounds in _signs(k, law).items():
            if not {key, key.partition("[")[0]} & set(map(squeezed, chosen)):
                chosen[key] = Default(**bounds)
    formula = f"{outcome} ~ {' + '.join([formulas.pop('level'), *level_only])}"
    return Model(formula, family=family, priors=chosen, **formulas, **options)  # type: ignore[arg-type]


def written_outcome(outcome: Any) -> str:
    """A column's name, or an expression such as I(y/100), as it stands in a formula."""
    return outcome if str(outcome).startswith("I(") else quote(outcome)


def trial_model(
    k: int,
    *,
    outcome: str,
    treatment: str,
    block: str | Sequence[str],
    family: str = DEFAULT_FAMILY,
    priors: str | Mapping[str, Prior] | None = None,
    replicate: str | None = None,
    replicate_effects: bool = False,
    **options: Any,
) -> Model:
    """Model 0, 1, 2 or 3. A block is a combination of the `block` columns, within `replicate`.

    `priors="paper"` selects the paper's priors. `outcome` may be an expression like `I(y/100)`.
    `replicate_effects` go to the replicate, or else to the first of several block columns.
    `options` are `Model`'s, such as `trace=` and `trials=`.
    """
    k, given = checked_structure(k), [block] if isinstance(block, str) else list(block)
    columns = list(dict.fromkeys([replicate, *given] if replicate else given))
    if not given or len({outcome, treatment, *columns}) < len(columns) + 2:
        raise ModelError("The outcome, the treatment and the block must be different columns.")
    if replicate_effects and len(columns) < 2:
        raise ModelError("Replicate effects need a replicate column, apart from the block.")
    groupings = [columns, columns[:1]] if replicate_effects else [columns]
    treatments = f"0 + C({quote(treatment)})"
    return structured_model(
        k, written_outcome(outcome), treatments, groupings, family, priors, **options
    )


# The values from which the paper's simulation study (its section 5.3) draws lognormal trials.
PAPER_TRUTHS: tuple[dict[str, Any], ...] = (
    {
        "level": (4.12, 3.68, 3.66, -0.06, 2.32, 3.54, 3.68, 0.01, 0.04, 3.97),
        "zero": (-3.38, -1.30, 0.12, 3.56, 0.0, -3.37, -0.17, 3.55, 3.65, -3.44),
        "sd": (1.24, 1.16),
        "dispersion": 0.36,
    },
    {
        "level": (4.29, 3.86, 3.81, -0.01, 2.53, 3.73, 3.80, 0.01, -0.02, 4.16),
        "zero": (-3.51, -1.79, -0.01, 3.77, -0.23, -3.51, -0.54, 3.39, 3.54, -3.74),
        "sd": (1.19, 2.07),
        "cor": 0.49,
        "dispersion": 0.37,
    },
    {
        "level": (3.69, -0.44),
        "zero": tuple(logit([0.11, 0.30, 0.39, 0.83, 0.68, 0.27, 0.42, 0.83, 0.83, 0.14])),
        "sd": 0.86,
        "dispersion": 0.41,
    },
    {
        "level": (4.10, 3.56, 3.37, -2.30, 2.27, 3.54, 3.41, -2.16, -2.43, 3.93),
        "zero": (2.92, -1.13),
        "sd": 1.20,
        "dispersion": 0.42,
    },
)
