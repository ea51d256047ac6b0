"""Sections 5.1 to 6 of Rodrigues-Motta and Forkman, redone on the bundled simulated trial.

`python examples/weed_trial.py [replicates]`. No figure here is the paper's: its data are not ours.
"""

import sys
import time

import pandas as pd

import twopart as tp
from twopart.analyses.presets import PAPER_TRUTHS
from twopart.priors import Beta, Normal, Uniform

DATA = tp.datasets.load("trial")
COLUMNS = {"outcome": "biomass", "treatment": "treatment", "block": "block"}
SUMMARY = {"lognormal": "median", "gamma": "mean"}
OTHER_PRIORS = {
    "scales U(0, 50)": {"sigma": Uniform(0, 50), "var(level|block)": Uniform(0, 50)},
    "scales U(0, 100)": {"sigma": Uniform(0, 100), "var(level|block)": Uniform(0, 100)},
    "gammas N(0.01, 1)": {"level": Normal(0.01, 1), "level[part(zero)]": Normal(0.01, 1, upper=0)},
    "p Beta(0.5, 0.5)": {"zero": Beta(0.5, 0.5)},
}


def models(body):
    options = {"family": f"hurdle_{body}", "priors": "paper"}
    return {f"Model {k}": tp.trial_model(k, **COLUMNS, **options) for k in range(4)}


def treatment_summaries():
    for body, quantity in SUMMARY.items():
        fits = {name: model.fit(DATA, seed=1) for name, model in models(body).items()}
        for each in (quantity, "p_zero"):
            estimates = {name: fit.average(each, by="treatment") for name, fit in fits.items()}
            tp.plots.intervals(estimates).figure.savefig(f"trial_{body}_{each}.png", dpi=150)
            print(f"\nModel 2, {body}", estimates["Model 2"], sep="\n")


def cross_validation(point):
    options = {"folds": "replicate", "by": "treatment", "point": point, "seed": 1}
    errors = {
        body: {name: tp.cross_validate(m, DATA, **options).rmse for name, m in models(body).items()}
        for body in SUMMARY
    }
    print(
        f"\nRMSE of the posterior {point}, leaving out one replicate",
        pd.DataFrame(errors).round(1),
        sep="\n",
    )


def studies(replicates):
    fitted = models("lognormal")
    true = {name: (fitted[name], PAPER_TRUTHS[k]) for k, name in enumerate(fitted)}
    options = {"replicates": replicates, "quantity": "median", "by": "treatment", "seed": 1}
    start = time.perf_counter()
    table = tp.simulation_study(true, fitted, DATA, **options).drop(columns="target")
    print(f"\nSimulation study, {time.perf_counter() - start:.0f} s", table.round(2), sep="\n")
    others = {name: fitted["Model 2"].with_priors(own) for name, own in OTHER_PRIORS.items()}
    table = tp.simulation_study(true, others, DATA, **options)
    print(
        "\nPrior study: RMSE",
        table.pivot(index="fitted", columns="true", values="rmse").round(1),
        sep="\n",
    )


def final_analysis():
    fit = models("lognormal")["Model 2"].fit(DATA, seed=1)
    level = fit.marginal("treatment", "level", groups="population")  # equation 16
    print("", fit, fit.marginal("treatment").rank(), level, sep="\n\n")
    print("", level.contrasts("ratio", reference=1), sep="\n")  # equation 17
    moved = tp.prior_sensitivity(fit, priors=OTHER_PRIORS, quantity="median", by="treatment")
    print(
        "\nLargest shift, in posterior sds",
        moved["shift"].abs().groupby(moved["priors"]).max(),
        sep="\n",
    )
    fit.plot("zero_against_level").figure.savefig("trial_zero_against_level.png", dpi=150)


if __name__ == "__main__":
    treatment_summaries()
    cross_validation("mean")  # the paper's choice, though under its priors the mean may not exist
    cross_validation("median")
    studies(int(sys.argv[1]) if sys.argv[1:] else 100)
    final_analysis()
