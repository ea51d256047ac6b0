"""Field trials in blocks."""

from twopart.analyses.trials.analysis import Trial, analyse_trial

__all__ = ["Trial", "analyse_trial"]
