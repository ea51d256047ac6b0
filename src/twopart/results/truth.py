"""Given parameter values as a sample of one draw, for simulating from."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from twopart.design.matrices import Matrices
from twopart.design.names import effect_name, parameter_names
from twopart.errors import ModelError, choices
from twopart.families import Family
from twopart.posterior.draws import Draws


def true_draws(family: Family, matrices: Matrices, given: Mapping[str, Any], seed: int) -> Draws:
    dispersion = family.body.dispersion_name
    names = parameter_names(matrices, family.parts, dispersion)
    spelled = {"".join(name.split()): [name] for name in names}
    classes = {part: [n for n in names if n.startswith(f"{part}[")] for part in family.parts}
    classes |= {kind: [n for n in names if n.startswith(f"{kind}(")] for kind in ("sd", "cor")}
    classes |= {"dispersion": [str(dispersion)]} if dispersion in names else {}
    values: dict[str, float] = {}
    for key in sorted(given.keys(), key=lambda key: key not in classes):
        members = classes.get(key) or spelled.get("".join(str(key).split()))
        if not members:
            raise ModelError(f"The model has no parameter {key!r}. {choices(key, names, 30)}")
        try:
            numbers = np.broadcast_to(np.asarray(given[key], dtype=float), len(members))
        except (TypeError, ValueError):
            raise ModelError(f"{key!r} needs a number for each of: {', '.join(members)}.") from None
        values |= dict(zip(members, numbers.tolist(), strict=True))
    if missing := [name for name in names if name not in values]:
        raise ModelError(f"parameters also needs a value for: {', '.join(missing[:30])}.")
    for name, value in values.items():
        least = 0 if name.startswith("sd(") else -1 if name.startswith("cor(") else -np.inf
        most = 1 if name.startswith("cor(") else np.inf
        if not (least <= value <= most and np.isfinite(value)) or (
            name == dispersion and value <= 0
        ):
            raise ModelError(f"{name} cannot be {value:g}.")
    sample = Draws(tuple(names), np.reshape([values[name] for name in names], (-1, 1, 1)))
    rng = np.random.default_rng(seed)
    for grouping in matrices.groupings:
        for effects in grouping.sets:
            root = sample.covariance_root(grouping.name, effects)[0]
            drawn = root @ rng.standard_normal((len(effects), len(grouping.levels)))
            for effect, own in zip(effects, drawn, strict=True):
                sample.effects[effect_name(effect, grouping.name)] = own[:, None, None]
    return sample
