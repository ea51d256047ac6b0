"""Figures. Each takes `ax`, or makes its own, and returns it."""

from twopart.plots.curves import curves, zero_against_level
from twopart.plots.estimates import densities, effects, intervals, parameters
from twopart.plots.kinds import KINDS, plot_fit
from twopart.plots.maps import field, over_time, predictions, uncertainty
from twopart.plots.predictive import checks
from twopart.plots.sampling import ranks, traces
from twopart.plots.smooths import smooths

__all__ = [
    "KINDS",
    "checks",
    "curves",
    "densities",
    "effects",
    "field",
    "intervals",
    "over_time",
    "parameters",
    "plot_fit",
    "predictions",
    "ranks",
    "smooths",
    "traces",
    "uncertainty",
    "zero_against_level",
]
