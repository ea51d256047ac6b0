"""Rows that are not data: a row of units under the header, and rows of totals or means."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from twopart.tables.labels import label, row_label

_TOTAL = (
    r"(sub-? ?)?totals?|sums?|means?|averages?|avg|overall|gesamt\w*|summe|mittelwert|moyenne|"
    r"somme|totale|totaal|suma|media|média|promedio"
)
_CAPTION = re.compile(rf"(?i)\s*(.{{0,40}}\s)?({_TOTAL})\b.{{0,20}}")
_PLAIN_CAPTION = re.compile(rf"(?i)\s*((grand|overall|trial)\s)?({_TOTAL})(\s*\(.*\))?[\s:.]*")
# These could as well be labels, such as N for nitrogen, so they need more evidence.
_STATISTIC = re.compile(
    r"(?i)\s*(s\.?[de]\.?[dm]?|st\.? ?dev|std|median|min(imum)?|max(imum)?|n|count|cv|lsd)\b.{0,8}"
)
_UNIT = re.compile(
    r"(?i)\s*([(\[].*[)\]]|.*([%²³°€$£]|\w/\w| per |m-?2).*|[mkµμc]?[gml]|ha|t|lbs?|oz|ppm|ppb|"
    r"h|hours?|min|s|days?|years?|count|number|no\.?|usd|eur|dollars|score|units?)\s*"
)
_NUMBER = re.compile(r"\s*[<>≤≥~]?[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?\s*%?\s*")
_NO_VALUE = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "none", "<na>"}
_LAST_ROWS = 15
_SAMPLE = 50


def _is_number(cell: object) -> bool:
    return bool(_NUMBER.fullmatch(str(cell)))


def _is_blank(cell: object) -> bool:
    return str(cell).strip().casefold() in _NO_VALUE


def _holds_numbers(cells: pd.Series) -> bool:
    given = [cell for cell in cells.iloc[:_SAMPLE] if not _is_blank(cell)]
    return 2 * sum(map(_is_number, given)) > len(given)


def _has_unit_row(frame: pd.DataFrame, texts: list[Hashable]) -> bool:
    """The first row has units above numbers, no number, and none of the labels below it."""
    if len(frame) < 2:
        return False
    units = 0
    for name, cell in zip(frame, frame.iloc[0], strict=True) if texts else ():
        if _is_blank(cell):
            continue
        below = frame[name].iloc[1:]
        if _is_number(cell) or (below == cell).any():
            return False
        if _holds_numbers(below):
            if not _UNIT.fullmatch(str(cell)) and isinstance(name, str):
                return False
            units += isinstance(name, str)
    return units > 0


def _rough_numbers(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind not in "iuf":
        cells = pd.to_numeric(cells.astype(str).str.replace(",", "."), errors="coerce")
    return cells.to_numpy(float, na_value=np.nan)


def _sums_up(columns: list[np.ndarray], row: int, marked: np.ndarray) -> bool:
    """Whether a number in the row is the sum or the mean of those above, or of their last run."""
    earlier = np.flatnonzero(marked[:row])
    for start in {0, int(earlier[-1]) + 1 if len(earlier) else 0}:
        for values in columns:
            above = values[start:row][~marked[start:row]]
            above = above[np.isfinite(above)]
            varied = len(above) > 1 and np.ptp(above) > 0
            if varied and np.isclose(values[row], [above.sum(), above.mean()], 5e-3, 0).any():
                return True
    return False


def _lacks_a_label(frame: pd.DataFrame, row: int) -> bool:
    """Whether the row is blank in a column that the first rows all fill."""
    top = frame.iloc[: min(row, _SAMPLE)]
    return any(
        _is_blank(frame[name].iloc[row]) and not any(map(_is_blank, top[name])) for name in frame
    )


def _summary_rows(frame: pd.DataFrame, cells: pd.Series) -> dict[int, str]:
    """The rows whose caption in this column marks them as summaries, with their captions."""
    codes, found = pd.factorize(cells)
    words = {k: each for k, each in enumerate(found) if isinstance(each, str)}
    totals = [k for k, word in words.items() if _CAPTION.fullmatch(word)]
    last = [k for k in codes[-_LAST_ROWS:] if k in words and _STATISTIC.fullmatch(words[k])]
    if not totals and not last:
        return {}
    marked, counts = np.isin(codes, [*totals, *last]), np.bincount(codes + 1)[1:]
    columns = [_rough_numbers(frame[name]) for name in frame if isinstance(name, str)]
    # Footnotes may follow the totals, but data may not.
    data = np.flatnonzero(np.isfinite(columns).any(axis=0) & ~marked)
    end = data[-1] if len(data) else len(frame)
    others = np.delete(counts, [*totals, *last])
    out_of_place = _holds_numbers(cells) or 2 * (others > 1).sum() > len(others)
    summaries: dict[int, str] = {}
    for code in dict.fromkeys([*totals, *last]):
        rows = np.flatnonzero(codes == code).tolist()
        if len(rows) == 1 and rows[0] > end:
            plain = out_of_place and _PLAIN_CAPTION.fullmatch(words[code])
            among_totals = code in last and any(row > end for row in summaries)
            if plain or among_totals or _holds_numbers(cells) or _lacks_a_label(frame, rows[0]):
                summaries[rows[0]] = words[code]
                continue
        if code in totals and all(_sums_up(columns, row, marked) for row in rows):
            summaries |= dict.fromkeys(rows, words[code])
    return summaries


def without_margins(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The data rows and columns, and notes on the rows left out.

    Columns that are named by a position were read only for their captions.
    """
    texts = [name for name, kind in frame.dtypes.items() if kind.kind not in "biufmM"]
    notes = []
    if _has_unit_row(frame, texts):
        notes.append(f"{row_label(frame, 0).capitalize()} holds units, and was left out.")
        frame = frame.iloc[1:]
    captions = [frame[name] for name in texts]
    if frame.index.dtype.kind == "O" and frame.index.nlevels == 1:
        captions.append(frame.index.to_series())
    summaries: dict[int, str] = {}
    for cells in captions:
        # In a column of numbers, only the last rows are worth a search.
        if not (_holds_numbers(cells) and all(map(_is_number, cells.iloc[-_LAST_ROWS:]))):
            summaries |= _summary_rows(frame, cells)
    if summaries:
        rows = sorted(summaries)
        listed = ", ".join(
            f"{row_label(frame, k)} ({label(summaries[k]).strip()})" for k in rows[:5]
        )
        more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
        notes.append(f"Left out as summaries of the other rows: {listed}{more}.")
        frame = frame.iloc[np.delete(np.arange(len(frame)), rows)]
    own = [name for name in frame if isinstance(name, str)]
    return (frame if len(own) == frame.shape[1] else frame[own].set_axis(own, axis=1)), notes
