import numpy as np
import pytest

import twopart as tp
from twopart.families import FAMILY_NAMES, get_family

TRIAL = tp.datasets.load("trial")
COLUMNS = {"outcome": "biomass", "treatment": "treatment", "block": "block"}


def test_blocks_are_taken_within_replicates():
    afresh = TRIAL.assign(block=(TRIAL["block"] - 1) % 2 + 1)
    options = COLUMNS | {"model": 2, "seed": 1}
    nested = tp.analyse_trial(afresh, **options, replicate="replicate")
    assert nested.overall.table.equals(tp.analyse_trial(TRIAL, **options).overall.table)
    both = tp.analyse_trial(afresh, **options, replicate="replicate", replicate_effects=True)
    assert {"sd(level|replicate)", "sd(level|replicate:block)"} <= set(both.fit.parameters)


def test_all_eight_models_are_compared_and_the_tables_add_up():
    result = tp.analyse_trial(TRIAL, **COLUMNS, control="1", model="all", seed=1)
    assert len(result.comparison) == 8 and result.name == "Default (tweedie)"
    assert "cannot tell it apart" in result.choice and "Model 3" in str(result)
    means = result.fit.marginal("treatment").values
    np.testing.assert_allclose(result.reduction.values, 1 - means[1:] / means[0])
    first = result.data_summary(["treatment"]).iloc[1]
    own = TRIAL.loc[TRIAL["treatment"] == 2, "biomass"]
    assert (first["zeros"], first["mean"], first["mean_positive"]) == pytest.approx(
        (1, own.mean(), own[own > 0].mean())
    )


FAMILIES = list(map(get_family, FAMILY_NAMES))
GATED = [each.name for each in FAMILIES if each.named("gate") and not each.body.has_trials]


@pytest.mark.parametrize("priors", [None, "paper"])
@pytest.mark.parametrize("family", GATED)
def test_the_presets_take_every_gated_family(family, priors):
    y = TRIAL["biomass"]
    y = np.minimum(y / (150 if "one" in family else 300), 1) if "beta" in family else np.ceil(y / 8)
    for k in range(4):
        fit = tp.trial_model(k, **COLUMNS, family=family, priors=priors).fit(
            TRIAL.assign(biomass=y), seed=1
        )
        means = fit.marginal("treatment").table["estimate"]
        # InverseGamma(0.01, 0.01) lets a negative binomial shape range over 250 powers of ten.
        assert fit.diagnostics.ok or (priors and "negbinomial" in family)
        assert means[[3, 7, 8]].max() < means[[0, 5, 9]].min()


@pytest.mark.filterwarnings("ignore:1 of 160 rows")
@pytest.mark.parametrize("body", ["lognormal", "gamma"])
@pytest.mark.parametrize("k", range(4))
def test_the_real_cover_crop_trial(shared, k, body):
    result = tp.analyse_trial(
        shared / "data" / "biomass.csv",
        outcome="annual_ragweed",
        treatment="CoverCrop",
        block=["Trial", "Site", "Block"],
        model=k,
        family=f"hurdle_{body}",
        seed=1,
    )
    assert result.fit.diagnostics.ok and result.fit.n_rows == 159
    assert result.p_zero.table["estimate"].mean() == pytest.approx(110 / 159, abs=0.06)


def test_a_family_with_a_gate_gets_the_best_of_the_four_models():
    result = tp.analyse_trial(TRIAL, **COLUMNS, family="hurdle_gamma", seed=1)
    assert len(result.comparison) == 4 and result.name == result.comparison.index[0]


def test_one_of_the_papers_models_has_a_body_for_its_quantity_and_a_falling_coupling():
    for k, quantity, family in ((2, "mean", "hurdle_gamma"), (3, "median", "hurdle_lognormal")):
        fit = tp.analyse_trial(TRIAL, **COLUMNS, model=k, quantity=quantity, seed=1).fit
        (coupling,) = (name for name in fit.parameters if "part(" in name)
        assert fit.family.name == family and "upper=0), default" in fit.priors[coupling]


def test_replicate_effects_go_to_the_first_of_two_block_columns():
    columns = COLUMNS | {"block": ["replicate", "block"], "replicate_effects": True}
    assert "(1 | replicate)" in tp.trial_model(2, **columns).formula
    assert "sd(level|replicate)" in tp.analyse_trial(TRIAL, **columns, seed=1).fit.parameters
