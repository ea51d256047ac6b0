"""What has to be said beside an estimate."""

from twopart.design.censoring import hidden_spikes_note
from twopart.errors import listed, warn
from twopart.results.fit import FitData
from twopart.results.quantities import Quantity

_OF_THE_WHOLE_LAW = ("mean", "proportion", "quantile", "exceeds")
UNADJUSTED = "the intervals are not adjusted"  # a fit's note that says so goes with every estimate


def warn_of_unknown(fit: FitData) -> str:
    dropped = {name: 0 for own in fit.design.state.aliases.values() for name in own.dropped}
    note = (
        "Some results are undefined (NaN): they need a combination of predictors that the "
        f"fitted data never had, and cannot estimate ({listed(list(dropped), 4)}). Ask within "
        "the combinations that occur, with by= or data=."
    )
    warn(note)
    return note


def caveats(fit: FitData, quantity: Quantity, unknown: bool) -> list[str]:
    """`unknown` says that some rows are NaN."""
    notes = [warn_of_unknown(fit)] if unknown else []
    notes += [each for each in fit.notes if UNADJUSTED in each]
    if fit.record and quantity.kind not in _OF_THE_WHOLE_LAW:
        notes += filter(None, [hidden_spikes_note(fit.family, fit.observed)])
    return notes
