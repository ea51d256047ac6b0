"""Each smooth on its part's own scale, over the data after allowing for the other terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from twopart import limits
from twopart.errors import LimitError, ModelError, choices
from twopart.plots.style import COLOURS, axes, legend, mark_unreliable, plain, titled
from twopart.results import Fitted
from twopart.results.estimate import summarise
from twopart.terms import Smooth
from twopart.terms.names import squeezed

_STEPS = 100, 40  # along a curve, and along each side of a surface
_DRAWS, _ROWS, _RUG = 400, 5000, 500
_BINS, _LEAST_IN_BIN = 20, 12
_SHIFTS = np.linspace(-5, 5, 101)  # of a predictor, that are tried on each bin's rows
_DROP = 1.92  # of a log likelihood from its peak, at the ends of a 95% interval
_NEAR = 0.1  # of a surface's side: it is drawn no further than this from a row


@dataclass
class Panel:
    """A smooth, or one level's own. Its curve holds the part's other terms at their average."""

    fit: Fitted
    term: Smooth
    title: str
    rows: np.ndarray

    @property
    def part(self) -> str:
        return self.term.parts[0]

    @property
    def variables(self) -> list[str]:
        return [next(iter(each.roles())) for each in self.term.written.variables]

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.fit.data.iloc[self.rows]

    @cached_property
    def points(self) -> np.ndarray:
        return self.frame[self.variables].to_numpy(float)

    def _predictor(self, frame: pd.DataFrame) -> np.ndarray:
        found = self.fit.predictor(frame).predictors(slice(None), (self.part,))[self.part]
        return np.broadcast_to(found, (len(frame), self.fit.sample.size))

    def _along(self, points: np.ndarray) -> np.ndarray:
        """For one row, moved to each point. A number that multiplies the smooth is at its mean."""
        by = self.term.written.by
        numbers = [
            n for n in (by.roles() if by else ()) if self.term.bends[0].multiplier is not None
        ]
        changes = {name: self.frame[name].mean() for name in numbers}
        changes |= dict(zip(self.variables, points.T, strict=True))
        return self._predictor(self.frame.iloc[np.zeros(len(points), int)].assign(**changes))

    @cached_property
    def _at_rows(self) -> np.ndarray:
        return self._along(self.points)

    @cached_property
    def _centring(self) -> np.ndarray:
        return (self._predictor(self.frame) - self._at_rows).mean(axis=0)

    def curve(self, points: np.ndarray) -> np.ndarray:
        """(point, draw), on the part's own scale."""
        return self.fit.family.links[self.part].inverse(self._along(points) + self._centring)

    def _profiles(self, bins: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """(bin, shift): the log likelihood of its rows, with the part's predictor moved so far."""
        fit, observed = self.fit, self.fit.observed.take(self.rows)
        drawn = fit.predictor(self.frame).predictors(slice(None), fit.family.inputs)
        at = {part: np.mean(own, axis=-1, keepdims=True) for part, own in drawn.items()}
        at[self.part] = at[self.part] + shifts
        at["level"] = np.broadcast_to(at["level"], (len(bins), len(shifts)))
        with np.errstate(all="ignore"):
            scores = np.nan_to_num(observed.log_likelihood(fit.family.law_at(at)), nan=-1e100)
        scores = np.maximum(scores, -1e100) * observed.weights[:, None]
        return pd.DataFrame(scores).groupby(bins).sum().to_numpy()

    def binned(self) -> pd.DataFrame:
        """Where each bin's rows alone would put the curve: x, estimate, lower and upper."""
        x, link = self.points[:, 0], self.fit.family.links[self.part]
        count = int(np.clip(len(x) // _LEAST_IN_BIN, 2, _BINS))
        bins = np.searchsorted(np.quantile(x, np.arange(1, count) / count), x)
        curve = (self._at_rows + self._centring).mean(axis=1)
        shifts = _SHIFTS * (curve.mean() / 4 if link.name == "identity" else 1)
        profiles = self._profiles(bins, shifts)
        within = profiles > profiles.max(axis=1, keepdims=True) - _DROP
        ends = within.argmax(axis=1), len(shifts) - 1 - within[:, ::-1].argmax(axis=1)
        middle = pd.DataFrame({"x": x, "curve": curve}).groupby(bins).mean()
        places = zip(("estimate", "lower", "upper"), (profiles.argmax(axis=1), *ends), strict=True)
        table = {name: link.inverse(middle["curve"].to_numpy() + shifts[at]) for name, at in places}
        return middle[["x"]].assign(**table)[~within.all(axis=1)]  # some bins say nothing


def panels(fit: Fitted, name: str | None = None) -> list[Panel]:
    """`name` is a part, a variable, a term such as "s(x)", or one part's, such as "zero|s(x)"."""
    fewer, found, known = fit.thinned(_DRAWS), [], []
    for term in (term for term in fit.layout.terms if isinstance(term, Smooth)):
        own, whole = term.written, f"{term.parts[0]}|{term.text}"
        names = [whole, term.text, *term.parts, *(n for v in own.variables for n in v.roles())]
        known.append(whole)
        if name is not None and squeezed(name) not in map(squeezed, names):
            continue
        for bend in term.bends:
            rows = np.arange(fit.n_rows)
            if own.by and bend.multiplier is None:
                rows = rows[bend.columns.values.any(axis=1)]
            if len(rows):
                some = rows[:: -(-len(rows) // _ROWS)]
                found.append(Panel(fewer, term, bend.name.partition("|")[2], some))
    if not found:
        said = (
            f"no smooth {name!r}. {choices(name, known)}" if known else "no smooth, such as s(x)."
        )
        raise ModelError(f"The model has {said}")
    return found


def _draw_curve(panel: Panel, ax: Any) -> None:
    x, data = panel.points[:, 0], panel.binned()
    grid = np.linspace(x.min(), x.max(), _STEPS[0])
    middle, _, _, lower, upper = summarise(panel.curve(grid[:, None])).T
    band = ax.fill_between(grid, lower, upper, color=COLOURS[0], alpha=0.25, linewidth=0)
    ax.plot(grid, middle, color=COLOURS[0])
    ax.vlines(data["x"], data["lower"], data["upper"], color="0.6", linewidth=0.8)
    (seen,) = ax.plot(data["x"], data["estimate"], "o", color="black", ms=3)
    rug = x[:: -(-len(x) // _RUG)]
    ax.plot(rug, 0 * rug, "|", color="0.3", alpha=0.4, transform=ax.get_xaxis_transform())
    # Where the data thin out, the band may run off the panel, rather than flatten the curve.
    top = 1.3 * max(middle.max(), np.median(upper), data["estimate"].quantile(0.9))
    ax.set_ylim(-0.03 * min(top, upper.max()), min(top, ax.get_ylim()[1]))
    legend(ax, {"95% band": band, "data": seen})
    titled(ax, panel.variables[0], panel.fit.family.meaning(panel.part))


def _draw_surface(panel: Panel, ax: Any) -> None:
    points, sides = panel.points, np.ptp(panel.points, axis=0)
    grids = np.meshgrid(*(np.linspace(own.min(), own.max(), _STEPS[1]) for own in points.T))
    places = np.column_stack([each.ravel() for each in grids])
    far = KDTree(points / sides).query(places / sides)[0] > _NEAR
    middle = np.ma.array(np.median(panel.curve(places), axis=1), mask=far).reshape(grids[0].shape)
    mesh = ax.pcolormesh(*grids, middle, rasterized=True)
    ax.plot(*points[:: -(-len(points) // _RUG)].T, ".", color="white", ms=1.5)
    ax.figure.colorbar(mesh, ax=ax, label=plain(panel.fit.family.meaning(panel.part), 30))
    titled(ax, panel.variables[0], panel.variables[1])


def smooths(fit: Fitted, name: str | None = None, ax: Any = None) -> Any:
    """Each smooth with its band, and the data in bins after allowing for the other terms.

    `name` picks a part, a variable or a term. A smooth of two variables is drawn as a surface.
    """
    chosen = panels(fit, name)
    if len(chosen) > limits.PANELS:
        raise LimitError(f"{len(chosen)} smooths cannot be read in one figure. Name one term.")
    if ax is not None and np.size(ax) < len(chosen):
        raise ModelError(f"These smooths need {len(chosen)} axes. Give as many, or name one.")
    ax = axes(ax, 0.6 + 2.7 * -(-len(chosen) // 2), len(chosen), min(2, len(chosen)))
    for panel, own in zip(chosen, np.ravel(ax), strict=False):
        (_draw_curve if len(panel.variables) == 1 else _draw_surface)(panel, own)
        if panel.term.written.by:
            own.set_xlabel(f"{own.get_xlabel()}\n{plain(panel.title, 36)}")
    return mark_unreliable(ax, fit.warning)
