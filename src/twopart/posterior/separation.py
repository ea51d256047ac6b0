"""Splitting a model into posteriors that share no parameter, and so can be sampled apart.

The gate and the body of a plain hurdle are two such posteriors. Each is smaller than the whole,
and can have the sampler that suits it.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from twopart.families import Family, Observations, Piece
from twopart.posterior.posterior import Posterior
from twopart.posterior.rows import PieceRows, piece_rows
from twopart.terms import Layout, TermPrior


def separate_posteriors(
    family: Family, layout: Layout, priors: list[TermPrior], observed: Observations
) -> list[Posterior]:
    likelihood = _likelihood_rows(family, layout, priors, observed)
    by_likelihood = [{part for part in rows.piece.parts if part} for rows in likelihood]
    by_coupling = [{part, c.source} for part, own in layout.parts.items() for c in own.couplings]
    by_parameter: dict[str, set[str]] = {}  # fields may share a range
    for term in (term for term in layout.terms if term.latents()):
        for parameter in term.parameters():
            by_parameter.setdefault(parameter.name, set()).update(term.parts)
    ties = [*by_likelihood, *by_coupling, *by_parameter.values()]
    posteriors = [
        Posterior(
            [prior for prior in priors if prior.parts[0] in parts],
            [rows for rows in likelihood if rows.piece.parts[0] in parts],
        )
        for parts in _connected(family.parts, ties)
    ]
    return [posterior for posterior in posteriors if posterior.dimension]


def _connected(parts: Iterable[str], ties: list[set[str]]) -> list[set[str]]:
    """The largest sets of parts that the ties join, directly or through others."""
    joined = [{part} for part in parts]
    for tie in ties:
        merged = set().union(*(each for each in joined if each & tie))
        joined = [each for each in joined if not each & tie] + [merged]
    return joined


def _likelihood_rows(
    family: Family, layout: Layout, priors: list[TermPrior], observed: Observations
) -> list[PieceRows]:
    whitened = {owner for prior in priors for owner in prior.whitened}
    identity = family.links["level"].name == "identity"

    def rows_of(piece: Piece, rows: np.ndarray, weights: np.ndarray) -> PieceRows:
        level_as_is = identity and piece.parts[0] == "level"
        return piece_rows(piece, rows, weights, layout.predictors, whitened, level_as_is)

    pieces = family.pieces(observed)
    # Whitening needs a row's whole curvature in the dispersion, and the parts' nearly cancel.
    if not any(block.owner in whitened for block in layout.predictors.get("dispersion", ())):
        pieces = [own for piece in pieces for own in piece.apart or [piece]]
    # A row has no weight when leave-one-out refits without it.
    counted = [(piece, np.flatnonzero(piece.mask & (observed.weights > 0))) for piece in pieces]
    likelihood = [rows_of(piece, rows, observed.weights) for piece, rows in counted if len(rows)]
    of_level = [(piece, rows) for piece, rows in counted if piece.parts[0] == "level" and len(rows)]
    if not identity or not of_level:
        return likelihood
    # The rows that a gate took must still have a positive level. The compiled code checks that for
    # every row of a piece, so they join one: as copies of its first outcome, with no weight.
    others = np.setdiff1d(np.arange(len(observed)), np.concatenate([rows for _, rows in of_level]))
    if len(others):
        piece, (first, *_) = of_level[0]
        copied = tuple(np.broadcast_to(each, piece.mask.shape)[first] for each in piece.statistics)
        guard = rows_of(replace(piece, statistics=copied), others, np.ones(len(observed)))
        likelihood.append(replace(guard, weights=np.zeros_like(guard.weights)))
    return likelihood
