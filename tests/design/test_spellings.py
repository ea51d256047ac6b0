"""Formulas as people from R and Stata write them: they work, or the message says what does."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

import twopart as tp
from twopart.design import learn_design

rng = np.random.default_rng(0)
DATA = pd.DataFrame({name: 0.5 + rng.random(120) for name in ("x", "z", "w")})
DATA = DATA.assign(k=rng.integers(3, size=120), g=rng.choice(list("abc"), 120))
DATA["y"] = rng.gamma(2, size=120) * (rng.random(120) < 0.7)
AWKWARD = DATA.assign(**dict.fromkeys(["Sepal.Length", "g/m²", "yield", "m²"], DATA["x"]))


def columns(terms):
    model = tp.Model(f"y ~ {terms}", zero="1")
    return learn_design(model, AWKWARD).layout.parts["level"].written_out()


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("(x + z) * C(k)", "x + z + C(k) + x:C(k) + z:C(k)"),
        ("(x + z):log(w)", "x:log(w) + z:log(w)"),
        ("(x + z) * (g + log(w))", "x + z + g + log(w) + x:g + x:log(w) + z:g + z:log(w)"),
        ("(x + z + g)^2", "x + z + g + x:z + x:g + z:g"),
        ("I(x^2)", "I(x**2)"),
        ("I((x - 1)^2 + 2 * z^3)", "I((x - 1)**2 + 2 * z**3)"),
        ("factor(k) + as.factor(g)", "C(k) + C(g)"),
        ("factor(g, levels=c('c', 'a', 'b'))", "C(g, levels=['c', 'a', 'b'])"),
        ('relevel(factor(g), ref="b")', "C(g, contr.treatment('b'))"),
        ("relevel(k, 2)", "C(k, contr.treatment(2))"),
        ("poly(x, 2, raw=TRUE)", "x + I(x**2)"),
        ("poly(x, 2, raw=T)", "x + I(x**2)"),
        ("log(Sepal.Length)", "log(x)"),
        ("log(`g/m²`)", "log(x)"),
        ("log(yield) + sqrt(m²)", "log(x) + sqrt(x)"),
        ("log(x, 10) + log(z, base=2)", "log10(x) + log2(z)"),
        ("ifelse(x > 1, z, 0) + pmax(x, 1)", "where(x > 1, z, 0) + maximum(x, 1)"),
        ("as.numeric(g %in% c('a', 'b')) + I(k %% 2)", "I(g != 'c') + I(k % 2)"),
        ("I(!(x > 1))", "I(x <= 1)"),
        ("I(!x > 1 & z > 1) + I(z > 1 | !k)", "I((x <= 1) & (z > 1)) + I((z > 1) | (k == 0))"),
        ("I(x > 1 & z > 1)", "I((x > 1) & (z > 1))"),
        ("I(10 * x %/% 0.2) + I((9 * x) %% 2)", "I(10 * (x // 0.2)) + I((9 * x) % 2)"),
        ("I(x + 2 * k %in% c(0, 2))", "I(x + 2 * (k != 1))"),
        ("sin(2 * pi * x)", "sin(2 * np.pi * x)"),
        ("splines::bs(x, knots=c(1, 1.2))", "bs(x, knots=[1, 1.2])"),
    ],
)
def test_a_spelling_gives_the_same_columns(written, plain):
    np.testing.assert_allclose(columns(written), columns(plain))


def same_span(first, second):
    ranks = map(np.linalg.matrix_rank, (first, second, np.hstack([first, second])))
    return set(ranks) == {first.shape[1]}


def test_an_interaction_spans_the_cells():
    assert same_span(columns("interaction(g, k, drop=TRUE)"), columns("g * C(k)"))
    model = tp.Model("y ~ (1 | interaction(g, k)) + (1 | factor(k))", zero="1")
    assert model.fit_prior(DATA, seed=1, draws=1).parameters[-2:] == (
        "sd(level|g:k)",
        "sd(level|k)",
    )


@pytest.mark.parametrize("df", [1, 2, 4])
def test_a_natural_spline_has_knots_at_the_quantiles(df, tmp_path):
    knots = np.quantile(DATA["x"], np.linspace(0, 1, df + 1))
    theirs = CubicSpline(knots, np.eye(df + 1), bc_type="natural")(DATA["x"])
    assert same_span(columns(f"ns(x, df={df})"), theirs)
    fit = tp.Model(f"y ~ ns(x, {df})").fit(DATA, seed=1)
    fit.save(tmp_path / "m")
    np.testing.assert_allclose(
        tp.load(tmp_path / "m").predict(DATA[:3]).values, fit.predict().values[:3]
    )
    beyond = np.log(fit.predict({"x": [2, 3, 4]}, "level").values)
    np.testing.assert_allclose(np.diff(beyond, 2, axis=0), 0, atol=1e-8)


@pytest.mark.parametrize(
    ("formula", "options", "plain"),
    [
        ("y ~ .", {}, "y ~ x + z + w + k + g"),
        ("y ~ . - w", {"zero": "~ ."}, "y ~ x + z + k + g"),
        (
            "y ~ . + offset(log(z)) + (1 | g)",
            {"survey_weights": "w"},
            "y ~ x + k + offset(log(z)) + (1 | g)",
        ),
        ("y ~ . - g + (1 | g)", {}, "y ~ x + z + w + k + (1 | g)"),
    ],
)
def test_a_dot_is_every_other_column(formula, options, plain, tmp_path):
    DATA.to_csv(tmp_path / "t.csv")
    fit = tp.Model(formula, **options).fit(tmp_path / "t.csv", seed=1)
    expected = tp.Model(plain, survey_weights=options.get("survey_weights")).fit(
        tmp_path / "t.csv", seed=1
    )
    fit.save(tmp_path / "m")
    assert tp.load(tmp_path / "m").summary().equals(expected.summary())


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        *(({"formula": f"y ~ {terms}"}, "I(x**2)") for terms in (
            "x + x^2", "x + x**2", "x*x", "x + x:x", "z:x:x", "g * (x + x^2)", "(x + x^2 | g)")),
        ({"formula": "y ~ z", "zero": "log(x)^3"}, "I(log(x)**3)"),
        ({"formula": "y ~ x - z"}, "I(x - z)"),
        ({"formula": "y ~ I(x > 1 & k)"}, "(a > 0) & (b > 0)"),
        ({"formula": "y ~ I(0 < x < 1)"}, "(a > 0) & (b > 0)"),
        ({"formula": "y ~ x + y"}, "cannot also be a predictor"),
        ({"formula": "y ~ x", "zero": "~0"}, 'family="gamma"'),
        ({"formula": "y ~ x", "zero": "-1", "family": "zero_inflated_poisson"}, 'family="poisson"'),
        ({"formula": "y ~ x", "dispersion": "~0"}, "write 1"),
        ({"formula": "y ~ 0"}, "write 1"),
        ({"formula": "y ~ x + w | z + g"}, 'keep "x + w" and give zero="z + g"'),
        ({"formula": "y ~ x + 1 | g"}, "+ (1 | group)"),
        ({"formula": "dry-wt ~ x"}, "`dry-wt`"),
        ({"formula": "dry wt ~ x"}, "`dry wt`"),
        ({"formula": "y ~ dry-wt"}, "`dry-wt`"),
        ({"formula": "y ~ x/m²"}, "`g/m²`"),
        ({"formula": "y ~ height (cm)"}, "backticks"),
        ({"formula": "y | weights(w) ~ x"}, "weights="),
        ({"formula": "y ~ x/100"}, "I(x / 100)"),
        ({"formula": "y ~ C(g, levels=3)"}, "levels=['low', 'high']"),
        ({"formula": "y ~ [2 + 2)"}, "unmatched )"),
        ({"formula": "y ~ x**²"}, "I()"),
    ],
)  # fmt: skip
def test_a_message_gives_the_working_spelling(arguments, advice):
    with pytest.raises(tp.TwopartError, match=re.escape(advice)):
        tp.Model(**arguments).fit(AWKWARD.drop(columns="m²"))


def test_a_category_times_itself_is_harmless():
    np.testing.assert_array_equal(columns("g^2"), columns("g"))
