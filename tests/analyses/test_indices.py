import json

import numpy as np
import pandas as pd
import pytest

import twopart as tp

pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")
SURVEY, GRID = tp.datasets.load("survey"), tp.datasets.load("survey_grid")
TRUE_TONNES = np.array([184, 221, 145, 109, 84])
QUICK = {"outcome": "density", "time": "year", "process": "off", "resolution": 20, "seed": 1}


def test_the_command_takes_a_survey_to_a_report(run, tmp_path):
    files = tp.datasets.path("survey"), "--grid", tp.datasets.path("survey_grid")
    options = "--outcome density --time year --covariates depth --area 9 --by region --seed 1"
    written = "--report", tmp_path / "r.html", "--output", tmp_path / "index.csv"
    code, out, _ = run("index", *files, *options.split(), "--resolution", 12, "--json", *written)
    found = json.loads(out)
    table, regions = pd.DataFrame(found["index"]), pd.DataFrame(found["by_region"])
    assert code == 0 and found["diagnostics"]["ok"] and not found["warnings"]
    assert ((table["lower"] < 1000 * TRUE_TONNES) & (table["upper"] > 1000 * TRUE_TONNES)).all()
    assert regions.groupby("year")["mean"].sum().tolist() == pytest.approx(table["mean"].tolist())
    raw = 9 * len(GRID) * SURVEY.groupby("year")["density"].mean()
    assert table["unadjusted"].tolist() == pytest.approx(raw.tolist())
    assert pd.read_csv(tmp_path / "index.csv")["estimate"].tolist() == pytest.approx(
        table["estimate"].tolist()
    )
    assert "in year 2024" in found["answer"] and "times that of 2019" in found["answer"]
    assert (tmp_path / "r.html").read_text().count("<figure>") > 10


def test_a_covariate_is_not_followed_beyond_the_samples():
    """A few cells on the shore would otherwise rule some draws of the total."""
    shore = GRID.assign(depth=GRID["depth"].mask(GRID.index < 60, 0.01))
    found = tp.survey_index(SURVEY, shore, covariates="depth", **QUICK)
    held = found.fit.total(shore.assign(depth=shore["depth"].clip(SURVEY["depth"].min())), "year")
    assert found.total.values == pytest.approx(held.values) and found.table["log_sd"].max() < 0.3
    assert "nearest sampled value" in " ".join(found.notes)


def test_a_grid_repeated_for_each_year_and_a_catch_with_its_effort():
    catches = SURVEY.assign(swept=0.1, catch=0.1 * SURVEY["density"])
    repeated = pd.concat(GRID.assign(year=year) for year in SURVEY["year"].unique())
    options = QUICK | {"outcome": "catch", "exposure": "swept", "area": 9, "family": "tweedie"}
    found = tp.survey_index(catches, repeated, **options)
    assert found.cells == len(GRID)
    assert found.table["estimate"].to_numpy() == pytest.approx(1000 * TRUE_TONNES, rel=0.4)


@pytest.mark.parametrize(
    "names", [["28/05/2024", "11/06/2024", "02/07/2024"], ["May", "June", "August"]]
)
def test_times_as_text_stay_in_order(names):
    data = SURVEY[SURVEY["year"] < 2022].replace({"year": dict(enumerate(names, 2019))})
    found = tp.survey_index(data, GRID, **QUICK)
    assert found.table["year"].tolist() == names and f"in year {names[-1]}" in found.answer
    assert found.table["unadjusted"].argmax() == 1 == found.table["estimate"].argmax()


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        (GRID.drop(columns="depth"), {"covariates": "depth"}, "The grid has no column 'depth'"),
        (GRID.rename(columns={"X": "east"}), {}, "Name the two coordinates"),
        (GRID.assign(X=GRID["X"] + 500), {}, "far outside"),
        (pd.concat([GRID, GRID[:9]]), {}, "9 cells are in the grid more than once"),
        (GRID, {"covariates": "year"}, "two roles"),
        (GRID, {"area": "size"}, "no column 'size'"),
        (GRID, {"process": "ar2"}, "process cannot be"),
    ],
)
def test_messages(grid, options, message):
    with pytest.raises(tp.TwopartError, match=message):
        tp.survey_index(SURVEY, grid, **(QUICK | options))


def test_one_surveyed_year_counts_a_repeated_grid_once():
    one = SURVEY[SURVEY["year"] == 2019]
    repeated = pd.concat([GRID.assign(year=year) for year in (2018, 2019, 2020)])
    plain, found = (tp.survey_index(one, grid, **QUICK) for grid in (GRID, repeated))
    assert found.total.values == pytest.approx(plain.total.values)
    with pytest.raises(tp.DataError, match="2019 alone, which the grid lacks"):
        tp.survey_index(one, repeated[repeated["year"] != 2019], **QUICK)
