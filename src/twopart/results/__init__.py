"""The draws of a fit, the estimates made from them, their diagnostics, and their files."""

from twopart.results.diagnostics import Diagnostics, SamplerRecord, diagnose
from twopart.results.estimate import EstimateData
from twopart.results.fit import FitData
from twopart.results.fitted import Fitted
from twopart.results.quantities import exceeds, quantile

__all__ = [
    "Diagnostics",
    "EstimateData",
    "FitData",
    "Fitted",
    "SamplerRecord",
    "diagnose",
    "exceeds",
    "quantile",
]
