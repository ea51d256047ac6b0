"""Many fits, through joblib. Seeds belong to jobs, so no result depends on the workers."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from twopart.compiled.threads import one_thread, thread_count
from twopart.errors import quietly
from twopart.progress import progress

_WORTH_PROCESSES = 12.0  # seconds of work; starting a process costs about two


@dataclass(frozen=True)
class Failure:
    message: str


def seeds_for(seed: int, count: int) -> list[int]:
    return np.random.SeedSequence(seed).generate_state(count).tolist()


def _attempt(function: Callable[..., Any], job: tuple[Any, ...], alone: bool) -> Any:
    try:
        with quietly(), one_thread() if alone else nullcontext():
            return function(*job)
    except Exception as error:
        return Failure(str(error) or repr(error))


def run_many(
    function: Callable[..., Any],
    jobs: Sequence[tuple[Any, ...]],
    description: str,
    n_jobs: int | None = None,
) -> list[Any]:
    """Each job's result, or its `Failure`. A backend set by `joblib.parallel_config` is used."""
    import joblib

    backend, configured = joblib.parallel.get_active_backend()
    chosen = configured is not None or type(backend).__name__ != "LokyBackend"
    results: list[Any] = []
    with progress(description, len(jobs)) as advanced:
        # Only many short jobs gain from processes. Here, each long one has all the cores.
        for job in jobs if n_jobs is None and not chosen else ():
            start = time.perf_counter()
            results.append(_attempt(function, job, False))
            advanced(1)
            seconds, left = time.perf_counter() - start, len(jobs) - len(results)
            if len(results) > 1 and seconds < 2 and seconds * left > _WORTH_PROCESSES:
                break
        if rest := jobs[len(results) :]:
            workers = n_jobs or ((configured or -1) if chosen else thread_count())
            style = "generator" if backend.supports_return_generator else "list"
            calls = (joblib.delayed(_attempt)(function, job, True) for job in rest)
            for result in joblib.Parallel(workers, return_as=style)(calls):
                results.append(result)
                advanced(1)
    return results


def failure_note(results: Sequence[Any], what: str) -> str | None:
    failures = [result for result in results if isinstance(result, Failure)]
    if not failures:
        return None
    return f"{len(failures):,} of {len(results):,} {what} failed. The first: {failures[0].message}"
