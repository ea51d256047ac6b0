"""Posteriors with a second mode, a long tail or very few digits, against grids and closed forms."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import twopart as tp
from twopart.priors import Cauchy, HalfNormal, LogNormal, Normal


def mirrored():
    """Zeros ignore x while the level follows it, so the gate's slope may have either sign."""
    x = np.repeat([-1.0, 0, 1], 200)
    y = np.exp(1 + x + 0.5 * np.random.default_rng(0).normal(size=600)) * (np.arange(600) % 2)
    return pd.DataFrame({"x": x, "y": y, "g": np.arange(600) // 2 % 10})


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("formula", "zero", "family"),
    [
        ("y ~ part(zero)", "x", "hurdle_lognormal"),
        ("y ~ part(zero)", "C(x)", "hurdle_gamma"),
        ("y ~ part(zero)", "0 + C(x)", "hurdle_weibull"),
        ("y ~ part(zero)", "(1 | x)", "hurdle_lognormal"),
        ("y ~ part(zero) + (1 | g)", "x", "hurdle_gamma"),
    ],
)
def test_a_coupling_takes_both_signs(formula, zero, family, seed):
    fit = tp.Model(formula, zero=zero, family=family).fit(mirrored(), seed=seed)
    assert (fit.draws("level[part(zero)]") > 0).mean() == pytest.approx(0.5, abs=0.07)


def test_modes_of_unequal_mass_get_their_shares():
    """The mirror images differ only in the coupling's prior, which gives their odds."""
    model = tp.Model("y ~ part(zero)", zero="x", priors={"level[part(zero)]": Normal(0, 2)})
    even = model.fit(mirrored(), seed=1, draws=4000).draws("level[part(zero)]")
    tilted = model.with_priors({"level[part(zero)]": Normal(0.8, 2)})
    odds = np.exp(0.8 * np.append(even, -even) / 4)
    expected = odds[np.append(even, -even) > 0].sum() / odds.sum()
    drawn = tilted.fit(mirrored(), seed=2, draws=4000).draws("level[part(zero)]")
    assert (drawn > 0).mean() == pytest.approx(expected, abs=0.025)


def test_only_the_weak_one_of_a_gates_slopes_changes_sign():
    data = mirrored()
    data["z"] = (data["y"] == 0) + np.tile(np.random.default_rng(1).normal(size=200), 3)
    fit = tp.Model("y ~ z + part(zero)", zero="x + z").fit(data, seed=1)
    assert (fit.draws("level[part(zero)]") > 0).mean() == pytest.approx(0.5, abs=0.07)


def far_from_the_prior():
    rng, g = np.random.default_rng(0), np.repeat(range(20), 5)
    return pd.DataFrame({"g": g, "y": np.exp(rng.normal(13, 0.5, 20)[g] + rng.normal(0, 0.5, 100))})


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("family", ["lognormal", "gamma"])
def test_the_mode_on_the_priors_side_is_found(family, seed):
    data, priors = far_from_the_prior(), {"level": Normal(0, 1), "sd": HalfNormal(2)}
    fit = tp.Model("y ~ 1 + (1 | g)", family=family, priors=priors).fit(data, seed=seed)
    means = np.log(data["y"]).groupby(data["g"]).mean().to_numpy()[:, None, None]
    intercept, sd = np.meshgrid(np.linspace(-3, 15, 300), np.linspace(0.01, 14, 200))
    scores = stats.norm(intercept, np.hypot(sd, 0.5 / 5**0.5)).logpdf(means).sum(axis=0)
    scores -= intercept**2 / 2 + sd**2 / 8
    expected = np.average(intercept, weights=np.exp(scores - scores.max()))
    assert expected == pytest.approx(3.5, abs=0.1) and fit.diagnostics.ok
    assert fit.draws("level[Intercept]").mean() == pytest.approx(expected, abs=0.12)


@pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")
@pytest.mark.parametrize("seed", range(6))
def test_either_of_two_sds_can_reconcile_the_prior_with_the_data(seed):
    """The table is symmetric in its two groupings, so each is the wide one half of the time."""
    rng, (g, h) = np.random.default_rng(0), np.divmod(np.arange(144), 12)
    logs = rng.normal(0, 0.3, 12) + rng.normal(0, 0.35, (12, 12))
    priors = {"level": Normal(0, 1), "sd": HalfNormal(2), "sigma": HalfNormal(2)}
    model = tp.Model("y ~ (1 | g) + (1 | h)", family="lognormal", priors=priors)
    fit = model.fit({"y": np.exp(13 + logs + logs.T).ravel(), "g": g, "h": h}, seed=seed)
    wider = fit.draws("sd(level|g)") > fit.draws("sd(level|h)")
    assert wider.mean() == pytest.approx(0.5, abs=0.08) or "cannot be trusted" in str(fit)


def test_a_spike_in_the_prior_shares_the_mass_with_the_data():
    logs = np.log(far_from_the_prior()["y"].to_numpy())
    spike = logs.mean() - 0.3
    priors = {"level": Cauchy(spike, 1e-4), "sigma": LogNormal(0, 1e3)}
    fit = tp.Model("y ~ 1", family="lognormal", priors=priors).fit({"y": np.exp(logs)}, seed=1)
    grid = stats.cauchy(spike, 1e-4).ppf(np.linspace(0, 1, 4_000_001)[1:-1])
    likelihood = stats.t(99, logs.mean(), stats.sem(logs)).pdf(grid)
    expected = likelihood[grid > spike + 0.1].sum() / likelihood.sum()
    assert 0.1 < expected < 0.9
    assert (fit.draws("level[Intercept]") > spike + 0.1).mean() == pytest.approx(expected, abs=0.06)


def test_the_long_tail_of_a_weak_gate(shared):
    model = tp.Model("y ~ x", family="zero_inflated_poisson")
    fit = model.fit(shared / "failing" / "zip_tail.csv", seed=2)
    assert np.quantile(fit.draws("zero[x]"), [0.025, 0.975]) == pytest.approx([-1.12, 0.3], abs=0.1)


@pytest.mark.parametrize("seed", range(12))
def test_zero_inflated_tails_agree_with_a_grid(seed):
    rng = np.random.default_rng(seed)
    y = rng.poisson(0.7, 1500) * (rng.random(1500) > 0.2)
    priors = dict.fromkeys(["level", "zero"], Normal(0, 2.5))
    fit = tp.Model("y ~ 1", family="zero_inflated_poisson", priors=priors).fit(
        {"y": y}, seed=seed, robust=False
    )
    level, gate = np.meshgrid(np.linspace(-1.2, 0.4, 400), np.linspace(-12, 1, 1300))
    chance, positive = special.expit(gate), (y > 0).sum()
    scores = (y == 0).sum() * np.log(chance + (1 - chance) * np.exp(-np.exp(level)))
    scores += positive * (np.log1p(-chance) - np.exp(level)) + y.sum() * level
    scores -= (level**2 + gate**2) / (2 * 2.5**2)
    mass = np.exp(scores - scores.max()).sum(axis=1)
    ends = np.quantile(fit.draws("zero[Intercept]"), [0.025, 0.975])
    shares = np.interp(ends, gate[:, 0] + 0.005, mass.cumsum() / mass.sum())
    assert shares == pytest.approx([0.025, 0.975], abs=0.015)


@pytest.mark.parametrize("size", [1e8, 1e14, 5e15])
@pytest.mark.parametrize(("formula", "family"), [("y ~ 1", "poisson"), ("y ~ x", "hurdle_poisson")])
def test_huge_counts_have_their_exact_spread(size, formula, family):
    rng = np.random.default_rng(0)
    y, x = np.round(rng.normal(size, size**0.5, 50)), np.linspace(-1, 1, 50)
    draws = tp.Model(formula, family=family).fit({"y": y, "x": x}, seed=1).draws("level[Intercept]")
    assert draws.std() == pytest.approx(y.sum() ** -0.5, rel=0.05)
    assert draws.mean() == pytest.approx(np.log(y.mean()), abs=0.1 * draws.std(), rel=0)


@pytest.mark.parametrize("shape", [0.5, 300, 1e9, 1e14, 1e18])
@pytest.mark.parametrize("y", [9_999, 10_001, 1e9, 1e14])
def test_the_negative_binomial_keeps_its_digits(y, shape):
    level = y * (1 + 0.7 * (1 / y + 1 / shape) ** 0.5)
    with mpmath.workdps(60):
        count, r, mean = map(mpmath.mpf, (y, shape, level))
        exact = mpmath.loggamma(count + r) - mpmath.loggamma(r) - mpmath.loggamma(count + 1)
        exact += r * mpmath.log(r / (r + mean)) + count * mpmath.log(mean / (r + mean))
    ours = tp.distribution("negbinomial", level=level, dispersion=shape).logpdf(y)
    assert ours == pytest.approx(float(exact), abs=1e-6)


def test_huge_overdispersed_counts_are_all_but_gamma():
    y = np.round(np.random.default_rng(0).gamma(4, 1e14, 200))
    fit = tp.Model("y ~ 1", family="negbinomial").fit({"y": y}, seed=1)
    shape = stats.gamma.fit(y / 1e14, floc=0)[0]
    assert fit.draws("shape").mean() == pytest.approx(shape, rel=0.02)
    assert fit.draws("level[Intercept]").std() == pytest.approx((200 * shape) ** -0.5, rel=0.05)


def test_what_arithmetic_cannot_resolve_is_refused():
    with pytest.raises(tp.LimitError, match="count may be at most"):
        tp.Model("y ~ 1", family="poisson").fit({"y": [1e30, 2e30]})
    data = {"y": [0, 1.0, 2, 5], "w": [1e17, 2e17, 1e17, 3e17]}
    with pytest.raises(tp.LimitError, match="16-digit"):
        tp.Model("y ~ 1", family="hurdle_gamma", weights="w").fit(data, seed=1)
