"""An analysis that shows itself as one document: printed, in a notebook, or as a report."""

from typing import Any

from twopart.display.document import Document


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
