"""CmdStan, through cmdstanpy. Three programs cover every problem; their data say which it is."""

import fcntl
import hashlib
import logging
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import platformdirs

from benchmarks.measure import CHAINS, CORES, Run
from benchmarks.peers import Sampler
from benchmarks.problems import FAMILIES, Problem, Regression, Trial

PROGRAMS = ("trial", "regression", "grouped")
_HERE = Path(__file__).parent


def installed() -> bool:
    try:
        import cmdstanpy

        cmdstanpy.cmdstan_path()
    except (ImportError, ValueError):
        return False
    return True


def compiled(program: str) -> Any:
    """The program, built once and kept in the user's cache folder."""
    import cmdstanpy

    logging.getLogger("cmdstanpy").disabled = True
    root = Path(
        os.environ.get("TWOPART_BENCHMARK_CACHE")
        or platformdirs.user_cache_dir("twopart-benchmarks")
    )
    sources = [_HERE / f"{program}.stan", _HERE / "coefficients.stanfunctions"]
    key = b"".join(path.read_bytes() for path in sources) + cmdstanpy.cmdstan_path().encode()
    folder = root / f"{program}-{hashlib.sha256(key).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    # Several forms of one problem are prepared at the same time.
    with (root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (folder / program).exists():
            return cmdstanpy.CmdStanModel(exe_file=folder / program)
        for path in sources:
            shutil.copy(path, folder)
        return cmdstanpy.CmdStanModel(
            stan_file=folder / sources[0].name,
            stanc_options={"O1": True},
            cpp_options={"STAN_NO_RANGE_CHECKS": True},
        )


def _trial_data(trial: Trial, form: str) -> dict[str, Any]:
    return trial.arrays(first_index=1) | {
        "structure": trial.structure,
        "gamma_body": int(trial.body == "gamma"),
        "centred": int(form == "centred"),
    }


def _regression_data(problem: Regression, form: str) -> dict[str, Any]:
    effects = problem.effects
    return {
        "family": list(FAMILIES).index(problem.family) + 1,
        "rows": len(problem.y),
        "inside": problem.inside,
        "columns": len(problem.means),
        "x": problem.x - problem.means,
        "means": problem.means,
        "y": problem.y,
        "effects": len(effects),
        "levels": [problem.codes(effect).max() + 1 for effect in effects],
        "in_level": [int(effect.part == "level") for effect in effects],
        "is_slope": [int(effect.slope) for effect in effects],
        "paired": [int(effect.paired) for effect in effects],
        "centred": [int(effect.centred_in(form)) for effect in effects],
        "group": [problem.codes(effect) + 1 for effect in effects],
    }


def _read(files: list[str], wanted: set[str]) -> dict[str, np.ndarray]:
    # cmdstanpy would parse every group effect too.
    chains = [
        pd.read_csv(file, comment="#", usecols=lambda column: column.split(".")[0] in wanted)
        for file in files
    ]
    values = np.stack(chains)
    variables = chains[0].columns.str.split(".").str[0]
    return {name: values[..., variables == name] for name in set(variables)}


def prepare(problem: Problem, form: str, draws: int) -> Sampler:
    import cmdstanpy

    if isinstance(problem, Trial):
        model, data = compiled("trial"), _trial_data(problem, form)
    else:
        model = compiled("grouped" if problem.effects else "regression")
        data = _regression_data(problem, form)
    cmdstanpy.write_stan_json("data.json", data)

    def sample(seed: int, started: Callable[[], None]) -> Run:
        started()
        start = time.time()
        files = model.sample(
            "data.json",
            chains=CHAINS,
            parallel_chains=CORES,
            iter_sampling=draws,
            seed=seed,
            sig_figs=6,
            show_progress=False,
            output_dir=f"seed-{seed}",
        ).csv_files
        # The clock stops at the last draw written, before cmdstanpy checks the files.
        seconds = max(Path(file).stat().st_mtime for file in files) - start
        raw = _read(files, {*problem.variables, "divergent__"})
        shutil.rmtree(f"seed-{seed}")
        return Run(seconds, problem.named(raw, centred=True), int(raw["divergent__"].sum()))

    return sample
