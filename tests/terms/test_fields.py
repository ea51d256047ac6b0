import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import kv

import twopart as tp
from twopart.priors import Normal, Uniform
from twopart.terms.lattices import Lattice

pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")
XY = ["X", "Y"]


def matern(places, reach):
    scaled = np.maximum(8**0.5 * cdist(places / reach, places / reach), 1e-10)
    return scaled * kv(1, scaled)


def about(value):
    return Uniform(0.999 * value, 1.001 * value)


def survey(rows=150, reach=40, sd=1.0, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.random((rows, 2)) * [100, 60], columns=XY)
    data["u"] = sd * np.linalg.cholesky(matern(data.to_numpy(), reach)) @ rng.normal(size=rows)
    data["year"] = rng.choice([2001, 2002, 2005], rows)
    return data.assign(y=rng.gamma(4, np.exp(data["u"]) / 4) * (rng.random(rows) < 0.8))


@pytest.mark.parametrize("reach", [12, 30, 100, 250])
def test_the_nodes_have_a_matern_covariance(reach):
    lattice = Lattice([60, 100], [4, 4], [True, True])
    waves = lattice.at_nodes(np.arange(len(lattice.sds(1.0, 1.0)))) * lattice.sds(reach, reach)
    nodes = np.argwhere(np.ones(lattice.shape))
    near = cdist(nodes, nodes) < 0.5 * min(lattice.shape)
    assert np.abs(waves @ waves.T - matern(4.0 * nodes, reach))[near].max() < 0.08


@pytest.mark.parametrize(
    ("options", "in_time"),
    [
        ("", lambda a, b: 1 + 0 * a * b),
        (", anisotropic=True", lambda a, b: 1 + 0 * a * b),
        (", time=year", np.equal),
        (", time=year, process='ar1'", lambda a, b: 0.7 ** abs(a - b)),
        (", time=year, process='rw'", lambda a, b: np.minimum(a, b) - 2000),
    ],
)
def test_with_known_parameters_it_is_kriging(options, in_time):
    """From the exact Matérn covariance; at new places, in a gap, and after the last year."""
    data, term = survey(60), f"field(X, Y{options}, resolution=3.5)"
    data["y"] = np.exp(data["u"])
    priors = {"level": Normal(0, 1), "sd": about(0.7), "range": about(50), "dispersion": about(0.5)}
    priors |= {"ar": about(0.7)} if "ar1" in options else {}
    reach = np.array([50, 25 if "aniso" in options else 50])
    priors |= {f"range(level|{term},Y)": about(25)} if "aniso" in options else {}
    model = tp.Model(f"y ~ {term}", family="lognormal", priors=priors)
    new = survey(8, seed=1).assign(year=[2001, 2002, 2005, 2003, 2004, 2007, 2002, 2002])
    new.loc[7, "X"] = 112
    ours = np.log(model.fit(data, seed=1, draws=700, robust=False).predict(new, "level").values)

    both = pd.concat([data, new])
    years = both["year"].to_numpy()
    whole = 1 + 0.49 * matern(both[XY].to_numpy(), reach) * in_time(years[:, None], years)
    gain = whole[60:, :60] @ np.linalg.inv(whole[:60, :60] + 0.25 * np.eye(60))
    sds = np.sqrt(np.diag(whole[60:, 60:] - gain @ whole[:60, 60:]))
    assert np.abs((ours.mean(axis=1) - gain @ data["u"]) / sds).max() < 0.3
    assert ours.std(axis=1) == pytest.approx(sds, rel=0.12)


@pytest.fixture(scope="module")
def fit():
    data = survey(300).assign(depth=lambda rows: 1 + rows["X"] / 50, effort=2.0)
    formula = "y ~ C(year) + depth + field(X, Y, resolution=10)"
    return tp.Model(formula, zero="1").fit(data, seed=1, draws=400)


@pytest.fixture(scope="module")
def grid():
    cells = pd.MultiIndex.from_product([range(2, 100, 4), range(2, 60, 4)], names=XY)
    cells = cells.to_frame(index=False).assign(depth=lambda rows: 1 + rows["X"] / 50)
    return cells.assign(size=1 + cells["Y"] / 10, side=np.where(cells["X"] < 50, "west", "east"))


def test_a_total_is_the_sum_of_area_times_mean(fit, grid):
    total = fit.total(grid, by=["year", "side"], area="size")
    assert total.keys.to_numpy().tolist() == [
        [year, side] for year in (2001, 2002, 2005) for side in ("east", "west")
    ]
    for (year, side), draws in zip(total.keys.to_numpy(), total.values, strict=True):
        cells = grid[grid["side"] == side].assign(year=year)
        assert draws == pytest.approx(cells["size"].to_numpy() @ fit.predict(cells).values, 1e-5)
    repeated = pd.concat([grid.assign(year=year) for year in (2005, 2001, 2002)])
    assert fit.total(repeated, "year", 4).values == pytest.approx(
        4 * fit.total(grid, "year").values, 1e-5
    )


def test_totals_are_per_unit_of_exposure_and_over_all_groups():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"hours": rng.uniform(1, 5, 900), "boat": rng.integers(30, size=900)})
    data["y"] = rng.poisson(2 * data["hours"] * rng.lognormal(0, 0.5, 30)[data["boat"]])
    fit = tp.Model("y ~ (1 | boat)", family="poisson", exposure="hours").fit(data, seed=1)
    total = fit.total({"area": [3, 7]}, area="area")
    expected = 10 * np.exp(fit.draws("level[Intercept]") + fit.draws("sd(level|boat)") ** 2 / 2)
    assert total.values[0] == pytest.approx(expected.ravel(), 1e-4)
    assert "per unit of hours" in total.notes[0] and "averaged over" in total.notes[1]


def test_a_total_over_two_vessels_is_for_those_two():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"boat": np.arange(400) % 4 == 0})
    data["y"] = rng.poisson(np.where(data["boat"], 9, 5))
    total = tp.Model("y ~ (1 | boat)", family="poisson").fit(data, seed=1).total({"n": [1, 1]})
    assert total.values.mean() == pytest.approx(2 * data["y"].mean(), rel=0.01)
    assert total.values.std() == pytest.approx(2 * (6 / 400) ** 0.5, rel=0.2)


def test_a_year_that_left_most_of_the_area_out_is_named(grid):
    data = survey(300).query("year < 2005 or X > 75")
    prior = tp.Model("y ~ C(year) + field(X, Y, resolution=20)").fit_prior(data, draws=2)
    for cells in (grid, pd.concat(grid.assign(year=year) for year in (2001, 2002, 2005))):
        (note,) = prior.total(cells, "year").notes
        assert "far from any sample of its year" in note and "2005" in note and "2002" not in note
    assert "samples lie far outside the grid" in prior.total(grid[XY] / 10, "year").notes[-1]


def test_what_a_grid_gets_wrong_is_said(fit, grid):
    for cells, options, message in [
        (grid.assign(X=1000 * grid["X"]), {"by": "year"}, "far outside .* same units"),
        (grid, {}, "no column 'year'.* by='year'"),
        (grid.drop(columns="depth"), {"by": "year"}, "no column 'depth'"),
        (grid, {"by": "yaer"}, "Neither the grid nor the model"),
        (grid, {"by": "year", "area": 0}, "positive number"),
        (grid.assign(size=-1), {"by": "year", "area": "size"}, "is -1 in row 0"),
    ]:
        with pytest.raises(tp.TwopartError, match=message):
            fit.total(cells, **options)
    notes = fit.total(grid.assign(X=grid["X"] + 30, depth=3 * grid["depth"]), "year").notes
    assert "far from any place" in notes[0] and "depth beyond the fitted" in notes[1]


def test_maps_show_the_predictions_where_they_are(fit, grid):
    cells = grid.assign(year=2002)
    image = fit.plot("map", cells).images[0].get_array()
    expected = cells.assign(mean=fit.predict(cells).table["estimate"])
    assert image.data == pytest.approx(expected.pivot(index="Y", columns="X", values="mean"), 0.1)
    assert len(fit.plot("uncertainty", grid, by="year")) == 3
    found = fit.plot("field", grid=survey(300)).collections[0].get_array()
    assert np.corrcoef(found, survey(300)["u"])[0, 1] > 0.75
    totals = fit.total(grid, "year").table["estimate"]
    assert fit.plot("index", grid, "year").lines[0].get_ydata() == pytest.approx(totals.to_numpy())
    plt.close("all")


def test_correlation_left_in_the_residuals_is_noticed(fit):
    plain = tp.Model("y ~ 1").fit(survey(300), seed=1).check(space=XY)
    assert "Add field(X, Y)" in plain.conclusion
    assert plain.plot("correlation").lines[0].get_ydata()[0] > 0.15
    assert fit.check().table.set_index("check").loc["correlation of neighbours", "ok"]
    plt.close("all")


def test_the_check_of_correlation_is_not_too_quick():
    p_values = []
    for seed in range(30):
        data = survey(120, sd=0, seed=seed).round({"X": -1, "Y": -1})  # with shared places
        checked = tp.Model("y ~ 1").fit(data, seed=seed, draws=100).check(space=XY)
        p_values.append(checked.table["p_value"].iloc[-1])
    assert np.mean(np.less(p_values, 0.05)) < 0.15 and 0.3 < np.median(p_values) < 0.8


def test_spatial_blocks_take_a_rows_neighbours_away():
    data, model = survey(300, reach=25), tp.Model("y ~ s(X, Y)", zero="1")
    random = tp.cross_validate(model, data, folds=4, seed=1)
    blocks = tp.cross_validate(model, data, folds=4, space=XY, block_size=25, seed=1)
    assert blocks.elpd < random.elpd - 20 and "12 squares with sides of 25" in repr(blocks)
    with pytest.raises(tp.DataError, match="too few"):
        tp.cross_validate(model, data, folds=4, space=XY, block_size=500)


def test_degrees_become_kilometres_across_the_date_line():
    data = survey(100)
    data["lat"] = 60 + data["Y"] / 111.2
    data["lon"] = (
        179 + (data["X"] - 50) / 111.2 / np.cos(np.radians(data["lat"])) + 181
    ) % 360 - 180
    for term in (
        "field(lon, lat)",
        "field(lat, lon)",
        "field(I(lon + 0), I(lat + 0), degrees=True)",
    ):
        prior = tp.Model(f"y ~ {term}", zero="1").fit_prior(data, draws=1)
        places = prior.layout.terms[-1].places(prior.design.maker(data))
        assert cdist(places, places) == pytest.approx(cdist(data[XY], data[XY]), abs=0.7)


def test_a_short_range_gets_closer_nodes_or_a_note():
    data = survey(1000, reach=3.5)
    model = tp.Model("y ~ field(X, Y)", zero="1")
    first, fitted = model.fit_prior(data, draws=1), model.fit(data, seed=1, draws=100)
    before, after = (each.layout.terms[-1].resolution.spacing[0] for each in (first, fitted))
    assert after < before / 1.4
    assert np.median(fitted.draws("range(level|field(X, Y))")) == pytest.approx(3.5, rel=0.4)
    coarse = tp.Model("y ~ field(X, Y, resolution=15)", zero="1").fit(data, seed=1, draws=100)
    assert "under what its nodes can resolve: 1.6 times the 15" in " ".join(coarse.notes)


def test_parts_share_a_range_or_a_whole_field():
    rng, data = np.random.default_rng(1), survey(500)
    data["y"] = rng.gamma(4, np.exp(data["u"])) * (rng.logistic(size=500) > -1.5 * data["u"])
    tied = tp.Model("y ~ field(X, Y, id='p', resolution=12)").fit_prior(data, draws=1)
    assert [name for name in tied.parameters if "range" in name] == ["range(p)"]
    model = tp.Model("y ~ field(X, Y, resolution=12)", zero="part(level)")
    slope = model.fit(data, seed=1, draws=300).summary().loc["zero[part(level)]"]
    assert slope["lower"] < -1.5 < slope["upper"] < -0.8


@pytest.mark.parametrize(
    ("term", "changes", "message"),
    [
        ("field(X, Y)", {"X": 1, "Y": 2}, "at one place"),
        ("field(X, Y, degrees=True)", {"Y": 5000}, "latitude of 5000"),
        ("field(X, Y, resolution=0.1)", {}, "limit is 100,000"),
        ("field(X, Y, time=u)", {}, "300 different times"),
        ("field(X, Y, process='ar1')", {}, "needs time="),
        ("field(X, Y, time=year, process='ar2')", {}, "ar1"),
        ("field(X, Y, time=year, process='rw')", {"year": 1}, "only one time"),
        (
            "field(X, Y)",
            {"X": lambda d: d["X"].mask(d.index == 7, 9000)},
            "X = 9000.* far from all",
        ),
        ("field(X)", {}, "Write it like"),
    ],
)
def test_messages(term, changes, message):
    with pytest.raises(tp.TwopartError, match=message):
        tp.Model(f"y ~ {term}").fit(survey(300).assign(**changes), seed=1)


def test_pacific_cod_totals_agree_with_sdmtmb(shared, long_run):
    if not long_run:
        pytest.skip("it takes half a minute; give --long")
    fields = "field(X, Y) + field(X, Y, time=year)"
    model = tp.Model(f"density ~ 0 + C(year) + depth_scaled + depth_scaled2 + {fields}")
    fit = model.fit(shared / "data/pcod.csv", seed=1)
    logs = np.log(fit.total(shared / "data/pcod_grid.csv", by="year", area=4).values)
    stored = Path(__file__).parents[1] / "references/pcod_totals.json"
    reference = json.loads(stored.read_text())["hurdle_gamma"]
    assert fit.diagnostics.ok
    assert np.abs((np.median(logs, axis=1) - reference["log_total"]) / reference["se"]).max() < 1.5
    assert logs.std(axis=1) / reference["se"] == pytest.approx(1.1, abs=0.4)
