"""What a test needs so that it can run for every family."""

import twopart as tp
from twopart.families import get_family

TRIALS = 12
_FIXED = {"power": 1.4, "cut_zero": -1.2, "cut_one": 1.8, "trials": TRIALS}


def is_bounded(name):
    return get_family(name).parts["level"].bounds[1] == 1


# The kinds of figure that need no smooth, series or field.
PLAIN_FIGURES = [
    kind
    for kind in tp.plots.KINDS
    if kind not in ("smooths", "field", "map", "uncertainty", "index", "correlation")
]


def fixed(name):
    """Values for the inputs of its law that have no formula."""
    return {key: value for key, value in _FIXED.items() if key in get_family(name).inputs}


def inputs(name, default, **given):
    """A value for each input of its law."""
    family = get_family(name)
    return {part: given.get(part, default) for part in family.formula_parts} | fixed(name)


def parameters(name, default, **given):
    """The same, without the trials, which are no parameter."""
    return {k: value for k, value in inputs(name, default, **given).items() if k != "trials"}


def model_of(formula, family, **options):
    totals = {"trials": TRIALS} if get_family(family).body.has_trials else {}
    return tp.Model(formula, family=family, **(totals | options))
