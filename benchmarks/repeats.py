"""What the studies of coverage share: many runs, and the real tables."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from twopart.checking.jobs import Failure, run_many


def every_run(function: Callable, first: object, seeds: list) -> np.ndarray:
    """`function(first, seed)` for each seed. No run may fail."""
    done = run_many(function, [(first, seed) for seed in seeds], str(first), 2)
    if failed := [each for each in done if isinstance(each, Failure)]:
        raise RuntimeError(f"{len(failed)} runs failed: {failed[0].message}")
    return np.array(done)


@cache
def real_table(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["TWOPART_SHARED"]) / "data" / f"{name}.csv")
