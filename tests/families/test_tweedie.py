import numpy as np
import pandas as pd
import pytest

import twopart as tp
from twopart.fitting import Problem
from twopart.priors import Normal

SURVIVING = np.array([1, 0.6, 0.3, 0.1, 0.03, 0.01, 0.002, 0])


def trial(seed):
    """Simulated plants of gamma weights. The last treatment kills them all."""
    rng, treatment, block = np.random.default_rng(seed), np.arange(32) % 8, np.arange(32) // 8
    patches = rng.lognormal(0, 0.5, 4)[block] * rng.lognormal(0, 0.5, 32)
    weight = rng.gamma(1.5 * rng.poisson(30 * SURVIVING[treatment] * patches), 2)
    return pd.DataFrame({"t": treatment, "b": block, "y": weight})


RECORDS = {
    "whole": np.round,
    "tens": lambda y: y.round(-1),
    "trace codes": lambda y: y.mask((y > 0) & (y < 3), 0.001),
}


@pytest.mark.parametrize("record", RECORDS)
def test_it_converges_on_trials_as_they_are_recorded(record):
    for seed in range(10):
        data = trial(seed)
        data["y"] = RECORDS[record](data["y"])
        fit = tp.Model("y ~ 0 + C(t) + (1 | b)", family="tweedie").fit(data, seed=seed)
        means = fit.marginal("t")
        assert fit.diagnostics.ok and means.contrasts(reference=0).prob(below=0)[-1] > 0.99
        assert means.table["estimate"].mean() == pytest.approx(data["y"].mean(), rel=0.3)


@pytest.mark.parametrize("dispersion", [None, "I(1.0 * (b > 1))"])
def test_the_unit_changes_nothing(dispersion):
    model, data = tp.Model("y ~ C(t) + (1 | b)", family="tweedie", dispersion=dispersion), trial(1)
    densities = []
    for unit in (1, 1e6):
        (target,) = Problem.from_data(model, data.assign(y=data["y"] * unit)).posteriors()
        points = np.zeros((5, target.stride))
        points[:, : target.dimension] = np.random.default_rng(0).normal(
            0, 0.3, (5, target.dimension)
        )
        target.retune(points[:1])
        densities.append(np.diff(target.evaluate(points)[0]))
    assert densities[0] == pytest.approx(densities[1], rel=1e-6)


@pytest.mark.parametrize("phi", [1e-3, 0.03, 1, 50])
@pytest.mark.parametrize("power", [1.02, 1.3, 1.97])
def test_the_samplers_table_gives_the_plain_series(phi, power):
    y = tp.distribution("tweedie", level=2, dispersion=phi, power=power).rvs(600, 1)
    priors = {
        "level": Normal(0, 1e8),
        "phi": Normal(0, 1e12),
        "power": tp.priors.Uniform(1, 2),
    }
    (target,) = Problem.from_data(
        tp.Model("y ~ 1", family="tweedie", priors=priors), {"y": y}
    ).posteriors()
    points = np.zeros((2, target.stride))
    start_phi = target.report(points)[0, 1]
    points[1, :2] = np.log((power - 1) / (2 - power)), np.log(phi / start_phi)
    plain = [
        tp.distribution("tweedie", level=np.exp(level), dispersion=own, power=p).logpdf(y).sum()
        + np.log((p - 1) * (2 - p) * own)
        for p, own, level in target.report(points)
    ]
    values, gradients = target.evaluate(points, gradient=True)
    assert np.diff(values) == pytest.approx(np.diff(plain), rel=1e-9, abs=1e-7)
    steps = 1e-5 * np.eye(target.stride)[:3]
    slopes = (target.evaluate(points[1] + steps)[0] - target.evaluate(points[1] - steps)[0]) / 2e-5
    assert gradients[1, :3] == pytest.approx(slopes, rel=1e-4, abs=1e-2)


def test_an_offset_scales_the_mean():
    data = trial(2).assign(area=np.arange(32) % 3 + 1)
    fit = tp.Model("y ~ offset(log(area))", family="tweedie").fit(data, seed=1)
    assert fit.predict({"area": [1, 5]}).contrasts("ratio").values == pytest.approx(5)
