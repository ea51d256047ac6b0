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
def test_page(page, folder, run):
    text, names = page.read_text(encoding="utf-8"), {}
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
