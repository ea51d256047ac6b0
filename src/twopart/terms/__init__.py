"""What a predictor is a sum of. Every kind of term has the interface in `term.py`."""

from twopart.terms.fields import Field
from twopart.terms.layout import Layout
from twopart.terms.sample import Sample
from twopart.terms.series import Series
from twopart.terms.smooths import Smooth
from twopart.terms.term import (
    Block,
    Latent,
    LevelSet,
    NamedTerm,
    Parameter,
    Term,
    TermDraws,
    TermPrior,
)

__all__ = [
    "Block",
    "Field",
    "Latent",
    "Layout",
    "LevelSet",
    "NamedTerm",
    "Parameter",
    "Sample",
    "Series",
    "Smooth",
    "Term",
    "TermDraws",
    "TermPrior",
]
