"""Sampling group effects on the scale of their own posterior, level by level.

The effects of one level are u = mean + L·v, where L is a root of their covariance and v is standard
normal under the prior. The data make v far from that, by an amount that depends on the other
parameters, and a sampler is slow in such a funnel.

Take a normal approximation to the level's log likelihood, rᵀu − ½ uᵀ·I·u. Under it,

    v has the precision  P = 1 + Lᵀ·I·L = R·Rᵀ   (1 is the identity, and R is lower triangular),
    and the mean         P⁻¹·b,  where b = Lᵀ·(r − I·mean).

So the sampler moves z, and v = R⁻ᵀ·(R⁻¹·b + z). This is an exact change of variables, with the
Jacobian 1 / det R, whatever I and r are. Good ones make z nearly standard normal and free of the
other parameters; poor ones cost time, and never correctness.

Matrices here are lists of rows. They are small (effects × effects), and each entry is a vector on
the tape with one lane for each level.
"""

from collections.abc import Sequence
from typing import NamedTuple

from twopart.posterior.approximations import Approximations, Matrix
from twopart.posterior.values import BlockValues
from twopart.tape.tape import Node, Tape, Value

FEWEST_FUSED = 2  # levels with one effect each, for `tape/single.py` to do all this at once


class _Triangle(NamedTuple):
    """R, in the form in which solving needs only multiplications and additions."""

    minus_below: Matrix  # −R[i][j], for j < i
    inverse_diagonal: list[Value]


def whiten(
    tape: Tape,
    values: BlockValues,
    approximations: Approximations,
    owners: Sequence[str],
    size: int,
    root: Matrix,
    mean: Value = 0,
    normal: bool = True,
) -> list[Node]:
    """Define the owners' values as mean + root·v, and return v.

    v gets a standard normal prior, or else none. Only a set with a single owner may have a mean.
    """
    information, linear = approximations.record(owners, size)
    linear[0] = tape.fma(information[0][0], tape.fma(mean, -1, 0), linear[0])
    if normal and len(owners) == 1 and size >= FEWEST_FUSED and isinstance(linear[0], Node):
        effects, only = tape.single(information[0][0], linear[0], tape.node(root[0][0]))
        values.by_name[owners[0]] = tape.fma(effects, 1, mean)
        return [only]
    root_columns = [list(column) for column in zip(*root, strict=True)]

    precision = _precision(tape, root_columns, information)
    pull = [tape.dot(column, linear) for column in root_columns]
    triangle, solved = _factor_and_solve(tape, precision, pull)
    shifted = [tape.unknown(size) + each for each in solved]
    standard = _solve_transposed(tape, triangle, shifted)
    _add_jacobian(tape, triangle)
    for each in standard if normal else ():
        tape.add(-0.5, each, each)

    for owner, row in zip(owners, root, strict=True):
        values.by_name[owner] = tape.dot(row, standard, mean)
    return standard


def _precision(tape: Tape, root_columns: Matrix, information: Matrix) -> Matrix:
    """P, on and below its diagonal."""
    times_root = [[tape.dot(row, column) for row in information] for column in root_columns]
    return [
        [tape.dot(column, times_root[j], start=1 if i == j else 0) for j in range(i + 1)]
        for i, column in enumerate(root_columns)
    ]


def _factor_and_solve(
    tape: Tape, precision: Matrix, pull: list[Value]
) -> tuple[_Triangle, list[Value]]:
    """R and R⁻¹·b. Each row of R gives the next entry of the solution."""
    triangle = _Triangle([], [])
    solved: list[Value] = []
    for given, entry in zip(precision, pull, strict=True):
        _add_cholesky_row(tape, triangle, given)
        left = tape.dot(triangle.minus_below[-1], solved, start=entry)
        solved.append(tape.fma(left, triangle.inverse_diagonal[-1], 0))
    return triangle, solved


def _add_cholesky_row(tape: Tape, triangle: _Triangle, given: list[Value]) -> None:
    """From the same row of P, up to its diagonal."""
    row: list[Value] = []
    negated: list[Value] = []
    for j, entry in enumerate(given[:-1]):
        left = tape.dot(row, triangle.minus_below[j], start=entry)
        row.append(tape.fma(left, triangle.inverse_diagonal[j], 0))
        negated.append(tape.fma(row[j], -1, 0))
    left = tape.dot(row, negated, start=given[-1])
    triangle.minus_below.append(negated)
    # With no rows to learn from, as for the prior, it is the plain number 1.
    triangle.inverse_diagonal.append(left.rsqrt() if isinstance(left, Node) else left**-0.5)


def _solve_transposed(tape: Tape, triangle: _Triangle, right: list[Node]) -> list[Node]:
    """R⁻ᵀ · right, from the last entry up."""
    solved: list[Node] = []
    for i in reversed(range(len(right))):
        column = [row[i] for row in triangle.minus_below[i + 1 :]]
        solved.insert(0, tape.dot(column, solved, start=right[i]) * triangle.inverse_diagonal[i])
    return solved


def _add_jacobian(tape: Tape, triangle: _Triangle) -> None:
    volume: Value = 1
    for inverse in triangle.inverse_diagonal:
        volume = tape.fma(volume, inverse, 0)
    if isinstance(volume, Node):
        tape.add(1, volume.log())
