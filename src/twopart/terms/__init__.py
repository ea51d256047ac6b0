"""What a predictor is a sum of. Every kind of term has the interface in `term.py`."""

from twopart.terms.layout import Layout
from twopart.terms.sample import Sample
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
    "Latent",
    "Layout",
    "LevelSet",
    "NamedTerm",
    "Parameter",
    "Sample",
    "Term",
    "TermDraws",
    "TermPrior",
]
