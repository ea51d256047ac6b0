"""10 million events of 2 million users through DuckDB, beside tea-tasting's t-test."""

import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.measure import timed

_WRITE = """
import duckdb
duckdb.sql('''copy (
  select {id} as user, case when hash(n) % 2 = 0 then 'control' else 'new' end as arm,
    (hash(n + 7) % 4 = 0) :: int * exp(hash(n + 9) % 1000 / 200) as before,
    (random() < 0.03) :: int * exp(hash(n + 9) % 1000 / 400 + 2 * random()) as revenue
  from (select case when range < 2e6 then range else (random() * 2e6 - 0.5) :: bigint end as n
    from range(10000000))) to '{path}' ''')
"""
_OURS = """
import time, duckdb, twopart as tp
tp.experiment
start = time.perf_counter()
events = duckdb.read_parquet('{path}')
result = tp.experiment(events, outcome="revenue", treatment="arm", unit="user", covariates={names})
print(result.ate.table["estimate"][0], time.perf_counter() - start)
str(result)
"""
_THEIRS = """
import time, ibis, tea_tasting as tt
connection = ibis.duckdb.connect()
start = time.perf_counter()
events = connection.read_parquet('{path}')
users = events.group_by("user", "arm", *{names}).aggregate(revenue=events.revenue.sum())
test = tt.Experiment(revenue=tt.Mean("revenue", *{names}), variant="arm")
result = test.analyze(users, "control")
print(result["revenue"].effect_size, time.perf_counter() - start)
"""
_IDS = {"whole ids": "n", "text ids": "'user-' || n"}


def _run(script: str, path: Path, names: list[str]) -> np.ndarray:
    """The effect, the call's seconds, the process's seconds, and its GB."""
    seconds, memory, out = timed(sys.executable, "-c", script.format(path=path, names=names))
    return np.array([*map(float, out.split()), seconds, memory])


def events() -> str:
    scripts, lines = {"ours": _OURS, "tea-tasting": _THEIRS}, [""]
    if not find_spec("tea_tasting"):
        del scripts["tea-tasting"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "events.parquet"
        for ids, made in _IDS.items():
            timed(sys.executable, "-c", _WRITE.format(path=path, id=made))
            for names in ([], ["before"]):
                runs = [[_run(each, path, names) for each in scripts.values()] for _ in range(5)]
                for who, (effect, call, whole, memory) in zip(
                    scripts, np.median(runs, axis=0), strict=True
                ):
                    lines.append(
                        f"  {ids}, covariates {names}, {who}: effect {effect:.4f} in {call:.2f} s; "
                        f"the process {whole:.2f} s, {memory:.2f} GB"
                    )
    return "\n".join(lines)
