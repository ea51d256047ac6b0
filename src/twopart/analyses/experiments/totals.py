"""Events summed to units, and a cap on those sums. Both run in the frame's own engine."""

import narwhals as nw
import numpy as np

from twopart.analyses.experiments.events import Events
from twopart.tables.frames import in_memory
from twopart.tables.text import number

MIXED = -1  # the arm of a unit that was seen in more than one
NAMELESS = -2  # and that of the rows with no unit, or whose unit has no arm
_BLANK_IDS = ["", " ", "NA", "#N/A"]
_BINS_PER_E = 2000


def varies(plain: str) -> str:
    """The column that counts the units whose events differ in this one."""
    return f"{plain} varies"


def summed_by_unit(events: Events) -> Events:
    """A row for each unit, with the least value of each trait."""
    names = events.frame.collect_schema().names()
    summed = [name for name in ("y", "per") if name in names]
    held = [name for name in names if name not in (*summed, "w", "unit")]
    frame = events.frame.with_columns(nw.col(name) * nw.col("w") for name in summed)
    frame = frame.with_columns(arm=nw.when(nw.col("arm") >= 0).then(nw.col("arm")))
    frame = frame.group_by("unit").agg(
        nw.col(*summed).sum(),
        nw.col(*held).min(),
        nw.len().alias("rows"),
        *(nw.col(name).max().alias(f"{name} most") for name in held),
    )
    differs = {
        name: ~nw.col(name).is_null() & (nw.col(name) != nw.col(f"{name} most")) for name in held
    }
    arm = nw.when(differs.pop("arm")).then(MIXED).otherwise(nw.col("arm"))
    flags = {varies(name): flag.cast(nw.Float64) for name, flag in differs.items()}
    nameless = nw.col("unit").is_null() | nw.col("arm").is_null()
    if events.frame.collect_schema()["unit"] == nw.String:
        nameless = nameless | nw.col("unit").is_in(_BLANK_IDS)
    arm = nw.when(nameless).then(NAMELESS).otherwise(arm)
    count = nw.when(nameless).then(nw.col("rows").cast(nw.Float64)).otherwise(1.0)
    return events.with_frame(frame.select(*summed, *differs, **flags, arm=arm, w=count))


def _positive_quantile(frame: nw.LazyFrame, share: float) -> tuple[float, float] | None:
    """As NumPy's quantile of the positive outcomes, and how many are above it.

    A histogram finds the two values that it lies between, so the engine sorts nothing.
    """
    positive = frame.filter((nw.col("y") > 0) & (nw.col("arm") >= 0))
    positive = positive.with_columns(bin=(nw.col("y").log() * _BINS_PER_E).floor())

    def tally(rows: nw.LazyFrame, key: str) -> tuple[np.ndarray, np.ndarray]:
        table = in_memory(rows.group_by(key).agg(nw.col("w").sum())).sort_values(key)
        return table[key].to_numpy(float), table["w"].to_numpy(float)

    def holding(counts: np.ndarray, places: np.ndarray) -> np.ndarray:
        return np.searchsorted(counts.cumsum(), places, side="right").clip(max=len(counts) - 1)

    bins, counts = tally(positive, "bin")
    if not len(bins):
        return None
    place = share * max(counts.sum() - 1, 0)
    neighbours = np.array([np.floor(place), np.ceil(place)])
    first, last = holding(counts, neighbours)
    values, own = tally(positive.filter(nw.col("bin").is_between(bins[first], bins[last])), "y")
    lower, upper = values[holding(own, neighbours - counts[:first].sum())]
    limit = float(lower + (upper - lower) * (place % 1))
    return limit, counts[last + 1 :].sum() + own[values > limit].sum()


def capped(events: Events, share: float) -> Events:
    if (found := _positive_quantile(events.frame, share)) is None:
        return events
    limit, above = found
    note = (
        f"{events.outcome} was capped at {number(limit)}, the {100 * share:g}% point of its "
        f"positive amounts in all arms; {above:,.0f} lay above. Effects are on the capped outcome."
    )
    return events.with_frame(events.frame.with_columns(nw.col("y").clip(upper_bound=limit)), note)
