"""Whether a fit suits its data: predictive checks and leave-one-out."""
