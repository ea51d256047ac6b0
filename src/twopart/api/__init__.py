"""The objects that users hold. Each adds figures, reports and files to what the layers below do."""

from twopart.api.fit import Check, Estimate, Fit
from twopart.api.model import Model, load
from twopart.families import distribution

__all__ = ["Check", "Estimate", "Fit", "Model", "distribution", "load"]
