"""From products of expressions and a table to columns of numbers."""
