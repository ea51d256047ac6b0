"""The document of predictions for new rows."""

import pandas as pd

from twopart.display.document import MOST_TABLE_ROWS, Document
from twopart.display.fits import describe_fit, methods_section, model_section
from twopart.results import EstimateData, Fitted
from twopart.tables import label, with_warning
from twopart.tables.text import number


def prediction_document(
    fit: Fitted, rows: pd.DataFrame, estimate: EstimateData, full: bool
) -> Document:
    document, own = Document(f"The predicted {estimate.title}"), estimate.table
    describe_fit(document, fit)
    given = rows.reset_index(drop=True).rename(columns=lambda n: f"{n}_" if n in own else n)
    table = pd.concat([own.iloc[:, :1], given, own.iloc[:, 1:]], axis=1)
    document.results["predictions"] = with_warning(table, fit.warning)
    least, most = number(own["estimate"].min()), number(own["estimate"].max())
    document.say(
        f"Over {len(own):,} rows, the predictions run from {least} to {most}.", kind="answer"
    )
    shown = table.drop(columns=["mean", "sd"]).astype(dict.fromkeys(given, object))
    shown.loc[:MOST_TABLE_ROWS, list(given)] = shown.loc[:MOST_TABLE_ROWS, list(given)].map(label)
    document.table("Posterior median and 95% interval", shown)
    document.say(*estimate.notes)
    document.results["notes"] = estimate.notes
    if len(table) > MOST_TABLE_ROWS:
        document.say("--output FILE.csv or --json gives every row.")
    if full:
        model_section(document, fit)
        methods_section(document, fit)
    return document
