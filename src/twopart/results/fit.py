"""A fitted model."""

from typing import Any

import numpy as np

from twopart.results.diagnostics import diagnose


class Fit:
    def __init__(
        self,
        model: Any,
        design: Any,
        data: Any,
        sample: Any,
        record: Any,
        priors: Any,
        seed: int,
        notes: Any = (),
        diagnostics: Any = None,
        source: Any = None,
    ) -> None:
        self.model, self.design, self.data, self.sample = model, design, data, sample
        self.record, self.priors, self.seed, self.notes = record, priors, seed, notes
        self.diagnostics = diagnostics or diagnose(sample, record)

    def draws(self, name: str) -> np.ndarray:
        return self.sample.values[self.sample.names.index(name)]
