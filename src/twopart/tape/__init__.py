"""A log density as data: arithmetic recorded on a tape, and the compiled code that runs it."""
