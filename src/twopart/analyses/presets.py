"""The four models of Rodrigues-Motta and Forkman for a trial in blocks, and their priors."""

from collections.abc import Mapping, Sequence
from typing import Any

from scipy.special import logit

from twopart.api import Model
from twopart.errors import ModelError
from twopart.families import Family, get_family
from twopart.formulas import quote
from twopart.priors import Beta, HalfCauchy, InverseGamma, Normal, Prior, Regression

STRUCTURES = (
    "the two parts are independent",
    "block effects are correlated across the parts",
    "the level follows the chance of a zero",
    "the chance of a zero follows the level",
)


def _paper_priors(k: int, family: Family, gate: str, groupings: list[str]) -> dict[str, Prior]:
    wide, vague = Normal(0.01, 10**0.5), InverseGamma(0.01, 0.01)
    priors: dict[str, Prior] = {part: wide for part in family.parts if part != "dispersion"}
    if family.dispersion_name:
        priors[family.dispersion_name] = vague
    falling = Normal(0.01, 10**0.5, upper=0)
    if k == 2:
        priors |= {gate: Beta(1, 1), f"level[part({gate})]": falling}
    elif k == 3:
        priors[f"{gate}[part(level)]"] = falling
    for name in groupings:
        if k == 0:
            priors |= {f"var(level|{name})": vague, f"var({gate}|{name})": vague}
        elif k == 1:
            priors[f"cor(level,{gate}|{name})"] = Regression(vague, Normal(0.01, 10), vague)
        else:
            priors[f"var(level|{name})"] = HalfCauchy(0.1)
    return priors


def trial_model(
    k: int,
    *,
    outcome: str,
    treatment: str,
    block: str | Sequence[str],
    family: str = "hurdle_lognormal",
    priors: str | Mapping[str, Prior] | None = None,
    replicate: str | None = None,
    replicate_effects: bool = False,
) -> Model:
    """Model 0, 1, 2 or 3. A block is a combination of the `block` columns, within `replicate`.

    `priors="paper"` selects the paper's priors. `outcome` may be an expression like `I(y/100)`.
    """
    if k not in range(4):
        raise ModelError(f"The trial models are 0, 1, 2 and 3, and not {k!r}.")
    law, k = get_family(family), int(k)
    if not law.named("gate") or law.body.has_trials:
        raise ModelError(
            f"The paper's trial models need a gate and no totals, as in hurdle_gamma. For "
            f'{law.name}, fit a formula such as "y ~ treatment + (1 | block)".'
        )
    given = [block] if isinstance(block, str) else list(block)
    columns = list(dict.fromkeys([replicate, *given] if replicate else given))
    if not given or len({outcome, treatment, *columns}) < len(columns) + 2:
        raise ModelError("The outcome, the treatment and the block must be different columns.")
    if replicate_effects and len(columns) < 2:
        raise ModelError("Replicate effects need a replicate column, apart from the block.")
    groupings = [columns, columns[:1]] if replicate_effects and replicate else [columns]
    tie = " p |" if k == 1 else ""
    blocks = " + ".join(f"(1 |{tie} {':'.join(map(quote, by))})" for by in groupings)
    treatments, gate = f"0 + C({quote(treatment)})", law.named("gate")[0]
    level = f"part({gate}) + {blocks}" if k == 2 else f"{treatments} + {blocks}"
    gates = {gate: [level, level, treatments, "part(level)"][k]}
    if "one" in law.parts:
        # Both bounds share one gate, so it is `one` that says which way a plot leans.
        gates["one"] = "part(level)"
    if isinstance(priors, str):
        if priors != "paper":
            raise ModelError(f'priors is "paper", None or a mapping, and not {priors!r}.')
        priors = _paper_priors(k, law, gate, [":".join(by) for by in groupings])
    left = outcome if str(outcome).startswith("I(") else quote(outcome)
    return Model(f"{left} ~ {level}", family=family, priors=priors, **gates)  # type: ignore[arg-type]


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
