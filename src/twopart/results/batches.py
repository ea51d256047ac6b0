"""Working through many rows × draws in blocks that fit the cache."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from twopart.compiled.threads import map_threads, serial_algebra

Result = TypeVar("Result")

_BLOCK_VALUES = 2**18
_JOB_BLOCKS = 8  # the most blocks that a thread takes at once
_LEAST_JOBS = 8  # so that the threads finish at about the same time
_HELD_JOBS = 32  # whose results are in memory together


def map_blocks(function: Callable[[slice], Result], rows: int, draws: int) -> Iterator[Result]:
    """The function on each block of rows, in order, using every core."""
    size = max(1, _BLOCK_VALUES // draws)
    blocks = [slice(at, min(at + size, rows)) for at in range(0, rows, size)]
    per_job = min(_JOB_BLOCKS, -(-len(blocks) // _LEAST_JOBS))
    jobs = [blocks[at : at + per_job] for at in range(0, len(blocks), per_job or 1)]
    stopped: list[bool] = []

    def run(job: list[slice]) -> list[Result]:
        return [function(block) for block in job if not stopped]

    for at in range(0, len(jobs), _HELD_JOBS):
        with serial_algebra():
            done = map_threads(run, jobs[at : at + _HELD_JOBS], cancel=lambda: stopped.append(True))
        for results in done:
            yield from results
