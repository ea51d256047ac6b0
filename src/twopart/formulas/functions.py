"""The functions that a formula may call, under Python's names and R's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts, TreatmentContrasts

from twopart.tables import combined_levels, label


@dataclass
class Categorical:
    values: Any
    contrasts: Contrasts | None = None
    levels: list[Any] | None = None


def _category(values: Any, contrasts: Any = None, levels: Any = None) -> Categorical:
    if not isinstance(levels, list | None):
        raise ValueError("levels= lists the categories in order, like levels=['low', 'high'].")
    if not isinstance(values, Categorical):
        return Categorical(values, contrasts, levels)
    return replace(values, contrasts=contrasts or values.contrasts, levels=levels or values.levels)


def _factor(values: Any, levels: Any = None) -> Categorical:
    return _category(values, None, levels)


def _relevel(values: Any, ref: Any) -> Categorical:
    return _category(values, TreatmentContrasts(ref))


def _interaction(*columns: Any, sep: str = ".", drop: bool = True) -> Categorical:
    """Only the combinations that occur are levels, whatever `drop` says."""
    frame = pd.DataFrame({k: _category(each).values for k, each in enumerate(columns)})
    codes, levels = combined_levels(frame, frame.columns)
    names = [sep.join(map(label, each)) for each in levels]
    if len(set(names)) < len(names):
        raise ValueError(f"two combinations are spelled alike with {sep!r}. Give another sep=.")
    return Categorical(pd.Series(pd.Categorical.from_codes(codes, names)))


def _natural_spline(
    x: np.ndarray, df: int | None = None, knots: Any = None, *, _state: dict, **ends: Any
) -> Any:
    """The same curves as R's ns(), whose knots are at quantiles of all the values."""
    if set(ends) - {"Boundary.knots"}:
        raise ValueError("ns() takes df=, knots= and Boundary.knots=.")
    if "all knots" not in _state:
        lower, upper = ends.get("Boundary.knots", (x.min(), x.max()))
        if knots is None:
            inside = x[(x >= lower) & (x <= upper)]
            knots = np.quantile(inside, np.linspace(0, 1, (df or 1) + 1)[1:-1])
        _state["all knots"] = np.unique([lower, *np.clip(np.ravel(knots), lower, upper), upper])
    lower, *inner, upper = _state["all knots"]
    if not inner:
        return x
    options = {"lower_bound": lower, "upper_bound": upper, "constraints": "center"}
    return TRANSFORMS["cr"](x, knots=inner, **options, _state=_state)


def _log(x: np.ndarray, base: Any = None) -> np.ndarray:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _round(x: np.ndarray, digits: Any = 0) -> np.ndarray:
    return np.round(x, int(digits))


def _numpy(name: str, arguments: int) -> Callable[..., Any]:
    """NumPy's function without its further arguments, which could write into a column."""

    def call(*values: np.ndarray) -> np.ndarray:
        if len(values) != arguments:
            raise ValueError(f"it takes {arguments} argument(s), none of them named.")
        return getattr(np, name)(*values)

    return call


_UNARY = [
    "log10", "log2", "log1p", "exp", "exp2", "expm1", "sqrt", "abs", "square", "sin", "cos",
    "tanh", "floor", "ceil", "trunc",
]  # fmt: skip
_ARGUMENTS = dict.fromkeys(_UNARY, 1) | {"minimum": 2, "maximum": 2, "where": 3, "clip": 3}
# Every argument of these is a number. Each may also be written with "np." before it.
MATHS = {name: _numpy(name, count) for name, count in _ARGUMENTS.items()}
MATHS |= {"log": _log, "round": _round}
# R's names, and Python's for the same. `as` is a keyword, so as.factor is read as as_factor.
SYNONYMS = {
    "ifelse": "where", "pmin": "minimum", "pmax": "maximum", "ceiling": "ceil",
    "as_integer": "trunc", "as_double": "as_numeric", "as_factor": "factor",
    "as_character": "factor", "ordered": "factor", **{f"np.{name}": name for name in MATHS},
}  # fmt: skip
MATHS["as_numeric"] = _numpy("asarray", 1)
BASES = {"ns": _natural_spline, **{name: TRANSFORMS[name] for name in ("poly", "bs", "cr", "cc")}}
# These learn from the fitted rows, and keep what they learned in `_state`.
LEARNING = BASES | {name: TRANSFORMS[name] for name in ("scale", "center", "standardize")}
CATEGORIES = {"C": _category, "factor": _factor, "relevel": _relevel, "interaction": _interaction}
CODINGS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
STEPPED = {"floor", "ceil", "trunc", "round", "where", *CATEGORIES}

FUNCTIONS: dict[str, Any] = {
    "I": lambda x: x,
    **CATEGORIES,
    **MATHS,
    **LEARNING,
    **{name: TRANSFORMS[name] for name in CODINGS},
    **{f"contr.{name.lower()}": getattr(TRANSFORMS["contr"], name.lower()) for name in CODINGS},
}
