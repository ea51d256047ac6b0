"""Finding the rows that are alike in some columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from twopart.columns.matrices import Dense, Indexed

SAMPLE_ROWS = 4096


def distinct_rows(terms: Sequence[Dense | Indexed], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's pattern, and the first row with each. Where few repeat, none is looked for."""
    columns: list[np.ndarray] = []
    for term in terms:
        if isinstance(term, Dense):
            columns += list(term.values.T)
        else:
            columns += [term.index] if term.values is None else [term.index, term.values]
    sample = (
        np.random.default_rng(0).choice(count, SAMPLE_ROWS, False)
        if count > SAMPLE_ROWS
        else slice(None)
    )
    fractions = (column[sample] for column in columns if column.dtype.kind == "f")
    if any(len(pd.unique(column)) == len(column) for column in fractions):
        return np.arange(count), np.arange(count)
    cells, known = np.zeros(count, dtype=np.int64), 1
    for column in columns:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        if known * len(values) > 2**62:
            cells, found = pd.factorize(cells)
            known = len(found)
        cells, known = cells * len(values) + codes, known * len(values)
    cells, found = pd.factorize(cells)
    first = np.empty(len(found), dtype=np.int64)
    first[cells[::-1]] = np.arange(count)[::-1]
    return cells, first
