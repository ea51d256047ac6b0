"""Saved fits: an uncompressed zip of one JSON document and NumPy arrays. No pickle."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twopart.design import Design, Specification
from twopart.design.state import DesignState
from twopart.errors import DataError
from twopart.results.diagnostics import SamplerRecord, diagnose
from twopart.results.fit import FitData
from twopart.results.migrations import FORMAT, migrated
from twopart.results.widening import Widening
from twopart.tables import ordered_levels, write_atomically
from twopart.terms import Sample
from twopart.version import __version__


def _fingerprint(fit: FitData) -> list[float]:
    """Some log densities. They change if a later version reads the formulas another way."""
    rows = fit.data.iloc[np.linspace(0, fit.n_rows - 1, min(fit.n_rows, 8)).astype(int)]
    law = fit.thinned(1).predictor(rows).law(slice(None))
    return np.nan_to_num(fit.design.observations(rows).log_likelihood(law)).ravel().tolist()


def save(fit: FitData, path: str | os.PathLike[str]) -> None:
    """A thinned fit is saved with the draws that it shows, as if they were its model's own."""
    widening, fingerprint = fit.widening, _fingerprint(fit)
    fit = fit.unwidened() if widening else fit
    arrays, columns = {"values": fit.sample.values}, []
    if widening:
        arrays |= {"widened": widening.values, "moves": widening.moves}
        arrays |= {f"loadings{k}": each for k, each in enumerate(widening.loadings.values())}
    index = fit.data.index.to_flat_index()
    for k, (name, values) in enumerate([(index.name, index.to_series()), *fit.data.items()]):
        levels = None
        if values.dtype.kind in "biuf":
            arrays[f"column{k}"] = values.to_numpy()
        else:
            arrays[f"column{k}"], levels = ordered_levels(values)
        columns.append({"name": name, "levels": levels, "ordered": values.dtype == "category"})
    arrays |= {f"effect{k}": values for k, values in enumerate(fit.sample.effects.values())}
    record = None
    if fit.record:
        checked = fit.diagnostics
        record = {
            key: getattr(fit.record, key)
            for key in ("methods", "saturated", "gradients", "missed_modes")
        }
        arrays |= {
            "divergent": fit.record.divergent,
            "mixing": np.array([checked.ess, checked.rhat]),
        }
        for k, name in enumerate(fit.sample.effects):
            arrays[f"mixing{k}"] = np.array([checked.effect_ess[name], checked.effect_rhat[name]])
    document = {
        "format": FORMAT,
        "twopart": __version__,
        "model": fit.model.to_json(),
        "design": fit.design.state.to_json(),
        "columns": columns,
        "parameters": fit.sample.names,
        "effects": list(fit.sample.effects),
        "priors": fit.priors,
        "seed": fit.seed,
        "notes": fit.notes,
        "record": record,
        "widening": widening and {"effects": list(widening.loadings)},
        "fingerprint": fingerprint,
    }
    with (
        write_atomically(path, fit.source.paths if fit.source else ()) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        archive.writestr(zipfile.ZipInfo("fit.json"), json.dumps(document, default=str))
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values, allow_pickle=False)


def _restore(
    archive: zipfile.ZipFile, document: dict[str, Any], kind: type[Specification]
) -> FitData:
    def array(name: str) -> np.ndarray:
        with archive.open(f"{name}.npy") as member:
            values = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # reaching the end is what checks the checksum
                raise ValueError(f"{name} is too long")
            return values

    columns = []
    for k, column in enumerate(document["columns"]):
        values: Any = array(f"column{k}")
        if column["levels"] is not None:
            levels = [str(each) if isinstance(each, list) else each for each in column["levels"]]
            values = pd.Categorical.from_codes(values, levels)
            values = values if column["ordered"] else np.asarray(values)
        columns.append((column["name"], values))
    data = pd.DataFrame(dict(columns[1:]), pd.Index(columns[0][1], name=columns[0][0]))
    model, names = kind.from_json(document["model"]), tuple(document["parameters"])
    effects = {name: array(f"effect{k}") for k, name in enumerate(document["effects"])}
    sample, record, diagnostics = Sample(names, array("values"), effects), None, None
    if stored := document["record"]:
        record = SamplerRecord(tuple(stored.pop("methods")), array("divergent"), **stored)
        mixing = dict(zip(names, array("mixing").T, strict=True))
        mixing |= {name: array(f"mixing{k}") for k, name in enumerate(effects)}
        diagnostics = diagnose(sample, record, mixing)
    design = Design(model, DesignState.from_json(document["design"]))
    priors, seed, notes = document["priors"], document["seed"], tuple(document["notes"])
    fit = FitData(design, data, sample, priors, seed, notes, record, diagnostics)
    if stored := document["widening"]:
        loadings = {name: array(f"loadings{k}") for k, name in enumerate(stored["effects"])}
        fit = fit.with_widening(Widening(array("widened"), array("moves"), loadings))
    if not np.allclose(_fingerprint(fit), document["fingerprint"], rtol=1e-6, atol=1e-6):
        raise ValueError("its draws do not give the log densities stored with them")
    return fit


def restore(path: str | os.PathLike[str], kind: type[Specification]) -> FitData:
    """What `save` wrote, with a model of this class."""
    file = Path(path).expanduser()
    try:
        with zipfile.ZipFile(file) as archive:
            # A compressed member could unpack to any size.
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("it is compressed")
            document = json.loads(archive.read("fit.json"))
            if document["format"] <= FORMAT:
                fit = _restore(archive, migrated(document), kind)
                fit.inputs = (file.absolute(),)
                return fit
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception as error:
        raise DataError(
            f"{file.name} is damaged, or is not a saved fit ({error}). Restore it from a copy, "
            "or fit and save again."
        ) from None
    raise DataError(
        f"{file.name} has format {document['format']}, from a newer twopart; this one reads up to "
        f"format {FORMAT}. Upgrade twopart."
    )
