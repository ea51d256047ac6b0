"""Randomised experiments whose outcome is mostly zeros."""

from twopart.analyses.experiments.analysis import experiment
from twopart.analyses.experiments.planning import power
from twopart.analyses.experiments.result import Experiment

__all__ = ["Experiment", "experiment", "power"]
