"""The bodies. Each file here defines one subclass of `Body`, and is found by being here."""

from importlib import import_module
from pkgutil import iter_modules

from twopart.families.body import Body


def _defined_in(name: str) -> type[Body]:
    members = vars(import_module(f"{__name__}.{name}")).values()
    return next(m for m in members if isinstance(m, type) and getattr(m, "name", None) == name)


BODIES = tuple(_defined_in(module.name) for module in iter_modules(__path__))
