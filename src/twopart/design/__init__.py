"""From formulas and a table to matrices."""
