"""From formulas and a table to matrices."""

from twopart.design.design import Design, Learned, learn_design
from twopart.design.formulas import Formulas, quote

__all__ = ["Design", "Formulas", "Learned", "learn_design", "quote"]
