"""`python -m benchmarks [word …]` runs the workloads whose names hold a word, or all of them."""

import os
import sys
import warnings

import twopart as tp
from benchmarks.measure import CORES
from benchmarks.samplers import compare
from benchmarks.whole_jobs import JOBS
from benchmarks.workloads import WORKLOADS

if __name__ == "__main__":
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = (
        "1"  # chains fill the cores
    )
    warnings.simplefilter("ignore", tp.TwopartWarning)

    def chosen(name: str) -> bool:
        return not sys.argv[1:] or any(word in name for word in sys.argv[1:])

    if workloads := [workload for workload in WORKLOADS if chosen(workload.name)]:
        compare(workloads)
    for name, job in JOBS.items():
        if chosen(name):
            print(f"{name}: {job()}", flush=True)
