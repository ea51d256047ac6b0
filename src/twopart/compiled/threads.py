"""Running independent jobs on the machine's cores."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")

_local = threading.local()


def thread_count() -> int:
    """`TWOPART_THREADS`, or the cores that this process may use. Results never depend on it."""
    if getattr(_local, "alone", False):
        return 1
    if given := os.environ.get("TWOPART_THREADS"):
        return max(1, int(given))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def one_thread() -> Iterator[None]:
    """For a job that is itself one of many running side by side."""
    before, _local.alone = getattr(_local, "alone", False), True
    try:
        yield
    finally:
        _local.alone = before


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed on the process, since a forked child has none of its parent's threads.
    return ThreadPoolExecutor(threads, "twopart", lambda: setattr(_local, "alone", True))


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_algebra() -> Iterator[None]:
    """BLAS threads would fight ours for the cores, and their sums depend on their number."""
    with _libraries().limit(limits=1):
        yield


def map_threads(
    function: Callable[[Job], Result],
    jobs: Iterable[Job],
    cancel: Callable[[], None] = lambda: None,
) -> list[Result]:
    """Results in the jobs' order. On Ctrl-C or an error, `cancel` tells running jobs to stop."""
    pending = list(jobs)
    if thread_count() == 1 or len(pending) <= 1:
        return [function(job) for job in pending]
    pool = _pool(thread_count(), os.getpid())
    futures = [pool.submit(function, job) for job in pending]
    try:
        return [future.result() for future in futures]
    except BaseException:
        cancel()
        wait([future for future in futures if not future.cancel()])
        raise
