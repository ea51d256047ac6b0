"""The command for a survey index."""

from pathlib import Path
from typing import Literal

import twopart as tp
from twopart.cli.options import (
    DEFAULTS,
    Common,
    Names,
    Table,
    amount_or_name,
    parse_priors,
)


def index(
    file: Table,
    /,
    *,
    grid: Path,
    outcome: str,
    time: str | None = None,
    x: str | None = None,
    y: str | None = None,
    covariates: Names = None,
    terms: str | None = None,
    exposure: str | None = None,
    area: str = "1",
    by: Names = None,
    family: str | None = None,
    process: Literal["iid", "ar1", "rw", "off"] = "iid",
    resolution: float | None = None,
    prior: list[str] | None = None,
    output: Path | None = None,
    save: Path | None = None,
    common: Common = DEFAULTS,
) -> None:
    """Turn a survey into an index: the total over a grid, at each time.

    Example: twopart index tows.csv --grid grid.csv --outcome density --time year
        --covariates depth --area 4 --report index.html

    Args:
        file: The survey, with a row for each sample.
        grid: A table with a row for each cell of the area: its coordinates and covariates.
        outcome: The measured column: a density, or with --exposure a catch.
        time: The column of years, or other times.
        x: The first coordinate, or the longitude. Columns such as X and Y need no naming.
        y: The second coordinate, or the latitude.
        covariates: Columns that the grid has too, such as depth. Each number gets a smooth.
        terms: More terms, as a formula has them, such as "(1|vessel)".
        exposure: A column of effort, such as the area swept.
        area: Each cell's area, or the grid's column of them.
        by: The grid's columns of regions, for a total in each.
        family: By default hurdle_gamma, or for counts hurdle_negbinomial.
        process: How the field of one time follows the last; off leaves only the lasting field.
        resolution: The distance between a field's nodes. By default it is chosen from the range.
        prior: Such as "range=LogNormal(3, 0.5)". May be repeated.
        output: Also write the index as CSV.
        save: Keep the fit in this file.
    """
    from twopart.tables import with_warning, write_csv

    common.check([file, grid], output, save)
    result = tp.survey_index(
        file,
        grid,
        outcome=outcome,
        time=time,
        x=x,
        y=y,
        covariates=covariates,
        terms=terms,
        exposure=exposure,
        area=amount_or_name(area),
        by=by,
        family=family,
        process=process,
        resolution=resolution,
        priors=parse_priors(prior),
        seed=common.seed,
        **common.reading,
    )
    if save:
        result.fit.save(save)
    if output:
        write_csv(with_warning(result.table, result.fit.warning), output, [file, grid])
    common.show(result.document)
