"""Every real file fits at default settings, with a natural model and clean diagnostics."""

import pytest

import twopart as tp

MODELS = [
    ("lodging", "y ~ gen + (1 | env)", "hurdle_gamma"),
    ("nettle", "nettle ~ gen + (1 | block)", "hurdle_lognormal"),
    ("biomass", "weed_biomass ~ CoverCrop + (1 | Trial/Site/Block)", "hurdle_gamma"),
    ("fineroot", "RLD ~ Stock + Zone + (1 | Plant)", "hurdle_gamma"),
    ("pcod_2011", "density ~ C(year) + bs(log(depth), df=4)", "hurdle_gamma"),
    ("nsw", "re78 ~ treat + age + educ + re74 + re75", "hurdle_gamma"),
    ("randhie", "meddol ~ logc + idp + physlm + xage + female + (1 | zper)", "hurdle_lognormal"),
    ("nmes1988", "visits ~ health + chronic + insurance + (1 | region)", "hurdle_negbinomial"),
    ("biochemists", "art ~ fem + mar + kid5 + phd + ment", "zero_inflated_negbinomial"),
    ("salamanders", "count ~ spp + mined + (1 | site)", "zero_inflated_negbinomial"),
    ("appleshoots", "roots ~ C(photo) * C(bap)", "zero_inflated_poisson"),
    ("loss_aversion", "invest ~ grade * (arrangement + age) + male", "zero_one_inflated_beta"),
    ("cover", "I(PERCENT_ROCKY/100) ~ YEAR + (1 | SITE/TRANSECT)", "zero_one_inflated_beta"),
]


@pytest.mark.filterwarnings("ignore:1 of 160 rows")
@pytest.mark.parametrize(("name", "formula", "family"), MODELS, ids=[each[0] for each in MODELS])
def test_real_file(shared, name, formula, family):
    fit = tp.Model(formula, family=family).fit(shared / "data" / f"{name}.csv", seed=1)
    assert fit.diagnostics.ok
    zeros = fit.thinned(400).average("p_zero").table["estimate"][0]
    assert zeros == pytest.approx((fit.y == 0).mean(), abs=0.03)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("fineroot", "RLD ~ Stock * Zone + (1 | Plant)", {"family": "tweedie"}),
        ("hoppers", "I(hoppers / 100) ~ gen + (1 | rep)", {"family": "ordered_beta"}),
        (
            "grapes",
            "diseased ~ trt + (1 | block/trt)",
            {"family": "betabinomial", "trials": "total"},
        ),
        ("nettle", "nettle ~ gen + (1 | block)", {"family": "tweedie", "trace": 0.1}),
        ("nettle", "nettle ~ gen + (1 | block)", {"family": "hurdle_gamma", "trace": 0.1}),
        ("streams", "atrazine ~ sampletype + (1 | site)", {"family": "hurdle_gamma"}),
    ],
)
def test_means_and_zeros_agree_with_the_data(shared, name, formula, options):
    fit = tp.Model(formula, **options).fit(shared / "data" / f"{name}.csv", seed=1)
    assert fit.diagnostics.ok
    for quantity, seen in (("mean", fit.y.mean()), ("p_zero", (fit.y == 0).mean())):
        row = fit.average(quantity).table.iloc[0]
        assert row["lower"] - 0.01 * (quantity == "p_zero") < seen < row["upper"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("herbicide", ["acetochlor", "alachlor", "atrazine", "cyanazine"])
def test_non_detects(shared, herbicide, seed):
    model = tp.Model(f"{herbicide} ~ 1", family="hurdle_gamma")
    fit = model.fit(shared / "data" / "streams.csv", seed=seed)
    assert fit.diagnostics.ok and "barely identified" in " ".join(fit.notes)
    if herbicide == "alachlor":  # the means with every non-detect at 0, and at its limit
        assert 0.104 < fit.average().table["estimate"][0] < 0.148
