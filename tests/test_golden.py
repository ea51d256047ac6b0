"""Numbers that a change of design must leave alone: densities, priors and predictions.

None of them passes through a sampler, so they hold to rounding on any machine. After a change that
is meant to move them, `pytest tests/test_golden.py --overwrite` records them again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twopart as tp
from twopart.fitting import Problem
from twopart.priors import Beta, Exponential, Gamma, HalfNormal, Normal, StudentT, Uniform

STORE = Path(__file__).parent / "references" / "golden.json"
QUANTITIES = ["mean", "median", "p_zero", "p_one", "mean_positive", "level", tp.exceeds(0.6)]
FAMILIES = [
    *(f"{gate}{body}" for gate in ("", "hurdle_") for body in ("lognormal", "gamma", "weibull")),
    *(f"{g}{b}" for g in ("", "hurdle_", "zero_inflated_") for b in ("poisson", "negbinomial")),
    *(f"{gate}beta" for gate in ("", "zero_inflated_", "zero_one_inflated_")),
]
TERMS = {
    "slopes": {"formula": "y ~ x + (1 + x | p | a) + (1 | c) + (0 + x || b)"},
    "nested": {"formula": "y ~ (1 | b/a) + offset(x)", "dispersion": "part(level) + (1 | a)"},
    "wide": {"formula": "y ~ x + C(c)", "zero": "part(level) * C(b)"},
    "offset part": {"formula": "y ~ offset(part(zero)) + (1 | a)", "zero": "x + (1 | c)"},
    "spline": {"formula": "y ~ bs(x, df=4) + C(b)", "dispersion": "C(b)", "weights": "w"},
    "given priors": {
        "formula": "y ~ x + (1 | a)",
        "links": {"zero": "cloglog"},
        "priors": {
            "zero": Beta(2, 3),
            "level[x]": Uniform(-2, 3),
            "level": StudentT(9, 0, 1),
            "sd": Exponential(2),
            "var(zero|a)": Gamma(2, 4),
        },
    },
    "identity": {
        "formula": "y ~ C(b) + (1 | a)",
        "links": {"level": "identity"},
        "priors": {"level[Intercept]": Normal(4, 0.2), "level": Normal(0, 0.2)}
        | {"sd": HalfNormal(0.1)},
    },
}


def cases():
    for name in FAMILIES:
        yield name, tp.Model("y ~ x + C(b) + (1 | a)", family=name)
    for name in ("hurdle_lognormal", "zero_inflated_negbinomial"):
        for kind, arguments in TERMS.items():
            yield f"{name}, {kind}", tp.Model(family=name, **arguments)
    for k in range(4):
        columns = {"outcome": "y", "treatment": "a", "block": "b"}
        yield f"trial {k}", tp.trial_model(k, **columns, family="hurdle_gamma")


def table(family):
    rng, rows = np.random.default_rng(0), 330
    data = pd.DataFrame({"x": rng.normal(size=rows), "w": rng.integers(1, 4, rows)})
    data = data.assign(a=np.arange(rows) % 7, b=rng.integers(3, size=rows), c=np.arange(rows) % 110)
    y = rng.uniform(0.02, 0.98, rows) if "beta" in family else rng.gamma(2, 2, rows)
    y = np.ceil(y) if "poisson" in family or "binomial" in family else y
    spikes = rng.random(rows)
    y[(spikes < 0.3) & ("_" in family)] = 0
    y[(spikes > 0.9) & ("one" in family)] = 1
    return data.assign(y=y)


def densities(model, data):
    rng = np.random.default_rng(1)
    for target in Problem.from_data(model, data).posteriors():
        points = np.zeros((3, target.stride))
        points[:, : target.dimension] = rng.normal(0, 0.05, (3, target.dimension))
        if target.adjustable:
            target.retune(points[:1], 0.4)
        values, gradients = target.evaluate(points, gradient=True)
        yield from values
        yield from np.abs(gradients).sum(axis=1)
        yield from np.abs(target.report(points)).sum(axis=1)


def predictions(model, data):
    fit, new = model.fit_prior(data, seed=1, draws=5), data[:4].assign(b=[0, 1, 2, 1])
    unseen = new.assign(a=[0, 9, 9, 8]) if "a" not in model.formulas.predictors else new
    for quantity in QUANTITIES:
        for groups in ("conditional", "population", "typical"):
            yield np.arcsinh(fit.predict(unseen, quantity, groups).values).mean()
    for variable in model.formulas.predictors[:1]:
        yield np.arcsinh(fit.marginal(variable, data=new, values=[0, 1]).values).mean()
    yield np.arcsinh(fit.average(by="b", data=data).values).mean()
    yield np.arcsinh(fit.log_likelihood()).mean()
    yield np.arcsinh(fit.simulate(new, seed=2)).mean()


@pytest.mark.parametrize(("name", "model"), [pytest.param(*each, id=each[0]) for each in cases()])
def test_the_numbers_have_not_moved(name, model, request):
    data = table(model.family.name)
    priors = model.fit_prior(data, seed=1, draws=1).priors
    found = {
        "priors": dict(sorted(priors.items())[:12]),
        "densities": list(densities(model, data)),
        "predictions": list(predictions(model, data)),
    }
    stored = json.loads(STORE.read_text()) if STORE.exists() else {}
    if request.config.getoption("--overwrite"):
        stored[name] = found
        lines = (f"{json.dumps(key)}: {json.dumps(own)}" for key, own in stored.items())
        STORE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert found["priors"] == stored[name]["priors"]
    assert found["densities"] == pytest.approx(stored[name]["densities"], rel=1e-8)
    assert found["predictions"] == pytest.approx(stored[name]["predictions"], rel=1e-8, nan_ok=True)
