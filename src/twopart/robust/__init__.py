"""Widening a posterior where the data vary more than its model says (Müller 2013).

- `scores.py` finds how hard each row pulls on each coefficient.
- `directions.py` sets the sandwich beside the posterior, in directions where that has variance 1.
- `widener.py` chooses the independent units and the directions, and moves the draws.
- `widen.py` makes the widened fit, with its note.
"""

from twopart.robust.widen import Robust, checked_robust, widened

__all__ = ["Robust", "checked_robust", "widened"]
