"""Stated limits. Past one, a job is refused before its memory is taken."""

from twopart.errors import LimitError

ROWS = 50_000_000  # of a table that is read into memory
TABLE_CELLS = 500_000_000
FORMULA_CHARACTERS = 20_000
FORMULA_DEPTH = 50  # of brackets
FORMULA_TERMS = 2_000
COLUMNS_PER_PART = 2_000
FACTOR_LEVELS = 2_000
LETTER_ROWS = 300  # that are compared with each other for letter groups
BASIS_COLUMNS = 200  # of a spline or a polynomial
FIELD_VALUES = 100_000  # nodes × times of one field
FIELD_TIMES = 250
PANELS = 36  # of one figure
GROUP_LEVELS = 200_000
CORRELATED_EFFECTS = 12
COUNT = 2**53  # beyond it, not every whole number can be held
CHAINS = 64
DRAWS = 1_000_000  # over all chains
STORED_VALUES = 2_000_000_000  # draws × (parameters + group effects)
MATRIX_VALUES = 100_000_000  # rows × the columns that terms expand to, if those are held in full
ESTIMATE_VALUES = 200_000_000  # rows × draws of a table of averages, ranks or contrasts
PREDICTIVE_VALUES = 25_000_000  # rows × draws of an export's predictive outcomes; more are thinned
ESTIMATE_WORK = 500_000_000_000  # distinct rows × values × draws of a marginal average
EXPANDED_ROWS = 5_000_000  # where each row is repeated by its frequency


def refuse_matrix(name: str, rows: int, columns: float) -> None:
    """Before columns that a term expands to are written out in full."""
    if columns > 1 and rows * columns > MATRIX_VALUES:
        raise LimitError(
            f"With {name}, {rows:,} rows of {columns:,.0f} columns would be held in full, and the "
            f"limit is {MATRIX_VALUES:,} cells. A plain category or a group term, (1 | g), "
            "needs only one column."
        )


def refuse_new_values(name: str, count: int) -> None:
    """Before a term's effects are drawn for times, places or groups that were not fitted."""
    if count > ESTIMATE_VALUES:
        raise LimitError(
            f"These rows need {count:,} draws of new effects of {name}, and the limit is "
            f"{ESTIMATE_VALUES:,}. Ask for fewer new times or places, or use fit.thinned(200)."
        )
