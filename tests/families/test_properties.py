import itertools

import numpy as np
import pytest
from any_family import TRIALS, inputs, is_bounded
from scipy import integrate, stats

import twopart as tp
from twopart.families import FAMILY_NAMES, get_family

SCIPY = {
    "lognormal": lambda m, d: stats.lognorm(d, scale=m),
    "gamma": lambda m, d: stats.gamma(d, scale=m / d),
    "weibull": lambda m, d: stats.weibull_min(d, scale=m / np.log(2) ** (1 / d)),
    "poisson": lambda m, d: stats.poisson(m),
    "negbinomial": lambda m, d: stats.nbinom(d, d / (d + m)),
    "beta": lambda m, d: stats.beta(m * d, (1 - m) * d),
    "binomial": lambda m, d: stats.binom(TRIALS, m),
    "betabinomial": lambda m, d: stats.betabinom(TRIALS, m * d, (1 - m) * d),
    "tweedie": lambda m, d: None,  # `test_precise.py` has its twin
}


def settings(name, extreme):
    family = get_family(name)
    if is_bounded(name):
        levels, spreads = ([1e-3, 0.995], [2, 1e5]) if extreme else ([0.2, 0.7], [4, 40])
    elif name == "tweedie":
        levels, spreads = ([1e-12, 1e6], [0.3, 1e4]) if extreme else ([0.3, 50], [0.6, 2])
    elif family.body.discrete:
        levels, spreads = ([1e-7, 3e3], [0.05, 1e6]) if extreme else ([0.4, 12], [0.7, 9])
    else:
        levels, spreads = ([1e-30, 1e40], [0.1, 20]) if extreme else ([0.3, 500], [0.6, 1.1])
    gates = {"zero": 0.3, "boundary": 0.4, "one": 0.25}
    for level, dispersion in itertools.product(levels, spreads):
        law = tp.distribution(name, **inputs(name, 0, level=level, dispersion=dispersion, **gates))
        yield family, law, SCIPY[family.body.name](level, dispersion)


every_family = pytest.mark.parametrize("name", FAMILY_NAMES)
both_ranges = pytest.mark.parametrize("extreme", [False, True])


@pytest.mark.parametrize("name", [n for n in FAMILY_NAMES if n not in ("tweedie", "ordered_beta")])
@both_ranges
def test_density_and_cdf_agree_with_scipy(name, extreme):
    for family, law, body in settings(name, extreme):
        y = body.ppf([0.2, 0.5, 0.9, 0.999])
        y = np.maximum(y, 1) if family.body.discrete else y[(y > 1e-300) & (y < family.body.upper)]
        passed = {"": 1, "zero_one_inflated_": 0.6}.get(family.gate.prefix, 0.7)
        if family.body.discrete and family.gate.truncates:
            passed /= body.sf(0)
        density = body.logpmf(y) if family.body.discrete else body.logpdf(y)
        # SciPy's own p = shape / (shape + level) has few digits left at the extremes.
        coarse = {"negbinomial": 5e-3, "betabinomial": 1e-7}  # so have its log-gamma functions
        tolerance = coarse.get(family.body.name, 1e-8) if extreme else 1e-8
        assert law.logpdf(y) == pytest.approx(density + np.log(passed), abs=tolerance)
        ones = 0.1 * family.gate.gives_ones
        assert law.sf(y) == pytest.approx(ones + passed * body.sf(y), abs=tolerance)
        assert law.cdf(y) + law.sf(y) == pytest.approx(1, abs=1e-10)


@every_family
@both_ranges
def test_the_law_sums_to_one(name, extreme):
    for family, law, body in settings(name, extreme):
        if family.body.discrete:
            total = law.pdf(np.arange(law.ppf(1 - 1e-9) + 1)).sum()
        else:
            shares = np.array([1e-10, 1 - 1e-10])
            ends = body.ppf(shares) if body else law.ppf(1 - np.array([0.999, 1e-3]) * law.sf(0))
            ends = np.clip(ends, 1e-300, family.body.upper * (1 - 1e-6))
            grid = np.linspace(*np.log(ends), 400_001)
            if family.body.upper == 1:
                grid = np.linspace(*np.log(ends / (1 - ends)), 400_001)
                y = 1 / (1 + np.exp(-grid))
                stretch = y * (1 - y)
            else:
                y = stretch = np.exp(grid)
            inside = integrate.simpson(law.pdf(y) * stretch, x=grid)
            total = law.cdf(ends[0]) + inside + law.sf(ends[1])
        assert total == pytest.approx(1, abs=1e-6)


@every_family
@both_ranges
def test_ppf_inverts_cdf(name, extreme):
    q = np.random.default_rng(1).uniform(1e-6, 1 - 1e-6, 300)
    for family, law, _ in settings(name, extreme):
        y = law.ppf(q)
        if family.body.discrete:
            assert (law.cdf(y) >= q).all() and (law.cdf(y - 1) < q).all()
        else:
            inside = (y > 1e-300) & (y < family.body.upper * (1 - 1e-7))
            assert law.cdf(y[inside]) == pytest.approx(q[inside], abs=1e-8)
            assert (q[y == 0] <= law.p_zero()).all()


@every_family
@both_ranges
def test_draws_follow_the_law(name, extreme):
    for _, law, _ in settings(name, extreme):
        draws = law.rvs(100_000, random_state=2)
        points = np.clip(law.ppf([0.1, 0.4, 0.6, 0.85]), 1e-300, None)
        points = points[np.abs(points - 1) > 1e-12]
        assert (draws[:, None] <= points).mean(axis=0) == pytest.approx(law.cdf(points), abs=0.008)
        if not extreme:
            assert draws.mean() == pytest.approx(law.mean(), abs=5 * law.std() / 316)
            assert draws.var() == pytest.approx(law.var(), rel=0.2)
