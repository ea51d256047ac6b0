"""JAGS with its glm module, a process for each chain. Building the graph counts as compiling."""

import shutil
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import CHAINS, CORES, Run
from benchmarks.peers import Sampler
from benchmarks.problems import Problem, Regression, Trial

WARMUP = 500
_WIDE, _VAGUE = "dnorm(0.01, 0.1)", "dgamma(0.01, 0.01)"


def installed() -> bool:
    return bool(shutil.which("jags"))


def _trial(trial: Trial) -> tuple[list[str], dict[str, Any], dict[str, Any]]:
    k, data = trial.structure, trial.arrays(first_index=1)
    own = "alpha[treatment[i]] + b[block[i]]"
    level = "intercept + slope * alpha[treatment[i]] + b[block[i]]" if k == 2 else own
    zero = [
        *["beta[treatment[i]] + v[block[i]]"] * 2,
        "alpha[treatment[i]]",
        f"intercept + slope * ({own})",
    ][k]
    body = (
        f"dgamma(phi, phi / exp({level}))"
        if trial.body == "gamma"
        else f"dnorm({level}, inverse^2)"
    )
    lines = [
        f"for (i in 1:rows) {{ is_zero[i] ~ dbern(ilogit({zero})) }}",
        f"for (i in 1:positives) {{ y[i] ~ {body} }}",
        f"for (t in 1:treatments) {{ alpha[t] ~ {'dlogis(0, 1)' if k == 2 else _WIDE} }}",
        "for (s in 1:blocks) { b[s] ~ dnorm(0, tau_b) }",
        f"inverse ~ {_VAGUE}; phi <- 1 / inverse",
    ]
    starts: dict[str, Any] = {"inverse": 1}
    if k < 2:
        lines += [
            f"for (t in 1:treatments) {{ beta[t] ~ {_WIDE} }}",
            f"for (s in 1:blocks) {{ v[s] ~ dnorm({'psi * b[s]' if k else 0}, tau_v) }}",
            f"tau_b ~ {_VAGUE}; var_b <- 1 / tau_b; tau_v ~ {_VAGUE}; var_v <- 1 / tau_v",
            "psi ~ dnorm(0.01, 0.01)",
        ]
    else:
        lines += [
            f"intercept ~ {_WIDE}; slope ~ {_WIDE} T(, 0); at_pivot <- intercept + slope * pivot",
            "var_b ~ dt(0, 100, 1) T(0, ); tau_b <- 1 / var_b",
        ]
        starts |= {"slope": -1, "var_b": 1}
    return lines, data | {"y": data["y"] if trial.body == "gamma" else np.log(data["y"])}, starts


def _regression(problem: Regression) -> tuple[list[str], dict[str, Any], dict[str, Any]]:
    rows, inside = len(problem.y), problem.inside
    data = {"x": problem.x, "y": problem.y, "spike": 1 * (np.arange(rows) >= inside)}
    sums = {name: f"inprod(x[i, ], {name})" for name in problem.parts}
    lines = [f"for (j in 1:{problem.x.shape[1]}) {{ {name}[j] ~ dnorm(0, 0.04) }}" for name in sums]
    lines.append("dispersion ~ dlnorm(0, 1 / 2.25)")
    pair = 0
    for k, effect in enumerate(problem.effects, 1):
        data[f"g{k}"], law = problem.codes(effect) + 1, f"0, scale[{k}]^-2"
        if effect.paired:
            pair += 1
            lines.append(f"cor[{pair}] ~ dunif(-1, 1)")
            law = f"cor[{pair}] * scale[{k}] / scale[{k - 1}] * u{k - 1}[s], "
            law += f"scale[{k}]^-2 / (1 - cor[{pair}]^2)"
        lines.append(f"scale[{k}] ~ dnorm(0, 0.25) T(0, )")
        lines.append(f"for (s in 1:{data[f'g{k}'].max()}) {{ u{k}[s] ~ dnorm({law}) }}")
        sums["level" if effect.part == "level" else "gate"] += (
            f" + u{k}[g{k}[i]]" + " * x[i, 2]" * effect.slope
        )
    level, starts = sums["level"], {"dispersion": 1}
    lines.append(f"for (i in 1:{rows}) {{ spike[i] ~ dbern(ilogit({sums['gate']})) }}")
    body = {
        "hurdle_lognormal": f"dnorm({level}, dispersion^-2)",
        "hurdle_gamma": f"dgamma(dispersion, dispersion / exp({level}))",
        "zero_inflated_negbinomial": "dnegbin(dispersion / "
        f"(dispersion + (1 - spike[i]) * exp({level})), dispersion)",
        "zero_one_inflated_beta": f"dbeta(dispersion * ilogit({level}), "
        f"dispersion * (1 - ilogit({level})))",
    }[problem.family]
    if problem.family == "hurdle_lognormal":
        data["y"] = np.log(problem.y[:inside])
    elif problem.family == "zero_inflated_negbinomial":
        data["spike"], inside = np.where(data["spike"], np.nan, 0), rows
    elif "one" in sums:
        lines.append(f"for (i in {inside + 1}:{rows}) {{ y[i] ~ dbern(ilogit({sums['one']})) }}")
    return [*lines, f"for (i in 1:{inside}) {{ y[i] ~ {body} }}"], data, starts


def _dump(values: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, str):
            return f'"{value}"'
        numbers = (
            "c(" + ",".join(map(repr, np.ravel(value, "F").tolist())).replace("nan", "NA") + ")"
        )
        return f"structure({numbers}, .Dim=c{np.shape(value)})" if np.ndim(value) > 1 else numbers

    return "".join(f'"{name}" <- {text(value)}\n' for name, value in values.items())


def prepare(problem: Problem, form: str, draws: int) -> Sampler:
    lines, data, starts = _trial(problem) if isinstance(problem, Trial) else _regression(problem)
    Path("model.bug").write_text("model {\n" + "\n".join(lines).replace("; ", "\n") + "\n}\n")
    Path("data.R").write_text(_dump(data))

    def chain(
        seed: int, number: int, started: Callable[[], None]
    ) -> tuple[float, dict[str, np.ndarray]]:
        generator = {".RNG.name": "base::Mersenne-Twister", ".RNG.seed": seed * CHAINS + number + 1}
        Path(f"start{number}.R").write_text(_dump(starts | generator))
        script = ["load glm", 'model in "model.bug"', 'data in "data.R"', "compile"]
        script += [
            f'parameters in "start{number}.R"',
            "initialize",
            f'parameters to "ready{number}"',
        ]
        script += [f"adapt {WARMUP}", *(f"monitor {name}" for name in problem.variables)]
        script += [
            f"update {draws}",
            f'parameters to "done{number}"',
            f'coda *, stem("c{number}")',
            "exit",
        ]
        Path(f"script{number}").write_text("\n".join(script) + "\n")
        ready = Path(f"ready{number}")
        ready.unlink(missing_ok=True)
        with subprocess.Popen(
            ["jags", f"script{number}"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            while not ready.exists() and process.poll() is None:
                time.sleep(0.01)
            started()
        seconds = Path(f"done{number}").stat().st_mtime - ready.stat().st_mtime
        names = [
            line.split()[0].split("[")[0]
            for line in Path(f"c{number}index.txt").read_text().splitlines()
        ]
        values = np.loadtxt(f"c{number}chain1.txt", usecols=1).reshape(len(names), draws)
        return seconds, {name: values[np.array(names) == name].T for name in problem.variables}

    def sample(seed: int, started: Callable[[], None]) -> Run:
        with ThreadPoolExecutor(CORES) as pool:
            done = list(pool.map(lambda n: chain(seed, n, lambda: n or started()), range(CHAINS)))
        raw = {name: np.stack([own[name] for _, own in done]) for name in problem.variables}
        return Run(sum(seconds for seconds, _ in done) / CORES, problem.named(raw, centred=False))

    return sample
