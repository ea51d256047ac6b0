"""Prior laws. Every scalar prior can be cut with `lower=` or `upper=`."""

from twopart.priors.laws import (
    LKJ,
    Beta,
    Cauchy,
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    Logistic,
    LogNormal,
    Normal,
    Prior,
    Regression,
    ScalarPrior,
    StudentT,
    Uniform,
)

__all__ = [
    "LKJ",
    "Beta",
    "Cauchy",
    "Exponential",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "InverseGamma",
    "LogNormal",
    "Logistic",
    "Normal",
    "Prior",
    "Regression",
    "ScalarPrior",
    "StudentT",
    "Uniform",
]
