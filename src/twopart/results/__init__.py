"""Fits, the estimates made from them, their diagnostics, and their files."""

from twopart.results.diagnostics import Diagnostics, diagnose
from twopart.results.fit import Fit

__all__ = ["Diagnostics", "Fit", "diagnose"]
