"""Effective draws a second, against the fastest peer."""

import numpy as np

from benchmarks.measure import AGREEMENT_LIMIT, disagreement
from benchmarks.peers import SAMPLERS
from benchmarks.race import Entry, race, run_twopart
from benchmarks.workloads import Workload

OUR_SEEDS = 5


def _cell(entries: list[Entry]) -> str:
    if not entries:
        return "missing"
    best = max(entries, key=lambda entry: entry.rate)
    return (
        f"{best.rate:,.{int(best.rate < 100)}f}"
        if best.runs
        else f"over {best.stopped_after:.0f} s"
    )


def compare(workloads: list[Workload]) -> None:
    print(
        f"| Workload | twopart (s) | twopart | {' | '.join(SAMPLERS)} | Ratio | Aim | Largest gap |"
    )
    print("|---" + "|--:" * (5 + len(SAMPLERS)) + "|")
    trials: dict[str, list[float]] = {"the fastest peer": [], "nutpie": []}
    for workload in workloads:
        try:
            problem = workload.make()
        except KeyError:
            print(f"| {workload.name} | needs TWOPART_SHARED |")
            continue
        run_twopart(problem, 0, draws=200)  # loads the compiled code
        ours = [run_twopart(problem, seed) for seed in range(1, 1 + OUR_SEEDS)]
        rate, entries = np.median([run.rate for run in ours]), race(problem, workload.seeds)
        by_peer = {name: [entry for entry in entries if entry.peer == name] for name in SAMPLERS}
        cells = [f"{np.median([run.seconds for run in ours]):.3f}", f"{rate:,.0f}"]
        cells += map(_cell, by_peer.values())
        if finished := [entry for entry in entries if entry.runs]:
            best = max(finished, key=lambda entry: entry.rate)
            gap, name = disagreement(ours[0], best.runs[0])
            verdict = f"{gap:.1f}" + f" DISAGREES on {name}" * (gap > AGREEMENT_LIMIT)
            cells += [f"**{rate / best.rate:.0f}×**", f"{workload.target}×", verdict]
            if workload.name.startswith("trial"):
                trials["the fastest peer"].append(rate / best.rate)
                trials["nutpie"] += (
                    [rate / max(e.rate for e in by_peer["nutpie"])] if by_peer["nutpie"] else []
                )
        print(f"| {workload.name} | {' | '.join(cells)} |", flush=True)
    for peer, ratios in trials.items():
        if ratios:
            print(f"\nTrials against {peer}: geometric mean {np.exp(np.mean(np.log(ratios))):.0f}×")
