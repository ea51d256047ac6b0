"""The families. Each file here lists its own as `FAMILIES`, and is found by being here."""

from importlib import import_module
from pkgutil import iter_modules

from twopart.families.gates import Gate, Hurdle, Makeup, ZeroInflated, ZeroOneInflated

_GATES = Hurdle, ZeroInflated, ZeroOneInflated, Gate


def _place(entry: tuple[str, Makeup]) -> int:
    gate = entry[1][0]
    return _GATES.index(gate) if gate in _GATES else len(_GATES)


_modules = (import_module(f"{__name__}.{each.name}") for each in iter_modules(__path__))
CATALOGUE = dict(sorted((e for module in _modules for e in module.FAMILIES.items()), key=_place))
