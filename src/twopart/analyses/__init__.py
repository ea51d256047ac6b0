"""Trials, experiments, checks, comparisons and studies: what is built from fits."""
