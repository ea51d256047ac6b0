"""A field on the tape: its parameters, its coefficients at each time, and their nodes."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from twopart.compiled.lanes import WIDTH
from twopart.tape.tape import Node, Value
from twopart.terms.choices import Choice
from twopart.terms.field_draws import FieldLaw
from twopart.terms.recorder import Basis, Recorder, Waves
from twopart.terms.term import FIELDS, SPREADS, WAVES, LevelSet, TermPrior


def _whitened_together(rows: int, times: int) -> int:
    """How many of the longest waves. More rows pin more down, and pay for a larger factor."""
    lasting = np.clip(0.75 * rows**0.5, 32, 192)
    return int(lasting if times == 1 else min(lasting / 2, 32))


@dataclass
class FieldPrior(TermPrior):
    parts: tuple[str, ...]
    law: FieldLaw
    sd: Choice
    ranges: list[Choice]
    correlation: Choice | None
    rows: int

    def __post_init__(self) -> None:
        self.stage, self.whitened = SPREADS, (self.law.name,)

    def record(self, recorder: Recorder) -> list[LevelSet]:
        law, sd = self.law, recorder.scalar(self.sd, least=0.0)
        recorder.places[law.sd] = sd.at
        for name, choice in zip(law.ranges, self.ranges, strict=True):
            if name not in recorder.values:  # another field, or the other axis, may share it
                recorder.values[name] = recorder.scalar(choice, least=0.0)
                recorder.places[name] = recorder.values[name].at
        down, across = (recorder.values[name] for name in law.ranges)
        sds = law.lattice.sds(down, across, sd)
        gaps = np.diff(law.times, prepend=-np.inf)
        links, noise = (
            _entries(each) for each in law.process.recorded(recorder, self.correlation, gaps)
        )
        wanted = _whitened_together(self.rows, len(gaps)) if law.process.kind == "iid" else 0
        self._longest = law.lattice.longest(min(wanted, sds.size // 2) // WIDTH * WIDTH)
        self._long_waves: Node | None = None
        return [
            LevelSet(
                WAVES if len(gaps) == 1 else FIELDS, partial(self._record_waves, recorder, sds)
            ),
            LevelSet(FIELDS, partial(self._record_nodes, recorder, sds, links, noise)),
        ]

    def _record_waves(self, recorder: Recorder, sds: Node) -> None:
        law, longest = self.law, self._longest
        if len(longest):
            own, at_nodes = recorder.tape.gather(sds.places[longest]), law.lattice.at_nodes(longest)
            self._long_waves = recorder.whiten.waves(Waves(law.name, own, len(law.times), at_nodes))

    def _record_nodes(
        self, recorder: Recorder, sds: Node, links: list[Value], noise: list[Value]
    ) -> None:
        tape, lattice, name = recorder.tape, self.law.lattice, self.law.name
        # The long waves' places among the others get an sd of 0, and are then overwritten.
        others = sds * (1.0 - np.isin(np.arange(sds.size), self._longest))
        coordinates, own = [tape.unknown(sds.size) for _ in noise], [others * e for e in noise]
        basis = Basis(name, coordinates, own, links, lattice.information)
        waves, slices = (lattice.down.waves, lattice.across.waves.T), recorder.whiten.basis(basis)
        recorder.values[name] = tape.lattices(*waves, slices, self._long_waves, self._longest)
        recorder.latents.append(name)


def _entries(vector: Node | np.ndarray) -> list[Value]:
    if isinstance(vector, Node):
        return [vector.tape.gather([place]) for place in vector.places]
    return vector.tolist()
