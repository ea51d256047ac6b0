"""From formulas and a table to matrices."""

from twopart.design.design import Design, Learned, learn_design
from twopart.design.expressions import quote
from twopart.design.formulas import Formulas

__all__ = ["Design", "Formulas", "Learned", "learn_design", "quote"]
