"""The bundled tables, saved as people save them, must read as the clean files do."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import twopart as tp


def text(frame, **options):
    return frame.to_csv(index=False, **options)


def saved(make, encoding="utf-8", suffix=".csv"):
    def write(frame, path):
        path.with_suffix(suffix).write_bytes(make(frame).encode(encoding))
        return path.with_suffix(suffix)

    return write


def workbook(suffix, **options):
    def write(frame, path):
        with pd.ExcelWriter(path.with_suffix(suffix)) as book:
            pd.DataFrame({"Notes": ["Sown in May"]}).to_excel(book, sheet_name="About", index=False)
            frame.to_excel(book, sheet_name="Plots", index=False, **options)
        return path.with_suffix(suffix)

    return write


def parquet(frame, path):
    frame.to_parquet(path.with_suffix(".parquet"))
    return path.with_suffix(".parquet")


def grouped_thousands(frame):
    return frame.assign(**{frame.columns[-1]: frame.iloc[:, -1].map("{:,}".format)})


def german(frame):
    swapped = grouped_thousands(frame).astype(str)
    return text(swapped.map(lambda cell: cell.translate(str.maketrans(",.", ".,"))), sep=";")


def with_gaps(frame):
    lines = text(frame.assign(**{"": ""})).splitlines()
    empty = "," * frame.shape[1]
    return "\n".join([*lines[:5], "", empty, *lines[5:], empty, "", ""])


FORMS = {
    "tabs": saved(lambda f: text(f, sep="\t"), suffix=".tsv"),
    "semicolons and decimal commas": saved(lambda f: text(f, sep=";", decimal=",")),
    "byte-order mark": saved(text, "utf-8-sig"),
    "UTF-16": saved(lambda f: text(f, sep="\t", lineterminator="\r\n"), "utf-16", ".txt"),
    "Windows-1252 title": saved(lambda f: "Essai de désherbage, 2024\n\n" + text(f), "cp1252"),
    "separator line": saved(lambda f: "sep=;\n" + text(f, sep=";", decimal=",")),
    "old Mac line ends": saved(lambda f: text(f, lineterminator="\r")),
    "empty rows and columns": saved(with_gaps),
    "starts at B3": saved(lambda f: ",,\n,,\n" + "".join(f",{r}\n" for r in text(f).splitlines())),
    "other case and spaces": saved(lambda f: text(f.rename(columns=lambda n: f" {n.upper()} "))),
    "spaces after commas": saved(lambda f: text(f).replace(",", ", ")),
    "all quoted": saved(lambda f: text(f, quoting=1)),
    "thousands separators": saved(lambda f: text(grouped_thousands(f))),
    "thousands points": saved(german),
    "Excel": workbook(".xlsx"),
    "Excel at B3": workbook(".xlsx", startrow=2, startcol=1),
    "ODS": workbook(".ods"),
    "Parquet": parquet,
    "Polars": lambda f, _: pl.from_pandas(f),
    "Arrow": lambda f, _: pa.Table.from_pandas(f),
    "nullable pandas": lambda f, _: f.convert_dtypes(),
    "all text": lambda f, _: f.astype(str),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["trial", "watch_time"])
def test_forms_read_as_the_clean_file(name, form, tmp_path):
    clean = pd.read_csv(tp.datasets.path(name))
    clean.iloc[:, -1] = (clean.iloc[:, -1] * 64).round(2)  # into the thousands
    read = tp.read_table(FORMS[form](clean, tmp_path / "table"), clean.columns)
    pd.testing.assert_frame_equal(read.reset_index(drop=True), clean, check_dtype=False)


def column(tmp_path, cells, delimiter=";", encoding="utf-8", **options):
    rows = "".join(f'{k}{delimiter}"{cell}"\n' for k, cell in enumerate(cells))
    (tmp_path / "t.csv").write_bytes(f"k{delimiter}v\n{rows}".encode(encoding))
    return tp.read_table(tmp_path / "t.csv", ["v"], **options)["v"].tolist()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "", "NA", ".", "-", "0"], [1, np.nan, np.nan, np.nan, np.nan, 0]),
        (["35%", "0", "7.5 %", "100%"], [0.35, 0, 0.075, 1]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1 234,5", "−2"], [1234.5, -2]),
        (["1'234.5", "1e3"], [1234.5, 1000]),
    ],
)
def test_numbers(tmp_path, cells, values):
    np.testing.assert_array_equal(column(tmp_path, cells), values)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_labels_stay_as_written(tmp_path, encoding):
    labels = ["NA", "-", ".", "Témoin", "6-8"]
    assert column(tmp_path, labels, encoding=encoding) == labels
    assert column(tmp_path, ["e\u0301", "é"]) == ["é", "é"]
    assert column(tmp_path, ["1.1", "1.10"], labels=["v"]) == ["1.1", "1.10"]


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["1,234", "12"], "'1,234' in line 2.*thousands"),
        (["1.5", "2,5"], "decimal"),
        (["1.5", "<0.1", "3"], "'<0.1' in line 3.*not a number"),
        (["<0.1", "<0.1", "<0.1", "3"], "not a number"),
        (["1.5 kg", "2.5 kg"], "not a number"),
        (["35%", "40"], "percent"),
        (["Tilled", "tilled"], "only in case or spaces"),
        (["No till", "No  till"], "only in case or spaces"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, cells, words):
    with pytest.raises(tp.DataError, match=words):
        column(tmp_path, cells)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.csv", b"", "empty"),
        ("t.csv", b"y,g\n1,5,a\n2,b\n", "Line 2 has 3 cells"),
        ("t.csv", b'y,g\n1,"a\n2,b\n3,c\n', "quote"),
        ("t.csv", b"y,y,g\n1,2,a\n", "both named"),
        ("t.csv", b"weeds,g\n1,a\n", "no column 'y'.*weeds"),
        ("t.xlsx", b"y,g\n1,a\n", "damaged"),
        ("t.parquet", b"y,g\n1,a\n", "damaged"),
    ],
)
def test_broken_files(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(tp.DataError, match=words):
        tp.read_table(tmp_path / name, ["y", "g"])


def test_sheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for year in (2023, 2024):
            pd.DataFrame({"y": [year, 1.234, "NA"]}).to_excel(
                book, sheet_name=str(year), index=False
            )
    with pytest.raises(tp.DataError, match="--sheet"):
        tp.read_table(tmp_path / "t.xlsx", ["y"])
    for sheet in ("2024", 2):
        assert tp.read_table(tmp_path / "t.xlsx", ["y"], sheet=sheet)["y"].tolist()[:2] == [
            2024,
            1.234,
        ]


def test_merged_labels_belong_to_each_row(tmp_path):
    plots = pd.DataFrame({"block": ["I", "I", "II", "II"], "plot": [1, 2, 1, 2], "y": [0, 1, 2, 3]})
    plots.set_index(["block", "plot"]).to_excel(tmp_path / "t.xlsx", merge_cells=True, startcol=1)
    assert tp.read_table(tmp_path / "t.xlsx", ["block", "y"])["block"].tolist() == [
        "I",
        "I",
        "II",
        "II",
    ]


def test_a_large_file_keeps_its_line_numbers(tmp_path):
    (tmp_path / "t.csv").write_text("Title\ny,g\n" + "1.5,a\n" * 30_000 + "\ntrace,b\n")
    with pytest.raises(tp.DataError, match="'trace' in line 30004"):
        tp.read_table(tmp_path / "t.csv", ["y", "g"])


def test_the_users_frame_is_left_alone():
    frame = pd.read_csv(io.StringIO("Y,g\n35%,a\n0,b\n"))
    before = frame.copy()
    assert tp.read_table(frame, ["y"])["y"].tolist() == [0.35, 0]
    pd.testing.assert_frame_equal(frame, before)
