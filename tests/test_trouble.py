"""Damaged caches, closed pipes, huge requests, odd text and other threads."""

import io
import os
import pickle
import resource
import stat
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from xml.etree import ElementTree

import duckdb
import joblib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import threadpoolctl
from packaging.requirements import Requirement

import twopart as tp
from twopart.checking import jobs

TRIAL = tp.datasets.load("trial")
MODEL = tp.Model("biomass ~ C(treatment) + (1 | block)")
COMMAND = [sys.executable, "-m", "twopart"]


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit(TRIAL, seed=1)


def demo(**settings):
    done = subprocess.run(
        [*COMMAND, "demo", "--json"], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout, "compiling" in done.stderr


def test_a_damaged_cache_is_rebuilt(copied_cache, tmp_path):
    answer, compiled = demo(**copied_cache)
    zeroed, cut, emptied = (
        next((tmp_path / "cache").glob(f"*/{name}.*"))
        for name in ("lognormal_row_sweep", "_logit_sum", "read_values")
    )
    whole = zeroed.read_bytes()
    zeroed.write_bytes(whole[:1024] + bytes(4096) + whole[5120:])
    cut.write_bytes(cut.read_bytes()[:2000])
    emptied.write_bytes(b"")
    assert not compiled
    assert [demo(**copied_cache), demo(**copied_cache)] == [(answer, True), (answer, False)]


def test_a_cache_that_cannot_be_written_is_used_and_made_up_elsewhere(copied_cache, tmp_path):
    missing = next((tmp_path / "cache").glob("*/lognormal_row_sweep.*"))
    missing.unlink()
    missing.mkdir()  # which not even root can write a file over
    for path in (tmp_path / "cache").rglob("*"):
        path.chmod(0o555)
    assert [demo(**copied_cache)[1], demo(**copied_cache)[1]] == [True, False]
    (spare,) = tmp_path.glob("twopart-*")
    assert [path.name for path in spare.glob("*/*")] == [missing.name]
    spare.chmod(0o777)  # anyone could have put code there
    assert demo(**copied_cache)[1]


PRELUDE = """
import numpy as np, pandas as pd, twopart as tp
def rows(count, **levels):
    rng = np.random.default_rng(0)
    columns = {name: rng.permutation(count) % size for name, size in levels.items()}
    return pd.DataFrame(columns | {"x": rng.random(count), "y": rng.gamma(2, size=count)})
def refused(action):
    try:
        action()
    except tp.LimitError:
        return
    raise SystemExit("not refused")
"""
HUGE = {
    "an average for each id": """
        data = rows(200_000, id=200_000)
        each = tp.Model("y ~ x", family="lognormal").fit(data, seed=1).average(by="id")
        assert len(each.table) == 200_000 and each.table["estimate"].between(1.9, 2.2).all()
        refused(each.rank)""",
    "sum coding": 'refused(lambda: tp.Model("y ~ C(g, contr.sum)").fit(rows(300_000, g=1500)))',
    "slopes of a category": """
        for formula in ("y ~ (C(g) | h)", "y ~ (C(g) || h)", "y ~ part(zero):C(g)"):
            refused(lambda: tp.Model(formula).fit(rows(300_000, g=1500, h=5)))""",
    "many splines": """
        formula = "y ~ " + " + ".join(f"bs(x + {k}, df=200)" for k in range(9))
        refused(lambda: tp.Model(formula).fit(rows(2_000_000)))""",
    "a small file of many rows": """
        import pyarrow as pa, pyarrow.parquet as pq
        some = pa.table({"y": np.ones(1_000_000, dtype=bool)})
        with pq.ParquetWriter("t.parquet", some.schema) as writer:
            for _ in range(400):
                writer.write_table(some)
        refused(lambda: tp.Model("y ~ 1").fit("t.parquet"))""",
    "a power": """
        for formula in ("y ~ x**999999999", "y ~ (a + b + c)**1000"):
            refused(lambda: tp.Model(formula))""",
    "every pair of levels": """
        model = tp.Model("y ~ (1 | a) + (1 | b)", family="gamma")
        fit = model.fit_prior(rows(5000, a=500, b=500), seed=1, draws=4000)
        refused(lambda: fit.marginal("a", by="b"))
        assert len(fit.thinned(50).marginal("a", by="b").table) == 250_000""",
}


@pytest.mark.parametrize("name", HUGE)
def test_a_huge_request_is_done_in_bounded_memory_or_refused(name, tmp_path):
    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (90, 90))

    code, settings = (
        PRELUDE + textwrap.dedent(HUGE[name]),
        os.environ | {"TWOPART_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"},
    )
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=settings,
        preexec_fn=capped,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def test_the_report_is_written_though_nobody_reads_the_output(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [*COMMAND, "demo", "--report", tmp_path / "p.html"], stdout=writing, stderr=writing
    )
    os.close(writing)
    assert done.returncode == 0 and "</html>" in (tmp_path / "p.html").read_text()


def test_a_full_disk_on_standard_output_gets_a_message():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run([*COMMAND, "demo"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (
        2,
        "Cannot write the output: No space left on device.\n",
    )


def test_a_file_keeps_its_mode_and_a_link_its_target(fit, tmp_path):
    (private := tmp_path / "m").touch(0o600)
    (tmp_path / "link").symlink_to(private)
    for write in (fit.save, fit.average().to_csv):
        write(tmp_path / "link")
        assert stat.S_IMODE(private.stat().st_mode) == 0o600 and private.stat().st_size
        assert (tmp_path / "link").is_symlink()


def test_a_pipe_or_a_device_is_written_to(fit, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        content = pool.submit(pipe.read_bytes)
        fit.save(pipe)
    (tmp_path / "m").write_bytes(content.result())
    assert pipe.is_fifo() and tp.load(tmp_path / "m").summary().equals(fit.summary())
    controller, terminal = os.openpty()
    fit.average().to_csv(os.ttyname(terminal))
    assert b"estimate" in os.read(controller, 1000)


def test_only_a_results_own_inputs_are_safe_from_it(fit, tmp_path):
    data, out = tmp_path / "data.csv", tmp_path / "out.csv"
    TRIAL.to_csv(data)
    for _ in range(2):
        fit.average().to_csv(out)
        earlier = tp.read_table(out)
    assert len(earlier) == 1
    for derived in (MODEL.fit(tp.read_table(data), seed=1).effect("treatment"), fit.predict(data)):
        with pytest.raises(tp.DataError, match="overwrite"):
            derived.to_csv(data)
    fit.save(tmp_path / "m")
    tp.load(tmp_path / "m").save(tmp_path / "m")


NASTY = "a\x1b[2J\x00\x07\x9b\u202eb"


@pytest.mark.filterwarnings("ignore:Glyph")
def test_control_characters_are_harmless(tmp_path, recwarn):
    data = TRIAL.assign(g=np.where(TRIAL["treatment"] == 4, NASTY, "plain"))
    data = data.rename(columns={"biomass": "y\x1b"})
    data.loc[0, "y\x1b"] = np.nan
    fit = tp.Model("`y\x1b` ~ g").fit(data, seed=1)
    fit.report(tmp_path / "r.html", by="g")
    with pytest.raises(tp.ModelError) as caught:
        fit.effect("g", reference="other")
    shown = [fit, fit.model, fit.effect("g"), fit.check(), caught.value, recwarn[0].message]
    texts = [*map(str, shown), fit._repr_html_(), (tmp_path / "r.html").read_text()]
    assert not set("".join(texts)) & set("\x1b\x00\x07\x9b\u202e")
    for kind in ("intervals", "effects", "curves", "parameters", "traces", "check"):
        with plt.rc_context({"svg.fonttype": "none"}):
            np.ravel(fit.plot(kind))[0].figure.savefig(image := io.BytesIO(), format="svg")
        ElementTree.fromstring(image.getvalue())
        plt.close("all")


def test_odd_values_get_a_message(fit, monkeypatch):
    broken = {"y": [1.5, 2, 0], "g": ["a", "b\ud800", "a"]}
    for action in (
        lambda: tp.priors.HalfNormal(1e300),
        lambda: tp.priors.Normal(0, 1e-300),
        lambda: tp.Model("y ~ g").fit(broken),
        lambda: tp.Model("biomass ~ `\ud800`").fit(TRIAL),
        lambda: tp.Model("biomass ~ log(\ud800)").fit(TRIAL),
        lambda: MODEL.fit("\ud800.csv"),
        lambda: MODEL.fit("a\x00.csv"),
        lambda: fit.save("a\x00"),
        lambda: MODEL.fit(TRIAL.assign(block=[[1]] * 40)),
        lambda: MODEL.fit(TRIAL.assign(biomass=1j)),
    ):
        with pytest.raises(tp.TwopartError) as caught:
            action()
        str(caught.value).encode()
    monkeypatch.setenv("TWOPART_THREADS", "auto")
    with pytest.raises(tp.ModelError, match="TWOPART_THREADS"):
        MODEL.fit(TRIAL)


def test_results_can_be_pickled(fit):
    trial = tp.analyse_trial(
        TRIAL, outcome="biomass", treatment="treatment", block="block", model=2, control=1
    )
    estimates = fit.predict(quantity=tp.quantile(0.9)), fit.effect("treatment"), trial.reduction
    for each in estimates:
        assert pickle.loads(pickle.dumps(each)).table.equals(each.table)
    result = tp.experiment(
        duckdb.from_df(TRIAL), outcome="biomass", treatment="replicate", control=1
    )
    for each in (trial, result, MODEL.fit(duckdb.from_df(TRIAL)), fit.check(), fit.loo(refit=0)):
        said = str(each)
        assert str(pickle.loads(pickle.dumps(each))) == said


def test_fits_on_several_threads_agree_and_leave_blas_as_it_was():
    def threads():
        return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]

    def fitted(seed):
        return MODEL.fit(TRIAL, seed=seed).average().values

    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = threads()
        together = list(pool.map(fitted, range(12)))
        assert threads() == before
    np.testing.assert_array_equal(together, list(map(fitted, range(12))))


def test_one_job_means_no_other_process(monkeypatch):
    monkeypatch.setattr(jobs, "_WORTH_PROCESSES", 0)
    with joblib.parallel_config(n_jobs=1):
        assert set(jobs.run_many(os.getpid, [()] * 6, "")) == {os.getpid()}


def test_what_we_lean_on_is_declared():
    needs = {each.name: each for each in map(Requirement, metadata.requires("twopart"))}
    assert "narwhals-dask" in needs
    for name in ("numba", "llvmlite", "formulaic"):
        assert "<" in {bound.operator for bound in needs[name].specifier}
