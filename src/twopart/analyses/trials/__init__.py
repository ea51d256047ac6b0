"""Field trials in blocks."""

from twopart.analyses.trials.analysis import analyse_trial
from twopart.analyses.trials.result import Trial, Trials

__all__ = ["Trial", "Trials", "analyse_trial"]
