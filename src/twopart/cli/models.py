"""The commands that fit any model, and predict from it."""

from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import twopart as tp
from twopart.cli.options import (
    DEFAULTS,
    Common,
    Names,
    Table,
    number_or_name,
    pairs,
    parse_at,
    parse_priors,
    parse_robust,
)
from twopart.errors import ModelError, checked_seed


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
    common: Common = DEFAULTS,
) -> None:
    """Fit any two-part model.

    Example: twopart fit data.csv "count ~ species + (1|site)" --zero mined
        --family zero_inflated_negbinomial --by species --save m.twopart

    Args:
        file: The table.
        formula: The outcome and the level's terms.
        family: hurdle_gamma (the default), _lognormal or _weibull; tweedie; ordered_beta;
            hurdle_ or zero_inflated_ with poisson, negbinomial, binomial, betabinomial or beta;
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
    held = parse_at(at, result.design.categories)
    scale = scale or ("difference" if effects else None)
    common.show(lambda full: fit_document(result, by, full, scale, held))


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
    common: Common = DEFAULTS,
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
