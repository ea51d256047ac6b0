"""Tables of a fit's parameters and priors."""

import numpy as np
import pandas as pd

from twopart.results.estimate import COLUMNS, flagged, summarise
from twopart.results.fit import FitData
from twopart.sampling.mixing import tail_ess

_BLOCK = 256  # unknowns summarised at a time, which bounds the memory of sorting


def effect_draws(fit: FitData) -> dict[str, np.ndarray]:
    """(chain, draw) for each level of each latent effect, by a name like `level|block[3]`."""
    labels = {latent.name: latent.labels for latent in fit.layout.latents}
    return {
        f"{name}[{label}]": own
        for name, values in fit.sample.effects.items()
        for label, own in zip(labels[name], values, strict=True)
    }


def summary(fit: FitData, effects: bool, interval: float) -> pd.DataFrame:
    latent = fit.sample.effects if effects else {}
    names = [*fit.parameters, *(effect_draws(fit) if effects else ())]
    arrays = [fit.sample.values, *latent.values()]
    numbers = [
        summarise(each[at : at + _BLOCK].reshape(-1, fit.sample.size), interval)
        for each in arrays
        for at in range(0, len(each) or 1, _BLOCK)
    ]
    table = pd.DataFrame(np.concatenate(numbers), pd.Index(names, name="parameter"), COLUMNS)
    if fit.record:
        checked = fit.diagnostics
        table["ess_bulk"] = np.concatenate([checked.ess, *(checked.effect_ess[n] for n in latent)])
        table["ess_tail"] = np.concatenate([tail_ess(each) for each in arrays])
        table["r_hat"] = np.concatenate([checked.rhat, *(checked.effect_rhat[n] for n in latent)])
    return flagged(table, fit.warning)


def brief(table: pd.DataFrame) -> pd.DataFrame:
    """A summary as it is printed."""
    table = table.drop(columns=["mean", "ess_tail"], errors="ignore").reset_index()
    return table.assign(r_hat=table["r_hat"].map("{:.3f}".format)) if "r_hat" in table else table


def prior_table(fit: FitData) -> pd.DataFrame:
    """Every prior in use. Neighbouring parameters of one kind with the same prior share a row."""
    table = pd.DataFrame({"parameter": fit.parameters})
    table["prior"] = [fit.priors.get(name, "fixed") for name in fit.parameters]
    alike = table["prior"] + [parameter.kind for parameter in fit.layout.parameters]
    runs = table.groupby((alike != alike.shift()).cumsum())

    def listed(names: pd.Series) -> str:
        return ", ".join(names) if len(names) < 3 else f"{names.iloc[0]} … {names.iloc[-1]}"

    return runs.agg({"parameter": listed, "prior": "first"}).reset_index(drop=True)
