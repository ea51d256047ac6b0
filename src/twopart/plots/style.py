"""What all figures share."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from twopart.errors import printable
from twopart.tables import label

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f", "#000000")
WIDTH = 6.4
_WARNING = "Unreliable fit: see its diagnostics"
_UNRELIABLE: dict[str, Any] = {"color": "#b00020", "fontsize": "medium"}
_detached = ContextVar("detached", default=False)


@contextmanager
def without_pyplot() -> Iterator[None]:
    """Figures for a report must not open windows or show up in a notebook."""
    token = _detached.set(True)
    try:
        yield
    finally:
        _detached.reset(token)


def plain(text: Any, width: int = 70) -> str:
    """Users' text, wrapped, with no dollar sign taken for mathematics."""
    return textwrap.fill(printable(label(text)), width, max_lines=3, placeholder="…").replace(
        "$", r"\$"
    )


def axes(ax: Any, height: float = 3.8, count: int = 1, columns: int = 1) -> Any:
    """The given axes, or new ones: an array of them if `count` is over 1."""
    if ax is None:
        options: dict[str, Any] = {"figsize": (WIDTH, height), "layout": "constrained"}
        if _detached.get():
            figure = Figure(**options)
        else:
            import matplotlib.pyplot as plt

            figure = plt.figure(**options)
        made = [figure.add_subplot(-(-count // columns), columns, k + 1) for k in range(count)]
        ax = made[0] if count == 1 else np.array(made)
    for each in np.ravel(ax):
        each.spines[["top", "right"]].set_visible(False)
    return ax


def titled(ax: Any, x: Any = "", y: Any = "", warning: str | None = None) -> Any:
    wide = int(70 * ax.get_position().width / 0.775 * ax.figure.get_figwidth() / WIDTH)
    ax.set_xlabel(plain(x, max(wide, 20)))
    ax.set_ylabel(plain(y, 40))
    if warning:
        ax.set_title(_WARNING, **_UNRELIABLE)
    return ax


def mark_unreliable(ax: Any, warning: str | None) -> Any:
    """Once, over a figure of several panels."""
    if warning:
        np.ravel(ax)[0].figure.suptitle(_WARNING, **_UNRELIABLE)
    return ax


def legend(ax: Any, handles: dict[str, Any], columns: int = 3) -> None:
    """Above the axes, where it covers no data."""
    names = [plain(name, 32) for name in handles]
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1.0), "borderaxespad": 0.2}
    made = ax.legend(
        handles.values(), names, ncols=columns, frameon=False, fontsize="small", **place
    )
    for line in made.get_lines():
        line.set_alpha(1)


def log_axis(ax: Any, which: str) -> None:
    getattr(ax, f"set_{which}scale")("log")
    axis = getattr(ax, f"{which}axis")
    low, high = axis.get_view_interval()
    if high / low < 300:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low > 4 else "all"))
    axis.set_major_formatter(FuncFormatter(lambda v, _: f"{v:,.0f}" if 1 <= v < 1e7 else f"{v:g}"))
    axis.set_minor_formatter(NullFormatter())
