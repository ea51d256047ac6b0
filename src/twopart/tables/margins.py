"""Rows that are not data: a row of units under the header, and rows of totals or means.

A word alone seldom tells, since a treatment may be called Total, N or Average. So a row also needs
evidence: numbers that add up, a word where numbers belong, or a missing label.
"""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from twopart.errors import listed
from twopart.tables.bounds import TRACE_PATTERN
from twopart.tables.labels import row_label

_TOTAL = (
    r"(sub-? ?)?totals?|sums?|means?|averages?|avg|overall|all|gesamt\w*|summe|mittelwert|"
    r"moyenne|somme|totale|totaal|suma|media|média|promedio"
)
_MENTIONS_TOTAL = re.compile(rf"(?i)\s*(.{{0,40}}\s)?({_TOTAL})\b.{{0,20}}")
_ONLY_TOTAL = re.compile(rf"(?i)\s*((grand|overall|trial)\s)?({_TOTAL})(\s*\(.*\))?[\s:.]*")
# As the last row, and beside labels that repeat, these need no more evidence.
_UNMISTAKABLE = re.compile(
    r"(?i)\s*((grand|overall|trial)\s)?(totals?|means?|sum|standard (error|deviation)|variance|"
    r"st\.? ?dev|lsd|cv|s\.?e\.?[dm]\.?|p[- ]value)(\s*\(.*\)|\s*[\d.]*\s*%?)[\s:]*"
)
_STATISTIC = re.compile(r"(?i)\s*(s\.?[de]\.?|std|median|min(imum)?|max(imum)?|n|count)[\s:]*")
_UNIT = re.compile(
    r"(?i)\s*([(\[].*[)\]]|.*([%²³°€$£]|\w/\w| per |[a-z]-?[123]\b).*|[mkµμc]?[gml]|ha|t|lbs?|oz|"
    r"pp[mb]|h|min|s|no\.?|usd|eur|percent|((kilo)?gram|hour|day|year|count|number|dollar|score|"
    r"unit|plant)s?)\s*"
)
_NUMBER = re.compile(r"\s*([<>≤≥~]=?\s*)?[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?\s*%?\s*")
_NO_VALUE = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "none", "<na>"}
_LAST_ROWS = 15
_FIRST_ROWS = 50
_ROUNDING = 5e-3


def _is_number(cell: object) -> bool:
    return bool(_NUMBER.fullmatch(str(cell)))


def _is_blank(cell: object) -> bool:
    return str(cell).strip().casefold() in _NO_VALUE


def _holds_numbers(cells: pd.Series) -> bool:
    given = [cell for cell in cells.iloc[:_FIRST_ROWS] if not _is_blank(cell)]
    return 2 * sum(map(_is_number, given)) > len(given)


def _is_filled(cells: pd.Series) -> bool:
    return not any(map(_is_blank, cells.iloc[: min(_FIRST_ROWS, len(cells) // 2)]))


def _has_unit_row(frame: pd.DataFrame) -> bool:
    """The first row has words above numbers, no number, and none of the labels below it."""
    words, blank_label = [], False
    for name, cell in zip(frame, frame.iloc[0], strict=True):
        below = frame[name].iloc[1:]
        if _is_blank(cell):
            blank_label |= not _is_blank(below.iloc[0])
        elif _is_number(cell) or (below == cell).any():
            return False
        elif _holds_numbers(below) and isinstance(name, str):
            words.append(str(cell))
    traces = all(re.match(TRACE_PATTERN, word.strip()) for word in words)  # or else tonnes
    return bool(words) and (blank_label or (all(map(_UNIT.fullmatch, words)) and not traces))


def _rough_numbers(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind not in "iuf":
        codes, found = pd.factorize(cells, use_na_sentinel=False)
        cells = pd.to_numeric(found.astype(str).str.replace(",", "."), errors="coerce")[codes]
    return cells.to_numpy(float, na_value=np.nan)


class _Captions:
    """One column of a frame, searched for the captions of rows that summarise the others."""

    def __init__(self, frame: pd.DataFrame, cells: pd.Series, trusted: bool) -> None:
        """An unused column may hold remarks, so its words are not `trusted` by themselves."""
        self._frame, self._cells, self._trusted = frame, cells, trusted
        self._codes, found = pd.factorize(cells)
        self._words = [each if isinstance(each, str) else "" for each in (*found, "")]
        mentions = np.array([bool(_MENTIONS_TOTAL.fullmatch(word)) for word in self._words])
        self._marked = mentions[self._codes]

    def word(self, row: int) -> str:
        return self._words[self._codes[row]]

    @cached_property
    def _counts(self) -> np.ndarray:
        """How often each row's caption occurs."""
        return np.bincount(self._codes + 1)[self._codes + 1]

    @cached_property
    def _numbers(self) -> list[np.ndarray]:
        return [_rough_numbers(self._frame[name]) for name in self._frame if isinstance(name, str)]

    def _candidates(self, row: int) -> Iterator[np.ndarray]:
        """The sets of rows that this one might summarise."""
        places, earlier = np.arange(len(self._frame)), np.flatnonzero(self._marked[:row])
        yield places >= 0
        yield (places < row) & (places > earlier.max(initial=-1))
        for _, cells in self._frame.items():
            yield (cells == cells.iloc[row]).to_numpy(bool, na_value=False)
        named = [k for k, word in enumerate(self._words) if word and word in self.word(row).split()]
        yield np.isin(self._codes, named)

    def _adds_up(self, row: int) -> bool:
        for rows in self._candidates(row):
            for values in self._numbers:
                own = values[rows & ~self._marked & np.isfinite(values)]
                varied = len(own) > 1 and np.ptp(own) > 0
                if varied and np.isclose(values[row], [own.sum(), own.mean()], _ROUNDING, 0).any():
                    return True
        return False

    def _lacks_a_label(self, row: int) -> bool:
        """Whether it is blank in a wanted column that the first rows all fill."""
        wanted = (cells for name, cells in self._frame.items() if isinstance(name, str))
        return any(_is_blank(cells.iloc[row]) and _is_filled(cells) for cells in wanted)

    def _opens_a_footer(self, row: int) -> bool:
        word = self.word(row)
        known = self._marked[row] or _UNMISTAKABLE.fullmatch(word) or _STATISTIC.fullmatch(word)
        if not known or self._counts[row] > 1:
            return False
        if _holds_numbers(self._cells) or (self._marked[row] and self._lacks_a_label(row)):
            return True
        labels_repeat = 2 * (self._counts[:row] > 1).sum() > row
        if self._trusted and labels_repeat and _UNMISTAKABLE.fullmatch(word):
            return True
        return bool(_ONLY_TOTAL.fullmatch(word)) and self._adds_up(row)

    def _footer(self) -> range:
        """From a closing total to the end, with whatever statistics and footnotes follow it."""
        count = len(self._frame)
        for row in range(max(count - _LAST_ROWS, 1), count):
            after = range(row + 1, count)
            if self._opens_a_footer(row) and all(self._is_footnote(each) for each in after):
                return range(row, count)
        return range(0)

    def _is_footnote(self, row: int) -> bool:
        word = self.word(row)
        new = self._counts[row] == 1 and not _is_number(word) and not _is_blank(word)
        return new or self._marked[row] or not np.isfinite([v[row] for v in self._numbers]).any()

    def _subtotals(self, marked: list[int]) -> list[int]:
        """All the rows that mention a total, if every one adds up, which chance would not do."""
        lone = len(marked) == 1 and not (
            self._trusted and _ONLY_TOTAL.fullmatch(self.word(marked[0]))
        )
        # With very many, a few at each end speak for the rest.
        tested = (
            marked
            if len(marked) <= 2 * _FIRST_ROWS
            else marked[:_FIRST_ROWS] + marked[-_FIRST_ROWS:]
        )
        varied = [row for row in tested if any(values[row] for values in self._numbers)]
        return marked if varied and not lone and all(map(self._adds_up, varied)) else []

    def summaries(self) -> list[int]:
        footer = self._footer()
        marked = [row for row in np.flatnonzero(self._marked).tolist() if row not in footer]
        return [*self._subtotals(marked), *footer]


def without_margins(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The data rows, and notes on those left out.

    Columns that are named by a position were read only for their captions. A pandas categorical is
    taken as it is.
    """
    kinds, notes = frame.dtypes.items(), []
    texts = [name for name, kind in kinds if kind.kind in "OU" and kind != "category"]
    if texts and len(frame) > 1 and _has_unit_row(frame):
        notes.append(f"{row_label(frame, 0).capitalize()} holds units, and was left out.")
        frame = frame.iloc[1:]
    # Remarks are mostly blank, and the labels of plots are not.
    columns = [(frame[n], isinstance(n, str) or _is_filled(frame[n])) for n in texts]
    if frame.index.dtype.kind == "O" and frame.index.nlevels == 1:
        columns.append((frame.index.to_series(), True))
    summaries: dict[int, str] = {}
    for cells, trusted in columns:
        # A column of numbers is only worth a search if it ends in something else.
        if not (_holds_numbers(cells) and all(map(_is_number, cells.iloc[-_LAST_ROWS:]))):
            captions = _Captions(frame, cells, trusted)
            summaries |= {row: captions.word(row).strip() for row in captions.summaries()}
    if summaries:
        named = [f"{row_label(frame, row)} ({summaries[row]})" for row in sorted(summaries)]
        notes.append(f"Left out as summaries of the other rows: {listed(named, 6)}.")
        frame = frame.iloc[np.delete(np.arange(len(frame)), list(summaries))]
    return frame, notes
