"""Dates that are held as text."""

import pandas as pd


def date_readings(texts: pd.Index) -> list[pd.Series]:
    """Each way to read them all, the shortest span first. 03/04/2024 can be read two ways."""
    plain = pd.Series(texts.astype(str))
    if plain.str.match(r"\d{4}[-/]\d\d?([-/]|$)").all():
        readings = [pd.to_datetime(plain, format="ISO8601", errors="coerce", utc=True)]
    else:
        parts = plain.str.extract(r"^(\d\d?)[./-](\d\d?)[./-](\d\d|\d{4})$").astype(float)
        year = parts[2].where(parts[2] > 99, parts[2] + 2000)
        cells = ({"year": year, "month": parts[1 - day], "day": parts[day]} for day in (0, 1))
        readings = [pd.to_datetime(each, errors="coerce", utc=True) for each in cells]
    possible = [each for each in readings if each.notna().all()]
    return sorted(possible, key=lambda each: each.max() - each.min())
