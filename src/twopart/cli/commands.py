"""The commands. Each imports the library only when it runs, so that help comes up at once."""

from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import twopart as tp
from twopart.cli.options import (
    Common,
    Names,
    Numbers,
    SomeNames,
    Table,
    amount_or_name,
    number_or_name,
    pairs,
    parse_allocation,
    parse_at,
    parse_labels,
    parse_priors,
    parse_robust,
)
from twopart.errors import ModelError, checked_seed

app = App(
    name="twopart",
    version=tp.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    help="""Bayesian two-part models for outcomes with many exact zeros.

FILE is CSV, TSV, Excel, ODS, Parquet, Stata, SPSS or SAS; - is standard input. Examples:
  twopart demo
  twopart trial plots.xlsx --outcome weeds --treatment crop --block block
  twopart experiment ab.csv --outcome revenue --treatment arm
  twopart power pilot.csv --outcome revenue --lift 0.05 --solve size
  twopart index tows.csv --grid grid.csv --outcome density --time year
  twopart fit data.csv "y ~ x + (1|site)" --family hurdle_gamma""",
)
_DEFAULTS = Common()


def _one_or_more(outcomes: list[str], save: Path | None) -> str | list[str]:
    if save and len(outcomes) > 1:
        raise ModelError("--save keeps one fit. Give one outcome.")
    return outcomes if len(outcomes) > 1 else outcomes[0]


@app.command
def demo(*, common: Common = _DEFAULTS) -> None:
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


@app.command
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
    common: Common = _DEFAULTS,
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
        outcome=_one_or_more(outcome, save),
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


@app.command
def experiment(
    file: Table,
    /,
    *,
    outcome: SomeNames,
    treatment: str,
    covariates: Names = None,
    control: str | None = None,
    strata: Names = None,
    unit: str | None = None,
    per: str | None = None,
    cluster: str | None = None,
    by: Names = None,
    weights: str | None = None,
    cap: float | None = None,
    interval: float = 0.95,
    threshold: float | None = None,
    quantiles: Numbers = None,
    allocation: Names = None,
    lift_prior: tuple[float, float] | None = None,
    family: str | None = None,
    prior: list[str] | None = None,
    dispersion: str | None = None,
    best: Literal["lowest", "highest"] = "highest",
    save: Path | None = None,
    common: Common = _DEFAULTS,
) -> None:
    """Estimate the effect of each arm of a randomised experiment.

    Example: twopart experiment ab.csv --outcome revenue --treatment arm --control A
        --covariates country tenure --report ab.html

    Args:
        file: The table, with a row for each unit or each event.
        outcome: One or more measured columns.
        treatment: The column of arms.
        covariates: Columns measured before assignment, or expressions of them.
        control: The arm to compare with, if it is not obvious.
        strata: Columns within which the allocation was constant, such as a rollout's phase.
        unit: Sum the rows of each value of this column, such as a user, first.
        per: Compare the ratio of the outcome's total to this column's.
        cluster: The unit of assignment, where effects are to be per row.
        by: One or more columns of segments.
        weights: A column of frequencies.
        cap: Winsorise the positive amounts at this quantile, such as 0.999.
        interval: The intervals' probability.
        threshold: Also give the probability that the effect exceeds this.
        quantiles: Also give the effects on these, such as 0.5 0.9.
        allocation: The planned shares: equal, or such as A=0.9 B=0.1, or for strata
            early:A=0.9 early:B=0.1 late=equal.
        lift_prior: The range of plausible lifts, such as -0.05 0.10.
        family: The model's. By default it is chosen from the outcome's values.
        prior: For the model, such as "level[arm]=Normal(0, 0.1)". May be repeated.
        dispersion: Its formula in the model; 1 gives all arms the same.
        best: Which end of the ranking is good.
        save: Keep the model's fit in this file.
    """
    common.check([file], save)
    result = tp.experiment(
        file,
        outcome=_one_or_more(outcome, save),
        treatment=treatment,
        covariates=covariates or (),
        control=control,
        family=family,
        strata=strata,
        unit=unit,
        per=per,
        cap=cap,
        interval=interval,
        cluster=cluster,
        by=by,
        weights=weights,
        priors=parse_priors(prior),
        lift_prior=lift_prior,
        dispersion=dispersion,
        allocation=parse_allocation(allocation, bool(strata)),
        threshold=threshold,
        quantiles=quantiles or (),
        best=best,
        seed=common.seed,
        **common.reading,
    )
    if save:
        result.fit.save(save)
    common.show(result.document)


@app.command
def power(
    file: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *,
    outcome: str | None = None,
    covariates: Names = None,
    unit: str | None = None,
    per: str | None = None,
    cluster: str | None = None,
    weights: str | None = None,
    cap: float | None = None,
    p_zero: float | None = None,
    cv: float = 1.0,
    cluster_size: float | None = None,
    icc: float = 0.0,
    lift: Numbers = None,
    p_zero_effect: float | None = None,
    sizes: Numbers = None,
    solve: Literal["size", "lift"] | None = None,
    power: float = 0.8,
    allocation: Names = None,
    arms: int | None = None,
    level: float = 0.95,
    common: Common = _DEFAULTS,
) -> None:
    """Plan an experiment: its power, the size that it needs, or the smallest lift that it finds.

    Example: twopart power pilot.csv --outcome revenue --covariates last_month --lift 0.05
        --solve size

    Args:
        file: Pilot data, like the control's to come. Without it, state p-zero and cv.
        outcome: The pilot's measured column.
        covariates: Columns that the experiment will be adjusted by.
        unit: Sum the rows of each value of this column first.
        per: Plan for the ratio of the outcome's total to this column's.
        cluster: The unit of assignment, if it is not the row.
        weights: A column of frequencies.
        cap: Winsorise the positive amounts at this quantile.
        p_zero: The share of zeros, without a pilot.
        cv: The positive amounts' sd over their mean, without a pilot.
        cluster_size: The rows of a cluster, without a pilot.
        icc: The correlation of two rows of a cluster, without a pilot.
        lift: Relative changes in the mean, such as 0.05 for 5%, which is the default.
        p_zero_effect: The change in the chance of a zero that goes with the lift.
        sizes: Rows per arm, on average.
        solve: Find the size for each lift, or the smallest lift for each size.
        power: The power to solve for.
        allocation: The arms' shares with the control first, such as 0.9 0.1, or A=0.9 B=0.1.
        arms: How many there are, with the control.
        level: The interval's probability.
    """
    from twopart.analyses.experiments.planning_document import plan_document

    common.check([file] if file else [])
    seed = checked_seed(common.seed)
    table = tp.power(
        file,
        outcome=outcome,
        covariates=covariates or (),
        unit=unit,
        per=per,
        cluster=cluster,
        weights=weights,
        cap=cap,
        p_zero=p_zero,
        cv=cv,
        cluster_size=cluster_size,
        icc=icc,
        lift=lift or 0.05,
        p_zero_effect=p_zero_effect,
        sizes=sizes,  # type: ignore[arg-type]
        solve=solve,
        power=power,
        allocation=parse_allocation(allocation),
        arms=arms,
        level=level,
        seed=seed,
        **common.reading,
    )
    common.show(lambda _: plan_document(table, solve, level, unit, seed))


@app.command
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
    common: Common = _DEFAULTS,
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
    from twopart.tables import write_csv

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
        warning = {"warning": result.fit.warning} if result.fit.warning else {}
        write_csv(result.table.assign(**warning), output, [file, grid])
    common.show(result.document)


@app.command
def fit(
    file: Table,
    formula: str,
    /,
    *,
    family: str | None = None,
    zero: str | None = None,
    boundary: str | None = None,
    one: str | None = None,
    dispersion: str | None = None,
    link: list[str] | None = None,
    prior: list[str] | None = None,
    weights: str | None = None,
    trials: str | None = None,
    upper: str | None = None,
    trace: float | None = None,
    top: float | None = None,
    exposure: str | None = None,
    cluster: str | None = None,
    survey_weights: str | None = None,
    strata: str | None = None,
    robust: Annotated[str, Parameter(show_default=False)] = "auto",
    by: Names = None,
    effects: bool = False,
    scale: Literal["difference", "ratio", "elasticity"] | None = None,
    at: Names = None,
    chains: int = 4,
    draws: int = 1000,
    save: Path | None = None,
    common: Common = _DEFAULTS,
) -> None:
    """Fit any two-part model.

    Example: twopart fit data.csv "count ~ species + (1|site)" --zero mined
        --family zero_inflated_negbinomial --by species --save m.twopart

    Args:
        file: The table.
        formula: The outcome and the level's terms.
        family: hurdle_gamma (the default), _lognormal or _weibull; tweedie; ordered_beta;
            hurdle_ or
            zero_inflated_ with poisson, negbinomial, binomial, betabinomial or beta;
            zero_one_inflated_beta; or a body alone.
        zero: The terms of the chance of a zero. By default, the level's.
        boundary: The terms of the chance of a 0 or a 1.
        one: The terms of the chance of a 1, given a 0 or a 1.
        dispersion: The terms of the dispersion. By default, a constant.
        link: Such as zero=probit. May be repeated.
        prior: Such as "sd=HalfNormal(1)". May be repeated.
        weights: A column of frequencies.
        trials: The column of totals that counts are out of, or one total for all rows.
        upper: A column of upper bounds; the outcome is then the lower bound.
        trace: Cells such as T, and positive values up to this, are only known to be that small.
        top: Values from this up are only known to be at least that.
        exposure: A column that the mean is proportional to, such as years or effort.
        cluster: The column of independent units, such as persons or sampling units.
        survey_weights: A column of how many in the population each row stands for.
        strata: The column of a survey's strata.
        robust: auto widens intervals where the data show a need; true always; false never.
        by: Also give averages by these columns.
        effects: Also give every variable's average effect.
        scale: Of those effects.
        at: Give averages and effects with variables held, such as age=65 or age=30,65.
        chains: The number of chains.
        draws: The draws kept from each chain.
        save: Keep the fit in this file, for twopart predict.
    """
    from twopart.display.fits import fit_document

    common.check([file], save)
    model = tp.Model(
        formula,
        family=family,
        zero=zero,
        boundary=boundary,
        one=one,
        dispersion=dispersion,
        links=pairs(link, "zero=probit"),
        priors=parse_priors(prior),
        weights=weights,
        trials=number_or_name(trials),
        upper=upper,
        trace=trace,
        top=top,
        exposure=exposure,
        cluster=cluster,
        survey_weights=survey_weights,
        strata=strata,
    )
    options: dict[str, Any] = {"chains": chains, "draws": draws, "robust": parse_robust(robust)}
    result = model.fit(file, seed=common.seed, **options, **common.reading)
    if save:
        result.save(save)
    held, scale = (
        parse_at(at, result.design.categories),
        scale or ("difference" if effects else None),
    )
    common.show(lambda full: fit_document(result, by, full, scale, held))


@app.command
def predict(
    saved: Path,
    file: Table,
    /,
    *,
    quantity: str = "mean",
    quantile: float | None = None,
    exceeds: float | None = None,
    groups: Literal["conditional", "population", "typical"] = "conditional",
    output: Path | None = None,
    common: Common = _DEFAULTS,
) -> None:
    """Predict new rows from a saved fit.

    Example: twopart predict m.twopart new.csv --quantity p_zero --output predictions.csv

    Args:
        saved: A file that --save wrote.
        file: The new rows.
        quantity: mean, median, p_zero, p_one, mean_positive, median_positive, proportion or a
            part's name.
        quantile: Predict this quantile, such as 0.9.
        exceeds: Predict the chance of exceeding this value.
        groups: Use each group's own effect, average over all groups, or set effects to zero.
        output: Also write the predictions as CSV.
    """
    from twopart.display.predictions import prediction_document
    from twopart.results.quantities import resolve
    from twopart.tables import Source, write_csv

    common.check([saved, file], output)
    if (quantile is not None) + (exceeds is not None) + (quantity != "mean") > 1:
        raise ModelError("Give one of --quantity, --quantile and --exceeds.")
    asked = tp.quantile(quantile) if quantile is not None else quantity
    asked = tp.exceeds(exceeds) if exceeds is not None else asked
    result = tp.load(saved)
    result.seed = result.seed if common.seed is None else checked_seed(common.seed)
    rows = result.rows(Source.of(file, **common.reading), groups)
    estimate = result.predict_rows(rows, resolve(asked, result.family), groups, [file])
    document = cache(partial(prediction_document, result, rows, estimate))
    if output:
        write_csv(document(False).results["predictions"], output, [saved, file])
    common.show(document)
