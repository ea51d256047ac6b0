"""The commands that analyse and plan experiments."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import twopart as tp
from twopart.cli.options import (
    DEFAULTS,
    Common,
    Names,
    Numbers,
    SomeNames,
    Table,
    one_or_more,
    parse_allocation,
    parse_priors,
)
from twopart.errors import checked_seed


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
    common: Common = DEFAULTS,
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
        outcome=one_or_more(outcome, save),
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
    common: Common = DEFAULTS,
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
