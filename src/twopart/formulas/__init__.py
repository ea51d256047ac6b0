"""From the text of formulas to expressions, products of them, and each part's terms."""

from twopart.formulas.expressions import quote
from twopart.formulas.formulas import Formulas

__all__ = ["Formulas", "quote"]
