import formulaic
import numpy as np
import pandas as pd
import pytest

import twopart as tp
from twopart.design import learn_design

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": rng.random(120), "z": rng.random(120), "k": rng.integers(3, size=120)})
DATA = DATA.assign(a=rng.choice(list("abc"), 120), **{"b c": rng.choice(list("uv"), 120)})
DATA["y"] = rng.gamma(2, size=120) * (rng.random(120) < 0.7)


@pytest.mark.parametrize(
    "terms",
    ["a * `b c`", "0 + a:`b c`", "a:`b c`", "x * a + poly(z, 2):a", "bs(x, df=5) + C(k, contr.sum)",
     "0 + a + x:a + I(x**2)", "C(a, Treatment('b')) + scale(x)", "(x + z + a)**2", "a/x",
     "log(x) + np.sqrt(z) - 1"],
)  # fmt: skip
def test_columns_are_formulaics(terms):
    ours = learn_design(tp.Model(f"y ~ {terms}", zero="1"), DATA).layout.parts["level"]
    theirs = formulaic.model_matrix(terms, DATA)
    assert ours.names == list(theirs.columns)
    np.testing.assert_allclose(np.hstack([term.dense() for term in ours.terms]), theirs)


def test_parameter_names():
    model = tp.Model("y ~ x + (1 + x | p | a) + (1 + z || k)", zero="part(level) + (1 | p | a)")
    assert model.fit_prior(DATA, seed=1, draws=2).parameters == (
        "level[Intercept]", "level[x]", "zero[Intercept]", "zero[part(level)]", "shape",
        "sd(level|a)", "sd(level[x]|a)", "sd(zero|a)", "cor(level,level[x]|a)",
        "cor(level,zero|a)", "cor(level[x],zero|a)", "sd(level|k)", "sd(level[z]|k)",
    )  # fmt: skip


def test_a_gate_that_is_left_out_takes_the_levels_terms():
    model = tp.Model("y ~ x + offset(log(z)) + (1 | a/k)", family="zero_inflated_poisson")
    assert model.formulas.texts["zero"] == "x + (1 | a) + (1 | a:k)"


@pytest.mark.parametrize(
    "term",
    ["I(__import__('os').remove('{}'))", "I(open('{}', 'w'))", "I(x.to_csv('{}'))",
     "np.save('{}', x)", "I([open('{}', 'w') for _ in x])", "I((lambda: open('{}', 'w'))())",
     "C(a, open('{}', 'w'))", "offset(eval('open(\"{}\", \"w\")'))", "{{x.__class__}}"],
)  # fmt: skip
def test_a_formula_runs_no_python(term, tmp_path):
    with pytest.raises(tp.FormulaError):
        tp.Model("y ~ " + term.format(tmp_path / "made")).fit(DATA)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"formula": "y"}, "outcome ~ terms"),
        ({"formula": "y ~ x +"}, "lacks a term"),
        ({"formula": "y ~ (1 | a"}, "not closed"),
        ({"formula": "y ~ x z"}, "Cannot read"),
        ({"formula": "y ~ x | a"}, "group term"),
        ({"formula": "y/100 ~ x"}, r"I\(y/100\)"),
        ({"formula": "y ~ xx"}, "no column 'xx'.*Did you mean 'x'"),
        ({"formula": "y ~ x + I(2 * x)"}, "collinear with x"),
        ({"formula": "y ~ log(k)"}, "not finite in row .*k is 0"),
        ({"formula": "y ~ log(a)"}, "'a' has .* not a number"),
        ({"formula": "y ~ part(zero)", "zero": "part(level)"}, "cycle"),
        ({"formula": "y ~ part(one)"}, "no part"),
        ({"formula": "y ~ (1 | a) + (1 + x | a)"}, "in two terms"),
        ({"formula": "y ~ x", "one": "x"}, "no part 'one'"),
        ({"formula": "y ~ x", "links": {"zero": "log"}}, "cannot take the link"),
        ({"formula": "y ~ x", "priors": {"level[w]": tp.priors.Normal()}}, r"level\[w\]"),
        ({"formula": "y ~ x", "priors": {"level": tp.priors.LKJ()}}, "correlations"),
        ({"formula": "y ~ offset(I(800 + 0 * x))"}, r"offset\(log"),
        ({"formula": "y ~ offset(log(k))", "zero": "1"}, "logarithm"),
    ],
)
def test_bad_models(arguments, words):
    with pytest.raises(tp.TwopartError, match=words):
        tp.Model(**arguments).fit(DATA)


@pytest.mark.parametrize(
    ("family", "y", "words"),
    [
        ("hurdle_poisson", [0, 1.5, 2], "1.5 in row 1.*hurdle_lognormal"),
        ("hurdle_gamma", [0, 2.5, -1], "-1 in row 2.*hurdle_lognormal"),
        ("hurdle_gamma", [0, 2, np.inf], "inf in row 2"),
        ("hurdle_gamma", [0, 0, 0], "no positive values"),
        ("hurdle_gamma", [], "no rows"),
        ("hurdle_gamma", [1, "two", 3], "'two' in row 1"),
        ("gamma", [0, 1.5], "hurdle_gamma"),
        ("zero_inflated_beta", [0, 35, 100], r"I\(y/100\) ~"),
        ("zero_inflated_beta", [0, 0.5, 1], "zero_one_inflated_beta"),
    ],
)
def test_outcomes_outside_the_support(family, y, words):
    with pytest.raises(tp.DataError, match=words):
        tp.Model("y ~ 1", family=family).fit({"y": y})


def test_missing_rows_leave_all_parts_together():
    holes = DATA.assign(
        x=DATA["x"].mask(DATA.index < 3), z=DATA["z"].mask(DATA.index == 9), k=np.nan
    )
    model = tp.Model("y ~ scale(x)", zero="z")
    with pytest.warns(tp.TwopartWarning, match="4 of 120 rows"):
        fit = model.fit(holes, seed=1)
    assert fit.n_rows == 116
    assert fit.summary().equals(model.fit(DATA.drop([0, 1, 2, 9]), seed=1).summary())


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ id", {}),
        ("y ~ C(a):C(b)", {}),
        ("y ~ " + "*".join("abcdefghijklmnopqrstuvwxyz"), {}),
        ("y ~ " + "a + " * 9000 + "a", {}),
        ("y ~ poly(a, 100000)", {}),
        ("y ~ a", {"draws": 10**9}),
        ("y ~ (1 | id)", {"draws": 200_000}),
    ],
)
def test_limits(formula, options):
    count = np.arange(50_000)
    data = pd.DataFrame(
        {"y": count % 5, "id": [f"u{k}" for k in count], "a": count % 100, "b": count // 500}
    )
    with pytest.raises(tp.LimitError):
        tp.Model(formula).fit(data, **options)
