"""Where each treatment was grown, and which can be compared side by side."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from twopart.analyses.trials.columns import distinct
from twopart.analyses.trials.design import TrialDesign
from twopart.errors import DataError, listed
from twopart.tables import label

_MOST_LINKS_TRIED = 5


@dataclass(frozen=True)
class Reach:
    """An *area* is a site; or without sites, the blocks that one set of treatments was grown in."""

    area: np.ndarray  # of each row
    measured: np.ndarray  # (area, date, treatment)
    notes: tuple[str, ...]

    @cached_property
    def grown(self) -> np.ndarray:
        """(area, treatment)"""
        return np.logical_or.reduce(self.measured, axis=1)

    @cached_property
    def fair_dates(self) -> np.ndarray:
        """(area, date): those on which all its treatments were measured, if it has any such."""
        complete = (self.measured == self.grown[:, None]).all(axis=2)
        return np.where(complete.any(axis=1, keepdims=True), complete, self.measured.any(axis=2))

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


def _refuse_confounded(design: TrialDesign) -> None:
    """A fixed term that differs only between treatments would take over their effects."""
    own, treatment = design.columns, design.treatment
    for name in distinct(own.covariates, [own.time]):
        codes = design.codes([name])
        if name != own.time and design.frame[name].dtype.kind in "iuf":
            confounded = design.count([*own.factors, name]) == len(design.names)
        else:
            confounded = bool(_sets(treatment, codes)[0].any())
        if confounded and codes.any():
            raise DataError(
                f"{name} is confounded with the treatments: some of them share none of its values "
                "with the rest, so a difference could be due to either. Leave it out, or analyse "
                "each set of treatments by itself."
            )


def _reach_notes(design: TrialDesign, reach: Reach, noun: str) -> list[str]:
    notes, time = [], design.columns.time
    if not reach.everywhere:
        where = "sites" if noun == "site" else "blocks of the trials"
        notes.append(
            f"Each mean is over the {where} where that treatment was grown, and so is the "
            "control's that it is compared with. Ranks and letters allow for those differing."
        )
    if (left_out := ~reach.fair_dates[reach.area, design.date]).any():
        dates = listed([label(each) for each in design.frame[time][left_out].unique()], 6)
        notes.append(
            f"Where a treatment was not measured ({time} {dates}), that date is left out of the "
            "overall means of all treatments, and of their observed means."
        )
    elif (reach.fair_dates[..., None] & reach.grown[:, None] & ~reach.measured).any():
        notes.append(
            f"On no {time} were all treatments measured, so the overall means rest on each "
            "treatment's effect being alike on the dates that it lacks."
        )
    return notes


def find_reach(design: TrialDesign, control: int | None) -> Reach:
    _refuse_confounded(design)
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
    measured = np.zeros((area.max() + 1, design.date.max() + 1, len(design.names)), dtype=bool)
    measured[area, design.date, design.treatment] = True
    reach = Reach(area, measured, ())
    return replace(reach, notes=(*notes, *_reach_notes(design, reach, noun)))
