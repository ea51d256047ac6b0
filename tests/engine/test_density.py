import mpmath
import numpy as np
import pandas as pd
import pytest
from any_family import inputs, is_bounded, model_of
from scipy import stats

import twopart as tp
from twopart.compiled import elementary
from twopart.families import FAMILY_NAMES, get_family
from twopart.families.arrays import elementwise
from twopart.fitting import Problem
from twopart.priors import Beta, Cauchy, Exponential, Gamma, Logistic, Normal, StudentT, Uniform
from twopart.sampling.newton import retune_safely


def posteriors(model, data):
    return Problem.from_data(model, data).posteriors()


def random_points(target, count, spread):
    points = np.zeros((count, target.stride))
    points[:, : target.dimension] = np.random.default_rng(1).normal(
        0, spread, (count, target.dimension)
    )
    return points


def check_gradients(model, data, spread=0.3):
    for target in posteriors(model, data):
        if target.adjustable:
            retune_safely(
                target, random_points(target, 3, spread / 3), random_points(target, 1, spread), 0.4
            )
        point = random_points(target, 1, spread)
        value, gradient = target.evaluate(point, gradient=True)
        steps = 1e-5 * np.eye(target.stride)[: target.dimension]
        slopes = (target.evaluate(point + steps)[0] - target.evaluate(point - steps)[0]) / 2e-5
        assert np.isfinite(value) and value == pytest.approx(target.evaluate(point)[0], rel=1e-12)
        noise = 1e-5 + 1e-10 * abs(value[0])
        assert gradient[0, : target.dimension] == pytest.approx(slopes, rel=1e-5, abs=noise)


def table(name, rows=300):
    rng = np.random.default_rng(0)
    level = 0.4 if is_bounded(name) else 3
    law = tp.distribution(name, **inputs(name, 0.3, level=level, dispersion=1.5))
    columns = {"x": rng.normal(size=rows), "w": rng.integers(1, 4, rows)}
    columns |= {
        key: rng.integers(size, size=rows) for key, size in {"a": 7, "b": 3, "c": 110}.items()
    }
    return pd.DataFrame(columns | {"y": law.rvs(rows, rng)})


@pytest.mark.parametrize("spread", [0.3, 2.5])
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_gradients_of_every_family(name, link, spread):
    parts = get_family(name).parts
    links = dict.fromkeys(get_family(name).named("gate"), link)
    varying = {"dispersion": "C(b)"} if "dispersion" in parts and link == "probit" else {}
    model = model_of("y ~ x + C(a)", name, links=links, weights="w", **varying)
    check_gradients(model, table(name), spread / (3 if varying and spread > 1 else 1))


@pytest.mark.parametrize("priors", [None, "paper"])
@pytest.mark.parametrize("body", ["lognormal", "gamma"])
@pytest.mark.parametrize("k", range(4))
def test_gradients_of_the_trial_models(k, body, priors):
    columns = {"outcome": "biomass", "treatment": "treatment", "block": "block"}
    model = tp.trial_model(k, **columns, family=f"hurdle_{body}", priors=priors)
    check_gradients(model, tp.datasets.load("trial"))


@pytest.mark.parametrize(
    "arguments",
    [
        {"formula": "y ~ x + (1 + x | p | a) + (1 | c) + (1 + x || b)"},
        {"formula": "y ~ (1 | b/a) + offset(x)", "dispersion": "part(level) + (1 | a)"},
        {"formula": "y ~ x + (1 | a)", "exposure": "w"},
        {"formula": "y ~ x + (1 | a)", "exposure": "w", "trace": 0.5, "top": 3},
        {"formula": "y ~ x + C(c)", "zero": "part(level) * C(b)"},
        {"formula": "y ~ offset(part(zero)) + (1 | a)", "zero": "x + (1 | c)"},
        {"formula": "y ~ C(b) + (1 | a)", "links": {"level": "identity"}},
        {"formula": "y ~ x + (1 | a)", "links": {"zero": "cloglog"}, "priors": {
            "zero": Beta(2, 3), "level[x]": Uniform(-2, 3), "level": StudentT(3, 0, 2),
            "sd": Exponential(1), "var(zero|a)": Gamma(2, 1)}},
        {"formula": "y ~ x + (1 | p | a)", "priors": {
            "zero": Logistic(0, 2), "level": Cauchy(0, 1, lower=-1), "cor": Normal(0, 0.5)}},
    ],
)  # fmt: skip
@pytest.mark.parametrize("name", ["hurdle_lognormal", "zero_inflated_negbinomial"])
def test_gradients_of_every_kind_of_term(name, arguments):
    check_gradients(tp.Model(family=name, **arguments), table(name), 0.02)


@pytest.mark.parametrize(
    "arguments",
    [
        {"formula": "y ~ s(x, by=C(b), k=5) + ar1(a, by=b) + (1 | b)", "dispersion": "rw(a)"},
        {"formula": "y ~ ar1(sqrt(a)) + s(x, c, k=9)", "zero": "part(level)"},
        {"formula": "y ~ x + field(c, a, resolution=40) + field(c, a, time=b, resolution=40)",
         "exposure": "w"},
        {"formula": "y ~ field(c, a, time=b, process='ar1', resolution=40, id='p') + (1 | a)",
         "zero": "part(level) + field(c, a, anisotropic=True, resolution=40)"},
    ],
)  # fmt: skip
def test_gradients_of_smooths_series_and_fields(arguments):
    check_gradients(tp.Model(**arguments), table("hurdle_gamma"), 0.1)


@pytest.mark.parametrize("name", ["tweedie", "negbinomial"])
def test_an_offset_as_the_only_dense_column(name):
    """Its coefficient is a constant, whose derivative must not land on any value."""
    model = tp.Model("y ~ 0 + C(a) + (1 | b)", family=name, exposure="w")
    check_gradients(model, table(name))


@pytest.mark.parametrize("formula", ["y ~ x + C(a)", "y ~ C(a)"])
@pytest.mark.parametrize(
    "name", ["lognormal", "gamma", "poisson", "negbinomial", "weibull", "beta"]
)
def test_collapsed_rows_give_the_plain_sum(name, formula):
    """Differences of the compiled density against SciPy's priors and a law for each row."""
    data, spread = table(name), "dispersion" in get_family(name).parts
    priors = dict.fromkeys(["level", "dispersion"][: 1 + spread], Normal(0, 2))
    model = tp.Model(
        formula, family=name, priors=priors, weights="w", **{"dispersion": "C(b)"} if spread else {}
    )
    (target,) = posteriors(model, data)
    points, plain = random_points(target, 4, 0.3), []
    for row in target.report(points):
        own = dict(zip(target.names, row, strict=True))
        level = own["level[Intercept]"] + own.get("level[x]", 0) * data["x"]
        level += [own.get(f"level[C(a)[T.{a}]]", 0) for a in data["a"]]
        dispersion = [own.get(f"dispersion[C(b)[T.{b}]]", 0) for b in data["b"]]
        dispersion = np.add(dispersion, own.get("dispersion[Intercept]", 0))
        law = model.family.law_at({"level": level.to_numpy(), "dispersion": dispersion})
        plain.append(law.logpdf(data["y"]) @ data["w"] + stats.norm(0, 2).logpdf(row).sum())
    assert np.diff(target.evaluate(points)[0]) == pytest.approx(np.diff(plain), rel=1e-9)


def test_the_gamma_gradient_is_finite_beside_zeros():
    def log_likelihood(log_level, log_shape):
        law = tp.distribution(
            "hurdle_gamma", zero=0.25, level=np.exp(log_level), dispersion=np.exp(log_shape)
        )
        return law.logpdf([0, 0, 0.5, 3]).sum()

    assert log_likelihood(np.log(2), np.log(0.7)) == pytest.approx(-6.686077867)
    flat = {"level": Normal(0, 1e8), "shape": tp.priors.LogNormal(0, 1e4)}
    model = tp.Model("y ~ 1", family="hurdle_gamma", priors=flat)
    (target,) = [each for each in posteriors(model, {"y": [0, 0, 0.5, 3]}) if "shape" in each.names]
    point = np.zeros((1, target.stride))
    shape, level = target.report(point)[0]
    unit = target.report(point + 1)[0, 1] - level
    point[0, :2] = np.log(0.7 / shape), (np.log(2) - level) / unit
    gradient = target.evaluate(point, gradient=True)[1][0]
    assert [gradient[0], gradient[1] / unit] == pytest.approx([0.6971075766, -0.175], abs=1e-6)


EXP, EXPM1, LOG, LOG1P = elementary.exp, elementary.expm1, elementary.log, elementary.log1p


def test_vector_maths_is_within_a_few_ulp():
    from twopart.compiled.lanes import where

    @elementwise
    def chosen(x, k, _, __):
        return where(k == 0.0, EXP(x), where(k == 1.0, EXPM1(x), where(k == 2.0, LOG(x), LOG1P(x))))

    rng = np.random.default_rng(0)
    sizes = 10 ** rng.uniform(-20, 2.8, 500)
    edges = np.array([np.inf, -np.inf, np.nan, 0.0, -1.0, -2.0, 710.0, -750.0])
    for k, name in enumerate(["exp", "expm1", "log", "log1p"]):
        x = np.append(sizes, -sizes[sizes < (1 if k == 3 else np.inf)]) if k != 2 else sizes**15
        with mpmath.workdps(40):
            exact = np.array([float(getattr(mpmath, name)(mpmath.mpf(each))) for each in x])
        assert (np.abs(chosen(True, x, k, 0, 0) - exact) <= 4 * np.spacing(np.abs(exact))).all()
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(
                chosen(True, edges, k, 0, 0), getattr(np, name)(edges), 1e-15
            )
