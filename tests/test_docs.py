"""Every example in the manual and in `examples/` runs."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import twopart as tp

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
pytestmark = pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in tp.datasets.NAMES:
        shutil.copy(tp.datasets.path(name), tmp_path)
    pd.read_csv(tmp_path / "trial.csv").to_excel(tmp_path / "trial.xlsx", index=False)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, folder, run, request, monkeypatch, long_run):
    if not long_run:  # the same code, on fields with fewer nodes
        monkeypatch.setattr("twopart.terms.resolution._USUAL_NODES", 100)
    text, names = page.read_text(encoding="utf-8"), {}
    for name in re.findall(r"save its table as `(.*?)`", text):  # real data that is not bundled
        shutil.copy(request.getfixturevalue("shared") / "data" / name, folder)
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            if line.startswith("twopart "):
                status, _, errors = run(*shlex.split(line, comments=True)[1:])
                assert status == 0, errors
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("name", ["cover", "watch_time", "weed_trial"])
def test_example(name, folder, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, "2"])  # two simulated trials for each true model
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert list(folder.glob("*.png"))


def test_the_bundled_tables_are_the_simulated_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "simulate_trials.py"), run_name="__main__")
    runpy.run_path(str(ROOT / "examples" / "simulate_survey.py"), run_name="__main__")
    for name in ("split_plot", "sites", "survey", "survey_grid"):
        assert pd.read_csv(f"{name}.csv").equals(pd.read_csv(tp.datasets.path(name)))


def test_the_manuals_new_term_works_like_any_other(folder):
    """On a category's indicators, with a flat intercept, it is the model with group effects."""
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL
    )
    exec(code, {})
    data = tp.datasets.load("trial")
    data = data.join(pd.get_dummies(data["replicate"], prefix="r", dtype=float))
    options = {
        "zero": "1",
        "priors": {"level": tp.priors.Normal(0, 100), "sd": tp.priors.HalfNormal(1)},
    }
    ridge, groups = (
        tp.Model(f"biomass ~ {term}", **options).fit(data, seed=1, draws=4000)
        for term in ("ridge(r_1, r_2, r_3, r_4)", "(1 | replicate)")
    )
    ridge.save("m.twopart")
    ours, theirs = (
        fit.predict(data[::10], "median").table for fit in (tp.load("m.twopart"), groups)
    )
    assert ours["estimate"].tolist() == pytest.approx(theirs["estimate"].tolist(), rel=0.05)
    assert len(ridge.summary(effects=True)) == 8 and len(ridge.check().table)
    truth = {"level": 1, "zero": 0, "shape": 1, "sd": 1}
    assert (ridge.model.simulate(data, truth, seed=1)["biomass"] >= 0).all()
