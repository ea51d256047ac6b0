"""Matérn fields in space, or in space and time: field(X, Y) and field(X, Y, time=year)."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from twopart import limits
from twopart.columns.maker import ColumnMaker
from twopart.columns.matrices import Indexed
from twopart.columns.places import Plane, learn_plane
from twopart.errors import DataError, FormulaError, LimitError
from twopart.formulas.calls import Arguments, Call, as_numbers
from twopart.formulas.expressions import Expression
from twopart.priors import LogNormal
from twopart.tables import row_label
from twopart.terms.choices import Choice, PriorBook
from twopart.terms.covariances import choose_sd
from twopart.terms.field_draws import FieldDraws, FieldLaw
from twopart.terms.field_priors import FieldPrior
from twopart.terms.lattices import Lattice, corners
from twopart.terms.resolution import LEAST_CELLS, Resolution, learn_resolution
from twopart.terms.sample import Sample
from twopart.terms.term import Block, Latent, NamedTerm, Parameter, TermDraws, TermPrior
from twopart.terms.times import PROCESSES, Process

RANGE_MEDIAN, RANGE_LOG_SD = 0.2, 1.0  # of the default prior, over the data's diameter
_LEAST_PLACES = 5
_STRAY = 8  # times as far from the middle as all but a twentieth of the places
_FAR = 0.35  # diameters beyond the rectangle of the data


class Written(NamedTuple):
    coordinates: list[Expression]
    time: Expression | None
    process: str
    id: str | None
    degrees: bool | None
    anisotropic: bool
    resolution: float | None

    @classmethod
    def of(cls, call: Expression) -> Self:
        options = "time process id degrees anisotropic resolution"
        own = Arguments(call, (2,), options, "field(X, Y) or field(X, Y, time=year)")
        time, process = own.variable("time"), own.word("process", PROCESSES)
        if process and not time:
            raise FormulaError(f"{call.text} has a process, and needs time= too.")
        shape = own.flag("degrees"), bool(own.flag("anisotropic")), own.positive("resolution")
        return cls(own.variables, time, process or "iid", own.word("id"), *shape)


@lru_cache(maxsize=16)
def _node_names(times: tuple[str, ...], rows: int, columns: int) -> tuple[str, ...]:
    cells = [f"{i}:{j}" for i in range(rows) for j in range(columns)]
    return tuple(f"{time}:{cell}".removeprefix(":") for time in times for cell in cells)


@dataclass
class Field(NamedTerm, name="field"):
    """Its latent values are those of the nodes: all of one time's, and then the next's."""

    parts: tuple[str, ...]
    written: Written
    state: dict[str, Any]
    law: FieldLaw
    times: np.ndarray  # of each row
    columns: list[Indexed]  # for each of the four nodes around a row
    new_nodes: np.ndarray  # at times or places that were not fitted: (time, down, across)

    @classmethod
    def read(cls, call: Expression) -> Call:
        own = Written.of(call)
        times = [own.time] if own.time else []
        roles = [(name, role or "either") for t in times for name, role in t.roles().items()]
        variables, numbers = (*own.coordinates, *times), as_numbers(own.coordinates)
        return Call(call, variables, (*numbers, *roles), has_slopes=False)

    @classmethod
    def build(cls, part: str, call: Expression, maker: ColumnMaker, state: dict[str, Any]) -> Self:
        own, name = Written.of(call), f"{part}|{call.text}"
        points = np.column_stack([maker.numbers(each) for each in own.coordinates])
        process, times = Process("iid", name), np.zeros(len(points))
        if own.time:
            process, times = Process.read(own.process, name, own.time, maker, state)
        if "plane" not in state:
            state |= _learn(call.text, own, points, times)
        plane, resolution = Plane(**state["plane"]), Resolution(**state["resolution"])
        lattice = Lattice(plane.extent, resolution.spacing, resolution.on_nodes)
        axes = [f",{each.text}" if own.anisotropic else "" for each in own.coordinates]
        ranges = tuple(f"range({own.id or name}{axis})" for axis in axes)
        law = FieldLaw(lattice, process, np.array(state["steps"]), ranges)
        _refuse_size(call.text, law)

        placed = plane.placed(call.text, points)
        _refuse_far(call.text, plane, own, placed, maker)
        nodes, shares = corners(lattice.in_cells(placed), lattice.shape)
        index, new_nodes = law.numbered(times, nodes)
        first = np.unique(state.get("times", [0]), return_index=True)[1]
        labels = tuple(state.get("labels", [""])[k] for k in first)
        names = _node_names(labels, *lattice.shape)
        columns = [Indexed(names, *corner) for corner in zip(index, shares, strict=True)]
        return cls((part,), own, state, law, times, columns, new_nodes)

    @property
    def name(self) -> str:
        return self.law.name

    @property
    def plane(self) -> Plane:
        return Plane(**self.state["plane"])

    @property
    def resolution(self) -> Resolution:
        return Resolution(**self.state["resolution"])

    def places(self, maker: ColumnMaker) -> np.ndarray:
        """Of a table's rows, on its plane."""
        points = np.column_stack([maker.numbers(each) for each in self.written.coordinates])
        return self.plane.placed(self.name, points)

    def blocks(self) -> list[Block]:
        return [Block(self.parts[0], columns, self.name) for columns in self.columns]

    def parameters(self) -> list[Parameter]:
        ranges = [
            Parameter(name, "range", (0, math.inf)) for name in dict.fromkeys(self.law.ranges)
        ]
        sd = Parameter(self.law.sd, "sd", (0, math.inf), reaches_bounds=True)
        return [sd, *ranges, *self.law.process.parameters()]

    def latents(self) -> list[Latent]:
        return [Latent(self.name, self.name, self.columns[0].names)]

    def _range_choice(self, book: PriorBook, name: str, extent: float) -> Choice:
        median = RANGE_MEDIAN * (
            extent * 2**0.5 if self.written.anisotropic else self.plane.diameter
        )
        note = "" if self.plane.longitude is None else ", in km"
        default = LogNormal(math.log(median), RANGE_LOG_SD)
        return book.shared(name, lambda: book.choose([name, "range"], default, median, note=note))

    def priors(self, book: PriorBook) -> list[TermPrior]:
        law, pairs = self.law, zip(self.law.ranges, self.plane.extent, strict=True)
        sd = choose_sd(book, law.sd, self.parts[0], law.process, law.times)
        ranges = [self._range_choice(book, name, extent) for name, extent in pairs]
        return [FieldPrior(self.parts, law, sd, ranges, law.process.choice(book), len(self.times))]

    def draws(self, sample: Sample, seed: int) -> TermDraws:
        return FieldDraws(self.law, self.new_nodes, sample, seed)

    def simulate_latents(self, sample: Sample, rng: np.random.Generator) -> dict[str, np.ndarray]:
        fields = self.law.extended(sample, {}, self.law.times, rng)
        return {self.name: np.concatenate([fields[time] for time in self.law.times]).ravel()}

    def _ranges(self, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.array([np.median(draws[name]) for name in self.law.ranges])

    def refine(self, early: Mapping[str, np.ndarray]) -> bool:
        if self.law.sd not in early:
            return False
        if finer := self.resolution.finer(self._ranges(early)):
            self.state["resolution"] = asdict(finer)
        return finer is not None

    def notes(self, sample: Sample) -> list[str]:
        ranges, resolution = self._ranges(sample.flat), self.resolution
        if not (coarse := resolution.too_coarse(ranges)).any():
            return []
        axis, unit = int(coarse.argmax()), "" if self.plane.longitude is None else " km"
        return [
            f"The range of {self.name}, about {ranges[axis]:.3g}{unit}, is under what its nodes "
            f"can resolve: {LEAST_CELLS} times the {resolution.spacing[axis]:.3g}{unit} between "
            "them. Finer patches count as noise, so that range and its sd are rough. A smaller "
            "resolution= would tell more, and take longer."
        ]


def _learn(text: str, own: Written, points: np.ndarray, times: np.ndarray) -> dict[str, Any]:
    places, steps = np.unique(points, axis=0), np.unique(times)
    if len(places) < _LEAST_PLACES:
        where = "at one place" if len(places) == 1 else f"at only {len(places)} places"
        raise DataError(
            f"All rows of {text} are {where}, and a field needs {_LEAST_PLACES}. Check the "
            "coordinates, or use the place as a category."
        )
    if own.anisotropic and not np.ptp(places, axis=0).all():
        raise DataError(f"One coordinate of {text} never changes. Leave out anisotropic=True.")
    if own.process != "iid" and len(steps) < 2:
        raise DataError(f"{text} has only one time. Leave out time= and process=.")
    if len(steps) > limits.FIELD_TIMES:
        raise LimitError(
            f"{text} has {len(steps):,} different times, and the limit is {limits.FIELD_TIMES}. "
            "Group them, as into years."
        )
    texts = [each.text for each in own.coordinates]
    plane = learn_plane(text, texts, places, own.degrees, turned=not own.anisotropic)
    visits = len(np.unique(np.column_stack([points, times]), axis=0))
    placed = Plane(**plane).placed(text, places)
    _refuse_stray(text, texts, places, placed / (plane["extent"] if own.anisotropic else 1))
    resolution = learn_resolution(placed, visits, len(steps), own.anisotropic, own.resolution)
    return {"plane": plane, "resolution": resolution, "steps": steps.tolist()}


def _refuse_stray(text: str, names: list[str], places: np.ndarray, placed: np.ndarray) -> None:
    """One mistyped place would spread the nodes over empty space."""
    distances = np.hypot(*(placed - np.median(placed, axis=0)).T)
    if len(places) > 20 and distances.max() > _STRAY * np.quantile(distances, 0.95):
        stray = zip(names, places[distances.argmax()], strict=True)
        said = ", ".join(f"{name} = {at:g}" for name, at in stray)
        raise DataError(
            f"The place {said} lies far from all the others of {text}. Mend its coordinates, or "
            "leave it out."
        )


def _refuse_size(text: str, law: FieldLaw) -> None:
    size, times = law.lattice.size, len(law.times)
    if size * times > limits.FIELD_VALUES:
        each = f" at each of {times} times" if times > 1 else ""
        raise LimitError(
            f"{text} would have {size:,} nodes{each}, and the limit is {limits.FIELD_VALUES:,} "
            "values. Give a larger resolution=, the distance between nodes, or leave it out."
        )


def _refuse_far(
    text: str, plane: Plane, own: Written, placed: np.ndarray, maker: ColumnMaker
) -> None:
    beyond = np.maximum(np.maximum(-placed, placed - plane.extent), 0)
    sizes = np.array(plane.extent) * 2**0.5 if own.anisotropic else plane.diameter
    if (far := np.hypot(*(beyond / sizes).T) > _FAR).any():
        at = int(far.argmax())
        place = ", ".join(f"{each.text} = {maker.numbers(each)[at]:g}" for each in own.coordinates)
        raise DataError(
            f"{far.sum():,} of {len(far):,} rows lie far outside the places that {text} was fitted "
            f"to, such as {row_label(maker.frame, at)} ({place}). The data say nothing of the "
            "field there. Check that both tables have the same units and projection."
        )
