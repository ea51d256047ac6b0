"""How the rows were sampled: in clusters, within strata, and with what weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from twopart.columns.matrices import summing
from twopart.errors import DataError, ModelError, listed
from twopart.tables import combined_levels, label


@dataclass(frozen=True)
class SamplingUnits:
    """Independent units, whose totals vary about their stratum's mean."""

    of_row: np.ndarray
    stratum: np.ndarray  # of each unit
    name: str  # in the plural

    @classmethod
    def unstratified(cls, of_row: np.ndarray, name: str) -> "SamplingUnits":
        return cls(of_row, np.zeros(of_row.max() + 1, int), name)

    def __len__(self) -> int:
        return len(self.stratum)

    @property
    def freedom(self) -> int:
        return len(self) - int(self.stratum.max()) - 1

    @cached_property
    def summing(self) -> sparse.csc_array:
        """(unit, row)"""
        return summing(self.of_row)

    @cached_property
    def strata_summing(self) -> sparse.csc_array:
        """(stratum, unit)"""
        return summing(self.stratum)

    @property
    def inflation(self) -> np.ndarray:
        """For each unit: what makes up for its stratum's mean having been estimated."""
        sizes = np.bincount(self.stratum)
        return np.sqrt(sizes / np.maximum(sizes - 1, 1))[self.stratum]

    def about_strata(self, totals: np.ndarray) -> np.ndarray:
        """Of (unit, column): terms whose squares add up to the variance of the column's sum."""
        means = self.strata_summing @ totals / np.bincount(self.stratum)[:, None]
        return (totals - (means if len(means) == 1 else means[self.stratum])) * self.inflation[
            :, None
        ]


@dataclass(frozen=True)
class Survey:
    cluster: str | None = None
    weights: str | None = None
    strata: str | None = None

    def __post_init__(self) -> None:
        if not all(
            isinstance(each, str | None) for each in (self.cluster, self.weights, self.strata)
        ):
            raise ModelError("cluster, survey_weights and strata each name one column.")

    def __bool__(self) -> bool:
        return bool(self.labels or self.weights)

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.strata, self.cluster])))

    def describe(self) -> list[str]:
        said = {"survey weights": self.weights, "clusters": self.cluster, "strata": self.strata}
        return [f"{what} {name}" for what, name in said.items() if name]

    def units(self, frame: pd.DataFrame) -> SamplingUnits:
        """Surveys often number their clusters anew in each stratum."""
        strata, names = combined_levels(frame, [self.strata] if self.strata else [])
        of_row = combined_levels(frame, self.labels)[0] if self.cluster else np.arange(len(frame))
        stratum = np.empty(of_row.max() + 1, int)
        stratum[of_row] = strata
        if (lonely := np.flatnonzero(np.bincount(stratum) == 1)).size:
            unit = f"value of {self.cluster}" if self.cluster else "row"
            if not self.strata:
                raise DataError(f"There is only one {unit}, so nothing shows how they vary.")
            raise DataError(
                f"Stratum {listed([label(names[k][0]) for k in lonely], 5)} of {self.strata} has "
                f"only one sampling unit (one {unit}), so nothing shows how its units vary. Join "
                "it with a similar stratum, or leave strata= out, which as a rule widens the "
                "intervals a little."
            )
        return SamplingUnits(
            of_row, stratum, f"values of {self.cluster}" if self.cluster else "rows"
        )
