"""The names of parameters."""

from collections.abc import Iterable
from itertools import combinations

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


def parameter_names(matrices: Matrices, parts: Iterable[str], dispersion: str | None) -> list[str]:
    """Every parameter but the group effects, in the order in which they are reported."""
    names = []
    for part in parts:
        if part == "dispersion" and has_constant_dispersion(matrices):
            names.append(str(dispersion))
        else:
            names += [coefficient_name(part, column) for column in matrices.parts[part].names]
    for grouping in matrices.groupings:
        for effects in grouping.sets:
            names += [sd_name(effect, grouping.name) for effect in effects]
            names += [cor_name(a, b, grouping.name) for a, b in combinations(effects, 2)]
    return names
