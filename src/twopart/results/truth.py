"""Given parameter values as a sample of one draw, for simulating from."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from twopart.errors import ModelError, choices
from twopart.terms import Layout, Parameter, Sample
from twopart.terms.names import squeezed


def _values(parameters: list[Parameter], given: Mapping[str, Any]) -> dict[str, float]:
    """A kind, such as a part's name, stands for all its parameters. A name of one overrides it."""
    names = [parameter.name for parameter in parameters]
    spelled = {squeezed(name): [name] for name in names}
    kinds: dict[str, list[str]] = {}
    for parameter in parameters:
        kinds.setdefault(parameter.kind, []).append(parameter.name)
    values: dict[str, float] = {}
    for key in sorted(given.keys(), key=lambda key: key not in kinds):
        members = kinds.get(key) or spelled.get(squeezed(key))
        if not members:
            raise ModelError(f"The model has no parameter {key!r}. {choices(key, names, 30)}")
        try:
            numbers = np.broadcast_to(np.asarray(given[key], dtype=float), len(members))
        except (TypeError, ValueError):
            raise ModelError(f"{key!r} needs a number for each of: {', '.join(members)}.") from None
        values |= dict(zip(members, numbers.tolist(), strict=True))
    if missing := [name for name in names if name not in values]:
        raise ModelError(f"parameters also needs a value for: {', '.join(missing[:30])}.")
    return {name: values[name] for name in names}


def true_sample(layout: Layout, given: Mapping[str, Any], seed: int) -> Sample:
    values = _values(layout.parameters, given)
    for parameter in layout.parameters:
        name, value = parameter.name, values[parameter.name]
        if not parameter.allows(value):
            raise ModelError(f"{name} cannot be {value:g}.")
        if parameter.above and value <= values[parameter.above]:
            raise ModelError(f"{name} must be above {parameter.above}.")
    sample = Sample(tuple(values), np.reshape(list(values.values()), (-1, 1, 1)))
    rng = np.random.default_rng(seed)
    effects = {
        name: drawn[:, None, None]
        for term in layout.terms
        for name, drawn in term.simulate_latents(sample, rng).items()
    }
    return Sample(sample.names, sample.values, effects)
