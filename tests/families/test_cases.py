"""Small inputs whose answers come from 60-digit arithmetic."""

import math

import numpy as np
import pytest

import twopart as tp

GAMMA = ("hurdle_gamma", {"zero": 0.25, "level": 400, "dispersion": 2})
POISSON = ("hurdle_poisson", {"zero": 0.3, "level": 0.9})
SMALL_POISSON = ("hurdle_poisson", {"zero": 0.3, "level": 0.4})
LOGNORMAL = ("hurdle_lognormal", {"zero": 0.3, "level": math.e, "dispersion": 1.2})
BETA = ("zero_one_inflated_beta", {"boundary": 0.3, "one": 1 / 3, "level": 0.4, "dispersion": 5})
TINY = ("hurdle_poisson", {"zero": 0, "level": 1e-18})
WIDE = ("hurdle_negbinomial", {"zero": 0, "level": 2, "dispersion": 1e-10})
NARROW = ("zero_inflated_negbinomial", {"zero": 0.1, "level": 3, "dispersion": 1e16})
HUGE = ("zero_inflated_negbinomial", {"zero": 0.1, "level": 1e20, "dispersion": 2})


def law(case):
    return tp.distribution(case[0], **case[1])


@pytest.mark.parametrize(
    ("case", "method", "arguments", "answer"),
    [
        (GAMMA, "logpdf", [150], -6.623681511),
        (GAMMA, "cdf", [150], 0.3800188995),
        (GAMMA, "logpdf", [0], -1.386294361),
        (POISSON, "pdf", [1], 0.4316241828),
        (POISSON, "pdf", [2], 0.1942308822),
        (SMALL_POISSON, "mean", [], 0.8493085389),
        (SMALL_POISSON, "mean_positive", [], 1.213297913),
        (NARROW, "logpdf", [4], -1.888965191),
        (("zero_inflated_poisson", {"zero": 0.2, "level": 1.5}), "p_zero", [], 0.3785041281),
        (LOGNORMAL, "mean", [], 3.909169925),
        (LOGNORMAL, "median", [], 1.378314552),
        (LOGNORMAL, "ppf", [0.9], 9.787290230),
        (LOGNORMAL, "ppf", [0.25], 0),
        (LOGNORMAL, "logpdf", [5], -3.196336338),
        (BETA, "logpdf", [0], -1.609437912),
        (BETA, "logpdf", [1], -2.302585093),
        (BETA, "logpdf", [0.35], 0.2168437492),
        (BETA, "logpdf", [5e-5], -7.775355849),
        (BETA, "mean", [], 0.38),
        (TINY, "logpdf", [2], -42.13967885),
        (WIDE, "pdf", [1], 0.04216029674),
        (WIDE, "mean", [], 843205936.9),
        (HUGE, "mean", [], 9e19),
    ],
)
def test_known_values(case, method, arguments, answer):
    assert getattr(law(case), method)(*arguments) == pytest.approx(answer, rel=1e-9)


def test_draws_at_extremes():
    assert (law(TINY).rvs(1000, random_state=1) == 1).all()
    for case in (HUGE, WIDE):
        draws = law(case).rvs(1000, random_state=1)
        assert np.isfinite(draws).all() and (draws >= 0).all()
    draws = tp.distribution("beta", level=0.5, dispersion=0.02).rvs(10_000, random_state=1)
    assert ((draws > 0) & (draws < 1)).all()


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("hurdle_gama", {}, "hurdle_gamma"),
        ("zero_inflated_gamma", {}, "use hurdle_gamma"),
        ("gamma", {"level": 1, "shape": 2}, "dispersion="),
        ("hurdle_poisson", {"level": 1, "zero": 2}, "probability"),
    ],
)
def test_bad_arguments(name, values, words):
    with pytest.raises(tp.TwopartError, match=words):
        tp.distribution(name, **values)
