"""A survey's index by Laplace's approximation in TMB, on a triangular mesh."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import io, sparse
from scipy.cluster.vq import kmeans2
from scipy.spatial import Delaunay

_RING = 40  # nodes around the survey
_DEPTH = ["depth_scaled", "depth_scaled2"]


class LaplaceIndex(NamedTuple):
    fit_seconds: float
    total_seconds: float
    log_totals: np.ndarray
    errors: np.ndarray


def _mesh(places: np.ndarray, nodes: int) -> Delaunay:
    inner = kmeans2(places, nodes - _RING, iter=50, minit="++", seed=1)[0]
    angles = np.linspace(0, 2 * np.pi, _RING, endpoint=False)
    centre = (places.min(axis=0) + places.max(axis=0)) / 2
    radius = 1.2 * np.hypot(*(places - centre).T).max()
    return Delaunay(np.vstack([inner, centre + radius * np.c_[np.cos(angles), np.sin(angles)]]))


def _interpolation(mesh: Delaunay, places: np.ndarray) -> sparse.coo_array:
    triangles = mesh.find_simplex(places)
    maps = mesh.transform[triangles]
    two = np.einsum("nij,nj->ni", maps[:, :2], places - maps[:, 2])
    shares = np.c_[two, 1 - two.sum(axis=1)].ravel()
    cells = np.arange(len(places)).repeat(3), mesh.simplices[triangles].ravel()
    return sparse.coo_array((shares, cells), (len(places), mesh.npoints))


def _finite_elements(mesh: Delaunay) -> dict[str, sparse.sparray]:
    """The lumped mass C, the stiffness G, and G·C⁻¹·G."""
    corners = mesh.points[mesh.simplices]
    edges = np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)
    areas = np.abs(np.linalg.det(edges[:, :2])) / 2
    products = edges @ edges.transpose(0, 2, 1) / (4 * areas[:, None, None])
    cells = mesh.simplices.repeat(3, axis=1).ravel(), np.tile(mesh.simplices, 3).ravel()
    stiffness = sparse.csr_array((products.ravel(), cells))
    mass = np.bincount(mesh.simplices.ravel(), areas.repeat(3) / 3)
    squared = stiffness @ sparse.diags_array(1 / mass) @ stiffness
    return {"M0": sparse.diags_array(mass), "M1": stiffness, "M2": squared}


def laplace_index(survey: pd.DataFrame, grid: pd.DataFrame, nodes: int) -> LaplaceIndex:
    """Its times leave out compilation and the mesh."""
    places, years = survey[["X", "Y"]].to_numpy(), pd.factorize(survey["year"], sort=True)[0]
    mesh = _mesh(places, nodes)
    matrices = _finite_elements(mesh) | {
        "A": _interpolation(mesh, places),
        "grid_A": _interpolation(mesh, grid[["X", "Y"]].to_numpy()),
    }
    columns = np.c_[np.eye(years.max() + 1)[years], survey[_DEPTH]]
    tables = {"y": survey["density"], "X": columns, "year": years, "grid_X": grid[_DEPTH]}
    script = Path(__file__).with_name("delta_fields.R")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(script.with_suffix(".cpp"), folder)
        for name, matrix in matrices.items():
            io.mmwrite(f"{folder}/{name}.mtx", matrix, symmetry="general")
        for name, table in tables.items():
            np.savetxt(f"{folder}/{name}.txt", table)
        out = subprocess.check_output(["Rscript", script, folder], text=True)
    numbers = np.array(out.splitlines()[-1].split(), dtype=float)
    return LaplaceIndex(*numbers[:2], *numbers[2:].reshape(2, -1))
