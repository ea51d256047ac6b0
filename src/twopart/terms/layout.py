"""A model's terms on the rows of one table, and the predictors that they add up to."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twopart.columns.matrices import PartMatrix
from twopart.terms.fields import Field
from twopart.terms.names import coefficient_name
from twopart.terms.term import Block, Latent, Parameter, Term


@dataclass(frozen=True)
class Layout:
    n_rows: int
    parts: dict[str, PartMatrix]  # those with a formula, each after those that it refers to
    terms: tuple[Term, ...]  # in the order of a report
    trials: np.ndarray | None = None

    @cached_property
    def parameters(self) -> list[Parameter]:
        """One that terms share stands once."""
        return list(dict.fromkeys(each for term in self.terms for each in term.parameters()))

    @cached_property
    def latents(self) -> list[Latent]:
        return [latent for term in self.terms for latent in term.latents()]

    @property
    def fields(self) -> list[Field]:
        return [term for term in self.terms if isinstance(term, Field)]

    def doubts(self) -> list[str]:
        return list(dict.fromkeys(each for term in self.terms for each in term.doubts()))

    @property
    def coupled(self) -> bool:
        return any(matrix.couplings for matrix in self.parts.values())

    @cached_property
    def predictors(self) -> dict[str, list[Block]]:
        """Each part's linear predictor as a sum of blocks. The density and predictions read this.

        A coupling is multiplied out: it adds each block of its source, with its own coefficient.
        """
        sums: dict[str, list[Block]] = {part: [] for part in self.parts}
        for block in (block for term in self.terms for block in term.blocks()):
            sums.setdefault(block.part, []).append(block)
        for part, matrix in self.parts.items():
            for coupling in matrix.couplings:
                step = (coefficient_name(part, coupling.name),) if coupling.name else ()
                for block in sums[coupling.source]:
                    columns = block.columns
                    if coupling.values is not None:
                        columns = columns.scaled(coupling.values)
                    sums[part].append(
                        replace(block, part=part, columns=columns, path=block.path + step)
                    )
        return sums

    def unknown(self, parts: tuple[str, ...]) -> np.ndarray | None:
        """The rows for which the fitted data cannot estimate one of these parts, if any."""
        needed = set(parts)
        for part, matrix in reversed(self.parts.items()):
            if part in needed:
                needed |= {coupling.source for coupling in matrix.couplings}
        masks = [m.unknown for p, m in self.parts.items() if p in needed and m.unknown is not None]
        return np.any(masks, axis=0) if any(mask.any() for mask in masks) else None
