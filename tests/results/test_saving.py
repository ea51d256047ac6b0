import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twopart as tp

FIXTURES = Path(__file__).parent / "fixtures"


def test_transforms_survive_in_a_new_process(tmp_path):
    fit = tp.Model("y ~ scale(x)").fit({"x": [2, 4, 6, 8], "y": [0, 1.5, 2.5, 4]}, seed=1)
    fit.save(tmp_path / "m.twopart")
    code = "import numpy, twopart; fit = twopart.load('m.twopart'); "
    code += "numpy.save('new', fit.predict({'x': [10]}).draws)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "new.npy"), fit.predict({"x": [10]}).draws)
    scaled = (10 - 5) / np.std([2, 4, 6, 8], ddof=1)
    level = np.exp(fit.draws("level[Intercept]") + scaled * fit.draws("level[scale(x)]"))
    np.testing.assert_allclose(fit.predict({"x": [10]}, "level").draws[..., 0], level)


def test_everything_survives(tmp_path):
    data = tp.datasets.load("watch_time")[:400].assign(g=np.arange(400) % 7, w=2)
    data["genre"] = pd.Categorical(data["genre"], ["Music", "Education", "Comedy"])
    priors = {"sd": tp.priors.StudentT(3, 0, 1, lower=0), "cor": tp.priors.LKJ(3)}
    formula = "watch_time ~ genre + treatment + poly(length, 2) + (1 | p | g)"
    model = tp.Model(formula, zero="cr(length, df=3) + (1 | p | g)", priors=priors, weights="w")
    fit = model.fit(data, seed=1)
    fit.save(tmp_path / "m.twopart")
    loaded = tp.load(tmp_path / "m.twopart")
    assert str(loaded) == str(fit) and loaded.summary(effects=True).equals(
        fit.summary(effects=True)
    )
    assert loaded.effect("genre").table.equals(fit.effect("genre").table)
    new = data[:5].assign(g=99, length=40.0)
    np.testing.assert_array_equal(loaded.predict(new).draws, fit.predict(new).draws)


def test_smooths_series_and_fields_open_as_they_were_saved():
    fit = tp.load(FIXTURES / "format-3-fields.twopart")
    stored = json.loads((FIXTURES / "format-3-fields.json").read_text())
    assert list(fit.parameters) == stored["parameters"]
    assert fit.predict(stored["new"]).values.mean(axis=1) == pytest.approx(stored["means"], 1e-5)


def test_a_format_1_file_opens():
    fit = tp.load(FIXTURES / "format-1.twopart")
    stored = json.loads((FIXTURES / "format-1.json").read_text())
    assert list(fit.parameters) == stored["parameters"]
    assert fit.predict(stored["new"]).table["estimate"].tolist() == pytest.approx(
        stored["estimates"]
    )
    assert fit.marginal("genre").table["genre"].tolist() == ["Music", "Education", "Comedy"]


def test_a_format_2_file_opens():
    fit = tp.load(FIXTURES / "format-2.twopart")
    stored = json.loads((FIXTURES / "format-2.json").read_text())
    assert list(fit.parameters) == stored["parameters"]
    estimates = fit.predict(stored["new"]).table["estimate"]
    assert estimates.tolist() == pytest.approx(stored["estimates"])
    assert fit.log_likelihood().mean() == pytest.approx(stored["log_likelihood"])


def test_a_migrated_file_can_be_saved_again(tmp_path):
    old = tp.load(FIXTURES / "format-1.twopart")
    old.save(tmp_path / "m.twopart")
    np.testing.assert_array_equal(
        tp.load(tmp_path / "m.twopart").predict().draws, old.predict().draws
    )


def test_a_saved_formula_that_new_fits_refuse_still_opens():
    fit = tp.load(FIXTURES / "format-1-slips.twopart")
    assert fit.model.formula == "y ~ x + x^2 - z" and fit.model.formulas.texts["dispersion"] == "0"
    level = np.exp(fit.draws("level[Intercept]") + 2 * fit.draws("level[x]"))
    np.testing.assert_allclose(fit.predict({"x": [2]}, "level").draws[..., 0], level)


def rewritten(path, change):
    with zipfile.ZipFile(FIXTURES / "format-1.twopart") as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(
                name, json.dumps(change(json.loads(content))) if name == "fit.json" else content
            )
    return path


def test_damaged_newer_and_hostile_files(tmp_path):
    whole, path = (FIXTURES / "format-1.twopart").read_bytes(), tmp_path / "m.twopart"
    middle = len(whole) // 2
    for content in (b"", b"y,x\n", whole[:middle], whole[:middle] + bytes(8) + whole[middle + 8 :]):
        path.write_bytes(content)
        with pytest.raises(tp.DataError, match="damaged"):
            tp.load(path)
    with pytest.raises(tp.DataError, match="newer"):
        tp.load(rewritten(path, lambda document: document | {"format": 99}))
    formula = {"formula": f"y ~ I(open('{tmp_path / 'made'}', 'w'))"}
    with pytest.raises(tp.DataError, match="cannot call open"):
        tp.load(rewritten(path, lambda document: document | {"model": document["model"] | formula}))
    assert not (tmp_path / "made").exists()


def test_a_failed_save_keeps_the_old_file_and_no_save_replaces_the_data(tmp_path, monkeypatch):
    (tmp_path / "data.csv").write_text("y\n0\n1.5\n2.5\n")
    (tmp_path / "m.twopart").write_text("old")
    fit = tp.Model("y ~ 1").fit(tmp_path / "data.csv", seed=1)
    for write in (fit.save, fit.report, fit.average().to_csv):
        with pytest.raises(tp.DataError, match="overwrite"):
            write(tmp_path / "data.csv")

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(tp.DataError, match="No space"):
        fit.save(tmp_path / "m.twopart")
    assert (tmp_path / "m.twopart").read_text() == "old" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("name", ["exposure", "product", "constant"])
def test_an_offset_keeps_the_meaning_that_it_had_in_format_1(name, tmp_path):
    stored = json.loads((FIXTURES / "format-1-offsets.json").read_text())
    tp.load(FIXTURES / f"format-1-{name}.twopart").save(tmp_path / "again.twopart")
    fit = tp.load(tmp_path / "again.twopart")
    assert fit.predict(stored["new"]).table["estimate"].tolist() == pytest.approx(stored[name])
    assert fit.model.fit(fit.data, seed=1, draws=100).parameters == fit.parameters


def test_a_format_3_file_opens():
    fit, stored = (
        tp.load(FIXTURES / "format-3.twopart"),
        json.loads((FIXTURES / "format-3.json").read_text()),
    )
    for name, own in {"widened": fit, "own": fit.unwidened()}.items():
        assert own.predict(stored["new"]).table["upper"].tolist() == pytest.approx(stored[name])
