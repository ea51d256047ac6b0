import json
import os
import pty
import select
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import twopart as tp

TRIAL = tp.datasets.path("trial")
COLUMNS = ["--outcome", "biomass", "--treatment", "treatment", "--block", "block"]


def test_the_demo_says_that_it_is_simulated(run):
    code, out, err = run("demo")
    assert (code, err) == (0, "") and "simulated" in out
    assert (
        out.index("with and without zeros")
        < out.index("median where positive")
        < out.index("Reduction")
    )


def test_json_is_the_results_alone_and_repeats(run):
    arguments = "trial", TRIAL, *COLUMNS, "--model", 2, "--control", 1, "--seed", 3, "--json"
    first = run(*arguments)
    assert first == run(*arguments) and str(TRIAL.parent) not in first[1]
    columns = {"outcome": "biomass", "treatment": "treatment", "block": "block"}
    fit = tp.trial_model(2, **columns, family="hurdle_gamma").fit(TRIAL, seed=3)
    estimates = [row["estimate"] for row in json.loads(first[1])["overall"]]
    assert estimates == pytest.approx(fit.marginal("treatment").table["estimate"].tolist())


def test_fit_save_and_predict(run, tmp_path):
    saved, new, out = tmp_path / "m.twopart", tmp_path / "new.csv", tmp_path / "out.csv"
    pd.DataFrame({"y": [0, 1.5, 2, 0, 3, 4.5], "g": ["=1+1", "@b"] * 3}).to_csv(tmp_path / "d.csv")
    options = "--link", "zero=probit", "--prior", "level=Normal(0, 3, lower=-9)", "--by", "g"
    code, text, _ = run(
        "fit", tmp_path / "d.csv", "y ~ g", "--family", "hurdle_gamma", *options, "--save", saved
    )
    assert code == 0 and "probit" in text and "Normal(0, 3, lower=-9)" in text
    new.write_text("G\n@b\n=1+1\n")
    code, text, _ = run("predict", saved, new, "--quantile", 0.9, "--output", out, "--json")
    expected = tp.load(saved).predict(new, tp.quantile(0.9)).table["estimate"].tolist()
    assert [row["estimate"] for row in json.loads(text)["predictions"]] == expected
    assert pd.read_csv(out)["g"].tolist() == ["'@b", "'=1+1"]


def test_experiment(run):
    path = tp.datasets.path("nsw")
    options = "--allocation", "0=0.58", "1=0.42", "--lift-prior", "-0.5", "1", "--threshold", "-100"
    code, out, _ = run(
        "experiment", path, "--outcome", "re78", "--treatment", "treat", *options, "--json"
    )
    assert code == 0 and 1000 < json.loads(out)["ate"][0]["estimate"] < 2200


def test_an_experiment_with_strata_and_several_outcomes(run):
    asked = (
        "--outcome re78 re75 --treatment treat --strata marr --by black hisp --cap 0.99 --seed 1"
    )
    plan = "--allocation 0:0=0.9 0:1=0.1 1=equal --interval 0.9 --json"
    code, out, _ = run("experiment", tp.datasets.path("nsw"), *asked.split(), *plan.split())
    earnings = json.loads(out)["outcomes"]["re78"]
    assert code == 0 and "(90% interval" in earnings["answer"][0] and len(earnings["segments"]) == 4
    assert [each for each in earnings["warnings"] if "in marr = 0 contradict" in each]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fit", "absent.csv", "y ~ x"], "absent.csv"),
        (["fit", TRIAL, "biomas ~ 1"], "Did you mean 'biomass'"),
        (["fit", TRIAL, "biomass ~ 1", "--prior", "sigma=open('x')"], "no prior open"),
        (["trial", TRIAL, *COLUMNS, "--control", "Tilled"], "Tilled"),
        (["trial", TRIAL, *COLUMNS, "--model", "7"], "0, 1, 2 and 3"),
        (["trial", TRIAL, "--outcome", "biomass"], "--treatment"),
        (["predict", TRIAL, TRIAL], "not a saved fit"),
        (["demo", "--report", "no/such/folder/r.html"], "no such folder"),
    ],
)
def test_bad_input_gets_a_message_alone(run, arguments, words):
    code, out, err = run(*arguments)
    assert (code, out) == (2, "") and words in err and "Traceback" not in err


def test_no_output_replaces_an_input(run, tmp_path):
    data = shutil.copy(TRIAL, tmp_path / "plots.csv")
    (tmp_path / "link.html").symlink_to(data)
    for outputs in (
        ["--save", data],
        ["--report", tmp_path / "link.html"],
        ["--save", tmp_path / "a", "--report", tmp_path / "a"],
    ):
        code, _, err = run("fit", data, "biomass ~ 1", *outputs)
        assert code == 2 and "overwrite" in err and data.read_bytes() == TRIAL.read_bytes()


@pytest.mark.parametrize(
    "command", [[], ["demo"], ["trial"], ["experiment"], ["power"], ["fit"], ["predict"]]
)
def test_help_has_examples_and_loads_nothing_heavy(command):
    code = f"import sys, twopart.cli as c; c.main({[*command, '--help']}); "
    code += "assert not {'numpy', 'pandas'} & set(sys.modules)"
    assert (
        "Example"
        in subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, check=True
        ).stdout
    )


def test_a_terminal_shows_progress_and_ctrl_c_stops_the_fit(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.gamma(2, size=50_000) * (rng.random(50_000) < 0.5)
    pd.DataFrame({"y": y, "g": rng.integers(50, size=50_000), "x": rng.random(50_000)}).to_csv(
        tmp_path / "d.csv"
    )
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "twopart",
        "fit",
        tmp_path / "d.csv",
        "y ~ x + (1|g)",
        "--draws",
        "200000",
    ]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        try:
            shown = b""
            while b"Sampling" not in shown:
                assert select.select([ours], [], [], 120)[0]
                shown += os.read(ours, 4096)
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 130  # the whole fit would take many minutes
        finally:
            process.kill()
