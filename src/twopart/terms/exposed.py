"""How an exposure moves a compound law's dispersion."""

import numpy as np

from twopart.columns.matrices import Dense
from twopart.terms.choices import PriorBook
from twopart.terms.fixed import OFFSET
from twopart.terms.sample import Sample
from twopart.terms.term import Block, Parameter, Term, TermDraws, TermPrior


class ExposedDispersion(Term):
    """Tweedie's φ times exposure^(1 − p): more exposure brings more amounts, not larger ones."""

    parts = ("dispersion",)

    def __init__(self, log_exposure: np.ndarray, power: str) -> None:
        self._logs, self._power = log_exposure[:, None], power

    def blocks(self) -> list[Block]:
        return [
            Block("dispersion", Dense((OFFSET,), self._logs), OFFSET),
            Block("dispersion", Dense((self._power,), -self._logs), self._power),
        ]

    def parameters(self) -> list[Parameter]:
        return []

    def priors(self, book: PriorBook) -> list[TermPrior]:
        return []

    def draws(self, sample: Sample, seed: int) -> TermDraws:
        return TermDraws({})
