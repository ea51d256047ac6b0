"""Jobs timed from start to end, most of them in a new process."""

import contextlib
import shutil
import sys
import tempfile
import time

import numpy as np

import twopart as tp
from benchmarks.events import events
from benchmarks.measure import timed
from benchmarks.peers import jags_peer
from benchmarks.problems import Trial
from benchmarks.race import DRAWS, run_twopart
from twopart.analyses.presets import PAPER_TRUTHS

_BRMS = """
library(brms)
d <- read.csv(commandArgs(TRUE)[1])
terms <- "treatment + genre + length + popular_channel"
model <- bf(as.formula(paste("watch_time ~", terms)), as.formula(paste("hu ~", terms)))
fit <- brm(model, d, hurdle_lognormal(), cores = 2, refresh = 0, seed = 1)
means <- function(arm) rowMeans(posterior_epred(fit, transform(d, treatment = arm)))
print(quantile(means(TRUE) - means(FALSE), c(0.025, 0.5, 0.975)))
"""
_ROWS = """
import time, twopart as tp
from benchmarks.workloads import regression
regression("hurdle_lognormal", 100).model().fit(regression("hurdle_lognormal", 100).frame, seed=1)
problem = regression("hurdle_lognormal", {})
start = time.perf_counter()
fit = problem.model().fit(problem.frame, seed=1)
middle = time.perf_counter()
fit.average("mean").table
print(middle - start, time.perf_counter() - start)
"""
_WRITE = """
import duckdb
duckdb.sql('''copy (select *, (random() < 0.2 + 0.01 * arm) :: int * exp(x + 2 * random()) as y
from (select (random() < 0.5) :: int as arm, random() as x, 'c' || (range % 20) as country
from range(10000000))) to '{}' ''')
"""
_WAREHOUSE = """
import duckdb, twopart as tp
rows = duckdb.read_parquet('{}')
print(tp.experiment(rows, outcome="y", treatment="arm", covariates=["x", "country"]))
"""


def compilation() -> str:
    code = "import twopart.api; from twopart.compiled.kernel import compile_all; compile_all()"
    with tempfile.TemporaryDirectory() as cache:
        return f"{timed(sys.executable, '-c', code, TWOPART_CACHE=cache)[0]:.0f} s (aim: 45 s)"


def million_rows() -> str:
    runs = [timed(sys.executable, "-c", _ROWS.format(rows)) for rows in (100_000, 1_000_000)]
    (_, small), (fit, large) = (map(float, run[2].split()) for run in runs)
    return (
        f"{large:.1f} s with average ({fit:.1f} s for the fit), {large / small:.1f}× the time of "
        f"100,000 rows (aim: 12×); {runs[1][1]:.2f} GB (aim: 1.5 GB)"
    )


def warehouse() -> str:
    with tempfile.TemporaryDirectory() as folder:
        timed(sys.executable, "-c", _WRITE.format(f"{folder}/rows.parquet"))
        seconds, memory, _ = timed(
            sys.executable, "-c", _WAREHOUSE.format(f"{folder}/rows.parquet")
        )
    return f"10 million rows through DuckDB: {seconds:.1f} s, {memory:.2f} GB (aim: 1 GB)"


def experiment() -> str:
    path = tp.datasets.path("watch_time")
    options = "--outcome watch_time --treatment treatment --covariates genre length popular_channel"
    command = sys.executable, "-m", "twopart", "experiment", path, *options.split()
    ours = np.median([timed(*command)[0] for _ in range(5)])
    if not shutil.which("Rscript"):
        return f"{ours:.2f} s; brms is missing"
    with tempfile.NamedTemporaryFile("w", suffix=".R") as script:
        print(_BRMS, file=script, flush=True)
        theirs = timed("Rscript", script.name, path)[0]
    return f"{ours:.2f} s against {theirs:.0f} s for brms: 1/{theirs / ours:.0f} (aim: 1/20)"


def study() -> str:
    """JAGS fits three trials from each truth. Its time is scaled to our ESS and to 1,600 fits."""
    design = tp.datasets.load("trial")
    models = {k: Trial(design, k).model() for k in range(4)}
    true = {k: (models[k], PAPER_TRUTHS[k]) for k in range(4)}
    start = time.perf_counter()
    tp.simulation_study(true, models, design, quantity="median", by="treatment", seed=1)
    ours, needed = time.perf_counter() - start, []
    if not jags_peer.installed():
        return f"{ours:.0f} s; JAGS is missing"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for seed in range(12):
            data = models[seed % 4].simulate(design, PAPER_TRUTHS[seed % 4], seed)
            for problem in (Trial(data, k) for k in range(4)):
                run = jags_peer.prepare(problem, "centred", 5 * DRAWS)(seed, lambda: None)
                iterations = jags_peer.WARMUP + 5 * DRAWS * run_twopart(problem, seed).ess / run.ess
                needed.append(run.seconds * iterations / (jags_peer.WARMUP + 5 * DRAWS))
    theirs = 1600 * np.mean(needed)
    return f"{ours:.0f} s against {theirs:,.0f} s for JAGS: 1/{theirs / ours:.0f} (aim: 1/5)"


JOBS = {
    "first compilation": compilation,
    "a million rows": million_rows,
    "warehouse": warehouse,
    "events": events,
    "experiment command": experiment,
    "1,600-fit study": study,
}
