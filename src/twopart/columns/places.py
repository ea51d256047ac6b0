"""From the coordinates that users give, to a plane on which the fitted places fill a rectangle."""

import math
import re
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twopart.errors import DataError, ModelError

EARTH_RADIUS = 6371.0  # km
_FURTHEST = 5000.0  # km from the middle, where the map stretches distances by a ninth
_ANGLES = np.radians(np.arange(180))
_LONGITUDE = re.compile(r"(?<![a-z])(longitude|long?|lng)(?![a-z])", re.IGNORECASE)
_LATITUDE = re.compile(r"(?<![a-z])(latitude|lat)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Plane:
    longitude: int | None  # which of the two coordinates it is, if they are degrees
    middle: list[float]  # longitude and latitude, in radians
    axes: list[list[float]]  # a column for each of the rectangle's sides
    corner: list[float]
    extent: list[float]

    @property
    def diameter(self) -> float:
        return math.hypot(*self.extent)

    def flattened(self, name: str, points: np.ndarray) -> np.ndarray:
        """Degrees become km on the azimuthal equidistant map, in the same order of columns."""
        if self.longitude is None:
            return points
        east, north = _radians(name, points, self.longitude)
        turn, centre = east - self.middle[0], self.middle[1]
        x = np.cos(north) * np.sin(turn)
        y = np.cos(centre) * np.sin(north) - np.sin(centre) * np.cos(north) * np.cos(turn)
        z = np.sin(centre) * np.sin(north) + np.cos(centre) * np.cos(north) * np.cos(turn)
        stretch = EARTH_RADIUS / np.sinc(np.arctan2(np.hypot(x, y), z) / np.pi)
        return np.column_stack([y, x] if self.longitude else [x, y]) * stretch[:, None]

    def placed(self, name: str, points: np.ndarray) -> np.ndarray:
        """Along the rectangle's sides, from its corner."""
        return self.flattened(name, points) @ np.array(self.axes) - self.corner


def _are_degrees(points: np.ndarray, longitude: int) -> np.ndarray:
    east, north = points[:, longitude], points[:, 1 - longitude]
    return (np.abs(north) <= 90) & (east >= -180) & (east <= 360)


def _radians(name: str, points: np.ndarray, longitude: int) -> tuple[np.ndarray, np.ndarray]:
    if not (possible := _are_degrees(points, longitude)).all():
        east, north = points[possible.argmin(), [longitude, 1 - longitude]]
        raise DataError(
            f"{name} takes degrees, and has a longitude of {east:g} with a latitude of {north:g}. "
            "They run from −180 to 360, and from −90 to 90. Put the longitude first; for "
            "projected coordinates, give degrees=False."
        )
    return np.radians(points[:, longitude]), np.radians(points[:, 1 - longitude])


def _longitude(texts: list[str], points: np.ndarray, degrees: bool | None) -> int | None:
    """Columns that are named for degrees, and could be, are taken so unless the user says not."""
    for k in (0, 1):
        named = _LONGITUDE.search(texts[k]) and _LATITUDE.search(texts[1 - k])
        if named and (degrees or (degrees is None and _are_degrees(points, k).all())):
            return k
    return 0 if degrees else None


def _tightest_axes(points: np.ndarray) -> np.ndarray:
    """Those of the smallest rectangle around the points, with its longer side second."""
    directions = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])
    widths = np.array([np.ptp(points @ each) for each in directions.T])
    across = np.roll(widths, 90)
    slack = 0.02 * widths.max()  # for points on a line, whose every rectangle is thin
    best = int(np.where(widths <= across, (widths + slack) * (across + slack), np.inf).argmin())
    return directions[:, [best, (best + 90) % 180]]


def learn_plane(
    name: str, texts: list[str], points: np.ndarray, degrees: bool | None, turned: bool
) -> dict[str, Any]:
    """The fields of a `Plane` for these distinct places."""
    plane = Plane(_longitude(texts, points, degrees), [], np.eye(2).tolist(), [0, 0], [])
    if plane.longitude is not None:
        east, north = _radians(name, points, plane.longitude)
        middle = np.arctan2(np.sin(east).mean(), np.cos(east).mean())
        plane = replace(plane, middle=[float(middle), float(north.max() + north.min()) / 2])
    flat = plane.flattened(name, points)
    if plane.longitude is not None and (furthest := np.hypot(*flat.T).max()) > _FURTHEST:
        raise DataError(
            f"The places of {name} lie up to {furthest:,.0f} km from their middle, and a flat map "
            f"serves up to {_FURTHEST:,.0f}. Look for a wrong sign or a 0, or fit regions apart."
        )
    axes = _tightest_axes(flat) if turned else np.eye(2)
    along = flat @ axes
    sides = {"corner": along.min(axis=0).tolist(), "extent": np.ptp(along, axis=0).tolist()}
    return asdict(plane) | sides | {"axes": axes.tolist()}


def places_in(frame: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Two columns as places on a plane, in km if they are degrees."""
    if len(set(names)) != 2:
        raise ModelError(
            f'space names the two columns of coordinates, like ["X", "Y"]: not {names}.'
        )
    points = frame[names].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if not np.isfinite(points).all():
        raise DataError(f"The coordinates {names[0]} and {names[1]} must be numbers in every row.")
    text = ", ".join(names)
    return Plane(**learn_plane(text, names, points, None, turned=False)).placed(text, points)
