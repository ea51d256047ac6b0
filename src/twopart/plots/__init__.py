"""Figures. Each takes `ax`, or makes its own, and returns it."""

from twopart.plots.curves import curves, zero_against_level
from twopart.plots.estimates import densities, effects, intervals, parameters
from twopart.plots.kinds import KINDS, plot_fit
from twopart.plots.predictive import checks
from twopart.plots.sampling import ranks, traces

__all__ = [
    "KINDS",
    "checks",
    "curves",
    "densities",
    "effects",
    "intervals",
    "parameters",
    "plot_fit",
    "ranks",
    "traces",
    "zero_against_level",
]
