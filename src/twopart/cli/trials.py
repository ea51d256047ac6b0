"""The commands for field trials."""

from pathlib import Path
from typing import Any, Literal

import twopart as tp
from twopart.cli.options import (
    DEFAULTS,
    Common,
    Names,
    SomeNames,
    Table,
    number_or_name,
    one_or_more,
    parse_labels,
)


def demo(*, common: Common = DEFAULTS) -> None:
    """Analyse the bundled simulated weed trial.

    Example: twopart demo --report demo.html
    """
    path = tp.datasets.path("trial")
    common.check([path])
    columns: dict[str, Any] = {"outcome": "biomass", "treatment": "treatment", "block": "block"}
    seed = 1 if common.seed is None else common.seed
    final: dict[str, Any] = {"model": 2, "family": "hurdle_lognormal"}  # the paper's final analysis
    result = tp.analyse_trial(path, **columns, **final, replicate="replicate", control=1, seed=seed)

    def document(full: bool) -> object:
        made = result.document(full)
        made.title = f"A simulated weed trial. {made.title}"
        made.results["simulated"] = True
        return made

    common.show(document)


def trial(
    file: Table,
    /,
    *,
    outcome: SomeNames,
    treatment: SomeNames,
    block: Names = None,
    control: str | None = None,
    whole_plot: Names = None,
    plot: Names = None,
    site: Names = None,
    time: str | None = None,
    row: str | None = None,
    column: str | None = None,
    covariates: Names = None,
    maximum: float | None = None,
    trials: str | None = None,
    trace: float | None = None,
    replicate: str | None = None,
    replicate_effects: bool = False,
    model: str | None = None,
    family: Names = None,
    priors: Literal["default", "paper"] = "default",
    quantity: Literal["mean", "median"] = "mean",
    best: Literal["lowest", "highest"] = "lowest",
    own_blocks: bool = False,
    title: str | None = None,
    unit: str | None = None,
    labels: Names = None,
    save: Path | None = None,
    common: Common = DEFAULTS,
) -> None:
    """Compare the treatments of a field trial.

    Example: twopart trial plots.xlsx --outcome weeds --treatment crop --site farm --block block
        --control Tilled --report trial.html

    Args:
        file: The table, with a row for each plot or subsample.
        outcome: One or more measured columns, or expressions such as "I(weight/area)".
        treatment: The column of treatments, or one for each factor of a factorial.
        block: One column, or several whose combination is the block.
        control: The treatment that reductions are measured against; in a factorial, like "A, low".
        whole_plot: The factors that were applied to whole plots.
        plot: Tells apart plots with one treatment in one block; otherwise they are subsamples.
        site: One column or several, such as a farm and a year. Blocks are taken within it.
        time: The dates on which the same plots were measured. Near ones may be more alike.
        row: Each plot's row in the field, as a number. With --column, it adds a spatial trend.
        column: Each plot's column in the field, as a number.
        covariates: Columns that the treatments cannot have changed.
        maximum: The outcome's upper bound: 100 for a percentage.
        trials: The column of totals that counts are out of, or one total for all rows.
        trace: Cells such as T, and positive values up to this, are only known to be that small.
        replicate: Blocks are taken within this column.
        replicate_effects: Give replicates effects of their own.
        model: 0, 1, 2 or 3 for one of the paper's models, or all to compare them.
        family: Such as tweedie or hurdle_gamma. By default it is chosen from the outcome.
        priors: The paper's priors depend on the outcome's unit.
        quantity: What treatments are ranked by.
        best: Which end of the ranking is good.
        own_blocks: Average each treatment over its own blocks, and not over all.
        title: For the report and its figures.
        unit: The outcome's unit, such as "g/m²".
        labels: Words for columns or levels, such as "dw=Dry weight" "T1=Untreated".
        save: Keep the reported fit in this file.
    """
    common.check([file], save)
    result = tp.analyse_trial(
        file,
        outcome=one_or_more(outcome, save),
        treatment=treatment,
        block=block,
        control=control,
        whole_plot=whole_plot,
        plot=plot,
        site=site,
        time=time,
        row=row,
        column=column,
        covariates=covariates,
        maximum=maximum,
        trials=number_or_name(trials),
        trace=trace,
        replicate=replicate,
        replicate_effects=replicate_effects,
        model=number_or_name(model),
        family=family,
        priors=None if priors == "default" else priors,
        quantity=quantity,
        best=best,
        own_blocks=own_blocks,
        title=title,
        unit=unit,
        labels=parse_labels(labels),
        seed=common.seed,
        **common.reading,
    )
    if save:
        result.fit.save(save)
    common.show(result.document)
