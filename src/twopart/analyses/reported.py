"""An analysis that shows itself as one document: printed, in a notebook, or as a report."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from twopart.display.document import Document
from twopart.errors import ModelError, choices
from twopart.tables import label

Result = TypeVar("Result")


class Reported:
    def document(self, full: bool = False) -> Document:
        """With `full`, it also has what only a report shows: checks, priors and methods."""
        raise NotImplementedError

    def report(self, path: Any) -> None:
        """Write one self-contained HTML file."""
        self.document(full=True).write(path)

    def __repr__(self) -> str:
        return self.document().text()

    def _repr_html_(self) -> str:
        return self.document().fragment()


class _NoSuchOutcome(ModelError, KeyError):
    __str__ = ModelError.__str__  # a KeyError would put it in quotes


class ByOutcome(Reported, Mapping[str, Result]):
    """Each outcome's result, by its name. `notes` say why any other was not analysed."""

    def __init__(self, results: dict[str, Result], notes: tuple[str, ...]) -> None:
        self._results, self.notes = results, notes

    def __getitem__(self, outcome: Any) -> Result:
        if label(outcome) not in self._results:
            known = choices(outcome, self._results)
            raise _NoSuchOutcome(
                " ".join([f"There is no outcome {outcome!r}.", known, *self.notes])
            )
        return self._results[label(outcome)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)
