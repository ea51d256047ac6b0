"""A trial as its user holds it, and several outcomes of one trial."""

from collections.abc import Iterator, Mapping
from typing import Any

from twopart.analyses.reported import Reported
from twopart.analyses.trials.document import draw, joined_document, trial_document
from twopart.analyses.trials.verdicts import Checked
from twopart.display.document import Document
from twopart.errors import ModelError, choices
from twopart.tables import label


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


class _NoSuchOutcome(ModelError, KeyError):
    __str__ = ModelError.__str__  # a KeyError would put it in quotes


class Trials(Reported, Mapping[str, Trial]):
    """Each outcome's `Trial`, by its name. `notes` say why any other was not analysed."""

    def __init__(self, trials: dict[str, Trial], notes: tuple[str, ...]) -> None:
        self._trials, self.notes = trials, notes

    def __getitem__(self, outcome: Any) -> Trial:
        if label(outcome) not in self._trials:
            known = choices(outcome, self._trials)
            raise _NoSuchOutcome(
                " ".join([f"There is no outcome {outcome!r}.", known, *self.notes])
            )
        return self._trials[label(outcome)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._trials)

    def __len__(self) -> int:
        return len(self._trials)

    def document(self, full: bool = False) -> Document:
        return joined_document(self._trials, self.notes, full)
