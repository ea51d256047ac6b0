"""Densities and chances of intervals against 50-digit arithmetic, at extreme values too."""

import itertools

import mpmath as mp
import numpy as np
import pytest

import twopart as tp
from twopart.families import FAMILY_NAMES, get_family


@pytest.fixture(autouse=True)
def digits():
    with mp.workdps(50):
        yield


def logistic(x):
    return 1 / (1 + mp.exp(-x))


def over_amounts(y, level, phi, power, of_amounts):
    """Σ P(j amounts) · of_amounts(their shape, their scale), straight from the definition."""
    y, level, phi, power = map(mp.mpf, (y, level, phi, power))
    rate, alpha = level ** (2 - power) / (phi * (2 - power)), (2 - power) / (power - 1)
    scale, peak = phi * (power - 1) * level ** (power - 1), y ** (2 - power) / (phi * (2 - power))
    ends = (peak, peak) if of_amounts is None else sorted([peak, rate])
    of_amounts = of_amounts or (lambda a, s: (y / s) ** a * mp.exp(-y / s - mp.loggamma(a)) / y)
    first, last = ends[0] - 12 * mp.sqrt(ends[0]) - 30, ends[1] + 12 * mp.sqrt(ends[1]) + 30
    return mp.fsum(
        mp.exp(j * mp.log(rate) - rate - mp.loggamma(j + 1)) * of_amounts(j * alpha, scale)
        for j in range(max(1, int(first)), int(last))
    )


TWEEDIE = [
    (y, level, phi, power)
    for power in (1.001, 1.1, 1.5, 1.9, 1.999)
    for level, phi in [(1, 1), (0.003, 20), (400, 0.05)]
    for y in (1e-9 * level, 0.6 * level, level, 30 * level)
] + [(1e60, 2e60, 1e30, 1.5), (1e-60, 1e-58, 1e-29, 1.5), (1, 1.001, 1e-6, 1.3)]


@pytest.mark.parametrize(("y", "level", "phi", "power"), TWEEDIE)
def test_the_tweedie_density(y, level, phi, power):
    law = tp.distribution("tweedie", level=level, dispersion=phi, power=power)
    exact = float(mp.log(over_amounts(y, level, phi, power, None)))
    assert law.logpdf(y) == pytest.approx(exact, rel=1e-10, abs=1e-7)
    assert law.logpdf(0) == pytest.approx(-(level ** (2 - power)) / (phi * (2 - power)))
    assert [law.mean(), law.var()] == pytest.approx([level, phi * level**power])


@pytest.mark.parametrize("logit", [-30, -2, 0.4, 25])
@pytest.mark.parametrize("cuts", [(-1, 2), (-40, 45), (0.5, 0.5 + 2**-30)])
@pytest.mark.parametrize("precision", [0.01, 8, 1e6])
def test_the_ordered_beta_density(logit, cuts, precision):
    given = {
        "level": logit,
        "dispersion": np.log(precision),
        "cut_zero": cuts[0],
        "cut_one": cuts[1],
    }
    law, logit = get_family("ordered_beta").law_at(given), mp.mpf(logit)
    zero, one = logistic(cuts[0] - logit), logistic(logit - cuts[1])
    a, b = precision * logistic(logit), precision * logistic(-logit)
    for y in (0, 1, 1e-12, 0.6, 1 - 2**-40):
        own = mp.mpf(y)
        inside = 0 < y < 1 and own ** (a - 1) * (1 - own) ** (b - 1) / mp.beta(a, b)
        exact = {0: zero, 1: one}.get(y, (1 - zero - one) * inside)
        assert law.logpdf(y) == pytest.approx(float(mp.log(exact)), rel=1e-10, abs=1e-8)
    assert law.mean() == pytest.approx(float(one + (1 - zero - one) * logistic(logit)))


def out_of(trials, chance, precision):
    """P(k), for a binomial law if there is no precision."""
    chance = mp.mpf(chance)
    if precision is None:
        return lambda k: mp.binomial(trials, k) * chance**k * (1 - chance) ** (trials - k)
    a, b = chance * precision, (1 - chance) * precision
    return lambda k: mp.binomial(trials, k) * mp.beta(a + k, b + trials - k) / mp.beta(a, b)


@pytest.mark.parametrize("gate", ["", "hurdle_", "zero_inflated_"])
@pytest.mark.parametrize("precision", [None, 1e-4, 6, 1e12])
@pytest.mark.parametrize("chance", [1e-15, 3e-6, 0.3, 1 - 2**-30])
@pytest.mark.parametrize("trials", [1, 14, 10**6])
def test_the_binomial_densities(trials, chance, precision, gate):
    given = {"zero": 0.25} if gate else {}
    given |= {} if precision is None else {"dispersion": precision}
    name = f"{gate}{'binomial' if precision is None else 'betabinomial'}"
    law, mass = (
        tp.distribution(name, level=chance, trials=trials, **given),
        out_of(trials, chance, precision),
    )
    passed = {"": 1, "hurdle_": 0.75 / (1 - mass(0)), "zero_inflated_": 0.75}[gate]
    zero = {"": mass(0), "hurdle_": 0.25, "zero_inflated_": 0.25 + 0.75 * mass(0)}[gate]
    for k in {0, 1, trials // 3, trials}:
        exact = float(mp.log(passed * mass(k) if k else zero))
        assert law.logpdf(k) == pytest.approx(exact, rel=1e-9, abs=2e-8)
    assert law.logpdf(trials + 1) == -np.inf
    assert law.mean() == pytest.approx(float(passed * trials * chance), rel=1e-7)


def summed(mass):
    return lambda low, high: mp.fsum(map(mass, range(int(low) + 1, int(high) + 1)))


def between(body, level, spread, trials):
    """The body's P(low < Y ≤ high), before any truncation."""
    level, spread = mp.mpf(level), mp.mpf(spread)

    def from_tails(upper):
        def chance(low, high):
            with mp.workdps(800):
                return upper(mp.mpf(low)) - upper(mp.mpf(high))

        return chance

    def of_gamma(low, high, shape, scale):
        return mp.gammainc(shape, low / scale, high / scale, regularized=True)

    def of_beta(low, high):
        ends = (a, b, low, high) if high < level else (b, a, 1 - mp.mpf(high), 1 - mp.mpf(low))
        return mp.betainc(*ends, regularized=True)

    def of_tweedie(low, high):
        at = high if high < level else max(low, level)
        return over_amounts(at, level, spread, 1.4, lambda a, s: of_gamma(low, high, a, s))

    def negative_binomial(k):
        share = spread / (spread + level)
        return mp.rf(spread, k) / mp.factorial(k) * share**spread * (1 - share) ** k

    a, b = level * spread, (1 - level) * spread
    return {
        "lognormal": from_tails(lambda y: mp.ncdf(-mp.log(y / level) / spread)),
        "weibull": from_tails(lambda y: mp.mpf(2) ** -((y / level) ** spread)),
        "gamma": lambda low, high: of_gamma(low, high, spread, level / spread),
        "beta": of_beta,
        "tweedie": of_tweedie,
        "poisson": summed(lambda k: mp.exp(-level) * level**k / mp.factorial(k)),
        "negbinomial": summed(negative_binomial),
        "binomial": summed(out_of(trials, level, None)),
        "betabinomial": summed(out_of(trials, level, spread)),
    }[body]


SETTINGS = {  # levels, and dispersions
    "lognormal": ([1e-4, 2, 3e4], [0.5, 4]),
    "weibull": ([0.4, 2, 1e20], [0.2, 1.5]),
    "gamma": ([0.05, 2, 1e9], [1e-3, 1.5, 300]),
    "tweedie": ([0.02, 2, 300], [0.2, 3]),
    "beta": ([1e-4, 0.4, 0.99], [0.05, 7, 300]),
    "poisson": ([1e-12, 3, 900], [1]),
    "negbinomial": ([1e-9, 3, 1e6], [0.01, 2, 1e5, 1e18]),
    "binomial": ([1e-12, 0.3, 0.9999], [1]),
    "betabinomial": ([1e-9, 0.3, 0.9999], [0.02, 9, 1e6]),
}


@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_the_chance_of_an_interval(name):
    family, trials = get_family(name), 40
    body, end = family.body.name, trials if family.body.has_trials else family.body.upper
    if family.body.discrete:
        intervals = [(0, 2), (1, 3), (4, 9), (30, 38), (2, end), (0, end)]
    else:
        cuts = (1e-6, 0.25, 0.9) if end == 1 else (1e-6, 1.5, 12)
        intervals = [(0, cuts[0]), (5e-324, cuts[1]), cuts[1:], (cuts[2], end), (0, end)]
    others = {"zero": 0.3, "boundary": 0.4, "one": 0.25, "power": 1.4, "trials": trials}
    for level, spread in itertools.product(*SETTINGS[body]):
        values = others | {"level": level, "dispersion": spread, "cut_zero": -1, "cut_one": 2}
        law = tp.distribution(name, **{key: values[key] for key in family.inputs})
        chance = between(body, level, spread, trials)
        # The spikes are checked elsewhere. What they leave is shared out as the body does.
        zero, one = mp.exp(law.logpdf(0)), law.p_one() if family.gate.gives_ones else 0
        inside = law.sf(0) - one

        def positive(low, high, chance=chance, level=level, spread=spread):
            if high < np.inf or not family.body.discrete:
                return chance(low, high)
            with mp.workdps(120):
                return 1 - between(body, level, spread, trials)(-1, low)

        for low, high in intervals:
            above = max(low - 1, 0) if family.body.discrete else low * (low > 1e-300)
            exact = inside * positive(above, high) / positive(0, end)
            exact += zero * (low == 0) + one * (high == 1)
            found = law.log_probability(np.array(float(low)), np.array(float(high)))
            assert found == pytest.approx(float(mp.log(exact)), rel=1e-9, abs=1e-9), (
                level, spread, low, high,
            )  # fmt: skip


@pytest.mark.parametrize(("chance", "precision"), [(0.3, 4), (0.001, 0.5), (0.3, 1e7), (0.9, 9e3)])
def test_the_tails_of_a_beta_binomial_with_many_trials(chance, precision):
    law = tp.distribution("betabinomial", level=chance, dispersion=precision, trials=20_000)
    counts = np.array([0, 3, 5900, 6100, 17_800, 19_999])
    masses = law.logpdf(np.arange(20_001))
    above = np.logaddexp.accumulate(masses[::-1])[::-1][counts + 1]
    found = law.log_probability(counts + 1.0, np.full(6, np.inf))
    assert found == pytest.approx(above, rel=1e-8, abs=1e-8)
