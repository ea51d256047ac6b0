"""How often a trial's default answer is right: `python -m benchmarks.scorecard [trials] [word …]`.

A word is a world's or a design's name, or `family=NAME` or `model=K` to score another model.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import twopart as tp
from benchmarks.worlds import NULL_DESIGNS, WORLDS, World

AIMS = "Aims: covered 92% (88% in each world), killers 97%, off 2% at most, found 78%."


def score(world: World, seed: int, **options: object) -> dict[str, np.ndarray]:
    """For each measure, whether each case that it applies to meets it."""
    data, truth = world.trial(seed)
    given = {"outcome": "y", "treatment": "t", "block": "block", "control": 0, "seed": seed}
    trial = tp.analyse_trial(data, **given, **world.options, **options)
    seen, means = data.groupby("t")["y"].mean().to_numpy(), trial.overall.table["estimate"]
    true, table, clear = (
        1 - truth[1:] / truth[0],
        trial.reduction.table,
        trial.below_control > 0.975,
    )
    zeros, chances = (data["y"] == 0).groupby(data["t"]).mean(), trial.p_zero.table["estimate"]
    return {
        # No interval holds a ratio of exactly 0.
        "covered": ((table["lower"] <= true) & (true <= table["upper"]))[true < 1],
        "killers": clear[(seen[1:] == 0) & (true > 0.95)],
        "off": ((means > 2 * seen) | (means < seen / 2))[seen >= 0.02 * seen.max()],
        "found": clear[true >= 0.5],
        "zeros' gap": np.abs(chances - zeros),
        "converged": [trial.fit.diagnostics.ok and trial.presence.diagnostics.ok],
        "flagged": [not trial.checks["ok"].all()],
    }


def clear_without_effect(name: str, seed: int) -> np.ndarray:
    data, options = NULL_DESIGNS[name](np.random.default_rng(seed))
    trial = tp.analyse_trial(data, outcome="y", block="block", seed=seed, **options)
    table = trial.main_effect("t").contrasts().table
    return ((table["lower"] > 0) | (table["upper"] < 0)).to_numpy()


def _shares(scores: list[dict[str, np.ndarray]]) -> dict[str, float]:
    pooled = {key: np.concatenate([each[key] for each in scores]) for key in scores[0]}
    return {key: 100 * own.mean() if len(own) else np.nan for key, own in pooled.items()}


def main(count: int, words: list[str]) -> None:
    pairs = dict(word.split("=") for word in words if "=" in word)
    options = {key: int(value) if value.isdigit() else value for key, value in pairs.items()}
    chosen = [word for word in words if "=" not in word] or [*WORLDS, *NULL_DESIGNS]
    scores = {
        name: [score(world, 1000 * k + seed, **options) for seed in range(count)]
        for k, (name, world) in enumerate(WORLDS.items())
        if name in chosen
    }
    if scores:
        rows = {name: _shares(own) for name, own in scores.items()}
        for name, some in (("first six", list(WORLDS)[:6]), ("all", list(WORLDS))):
            if set(some) <= set(scores):
                rows[name] = _shares([each for world in some for each in scores[world]])
        print(pd.DataFrame(rows).T.round(1).to_string(na_rep="-"), AIMS, sep="\n", flush=True)
    for name in (name for name in NULL_DESIGNS if name in chosen):
        clear = np.concatenate([clear_without_effect(name, seed) for seed in range(count)])
        print(f"{name}: {clear.mean():.1%} of contrasts clear with no effect (aim: 8%)", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", tp.TwopartWarning)
    arguments = sys.argv[1:]
    main(int(arguments.pop(0)) if arguments and arguments[0].isdigit() else 200, arguments)
