"""Fits, the estimates made from them, their diagnostics, and their files."""

from twopart.results.diagnostics import Diagnostics, diagnose
from twopart.results.estimate import Estimate
from twopart.results.fit import Fit
from twopart.results.quantities import exceeds, quantile
from twopart.results.saving import load

__all__ = ["Diagnostics", "Estimate", "Fit", "diagnose", "exceeds", "load", "quantile"]
