"""An experiment as its user holds it, and several outcomes of one experiment."""

from typing import Any

import pandas as pd

from twopart.analyses.experiments.document import (
    draw,
    experiment_document,
    joined_document,
    summary_table,
)
from twopart.analyses.experiments.modelled import Modelled
from twopart.analyses.reported import ByOutcome, Reported
from twopart.display.document import Document


class Experiment(Reported, Modelled):
    """Effects have a row for each arm but the control. `model_…` ones rest on the model."""

    def plot(self, kind: str = "effects", ax: Any = None) -> Any:
        """`kind` is "effects", "posterior", "segments", "prior", "traces" or "check"."""
        return draw(self, kind, ax)

    def document(self, full: bool = False) -> Document:
        return experiment_document(self, full)


class Experiments(ByOutcome[Experiment]):
    @property
    def table(self) -> pd.DataFrame:
        """Every outcome's effects and lifts. `clear` allows for looking at them all."""
        return summary_table(self)

    def document(self, full: bool = False) -> Document:
        return joined_document(self, self.notes, full)
