"""The sampled density is the model's own times the volume change of every reparametrisation.

A check of gradients cannot see a wrong Jacobian, since the gradient would be wrong with it.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import twopart as tp
from twopart.fitting import Problem
from twopart.priors import LKJ, HalfNormal, Normal
from twopart.results.predictor import Predictor
from twopart.terms import Sample
from twopart.terms.groups import GroupEffects

ETA = 1.7


def table(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(1, 1, 330), "a": rng.integers(6, size=330)})
    data = data.assign(b=rng.integers(3, size=330), c=np.arange(330) % 110)
    law = tp.distribution(family, level=np.exp(1 + 0.2 * data["a"]), zero=0.3, dispersion=1.5)
    return data.assign(y=law.rvs(random_state=rng))


def log_joint(problem, target, reported):
    """From SciPy's priors and a law for each row, in the parameters that users see."""
    count, layout = len(target.names), problem.learned.layout
    effects = target.split_effects(reported[count:, None, None])
    sample = Sample(tuple(target.names), reported[:count, None, None], effects)
    law = Predictor(problem.model.family, sample, layout, "conditional", 0).law(slice(None))
    total = law.logpdf(problem.observed.y[:, None]).sum()
    for name, value in zip(target.names, reported, strict=False):
        if not name.startswith("cor("):
            total += stats.norm(0, 2).logpdf(value)  # or its positive half
    for term in layout.terms:
        if isinstance(term, GroupEffects):
            root = term.covariance_root(sample)[0]
            covariance = root @ root.T
            values = np.hstack([effects[name][:, 0] for name in term.set.names])
            total += stats.multivariate_normal(cov=covariance).logpdf(values).sum()
            total += (ETA - 1) * np.log(np.linalg.det(covariance) / np.diag(covariance).prod())
    return total


@pytest.mark.parametrize("family", ["hurdle_lognormal", "zero_inflated_negbinomial"])
@pytest.mark.parametrize(
    ("formula", "zero"),
    [
        ("y ~ x + (1 + x | p | a)", "1 + (1 | p | a)"),
        ("y ~ (1 | b/a) + (0 + x | b)", "part(level) + (1 | a)"),
        ("y ~ part(zero) + (1 | b)", "0 + C(a)"),
        ("y ~ x + C(c) + (1 | a)", "part(level)"),
    ],
)
def test_whitening_is_an_exact_change_of_variables(formula, zero, family):
    priors = dict.fromkeys(["level", "zero"], Normal(0, 2))
    priors |= dict.fromkeys(["sd", "dispersion"], HalfNormal(2))
    priors |= {"cor": LKJ(ETA)} if "| p |" in formula else {}
    model = tp.Model(formula, zero=zero, family=family, priors=priors)
    problem = Problem.from_data(model, table(family))
    (target,) = problem.posteriors()
    size, rng, constants = target.dimension, np.random.default_rng(1), []
    steps = 1e-5 * np.eye(target.stride)[:size]
    for _ in range(4):
        tuning, point = np.zeros((2, 1, target.stride))
        tuning[0, :size], point[0, :size] = rng.normal(0, 0.3, (2, size))
        target.retune(tuning, 0.4)  # a different whitening each time
        jacobian = (target.report(point + steps) - target.report(point - steps)) / 2e-5
        plain = log_joint(problem, target, target.report(point)[0])
        constants.append(target.evaluate(point)[0][0] - plain - np.linalg.slogdet(jacobian)[1])
    assert target.adjustable and np.ptp(constants) < 1e-6
