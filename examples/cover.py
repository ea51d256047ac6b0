"""A zero-one-inflated beta regression on simulated cover, in which the mean of y is the level."""

import twopart as tp
from twopart.priors import LogNormal, Normal

TRUTH = {"boundary": (-3, 0, 1), "level": (0, 2), "precision": 5}

wide = Normal(0, 1000**0.5)
model = tp.Model(
    "y ~ x",
    boundary="x + I(x**2)",
    one="0 + offset(part(level))",
    family="zero_one_inflated_beta",
    priors={"level": wide, "boundary": wide, "precision": LogNormal(0, 10)},
)
fit = model.fit(tp.datasets.load("cover_demo"), seed=1)
print(fit, f"The data were simulated from {TRUTH}.", fit.check(), sep="\n\n")
fit.plot("curves", "x").figure.savefig("cover_curves.png", dpi=150)
fit.plot("traces")[0].figure.savefig("cover_traces.png", dpi=150)
