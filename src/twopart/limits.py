"""Stated limits. Past one, a job is refused before its memory is taken."""

FORMULA_CHARACTERS = 20_000
FORMULA_TERMS = 2_000
COLUMNS_PER_PART = 2_000
FACTOR_LEVELS = 2_000
BASIS_COLUMNS = 200  # of a spline or a polynomial
GROUP_LEVELS = 200_000
CORRELATED_EFFECTS = 12
COUNT = 2**53  # beyond it, not every whole number can be held
CHAINS = 64
DRAWS = 1_000_000  # over all chains
STORED_VALUES = 2_000_000_000  # draws × (parameters + group effects)
MATRIX_VALUES = 1_000_000_000  # rows × columns of one term
