"""A trial as its user holds it, and several outcomes of one trial."""

from collections.abc import Mapping
from typing import Any

from twopart.analyses.reported import ByOutcome, Reported
from twopart.analyses.trials.document import draw, joined_document, trial_document
from twopart.analyses.trials.verdicts import Checked
from twopart.display.document import Document


class Trial(Checked, Reported):
    """Estimates have a key column for each factor, and are in the outcome's own units."""

    def plot(
        self,
        kind: str = "means",
        ax: Any = None,
        *,
        title: str | None = None,
        unit: str | None = None,
        labels: Mapping[Any, str] | None = None,
    ) -> Any:
        """`kind` is "means", "interaction", "time" or "sites". `labels` are as in the analysis."""
        return draw(self, kind, ax, self.wording.changed(title, unit, labels))

    def document(self, full: bool = False) -> Document:
        return trial_document(self, full)


class Trials(ByOutcome[Trial]):
    def document(self, full: bool = False) -> Document:
        return joined_document(self, self.notes, full)
