"""Users' files and frames in, checked columns out; and files written safely."""

from twopart.tables.labels import label, ordered_levels, row_label
from twopart.tables.reader import read_table
from twopart.tables.writing import refuse_overwrite, write_atomically, write_csv

__all__ = [
    "label",
    "ordered_levels",
    "read_table",
    "refuse_overwrite",
    "row_label",
    "write_atomically",
    "write_csv",
]
