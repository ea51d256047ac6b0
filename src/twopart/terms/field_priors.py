"""A field on the tape: its parameters, its coefficients at each time, and their nodes."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from twopart.tape.tape import Node, Value
from twopart.terms.choices import Choice
from twopart.terms.field_draws import FieldLaw
from twopart.terms.recorder import Basis, Recorder
from twopart.terms.term import BASES, LEADING, SPREADS, LevelSet, TermPrior

# So many of a lasting field's longest waves have their correlations learned by the sampler. All the
# rows inform them, and they trade off against the fixed terms.
_LONGEST_WAVES = 96


@dataclass
class FieldPrior(TermPrior):
    parts: tuple[str, ...]
    law: FieldLaw
    sd: Choice
    ranges: list[Choice]
    correlation: Choice | None

    def __post_init__(self) -> None:
        self.stage, self.whitened = SPREADS, (self.law.name,)

    def record(self, recorder: Recorder) -> list[LevelSet]:
        law, sd = self.law, recorder.scalar(self.sd, least=0.0)
        recorder.places[law.sd] = sd.at
        for name, choice in zip(law.ranges, self.ranges, strict=True):
            if name not in recorder.values:  # another field, or the other axis, may share it
                recorder.values[name] = recorder.scalar(choice, least=0.0)
                recorder.places[name] = recorder.values[name].at
        sds = law.lattice.sds(*(recorder.values[name] for name in law.ranges)) * sd
        gaps = np.diff(law.times, prepend=-np.inf)
        links, noise = (
            _entries(each) for each in law.process.recorded(recorder, self.correlation, gaps)
        )
        leading: list[Node] = []
        nodes = partial(self._record_nodes, recorder, leading, [sds * e for e in noise], links)
        if len(gaps) > 1:
            return [LevelSet(BASES, nodes)]
        count = min(_LONGEST_WAVES, sds.size // 2)
        first = LevelSet(LEADING, lambda: leading.append(recorder.tape.unknown(count)))
        return [first, LevelSet(BASES, nodes)]

    def _record_nodes(
        self, recorder: Recorder, leading: list[Node], sds: list[Node], links: list[Value]
    ) -> None:
        tape, lattice, name = recorder.tape, self.law.lattice, self.law.name
        if leading:
            pieces = *leading, tape.unknown(sds[0].size - leading[0].size)
            ranks = np.argsort(np.argsort(lattice.squared_turns(), kind="stable"))
            coordinates = [tape.gather(np.concatenate([each.places for each in pieces])[ranks])]
        else:
            coordinates = [tape.unknown(each.size) for each in sds]
        slices = recorder.whiten.basis(Basis(name, coordinates, sds, links, lattice.information))
        recorder.values[name] = tape.lattices(lattice.down.waves, lattice.across.waves.T, slices)
        recorder.latents.append(name)


def _entries(vector: Node | np.ndarray) -> list[Value]:
    if isinstance(vector, Node):
        return [vector.tape.gather([place]) for place in vector.places]
    return vector.tolist()
