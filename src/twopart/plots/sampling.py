"""Figures of how the chains mixed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from twopart.plots.style import COLOURS, axes, plain, titled
from twopart.results import Fitted
from twopart.results.averages import as_list

_SHOWN = 6


def _panels(fit: Fitted, names: Any, ax: Any) -> tuple[Any, list[tuple[Any, np.ndarray]]]:
    """By default, the parameters with the smallest ESS."""
    order = np.argsort(fit.diagnostics.ess)[: _SHOWN if ax is None else np.size(ax)]
    names = as_list(names) or [fit.parameters[k] for k in sorted(order)]
    columns = min(2, len(names))
    ax = axes(ax, 0.5 + 1.6 * -(-len(names) // columns), len(names), columns)
    for panel, name in zip(np.ravel(ax), names, strict=False):
        panel.set_title(plain(name, 36), fontsize="medium")
    return ax, [(panel, fit.draws(name)) for panel, name in zip(np.ravel(ax), names, strict=False)]


def traces(fit: Fitted, names: str | Sequence[str] | None = None, ax: Any = None) -> Any:
    ax, panels = _panels(fit, names, ax)
    for panel, draws in panels:
        for k, chain in enumerate(draws):
            panel.plot(chain, linewidth=0.4, alpha=0.7, color=COLOURS[k % len(COLOURS)])
    for panel, _ in panels[-2:]:
        titled(panel, "draw (a colour for each chain)")
    return ax


def ranks(fit: Fitted, names: str | Sequence[str] | None = None, ax: Any = None) -> Any:
    """Histograms of each chain's ranks among all draws. They are flat if the chains agree."""
    ax, panels = _panels(fit, names, ax)
    for panel, draws in panels:
        shares = draws.ravel().argsort().argsort().reshape(draws.shape) / draws.size
        for k, chain in enumerate(shares):
            counts, edges = np.histogram(chain, 20, (0, 1), density=True)
            panel.stairs(
                k + 1 + 0.6 * counts,
                edges,
                baseline=k + 1,
                fill=True,
                color=COLOURS[k % len(COLOURS)],
            )
            panel.axhline(k + 1.6, color="0.2", linewidth=0.6, linestyle="--")
        panel.set_yticks(np.arange(len(draws)) + 1.3, np.arange(len(draws)) + 1)
        panel.set_ylabel("chain")
    for panel, _ in panels[-2:]:
        titled(panel, "rank, as a share of all draws", "chain")
    return ax
