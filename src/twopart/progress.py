"""Progress on long jobs: on standard error, and only where that is a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_PATIENCE = 0.7  # seconds before a bar appears
_showing = threading.Lock()  # a job within a job shows no bar of its own


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call, from any thread, with each amount of work done."""
    if not (sys.stderr and sys.stderr.isatty() and _showing.acquire(blocking=False)):
        yield lambda amount: None
        return
    done, finished = [0], threading.Event()

    def advanced(amount: int) -> None:
        done[0] += amount

    def show() -> None:
        if finished.wait(_PATIENCE):
            return
        from rich.console import Console
        from rich.progress import Progress

        options: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False}
        with Progress(console=Console(stderr=True), transient=True, **options) as bar:
            task = bar.add_task(description, total=total)
            while not finished.wait(0.1):
                # A sampler that decides to run on does more than was foreseen.
                bar.update(task, completed=done[0], total=max(total, 1.05 * done[0]))

    painter = threading.Thread(target=show, daemon=True)
    painter.start()
    try:
        yield advanced
    finally:
        finished.set()
        painter.join()
        _showing.release()
