"""The priors of a set of correlated group effects, and the root of their covariance on the tape."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from twopart.columns.matrices import INTERCEPT
from twopart.errors import ModelError
from twopart.priors import LKJ, Beta, Default, HalfNormal, Prior, Regression, ScalarPrior
from twopart.tape.tape import Node, Value
from twopart.terms.choices import Choice, PriorBook
from twopart.terms.groupings import EffectSet
from twopart.terms.recorder import Recorder
from twopart.terms.term import SPREADS, LevelSet, TermPrior
from twopart.terms.times import Process

GROUP_SD = 2.0  # of the default prior on an sd, in the part's units
_START_SD = 0.5
Root = list[list[Value]]


@dataclass
class CovariancePrior(TermPrior):
    own: EffectSet
    spreads: list[Choice]
    correlation: Prior
    centring: np.ndarray  # from the effects that the priors describe to those reported

    def __post_init__(self) -> None:
        self.stage, self.whitened = SPREADS, tuple(self.own.names)
        self.parts = tuple(effect.part for effect in self.own.effects)

    def record(self, recorder: Recorder) -> list[LevelSet]:
        spreads = [recorder.scalar(choice, least=0.0) for choice in self.spreads]
        pairs = zip(spreads, self.spreads, strict=True)
        sds = [value.sqrt() if choice.on_variance else value for value, choice in pairs]
        columns = list(zip(*self._root(recorder, sds), strict=True))
        root = [[recorder.tape.dot(row, c) for c in columns] for row in self.centring.tolist()]
        recorder.report_steps.append(partial(self._report, recorder, root))
        size = len(self.own.grouping.levels)
        return [LevelSet(size, partial(recorder.normal_latents, self.own.names, size, root))]

    def _root(self, recorder: Recorder, sds: list[Node]) -> Root:
        """A Cholesky factor. Each partial correlation takes its share of the sd that is left."""
        if isinstance(self.correlation, Regression):
            slope = recorder.scalar(Choice(self.correlation.slope, True))
            return [[sds[0], 0], [slope * sds[0], sds[1]]]
        root: Root = [[0] * len(sds) for _ in sds]
        for i, left in enumerate(sds):
            for j in range(i):
                correlation = self._partial_correlation(recorder, len(sds) - 2 - j)
                root[i][j] = left * correlation
                left = left * correlation.fma(correlation * -1, 1).sqrt()
            root[i][i] = left
        return root

    def _partial_correlation(self, recorder: Recorder, remaining: int) -> Node:
        """Under LKJ, the partial correlations are independent and beta on (−1, 1)."""
        if isinstance(self.correlation, LKJ):
            shape = self.correlation.eta + remaining / 2
            return recorder.scalar(Choice(Beta(shape, shape), True, 0.5)).fma(2, -1)
        assert isinstance(self.correlation, ScalarPrior)
        return recorder.scalar(Choice(self.correlation, True), -1.0, 1.0)

    def _report(self, recorder: Recorder, root: Root) -> None:
        tape = recorder.tape
        sds = [tape.dot(row, row).sqrt() for row in root]
        recorder.spreads |= dict(zip(self.own.names, sds, strict=True))
        recorder.places |= {name: sd.at for name, sd in zip(self.own.sd_names, sds, strict=True)}
        for (i, j), name in self.own.cor_names.items():
            inverse_root = (sds[i] * sds[j]).rsqrt()
            recorder.places[name] = (tape.dot(root[i], root[j]) * inverse_root * inverse_root).at


def choose_sd(book: PriorBook, name: str, part: str, process: Process, times: np.ndarray) -> Choice:
    """For effects in time. A walk's is that of one step, so its default is less for many steps."""
    unit, note = book.scales[part].unit, ""
    if process.kind == "rw":
        unit, note = unit / np.sqrt(1 + np.ptp(times) / 6), process.step_note
    return book.choose([name, "sd"], HalfNormal(GROUP_SD * unit), _START_SD * unit, note=note)


def _slope_centres(own: EffectSet, book: PriorBook) -> tuple[np.ndarray, list[float]]:
    """Default priors describe an intercept at the mean of its slopes' columns, and not at 0."""
    centring, centres = np.eye(len(own.effects)), [0.0] * len(own.effects)
    intercepts = {e.part: k for k, e in enumerate(own.effects) if e.column == INTERCEPT}
    for k, effect in enumerate(own.effects):
        if effect.values is not None and effect.part in intercepts:
            centres[k] = book.mean(effect.values)
            centring[intercepts[effect.part], k] = -centres[k]
    return centring, centres


def choose_covariance(own: EffectSet, book: PriorBook) -> CovariancePrior:
    count, pairs = len(own.effects), list(own.cor_names.values())
    key, given = book.find([*pairs, "cor"] if pairs else [])
    if isinstance(given, Default):
        raise ModelError(
            f"The default prior on {key!r} cannot be cut. Give one such as Uniform(0, 1)."
        )
    correlation = given or LKJ(2)
    if count > 2 and not isinstance(correlation, LKJ):
        raise ModelError(f"{key!r} covers {count} effects, so its prior must be LKJ.")
    keys = [[sd, f"var({name})", "sd"] for sd, name in zip(own.sd_names, own.names, strict=True)]
    found = [book.find(each)[0] for each in keys]

    if isinstance(correlation, Regression):
        if exact := [each for each in found if each not in (None, "sd")]:
            raise ModelError(f"The Regression prior already sets {exact[0]!r}. Remove one.")
        book.texts |= dict.fromkeys([*own.sd_names, *pairs], str(correlation))
        variances = correlation.first_variance, correlation.residual_variance
        spreads = [Choice(prior, True, _START_SD**2, on_variance=True) for prior in variances]
        return CovariancePrior(own, spreads, correlation, np.eye(count))

    all_default = not given and not any(found)
    centring, centres = _slope_centres(own, book) if all_default else (np.eye(count), [0.0] * count)
    note = ", with slopes' columns centred" if any(centres) else ""
    spreads = []
    for effect, own_keys, centre in zip(own.effects, keys, centres, strict=True):
        unit = book.scales[effect.part].unit / book.size(effect.values, centre)
        default, start = HalfNormal(GROUP_SD * unit), _START_SD * unit
        spreads.append(book.choose(own_keys, default, start, note=note, variance_key=own_keys[1]))
    book.texts |= dict.fromkeys(pairs, str(given or f"{correlation}, default{note}"))
    return CovariancePrior(own, spreads, correlation, centring)
