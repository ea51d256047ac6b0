"""Cells that give a limit and not a value, such as <0.05, >1000 or T for a trace.

A column that has some keeps them as text in one plain spelling, among its numbers. It can then be
shown, saved and read again like any other.
"""

import numpy as np
import pandas as pd

from twopart.tables.labels import label

TRACE = "trace"
SIGNS = {"<": "<", "<=": "<=", "≤": "<=", ">": ">", ">=": ">=", "≥": ">="}
SIGN_PATTERN = r"^(<=?|>=?|≤|≥)\s*"
TRACE_PATTERN = r"^(?i:t|tr\.?|trace|\+)$"


def with_signs(numbers: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """`signs` has one of `SIGNS`' values, `TRACE` or "" for each cell."""
    cells, marked = numbers.astype(float).astype(object), np.flatnonzero(signs != "")
    cells[marked] = [
        sign if sign == TRACE else f"{sign}{label(number)}"
        for sign, number in zip(signs[marked], cells[marked], strict=True)
    ]
    return cells


def split_signs(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and the signs that `with_signs` joined. A trace has no number."""
    codes, distinct = pd.factorize(cells)
    numbers, signs = np.full(len(distinct), np.nan), np.full(len(distinct), "", dtype="U5")
    for k, cell in enumerate(distinct):
        if cell == TRACE:
            signs[k] = TRACE
        elif isinstance(cell, str):
            number = cell.lstrip("<>=")
            numbers[k], signs[k] = float(number), cell.removesuffix(number)
        else:
            numbers[k] = cell
    return numbers[codes], signs[codes]
