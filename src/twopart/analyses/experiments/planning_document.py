"""A plan in words."""

import numpy as np
import pandas as pd

from twopart.analyses.experiments.sentences import lift_text
from twopart.display.document import Document
from twopart.tables.text import probability

_HEADINGS = {
    "rows_per_arm": "{} per arm",
    "rows": "{} in all",
    "control_rows": "in the control",
    "treated_rows": "in the smallest other arm",
    "clusters": "clusters in all",
}


def _size(row: pd.Series, word: str) -> str:
    if "control_rows" in row:
        said = (
            f"{row['rows']:,.0f} {word} in all ({row['control_rows']:,.0f} in the control and "
            f"{row['treated_rows']:,.0f} in the smallest other arm)"
        )
    else:
        said = f"{row['rows_per_arm']:,.0f} {word} per arm ({row['rows']:,.0f} in all)"
    return f"{said}, in {row['clusters']:,.0f} clusters" if "clusters" in row else said


def _answer(row: pd.Series, solve: str, word: str) -> str:
    if np.isnan(row["lift"]):
        return f"With {_size(row, word)}, no lift is found with that power."
    lift, power = lift_text(row["lift"]), probability(row["power"])
    if solve == "size":
        return f"To find a lift of {lift} with a power of {power}, run {_size(row, word)}."
    return f"With {_size(row, word)}, the smallest lift found with a power of {power} is {lift}."


def plan_document(
    table: pd.DataFrame, solve: str | None, level: float, unit: str | None, seed: int
) -> Document:
    word = "units" if unit else "rows"
    answers = [_answer(row, solve, word) for _, row in table.iterrows()] if solve else []
    document = Document("A plan for an experiment")
    document.results = {"plan": table, "answer": answers, "level": level, "seed": seed}
    document.say(*answers, kind="answer")
    shown = {"lift": table["lift"].map(lift_text)}
    shown |= {
        said.format(word): table[name].map("{:,}".format)
        for name, said in _HEADINGS.items()
        if name in table
    }
    shown |= {
        "power": table["power"].map(probability),
        "margin of the lift": table["lift_margin"].map(lift_text),
    }
    document.table(
        f"Power is the chance that an arm's {100 * level:g}% interval excludes 0 on the right side",
        pd.DataFrame(shown),
    )
    document.say(f"Each figure is from simulated experiments. Seed {seed}.")
    return document
