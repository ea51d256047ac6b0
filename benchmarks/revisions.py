"""`python -m benchmarks.revisions OTHER [word …]` times this checkout against another one.

The two take turns on each seed, so a machine that speeds up or slows down favours neither.
"""

import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent.parent


def _use(checkout: Path) -> None:
    sys.path[:0] = [str(checkout / "src")]
    warnings.simplefilter("ignore")


@cache
def _problem(name: str) -> object:
    from benchmarks.workloads import WORKLOADS

    return next(each for each in WORKLOADS if each.name == name).make()


def _names() -> list[str]:
    from benchmarks.workloads import WORKLOADS

    return [each.name for each in WORKLOADS]


def _seconds(name: str, seed: int) -> float:
    from benchmarks.race import run_twopart

    return run_twopart(_problem(name), seed).seconds


def main(other: str, *words: str) -> None:
    fresh = multiprocessing.get_context("spawn")
    workers = [ProcessPoolExecutor(1, fresh, _use, (each,)) for each in (Path(other), HERE)]

    def both(name: str, seed: int) -> list[float]:
        return [worker.submit(_seconds, name, seed).result() for worker in workers]

    print("| Workload | Other (s) | This (s) | Change |\n|---|--:|--:|--:|")
    for name in workers[1].submit(_names).result():
        if words and not any(word in name for word in words):
            continue
        both(name, 0)  # compiles, and makes the data
        repeats = int(np.clip(4 / both(name, 0)[0], 3, 80))
        theirs, ours = np.median([both(name, seed) for seed in range(repeats)], axis=0)
        print(f"| {name} | {theirs:.3f} | {ours:.3f} | {ours / theirs - 1:+.0%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
