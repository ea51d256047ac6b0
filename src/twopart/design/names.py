"""The names of parameters."""

from twopart.design.matrices import INTERCEPT, GroupEffect, Matrices


def coefficient_name(part: str, column: str) -> str:
    return f"{part}[{column}]"


def effect_name(effect: GroupEffect, grouping: str) -> str:
    """Such as `level|block`; one level's effect is `level|block[3]`."""
    return f"{effect.label}|{grouping}"


def sd_name(effect: GroupEffect, grouping: str) -> str:
    return f"sd({effect_name(effect, grouping)})"


def cor_name(first: GroupEffect, second: GroupEffect, grouping: str) -> str:
    return f"cor({first.label},{second.label}|{grouping})"


def has_constant_dispersion(matrices: Matrices) -> bool:
    """A constant is reported as `sigma`, `shape` or `precision`, not as a log-scale intercept."""
    part = matrices.parts.get("dispersion")
    varies = any(
        effect.part == "dispersion"
        for grouping in matrices.groupings
        for correlated in grouping.sets
        for effect in correlated
    )
    if part is None or varies:
        return False
    return part.names == [INTERCEPT] and part.offset is None and not part.couplings
