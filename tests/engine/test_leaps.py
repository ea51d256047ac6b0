"""Levels that are renewed one by one, and long steps through the rest, against NUTS."""

import numpy as np
import pandas as pd
import pytest
from any_family import inputs, is_bounded, model_of
from scipy import stats

import twopart as tp
from twopart.families import FAMILY_NAMES, get_family
from twopart.fitting import Problem
from twopart.posterior import whitening
from twopart.sampling import driver
from twopart.sampling.newton import retune_safely

pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")
GROUPS = 61  # not a multiple of the lanes


def small_groups(name, sd=0.8):
    """Of uneven sizes, from one row up."""
    rng = np.random.default_rng(FAMILY_NAMES.index(name))
    g = np.repeat(np.arange(GROUPS), rng.geometric(0.25, GROUPS))
    data = pd.DataFrame({"g": g, "x": rng.normal(size=len(g)), "h": rng.integers(4, size=len(g))})
    level, gate = (0.3 * data["x"] + rng.normal(0, sd, GROUPS)[g] for _ in range(2))
    predictors = inputs(name, gate - 0.7, level=level + (not is_bounded(name)), dispersion=0.7)
    y = get_family(name).law_at(predictors).rvs(random_state=rng)
    return data.assign(y=y, w=rng.integers(1, 4, len(g)), e=rng.uniform(0.5, 2, len(g)))


def tuned(model, data):
    """Each posterior, with two points."""
    for target in Problem.from_data(model, data).posteriors():
        points = np.zeros((2, target.stride))
        points[:, : target.dimension] = np.random.default_rng(0).normal(
            0, 0.4, (2, target.dimension)
        )
        retune_safely(target, points, points, 0.4)
        yield target, points


def check_heights(model, data):
    """With any one level changed, its own log density changes as the whole does, and no other."""
    swept = [(target, points) for target, points in tuned(model, data) if target.levels]
    assert swept
    for target, (point, other) in swept:
        first, count, effects, code = target.levels
        assert count == GROUPS and first + count * effects == target.dimension
        points = np.tile(point, (count + 1, 1))
        for level in range(count):
            own = slice(first + level, target.dimension, count)
            points[level + 1, own] = other[own]
        values, out = np.empty(len(points)), np.zeros_like(points)
        target.kernel(code, target.workspace(batched=True), points, len(points), values, out, False)
        plain, heights = target.evaluate(points)[0], out[:, first : first + count]
        np.testing.assert_allclose(values, plain, rtol=1e-12)
        np.testing.assert_allclose(
            heights[1:] - heights[0], np.diag(plain[1:] - plain[0]), atol=1e-9
        )


@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_each_levels_density_in_every_family(name):
    check_heights(model_of("y ~ x + (1 | h) + (1 | g)", name, weights="w"), small_groups(name))


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("x + (1 + x | p | g)", {}),
        ("x + (1 + x || g)", {"links": {"zero": "probit"}}),
        ("x + (1 | g)", {"zero": "part(level)"}),
        ("x + (1 | g)", {"dispersion": "1 + (1 | g)"}),
        ("x + (1 | g)", {"dispersion": "1 + (1 | g)", "zero": "x", "trace": 0.5}),
        ("x + (1 | g)", {"exposure": "e"}),
        ("x + (1 | g)", {"family": "hurdle_lognormal", "top": 8}),
    ],
)
def test_each_levels_density_in_other_models(terms, options):
    check_heights(tp.Model(f"y ~ {terms}", **options), small_groups("hurdle_gamma"))


def test_levels_that_could_leave_the_support_together_are_not_swept():
    model = tp.Model("y ~ 1 + (1 | g)", zero="1", links={"level": "identity"})
    posteriors = Problem.from_data(model, small_groups("hurdle_gamma")).posteriors()
    assert [target.levels for target in posteriors] == [None, None]


@pytest.mark.parametrize("terms", ["x + (1 | h) + (1 + x || g)", "x + C(row)"])
def test_one_pass_whitens_as_the_steps_do(terms, monkeypatch):
    data = pd.concat([small_groups("hurdle_gamma")] * 2, ignore_index=True)
    data["row"] = np.arange(len(data)) % 107

    def densities():
        found = (
            t.evaluate(points, gradient=True) for t, points in tuned(tp.Model(f"y ~ {terms}"), data)
        )
        return np.concatenate([each.ravel() for both in found for each in both])

    fused = densities()
    monkeypatch.setattr(whitening, "FEWEST_FUSED", np.inf)
    np.testing.assert_allclose(fused, densities(), rtol=1e-8, atol=1e-8)


def assert_as_nuts(model, data, method, draws=2500):
    quick, nuts = (
        model.fit(data, seed=1, draws=draws, robust=False, sampler=each)
        for each in ("auto", "nuts")
    )
    assert set(quick.record.methods) == {method} and quick.diagnostics.ok
    first, second = (
        np.vstack([*fit.sample.flat.values(), *map(fit.sample.flat_effects, fit.sample.effects)])
        for fit in (quick, nuts)
    )
    # Chance gives about 0.03 at most, over so many unknowns.
    assert stats.ks_2samp(first, second, axis=1, method="asymp").statistic.max() < 0.045
    np.testing.assert_allclose(np.mean(stats.iqr(first, 1) / stats.iqr(second, 1)), 1, atol=0.01)


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("hurdle_gamma", "x + (1 | h) + (1 | g)"),
        ("hurdle_lognormal", "x + (1 | p | g)"),
        ("hurdle_poisson", "x + (1 + x || g)"),
        ("tweedie", "x + (1 | g)"),
    ],
)
def test_sweeps_give_the_posterior_that_nuts_does(name, terms, monkeypatch):
    monkeypatch.setattr(driver, "_MOST_PER_DRAW", 50)  # crossed groups are near the usual budget
    draws = 10_000 if "(1 | h)" in terms else 2500  # and have fewer effective draws
    assert_as_nuts(model_of(f"y ~ {terms}", name), small_groups(name), "gibbs", draws)


def test_leaps_through_many_columns_do_too():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(600, 70))).add_prefix("x")
    data["y"] = (rng.random(600) < 0.6) * rng.gamma(1.5, np.exp(0.5 * data["x0"]))
    assert_as_nuts(tp.Model("y ~ ."), data, "hamiltonian")
