"""Samplers. They see a log density and its gradient, and know nothing of regression."""
