"""Running independent jobs on the machine's cores."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from twopart.errors import ModelError

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_THREADS = 1024
_local = threading.local()


def thread_count() -> int:
    """`TWOPART_THREADS`, or the cores that this process may use. Results never depend on it."""
    if getattr(_local, "alone", False):
        return 1
    if given := os.environ.get("TWOPART_THREADS", "").strip():
        if not (given.isascii() and given.isdigit()):
            raise ModelError(
                f"TWOPART_THREADS is {given!r}. Set it to a whole number, or unset it to use "
                "every core."
            )
        return int(min(max(1, float(given)), _MOST_THREADS))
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


class _SerialAlgebra:
    """BLAS has one setting for the whole process: the first in limits it, the last out restores."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._limit: Any = None

    def enter(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _libraries().limit(limits=1)
            self._users += 1

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


_serial = _SerialAlgebra()


@contextmanager
def serial_algebra() -> Iterator[None]:
    """BLAS threads would fight ours for the cores, and their sums depend on their number."""
    _serial.enter()
    try:
        yield
    finally:
        _serial.leave()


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
