"""Every variable's average effect in one table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from twopart.errors import LimitError, ModelError
from twopart.results.estimate import EstimateData
from twopart.results.fit import FitData
from twopart.tables import label


def effect_variables(fit: FitData) -> list[str]:
    """Those in some part's terms. An exposure, an offset or a total has no effect to estimate."""
    parts = fit.design.formulas.parts.values()
    used = {name for part in parts for each in part.expressions() for name in each.roles()}
    return [name for name in fit.design.formulas.predictors if name in used]


@dataclass(frozen=True)
class Margins:
    keys: pd.DataFrame
    values: np.ndarray
    notes: list[str]


def all_effects(effect: Callable[[str], EstimateData], variables: list[str], scale: str) -> Margins:
    """A variable that has no such effect is left out, with the reason."""
    tables, values, notes = [], [], []
    for name in variables:
        try:
            own = effect(name)
        except (LimitError, ModelError) as error:
            notes.append(f"No effect is given for {name}. {error}")
            continue
        keys = own.keys
        if "versus" in keys:
            shown = keys.iloc[:, -2:].astype(object).map(label)
            groups, change = keys.iloc[:, :-2], shown.iloc[:, 0] + " against " + shown.iloc[:, 1]
        else:
            groups, change = keys.iloc[:, :-1], "per 1%" if scale == "elasticity" else "per unit"
        tables.append(
            pd.concat(
                [groups, pd.DataFrame({"variable": name, "change": change}, keys.index)], axis=1
            )
        )
        values.append(own.values)
        notes += own.notes
    if not tables:
        raise ModelError(" ".join(notes) or "The model has no predictor, so it has no effects.")
    return Margins(
        pd.concat(tables, ignore_index=True), np.vstack(values), list(dict.fromkeys(notes))
    )
