"""From a design, a family and priors to a compiled log density."""
