import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from twopart.results.diagnostics import SamplerRecord, diagnose
from twopart.sampling.mixing import bulk_ess_and_rhat, rhat_limits, tail_ess
from twopart.terms import Sample


def awkward_chains(chains, draws):
    rng = np.random.default_rng(chains * draws)
    noise = rng.normal(size=(8, chains, draws))
    for k, correlation in enumerate([0.0, 0.9, -0.6, 0.995]):
        noise[k] = lfilter([1], [1, -correlation], noise[k])
    noise[4] = noise[4] * (1 + np.arange(chains)[:, None]) + 1e9
    kept = np.maximum.accumulate(np.arange(draws) * (rng.random((chains, draws)) < 0.6), axis=1)
    noise[5] = np.take_along_axis(noise[5], kept, axis=1)  # rejections repeat draws
    noise[6] = np.round(noise[6] * 2)
    noise[7] = np.exp(3 * noise[7]) + np.arange(chains)[:, None]
    return noise


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(4, 1000), (3, 333), (2, 16), (1, 501), (4, 9), (4, 4)])
def test_agrees_with_arviz(shape, dtype):
    values = awkward_chains(*shape)
    values = values if dtype is np.float64 else np.delete(values, 4, axis=0).astype(dtype)
    ess, rhat = bulk_ess_and_rhat(values)
    values = values.astype(float)
    np.testing.assert_allclose(ess, array_stats.ess(values, method="bulk"), rtol=1e-9)
    if shape[0] > 1:
        # The two middle values tie in distance from the median, or fail to by rounding.
        tolerance = 1e-4 if shape[1] > 100 else 0.1
        np.testing.assert_allclose(rhat, array_stats.rhat(values, method="rank"), rtol=tolerance)


@pytest.mark.parametrize("shape", [(4, 1000), (2, 16), (4, 9), (4, 4)])
def test_rhat_is_exact_where_distances_are(shape):
    values = np.round(awkward_chains(*shape)[:7] * 64)
    expected = array_stats.rhat(values, method="rank")
    np.testing.assert_allclose(bulk_ess_and_rhat(values)[1], expected, rtol=1e-10)


def test_tail_ess_agrees_with_arviz():
    values = awkward_chains(4, 500)
    expected = array_stats.ess(values, method="tail", prob=0.05)
    np.testing.assert_allclose(tail_ess(values), expected, rtol=1e-9)


def test_one_chain_is_checked_by_its_halves():
    steady = np.random.default_rng(1).normal(size=4000)
    _, rhat = bulk_ess_and_rhat(np.array([steady, steady + np.linspace(0, 2, 4000)])[:, None])
    assert rhat[0] < 1.01 < 1.1 < rhat[1]


def verdict(values, effects=None, divergent=0):
    record = SamplerRecord(("nuts",), np.zeros(values.shape[1:], int))
    record.divergent[0, 0] = divergent
    return diagnose(Sample(("a", "b"), values, effects or {}), record)


def test_each_problem_is_named_with_a_remedy():
    good = np.random.default_rng(2).normal(size=(2, 4, 1000))
    assert verdict(good).ok
    assert "3 of the sampler's paths diverged" in verdict(good, divergent=3).messages[0]
    assert "should be over 400" in verdict(good[:, :, :50]).messages[-1]
    assert "too few" in verdict(good[:, :, :3]).messages[0]
    apart = good.copy()
    apart[1, 0] += 1
    assert "disagree on b" in verdict(apart).messages[0]
    by_effect = verdict(good, {"level|g": apart.astype(np.float32)})
    assert not by_effect.ok and by_effect.max_rhat > 1.05 and by_effect.min_ess < 400
    for broken in (np.nan, np.inf):
        apart[1, 2, 5] = broken
        assert "draws of b" in verdict(apart).messages[0]
    apart[1] = 3.0
    assert "never move" in verdict(apart).messages[0]


def test_the_limit_for_group_effects_grows_gently():
    assert (rhat_limits(3, 100) == 1.01).all() and (rhat_limits(3, 2000)[:3] == 1.01).all()
    assert 1.01 < rhat_limits(3, 2000)[3] < rhat_limits(3, 200_000)[3] < 1.02
