"""The other samplers.

Each module has `installed()` and `prepare(problem, form, draws)`. The latter compiles, and returns
a `Sampler`: given a seed and a function to call as its clock starts, it makes one `Run`.
"""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType

from benchmarks.measure import Run

Sampler = Callable[[int, Callable[[], None]], Run]

_MODULES = {"nutpie": "nutpie_peer", "CmdStan": "stan_peer", "JAGS": "jags_peer"}
SAMPLERS = tuple(_MODULES)


def peer_module(name: str) -> ModuleType:
    return import_module(f"benchmarks.peers.{_MODULES[name]}")
