"""The tape and the predictor, each against a plain NumPy twin."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import twopart as tp
from twopart.posterior.program import Program
from twopart.sampling.normals import standard_normals
from twopart.tape.density import log_density
from twopart.tape.tape import Tape


def sparse(tape, x, matrix):
    result, entries = tape.sparse(len(matrix), np.argwhere(matrix), x)
    entries[:] = matrix[matrix != 0]
    return result


def softplus(x):
    return np.log1p(np.exp(x))


# Each operation on the tape and in NumPy, from two vectors, a scalar and a matrix.
OPERATIONS = [
    (lambda t, x, y, s, m: x.fma(y, s), lambda x, y, s, m: x * y + s),
    (lambda t, x, y, s, m: s * x - y, lambda x, y, s, m: s * x - y),
    (lambda t, x, y, s, m: (x * 0.1).exp(), lambda x, y, s, m: np.exp(0.1 * x)),
    (lambda t, x, y, s, m: x.fma(x, 1).log(), lambda x, y, s, m: np.log(x * x + 1)),
    (lambda t, x, y, s, m: x.fma(x, 1).rsqrt(), lambda x, y, s, m: (x * x + 1) ** -0.5),
    (lambda t, x, y, s, m: x.softplus(), lambda x, y, s, m: softplus(x)),
    (lambda t, x, y, s, m: t.gather(x.places[::-1]), lambda x, y, s, m: x[::-1]),
    (lambda t, x, y, s, m: t.times(m, x), lambda x, y, s, m: m @ x),
    (lambda t, x, y, s, m: sparse(t, x, m), lambda x, y, s, m: m @ x),
]
STEPS = st.lists(st.tuples(st.sampled_from(OPERATIONS), *[st.integers(0, 99)] * 2), max_size=12)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.sampled_from([2, 8, 13, 300]), STEPS)
def test_any_tape(size, steps):
    """The gradient is checked by a complex step, which is exact to rounding."""
    rng = np.random.default_rng(size)
    matrix = rng.normal(0, size**-0.5, (size, size)) * (rng.random((size, size)) < 0.3)

    def run(scalar, vector, apply):
        made = [vector]
        for pair, i, j in steps:
            made.append(apply(pair, made[i % len(made)], made[j % len(made)], scalar, matrix))
        return made

    tape = Tape()
    for node in run(tape.unknown(), tape.unknown(size), lambda pair, *own: pair[0](tape, *own)):
        tape.add(-0.5, node, node)
    program = Program(tape)
    program.end_density()
    program.seal()
    point, value, gradient = np.zeros(program.stride), np.zeros(1), np.zeros(program.stride)
    point[: size + 1], direction = rng.normal(0, 0.4, (2, size + 1))
    log_density(program.code, program.workspace(), point, 1, value, gradient, 1)

    moved = point[: size + 1] + 1e-30j * direction
    plain = -0.5 * np.square(run(moved[0], moved[1:], lambda pair, *own: pair[1](*own))).sum()
    assert value[0] == pytest.approx(plain.real, rel=1e-11)
    assert gradient[: size + 1] @ direction == pytest.approx(plain.imag / 1e-30, rel=1e-9)


def test_the_predictor():
    """Each part is written out from its formula, and couplings take whole predictors."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=60), "f": np.arange(60) % 12, "g": np.arange(60) % 5})
    model = tp.Model(
        "y ~ x + C(f) + offset(x) + (1 + x | g)",
        zero="part(level) + part(level):x + (1 | g)",
        dispersion="offset(part(level)) + part(zero)",
        family="hurdle_gamma",
    )
    fit = model.fit_prior(data.assign(y=rng.gamma(2, 1, 60)), seed=1, draws=7)
    x = data["x"].to_numpy()[:, None]

    def own(name):
        return fit.draws(name)[0]

    def by(pattern, codes):
        return np.array(
            [own(pattern.format(k)) if k or "T." not in pattern else np.zeros(7) for k in codes]
        )

    for groups, kept in (("conditional", 1), ("typical", 0)):
        level = (
            own("level[Intercept]") + own("level[x]") * x + by("level[C(f)[T.{}]]", data["f"]) + x
        )
        level += kept * (by("level|g[{}]", data["g"]) + by("level[x]|g[{}]", data["g"]) * x)
        zero = own("zero[Intercept]") + kept * by("zero|g[{}]", data["g"])
        zero += (own("zero[part(level)]") + own("zero[part(level):x]") * x) * level
        dispersion = own("dispersion[Intercept]") + level + own("dispersion[part(zero)]") * zero
        found = fit.predictor(fit.data, groups).predictors(slice(None), fit.family.inputs)
        for part, plain in {"level": level, "zero": zero, "dispersion": dispersion}.items():
            np.testing.assert_allclose(found[part], plain, rtol=1e-10, atol=1e-10)


def value_and_slope(tape, point, direction):
    program = Program(tape)
    program.end_density()
    program.seal()
    padded, value, gradient = np.zeros(program.stride), np.zeros(1), np.zeros(program.stride)
    padded[: len(point)] = point
    log_density(program.code, program.workspace(), padded, 1, value, gradient, 1)
    return value[0], gradient[: len(point)] @ direction


def test_joint_whitening_and_lattices():
    rng, tape = np.random.default_rng(0), Tape()
    down, across, at = rng.normal(size=(8, 4)), rng.normal(size=(8, 24)), rng.permutation(32)[:16]
    root = rng.normal(size=(16, 5))
    sds, pulls, x = tape.unknown(16).exp(), tape.unknown(32), tape.unknown(32)
    long_waves, information = tape.joint(x, sds, pulls)
    information[:] = root @ root.T
    nodes = tape.lattices(down, across, [tape.unknown(32), tape.unknown(32)], long_waves, at)
    tape.add(-0.01, nodes, nodes)

    def plain(point):
        sds, (pulls, x, others) = np.exp(point[:16]), np.split(point[16:].copy(), [32, 64])
        factor = np.linalg.cholesky(np.eye(16) + root @ root.T * np.outer(sds, sds))
        means = np.linalg.solve(factor, (sds * pulls.reshape(2, 16)).T)
        z, others = np.linalg.solve(factor.T, x.reshape(2, 16).T + means).T, others.reshape(2, 32)
        others[:, at] = sds * z
        squares = np.square(down @ others.reshape(2, 4, 8) @ across).sum()
        return -0.5 * np.square(z).sum() - 2 * np.log(np.diag(factor)).sum() - 0.01 * squares

    point, direction = rng.normal(0, 0.5, (2, tape.dimension))
    slope = (plain(point + 1e-6 * direction) - plain(point - 1e-6 * direction)) / 2e-6
    assert value_and_slope(tape, point, direction) == pytest.approx((plain(point), slope), 1e-7)


def test_bulk_normals_are_box_and_mullers():
    uniform = np.random.default_rng(0).random((128, 2, 8))
    turned = np.sqrt(-2 * np.log1p(-uniform[:, 0])) * np.exp(2j * np.pi * (uniform[:, 1] - 0.5))
    ours = standard_normals(np.random.default_rng(0), 2, 1024).reshape(128, 2, 8)
    assert ours[:, 0] + 1j * ours[:, 1] == pytest.approx(turned, abs=1e-13)
