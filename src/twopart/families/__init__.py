"""Laws of an outcome: parts, links, gates and bodies, and what was observed of it."""

from twopart.families.family import Family
from twopart.families.laws import Distribution
from twopart.families.links import Link
from twopart.families.lookup import FAMILY_NAMES, distribution, get_family
from twopart.families.observations import Observations
from twopart.families.parts import Drift, Part, Scale
from twopart.families.pieces import Piece
from twopart.families.support import check_outcome, suggest_family

__all__ = [
    "FAMILY_NAMES",
    "Distribution",
    "Drift",
    "Family",
    "Link",
    "Observations",
    "Part",
    "Piece",
    "Scale",
    "check_outcome",
    "distribution",
    "get_family",
    "suggest_family",
]
