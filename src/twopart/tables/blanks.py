"""Missing values: blank outcomes that may stand for zeros, and incomplete rows."""

import pandas as pd

from twopart.errors import DataError, warn
from twopart.tables.labels import row_label

_NOTHING = ["", "-", "–", "—"]
_MANY_BLANKS = 0.1  # of the rows, and at least three
_FEW_ZEROS = 0.05  # of the blanks


def ask_about_blanks(name: str, blanks: float, zeros: float, rows: float) -> None:
    """For an outcome with hardly a zero: people often leave a cell empty if there was none."""
    if blanks >= 3 and blanks > _MANY_BLANKS * rows and zeros <= _FEW_ZEROS * blanks:
        seldom = f"0 in only {zeros:,.0f}" if zeros else "never 0"
        raise DataError(
            f"The outcome {name!r} is blank in {blanks:,.0f} of {rows:,.0f} rows, and is {seldom}. "
            'If a blank means that there was none, give blanks="zero" (--blanks zero). If those '
            'rows were not measured, give blanks="drop" (--blanks drop).'
        )


def refuse_unexplained_blanks(name: str, values: pd.Series) -> None:
    if values.hasnans:
        ask_about_blanks(name, values.isna().sum(), (values == 0).sum(), len(values))


def zeros_note(name: str, count: float) -> str:
    return f"{count:,.0f} blank values of {name} were read as 0."


def with_zeros(name: str, values: pd.Series, cells: pd.Series) -> tuple[pd.Series, list[str]]:
    """Where some cells are empty and others say NA, the writer has told the two apart."""
    missing = values.isna().to_numpy()
    empty = missing & (cells.isna() | cells.astype(str).str.strip().isin(_NOTHING)).to_numpy()
    zeros = empty if empty.any() else missing
    return values.mask(zeros, 0.0), [zeros_note(name, zeros.sum())] if zeros.any() else []


def complete_rows(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Drop the rows with a missing value, and say so."""
    if not len(frame):
        raise DataError("The table has no rows. It needs a header and at least one row of data.")
    gaps = frame.isna().to_numpy()
    if not gaps.any():
        return frame, []
    dropped = gaps.any(axis=1)
    counts = ", ".join(f"{n} ({c:,})" for n, c in zip(frame, gaps.sum(axis=0), strict=True) if c)
    if dropped.all():
        raise DataError(f"No row is complete: values are missing in {counts}. Fill some in.")
    note = (
        f"{dropped.sum():,} of {len(frame):,} rows dropped for missing values in {counts}; "
        f"the first is {row_label(frame, int(dropped.argmax()))}."
    )
    warn(note)
    return frame[~dropped], [note]


def refuse_gaps(frame: pd.DataFrame) -> None:
    for name, gaps in frame.isna().items():
        if gaps.any():
            raise DataError(
                f"Column {name!r} is missing in {row_label(frame, int(gaps.argmax()))}. Fill it "
                "in, or ask about the complete rows alone."
            )
