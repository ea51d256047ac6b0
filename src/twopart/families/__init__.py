"""Gates, bodies and links."""

from twopart.families.family import FAMILY_NAMES, Family, distribution, get_family
from twopart.families.laws import Distribution
from twopart.families.links import Link
from twopart.families.outcomes import suggest_family
from twopart.families.rows import Factor

__all__ = [
    "FAMILY_NAMES",
    "Distribution",
    "Factor",
    "Family",
    "Link",
    "distribution",
    "get_family",
    "suggest_family",
]
