"""Running twopart and each peer on one problem, one after another, on the same cores."""

import contextlib
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from benchmarks.measure import CHAINS, Run
from benchmarks.peers import SAMPLERS, peer_module
from benchmarks.problems import Problem, Trial

DRAWS = 1000
_PATIENCE = 600  # seconds for a run that has already finished once


def run_twopart(problem: Problem, seed: int, draws: int = DRAWS) -> Run:
    start = time.perf_counter()
    fit = problem.model().fit(problem.frame, seed=seed, chains=CHAINS, draws=draws, robust=False)
    seconds = time.perf_counter() - start
    return Run(
        seconds, {name: fit.draws(name) for name in fit.parameters}, fit.diagnostics.divergences
    )


def _end_with_parent() -> None:
    multiprocessing.parent_process().join()
    os.killpg(0, signal.SIGKILL)


def _serve(pipe: Connection, peer: str, problem: Problem, form: str, folder: str) -> None:
    os.setsid()  # so that stopping this process stops the peer's own
    os.chdir(folder)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with open(os.devnull, "w") as quiet, contextlib.redirect_stderr(quiet):  # noqa: PTH123
        try:
            sample = peer_module(peer).prepare(problem, form, DRAWS)
            pipe.send("ready")
            while True:
                pipe.send(sample(pipe.recv(), lambda: pipe.send("started")))
        except Exception as error:
            pipe.send(RuntimeError(f"{peer} failed: {error!r}"))


@dataclass
class Entry:
    """A peer with the problem written in one form, in a process of its own."""

    peer: str
    form: str
    problem: Problem
    runs: list[Run] = field(default_factory=list)
    stopped_after: float | None = None

    def __post_init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._pipe, theirs = context.Pipe()
        arguments = theirs, self.peer, self.problem, self.form, self._folder.name
        self._process = context.Process(target=_serve, args=arguments)
        self._process.start()

    def receive(self, seconds: float = _PATIENCE) -> Any:
        message = self._pipe.recv() if self._pipe.poll(seconds) else None
        if isinstance(message, Exception):
            raise message
        return message

    def run(self, seed: int, seconds: float) -> None:
        self._pipe.send(seed)
        if self.receive(max(seconds, 30)) and (result := self.receive(seconds)):
            self.runs.append(result)
        else:
            self.stopped_after = seconds
            self.close()

    def close(self) -> None:
        if self._process.is_alive():
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.join()
        self._folder.cleanup()

    @property
    def rate(self) -> float:
        return float(np.median([run.rate for run in self.runs])) if self.runs else 0.0


def _forms(problem: Problem) -> list[str]:
    if isinstance(problem, Trial):
        return ["non-centred", "centred"]
    return ["level centred", "non-centred"] if problem.effects else ["plain"]


def _allowance(best: Entry | None) -> float:
    """A run is stopped once it could not win with twice as many effective draws as draws.

    Where the leader itself needs over half a minute, a run gets half as long again.
    """
    if best is None or not best.runs:
        return 240
    return 3 + min(2 * CHAINS * DRAWS / best.rate, max(45, 1.5 * best.runs[0].seconds))


def race(problem: Problem, seeds: int) -> list[Entry]:
    """Every installed peer gets a first seed. Those near the lead get the others too."""
    entries: list[Entry] = []

    def leader() -> Entry | None:
        return max(entries, key=lambda entry: entry.rate, default=None)

    try:
        for peer in (name for name in SAMPLERS if peer_module(name).installed()):
            forms, best = ["centred"] if peer == "JAGS" else _forms(problem), leader()
            if best and peer != "JAGS" and best.runs and best.runs[0].seconds > 30:
                forms = [best.form]
            own = [Entry(peer, form, problem) for form in forms]
            entries += own
            for entry in own:
                if not entry.receive(150):
                    entry.stopped_after = 150
                    entry.close()
            for entry in (each for each in own if not each.stopped_after):
                entry.run(1, _allowance(leader()))
        lead = max((entry.rate for entry in entries), default=0)
        for entry in (each for each in entries if each.rate > lead / 1.5):
            for seed in range(2, seeds + 1):
                entry.run(seed, _PATIENCE)
    finally:
        for entry in entries:
            entry.close()
    return entries
