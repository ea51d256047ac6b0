"""Users' files and frames in, checked columns out; and files written safely."""

from twopart.tables.blanks import complete_rows, refuse_gaps
from twopart.tables.labels import combined_levels, label, ordered_levels, row_label
from twopart.tables.reader import Source, read_table
from twopart.tables.writing import refuse_overwrite, with_warning, write_atomically, write_csv

__all__ = [
    "Source",
    "combined_levels",
    "complete_rows",
    "label",
    "ordered_levels",
    "read_table",
    "refuse_gaps",
    "refuse_overwrite",
    "row_label",
    "with_warning",
    "write_atomically",
    "write_csv",
]
