"""Bayesian two-part models for outcomes with many exact zeros."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from twopart.version import __version__  # noqa: F401

# Names load on first use, so that `twopart --help` does not wait for Numba and pandas.
_HOMES = {
    "DataError": "errors",
    "FormulaError": "errors",
    "LimitError": "errors",
    "ModelError": "errors",
    "TwopartError": "errors",
    "TwopartWarning": "errors",
    "read_table": "tables",
    "distribution": "api",
    "Estimate": "api",
    "Fit": "api",
    "exceeds": "results",
    "load": "api",
    "quantile": "results",
    "Model": "api",
    "trial_model": "analyses.presets",
    "analyse_trial": "analyses.trials",
    "survey_index": "analyses.indices",
    "experiment": "analyses.experiments",
    "power": "analyses.experiments",
    "TwoPartRegressor": "analyses.regressor",
    "compare": "analyses.comparison",
    "cross_validate": "analyses.comparison",
    "prior_sensitivity": "analyses.studies",
    "simulation_study": "analyses.studies",
}
_MODULES = ("datasets", "plots", "priors")
# scikit-learn is optional, so `import *` must not need it.
__all__ = [*(name for name in _HOMES if name != "TwoPartRegressor"), *_MODULES]

if TYPE_CHECKING:
    from twopart import datasets, plots, priors  # noqa: F401
    from twopart.analyses.comparison import compare, cross_validate  # noqa: F401
    from twopart.analyses.experiments import experiment, power  # noqa: F401
    from twopart.analyses.indices import survey_index  # noqa: F401
    from twopart.analyses.presets import trial_model  # noqa: F401
    from twopart.analyses.regressor import TwoPartRegressor  # noqa: F401
    from twopart.analyses.studies import prior_sensitivity, simulation_study  # noqa: F401
    from twopart.analyses.trials import analyse_trial  # noqa: F401
    from twopart.api import Estimate, Fit, Model, distribution, load  # noqa: F401
    from twopart.results import exceeds, quantile  # noqa: F401
    from twopart.tables import read_table  # noqa: F401


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"twopart.{name}")
    if name in _HOMES:
        return getattr(import_module(f"twopart.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'twopart' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
