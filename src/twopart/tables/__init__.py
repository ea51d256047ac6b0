"""Users' files and frames in, checked columns out."""

from twopart.tables.reader import read_table, row_label

__all__ = ["read_table", "row_label"]
