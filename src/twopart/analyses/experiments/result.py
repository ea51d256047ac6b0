"""An experiment as its user holds it."""

from typing import Any

from twopart.analyses.experiments.document import draw, experiment_document
from twopart.analyses.experiments.findings import Findings
from twopart.analyses.reported import Reported
from twopart.display.document import Document


class Experiment(Findings, Reported):
    """Effects have a row for each arm but the control. `model_…` ones rest on the model."""

    def plot(self, kind: str = "effects", ax: Any = None) -> Any:
        """`kind` is "effects", "posterior", "prior", "traces" or "check"."""
        return draw(self, kind, ax)

    def document(self, full: bool = False) -> Document:
        return experiment_document(self, full)
