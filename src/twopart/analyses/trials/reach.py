"""Where each treatment was grown, and which can be compared side by side."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from twopart.analyses.trials.design import TrialDesign
from twopart.errors import DataError, listed

_MOST_LINKS_TRIED = 5


@dataclass(frozen=True)
class Reach:
    """An *area* is a site; or without sites, the blocks that one set of treatments was grown in."""

    area: np.ndarray  # of each row
    grown: np.ndarray  # (area, treatment)
    notes: tuple[str, ...]

    @property
    def everywhere(self) -> bool:
        return bool(self.grown.all())


def _sets(
    treatment: np.ndarray, place: np.ndarray, without: int = -1
) -> tuple[np.ndarray, np.ndarray]:
    """The set of each treatment and of each place: those that shared places join, step by step."""
    count, kept = int(treatment.max()) + 1, treatment != without
    size = count + int(place.max()) + 1
    edges = sparse.coo_array(
        (np.ones(kept.sum()), (treatment[kept], count + place[kept])), (size, size)
    )
    sets = connected_components(edges, directed=False)[1]
    return sets[:count], sets[count:]


def _members(design: TrialDesign, sets: np.ndarray, without: int = -1) -> list[str]:
    """Each set's treatments, in words."""
    groups: dict[int, list[str]] = {}
    for k, name in enumerate(design.names):
        if k != without:
            groups.setdefault(int(sets[k]), []).append(name)
    several = len(design.columns.factors) > 1
    return [listed([f"({n})" if several else n for n in names], 6) for names in groups.values()]


def _apart(members: list[str], place: str) -> str:
    further = f", nor with those of {len(members) - 2} more such sets" if len(members) > 2 else ""
    return f"The treatments {members[0]} never share a {place} with {members[1]}{further}"


def _check_connected(design: TrialDesign, place: np.ndarray, noun: str) -> list[str]:
    of_treatment, of_place = _sets(design.treatment, place)
    if not of_treatment.any():
        return []
    apart = _apart(_members(design, of_treatment), noun)
    if noun == "site" or (np.bincount(of_place) == 1).all():
        raise DataError(
            f"{apart}, and no other treatment links them. So the treatments are confounded with "
            f"the {noun}s: a difference could be due to either. Analyse each set by itself."
        )
    return [f"{apart}, so they are compared against the variation among blocks."]


def _link(design: TrialDesign, place: np.ndarray, control: int | None) -> int | None:
    """A treatment that is all that holds the others together: the control, or a common one."""
    commonest = np.argsort(-np.bincount(design.treatment), kind="stable")[:_MOST_LINKS_TRIED]
    for link in [*([] if control is None else [control]), *commonest.tolist()]:
        if len(set(np.delete(_sets(design.treatment, place, link)[0], link))) > 1:
            return link
    return None


def find_reach(design: TrialDesign, control: int | None) -> Reach:
    columns, block = design.columns, design.codes(design.block_columns)
    area = design.codes(columns.site)
    place, noun = (area, "site") if area.any() else (block, "block")
    notes = _check_connected(design, place, noun)
    if not notes and (link := _link(design, place, control)) is not None:
        of_treatment, of_place = _sets(design.treatment, place, link)
        notes.append(
            f"{_apart(_members(design, of_treatment, link), noun)}. They are linked only through "
            f"{design.names[link]}, so a comparison between them assumes that the conditions of "
            f"each suited {design.names[link]} alike."
        )
        # Sets of single blocks are an augmented design, whose purpose is to allow for the blocks.
        if noun == "block" and np.bincount(of_place)[np.delete(of_treatment, link)].min() > 1:
            area = np.unique(of_place, return_inverse=True)[1][block]
    grown = np.zeros((area.max() + 1, len(design.names)), dtype=bool)
    grown[area, design.treatment] = True
    if not grown.all():
        where = "sites" if noun == "site" else "blocks of the trials"
        notes.append(
            f"Each mean is over the {where} where that treatment was grown, and so is the "
            "control's that it is compared with. Ranks and letters allow for those differing."
        )
    return Reach(area, grown, tuple(notes))
