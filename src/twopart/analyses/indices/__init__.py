"""An index of abundance from a survey and a grid."""

from twopart.analyses.indices.analysis import survey_index
from twopart.analyses.indices.result import Index

__all__ = ["Index", "survey_index"]
