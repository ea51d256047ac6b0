"""The experiment of "Hurdle Models", in Business Data Science, on simulated data of its design.

The true effects are 68.1 hours on the mean and −5.7 points on the chance of a zero.
"""

import numpy as np

import twopart as tp

data = tp.datasets.load("watch_time")
columns = {
    "outcome": "watch_time",
    "treatment": "treatment",
    "covariates": ["genre", "length", "popular_channel"],
}
result = tp.experiment(data, **columns, threshold=29, seed=1)
print(result, result.fit.check(), sep="\n\n")
for kind in ("prior", "posterior", "effects", "traces", "check"):
    np.ravel(result.plot(kind))[0].figure.savefig(f"watch_time_{kind}.png", dpi=150)

# The chapter's own model has one sigma, and a prior on the treatment that the data contradict.
spread = np.log(data.loc[data["watch_time"] > 0, "watch_time"]).std()
tight = {"level[treatment]": tp.priors.Normal(0, 0.035 * spread)}
print("", tp.experiment(data, **columns, priors=tight, dispersion="1", seed=1), sep="\n")
