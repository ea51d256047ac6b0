"""From what a user wrote and a table to a model's terms and observations."""

from twopart.design.design import Design
from twopart.design.learning import Learned, learn_design, read_rows
from twopart.design.specification import Specification

__all__ = ["Design", "Learned", "Specification", "learn_design", "read_rows"]
