"""Files and frames that would mislead a plain reader."""

import datetime
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
import xlsxwriter
from odf import opendocument, table, text

import twopart as tp

TRIAL = tp.datasets.load("trial")
COLUMNS = {"outcome": "biomass", "treatment": "treatment", "block": "block"}


@pytest.fixture
def csv(tmp_path):
    def write(content, encoding="utf-8"):
        raw = content if isinstance(content, bytes) else content.encode(encoding)
        (tmp_path / "t.csv").write_bytes(raw)
        return tmp_path / "t.csv"

    return write


@pytest.fixture
def xlsx(tmp_path):
    def write(rows, change=lambda sheet: None):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        change(book.active)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return write


@pytest.mark.parametrize("rows", [1_200, 20_000])
@pytest.mark.parametrize("closer", ["", '"see above', 'a pot of 12"', '"'])
def test_a_stray_quote_is_named_at_any_size(csv, rows, closer):
    lines = [f"{k}.5,plot,none" for k in range(rows)]
    lines[999], lines[1100] = '1,plot,"see photo', f"1,plot,{closer}"
    with pytest.raises(tp.DataError, match="Line 1001 opens a quote"):
        tp.read_table(csv("y,g,note\n" + "\n".join(lines)), ["y", "g"])


@pytest.mark.parametrize("rows", [3, 20_000])
@pytest.mark.parametrize("note", ['"sown;"', '"wet,\nthen dry"', '5" pot', '"a ""b"""'])
def test_a_proper_quote_is_read(csv, rows, note):
    path = csv(f"y,g,note\n1,a,{note}\n" + "2.5,b,\n" * rows)
    assert tp.read_table(path, ["y", "g"])["y"].tolist() == [1] + [2.5] * rows


@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!", "#VALUE!"])
@pytest.mark.parametrize("column", [0, 1])
def test_a_spreadsheet_error_is_named(xlsx, csv, error, column):
    rows = [["y", "g"], [1.5, "a"], [2.5, "b"], [3.5, "b"]]
    rows[2][column] = error
    for path in (xlsx(rows), csv("\n".join(f"{y},{g}" for y, g in rows))):
        with pytest.raises(tp.DataError, match=f"'{error}' in line 3.*Mend the formula"):
            tp.Model("y ~ g").fit(path)


def test_formulas_need_stored_results(xlsx, tmp_path):
    rows = [["x", "y"], *([k, f"=A{k + 1}*2"] for k in range(1, 5))]
    with pytest.raises(tp.DataError, match="no stored result in line 2"):
        tp.read_table(xlsx(rows), ["x", "y"])
    assert tp.read_table(xlsx(rows), ["x"])["x"].tolist() == [1, 2, 3, 4]

    def written(results):
        with xlsxwriter.Workbook(tmp_path / "w.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, rows[0])
            for k, result in enumerate(results, 1):
                sheet.write(k, 0, k)
                sheet.write_formula(k, 1, rows[k][1], None, result)
        return tp.read_table(tmp_path / "w.xlsx", ["x", "y"])["y"].tolist()

    assert written([0, 4, 6, 8]) == [0, 4, 6, 8]
    with pytest.raises(tp.DataError, match="no stored result"):
        written([0, 0, 0, 0])


def ods(path, cells):
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="Plots")
    heading = table.TableCell(valuetype="string")
    heading.addElement(text.P(text="y"))
    for cell in (heading, *(table.TableCell(**each) for each in cells)):
        sheet.addElement(row := table.TableRow())
        row.addElement(cell)
    book.spreadsheet.addElement(sheet)
    book.save(path / "t.ods")
    return path / "t.ods"


def test_a_percentage_beside_a_plain_number(xlsx, tmp_path):
    def percent(*cells):
        return lambda sheet: [setattr(sheet[each], "number_format", "0.0%") for each in cells]

    rows = [["y"], [0.35], [0], [40]]
    cells = [{"valuetype": "percentage", "value": 0.35}, {"valuetype": "float", "value": 40}]
    for path in (xlsx(rows, percent("A2")), ods(tmp_path, cells)):
        with pytest.raises(tp.DataError, match=r"'40' in line .*percent signs"):
            tp.read_table(path, ["y"])
    assert tp.read_table(xlsx(rows, percent("A2", "A4")), ["y"])["y"].tolist() == [0.35, 0, 40]
    with pytest.raises(tp.DataError, match="no stored result in line 3"):
        tp.read_table(ods(tmp_path, [cells[1], {"formula": "of:=1+1"}]), ["y"])


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("0 1 NA 1", [0, 1, None, 1]),
        ("1 . 2 NaN", [1, None, 2, None]),
        ("EU NA AS NA", ["EU", "NA", "AS", "NA"]),
        ('"EU" NA "AS" NA', ["EU", None, "AS", None]),
        ("EU #N/A AS AS", ["EU", None, "AS", "AS"]),
    ],
)
def test_na_among_labels(csv, cells, labels):
    rows = "".join(f'"NA",{cell}\n' for cell in cells.split())
    read = tp.read_table(
        csv('"c","g"\n' * ('"' in cells) + "c,g\n" * ('"' not in cells) + rows), labels=["g"]
    )
    assert [None if pd.isna(each) else each for each in read["g"]] == labels


def test_a_categorical_is_tidied_and_keeps_its_order():
    for given, tidy in [
        (["1", "NA", "0"], ["1", "0"]),
        (["b ", "B", "b", "", "NA"], ["b", "B", "NA"]),
    ]:
        read = tp.read_table({"g": pd.Categorical(given, given)})["g"]
        assert read.cat.categories.tolist() == tidy and read.isna().sum() == 1


def test_na_is_no_third_arm(csv):
    data = tp.datasets.load("nsw").astype({"treat": "Int64"})
    data.loc[::40, "treat"] = pd.NA
    with pytest.warns(tp.TwopartWarning, match="12 of 445 rows dropped"):
        result = tp.experiment(csv(data.to_csv(na_rep="NA")), outcome="re78", treatment="treat")
    assert result.arms["treat"].tolist() == [0, 1]


PLOTS = [["plot", "trt", "block", "y"]]
PLOTS += [[k + 1, "ABC"[k % 3], k // 3 + 1, [0, 2.5, 7, 1.25][k % 4]] for k in range(12)]
SUBTOTALS = [*PLOTS[:7], ["", "Subtotal", 2, 13.25], *PLOTS[7:], ["", "Subtotal", 4, 19]]


@pytest.mark.parametrize("wanted", [["trt", "y"], ["y"]])
@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ([*PLOTS, ["", "Total", "", 32.25]], "line 14 .Total"),
        ([*PLOTS, ["Mean", "", "", 2.7]], "Mean"),
        ([*PLOTS, [13, "Grand total", 5, 99]], "Grand total"),
        ([*PLOTS, [""] * 4, ["", "Average", "", 2.69], ["", "SD", "", 2.8]], "Average.*SD"),
        ([*PLOTS, *(["", name, "", 3] for name in ("Mean", "LSD (0.05)", "F test"))], "F test"),
        ([*PLOTS, ["", "Standard error", "", 0.8]], "Standard error"),
        ([PLOTS[0], ["", "Total", "", 32.25], *PLOTS[1:]], "line 2 .Total"),
        (
            [
                *PLOTS,
                *(
                    ["", "Mean", k + 1, sum(r[3] for r in PLOTS[1 + 3 * k :][:3]) / 3]
                    for k in range(4)
                ),
            ],
            "line 17",
        ),
        ([*PLOTS, *(["", f"Mean {name}", "", 2.6875] for name in "ABC")], "Mean A.*Mean C"),
        ([PLOTS[0], ["", "", "", "kg DM ha-1"], *PLOTS[1:]], "Line 2 holds units"),
        (SUBTOTALS, "line 8 .Subtotal.*line 15"),
        ([PLOTS[0], ["", "", "", "g/m²"], *PLOTS[1:]], "Line 2 holds units"),
        ([PLOTS[0], ["no.", "name", "-", "(kg)"], *PLOTS[1:]], "Line 2 holds units"),
    ],
)
def test_rows_that_are_not_data_are_left_out(csv, xlsx, rows, note, wanted):
    for path in (csv("\n".join(",".join(map(str, row)) for row in rows)), xlsx(rows)):
        with pytest.warns(tp.TwopartWarning, match=note):
            read = tp.read_table(path, wanted)
        assert read["y"].tolist() == [row[3] for row in PLOTS[1:]]


def test_a_total_in_a_frame_is_left_out_and_noted():
    data = TRIAL.copy()
    data.loc["Total"] = data.sum()
    with pytest.warns(tp.TwopartWarning, match="Total"):
        fit = tp.Model("biomass ~ C(treatment)").fit(data, seed=1)
    assert fit.n_rows == 40 and "row Total" in str(fit)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "labels",
    [["Partial", "Total"] * 6, ["P", "K", "PK", "N"], ["NY", "NY", "CA", "CA", "SD"],
     ["Good", "Average", "Poor", "Good", "Poor"], ["Partial", "Nil", "Total"],
     ["P", "P", "K", "K", "N"], ["Law", "Law", "Art", "Art", "Media"], ["10/20/10", "15/15/15"]],
)  # fmt: skip
def test_labels_that_only_sound_like_summaries_stay(csv, labels):
    rows = [
        f"{name},{k * k + 0.5},{'seen' * (k < len(labels) - 1)}" for k, name in enumerate(labels)
    ]
    path = csv("\n".join(["g,y,note", *rows]))
    assert tp.read_table(path, ["g", "y"])["g"].tolist() == labels


def test_a_remark_or_a_chance_sum_drops_no_row(csv):
    path = csv(
        "g,y,note\nTV,10,\nRadio,30,\nSocial media,20,\nWeb,60,total loss\nPrint,3,average\n"
    )
    assert len(tp.read_table(path, ["g", "y"])) == 5


def test_an_address_over_two_lines_is_one_cell(csv):
    path = csv('id,y,address\n1,3,"Flat 2\n12, High St, Leeds"\n2,0,x\n')
    assert tp.read_table(path, ["y"])["y"].tolist() == [3, 0]


@pytest.mark.filterwarnings("ignore::twopart.TwopartWarning")
def test_blanks_in_a_single_column_and_as_dashes(csv):
    read = tp.read_table(csv('y\n\n1\n-\n\n3\nNA\n""\n\n'), blanks="zero")["y"]
    np.testing.assert_array_equal(read, [0, 1, 0, 0, 3, np.nan, 0])


def test_a_folder_whose_files_differ_in_type(tmp_path):
    for name, y in {"a": [1, 2], "b": [0.5]}.items():
        pd.DataFrame({"y": y}).to_parquet(tmp_path / f"{name}.parquet")
    assert tp.read_table(tmp_path)["y"].tolist() == [1, 2, 0.5]


def test_a_time_at_midnight_is_found_among_other_times():
    times = pd.to_datetime(["2020-01-01 00:00", "2020-01-01 12:00"] * 20)
    fit = tp.Model("biomass ~ C(t)").fit(TRIAL.assign(t=times), seed=1)
    np.testing.assert_allclose(fit.predict({"t": times[:1]}).values, fit.predict().values[:1])


@pytest.mark.parametrize("cell", ["<0.05", "trace", "lost"])
def test_a_first_row_with_a_word_is_no_row_of_units(csv, cell):
    with pytest.raises(tp.DataError, match="line 2") as caught:
        tp.read_table(csv(f"id,y\nP1,{cell}\nP2,1.5\nP3,2.5\n"), ["id", "y"])
    assert "blank" not in str(caught.value) and ("bias" in str(caught.value)) == (cell != "lost")


def test_blanks_that_may_be_zeros_are_asked_about(csv, run):
    holes = TRIAL.assign(biomass=TRIAL["biomass"].replace(0, np.nan))
    path, model = csv(holes.to_csv(index=False)), tp.Model("biomass ~ C(treatment)")
    calls = [
        lambda data, **how: model.fit(data, seed=1, **how).summary(),
        lambda data, **how: tp.analyse_trial(data, **COLUMNS, model=2, seed=1, **how).ranks,
        lambda data, **how: tp.power(data, outcome="biomass", seed=1, **how),
        lambda data, **how: (
            tp.experiment(
                data, outcome="biomass", treatment="replicate", control=1, seed=1, **how
            ).ate.table
        ),
    ]
    for call in calls:
        for data in (path, holes):
            with pytest.raises(tp.DataError, match=r'19 of 40 rows.*blanks="zero".*blanks="drop"'):
                call(data)
            with pytest.warns(tp.TwopartWarning, match="19 blank values of biomass were read as 0"):
                assert call(data, blanks="zero").equals(call(TRIAL))
    with pytest.warns(tp.TwopartWarning):
        assert model.fit(path, blanks="drop").n_rows == 21
        assert model.replace(family="gamma").fit(path).n_rows == 21
        assert len(model.fit(path, blanks="zero").average(by="replicate")) == 4
        assert tp.read_table(path, blanks="zero")["biomass"].tolist() == TRIAL["biomass"].tolist()
        told_apart = tp.read_table(csv("g,y\na,\nb,NA\nc,2\n"), blanks="zero")["y"]
    np.testing.assert_array_equal(told_apart, [0, np.nan, 2])
    path = csv(holes.to_csv(index=False))
    assert run("fit", path, "biomass ~ 1")[0] == 2
    assert "The chance of a zero is 4" in run("fit", path, "biomass ~ 1", "--blanks", "zero")[1]


@pytest.mark.filterwarnings("ignore:1 of 41 rows")
@pytest.mark.parametrize("form", ["Int64", "Polars", "Arrow", "Parquet", "CSV", "lists", "lazy"])
def test_long_ids_stay_distinct_beside_a_null(form, tmp_path):
    columns = {"id": [2**62 + k % 8 for k in range(40)] + [None], "y": [*TRIAL["biomass"], 1.0]}
    frame = pl.DataFrame(columns)
    frame.write_parquet(tmp_path / "t.parquet")
    frame.write_csv(tmp_path / "t.csv")
    data = {
        "Int64": pd.DataFrame(columns | {"id": pd.array(columns["id"], "Int64")}),
        "Polars": frame,
        "Arrow": pa.table(columns),
        "Parquet": tmp_path / "t.parquet",
        "CSV": tmp_path / "t.csv",
        "lists": columns,
        "lazy": frame.lazy(),
    }[form]
    fit = tp.Model("y ~ (1 | id)").fit(data, seed=1)
    assert fit.design.state.groups["id"] == [str(2**62 + k) for k in range(8)]


def test_ids_that_were_rounded_already_are_refused(xlsx):
    rows = [["id", "y"], *([2.0**62 + 4096 * k, 1.5 + k] for k in range(4))]
    for data in (pd.DataFrame(rows[1:], columns=rows[0]), xlsx(rows)):
        with pytest.raises(tp.DataError, match="lost digits"):
            tp.Model("y ~ (1 | id)").fit(data)


@pytest.mark.parametrize("suffix", [".xlsx", ".ods", ".parquet", ".csv", "frame"])
def test_dates_are_no_silent_categories(suffix, tmp_path):
    days = [datetime.date(2024, 5, 1 + k % 4) for k in range(40)]
    data, source = TRIAL.assign(day=days), tmp_path / f"t{suffix}"
    if suffix == "frame":
        source = data
    else:
        {".parquet": data.to_parquet, ".csv": data.to_csv}.get(suffix, data.to_excel)(source)
    with pytest.raises(tp.DataError, match=r"dates.*C\(day\)"):
        tp.Model("biomass ~ day").fit(source)
    assert len(tp.Model("biomass ~ C(day)").fit(source, seed=1).marginal("day")) == 4


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [
        (["Řepka", "Pšenice", "Ječmen"], "cp1250"),
        (["Łubin", "Żyto", "Jęczmień"], "cp1250"),
        (["Контроль", "Пшеница"], "cp1251"),
        (["Témoin", "Blé"], "mac_roman"),
        (["対照", "小麦"], "cp932"),
    ],
)
def test_a_doubtful_encoding_is_asked_for(csv, labels, encoding, run):
    path = csv("g,y\n" + "".join(f"{labels[k % len(labels)]},{k}.5\n" for k in range(30)), encoding)
    with pytest.raises(tp.DataError, match=r"Line 2.*encoding="):
        tp.read_table(path, ["g", "y"])
    assert tp.read_table(path, ["g"], encoding=encoding)["g"].unique().tolist() == labels
    assert len(tp.read_table(path, ["y"])) == 30
    assert labels[1] in run("fit", path, "y ~ 1", "--by", "g", "--encoding", encoding)[1]


@pytest.mark.parametrize("labels", [["España", "Año"], ["Müller", "µg"], ["Høst", "Blé"]])
def test_windows_1252_needs_no_word(csv, labels):
    path = csv("g,y\n" + "".join(f"{labels[k % 2]},{k}.5\n" for k in range(30)), "cp1252")
    assert tp.read_table(path, ["g", "y"])["g"].unique().tolist() == labels


def test_one_row_in_another_encoding_is_named(csv):
    path = csv(("g,y\n" + "Témoin,1.5\n" * 5).encode() + "Témoin,2.5\n".encode("cp1252"))
    with pytest.raises(tp.DataError, match=r"Line 7.*mixture"):
        tp.read_table(path, ["g", "y"])
    with pytest.raises(tp.DataError, match="encoding='klingon'"):
        tp.read_table(path, encoding="klingon")


CLEAN = pd.DataFrame(
    {"g": ["no till", "S", "S", "no till"], "x": [1, 2, 3, 4], "y": [0, 1.5, 2, 7]}
)


@pytest.mark.parametrize("columns", [None, ["g", "x", "y"]])
@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
@pytest.mark.parametrize("row_names", [True, False])
def test_what_write_table_writes(csv, delimiter, row_names, columns):
    rows = [
        [f'"{k + 1}"'] * row_names + [f'"{g}"', str(x), f"{y:g}"]
        for k, g, x, y in CLEAN.itertuples()
    ]
    path = csv("\n".join(map(delimiter.join, [['"g"', '"x"', '"y"'], *rows])) + "\n")
    pd.testing.assert_frame_equal(tp.read_table(path, columns).reset_index(drop=True), CLEAN)


def in_a_folder(path):
    CLEAN.to_parquet(path / "t", partition_cols=["x"])
    return path / "t"


def saved_by(write, suffix):
    def save(path):
        write(CLEAN, str(path / f"t{suffix}"))
        return path / f"t{suffix}"

    return save


@pytest.mark.parametrize(
    "make",
    [
        in_a_folder,
        saved_by(pyreadstat.write_dta, ".dta"),
        saved_by(pyreadstat.write_sav, ".sav"),
        saved_by(pyreadstat.write_xport, ".xpt"),
        lambda _: CLEAN.assign(g=["no till", "S ", " S", "no till"]),
        lambda _: CLEAN.astype({"y": pd.SparseDtype(float, 0), "x": pd.SparseDtype(int)}),
        lambda _: CLEAN.convert_dtypes(dtype_backend="pyarrow"),
        lambda _: CLEAN.assign(
            g=pd.arrays.ArrowExtensionArray(pa.array(CLEAN["g"].tolist(), pa.string_view()))
        ),
        lambda _: pa.table(CLEAN).set_column(
            0, "g", pa.array(CLEAN["g"].tolist(), pa.string_view())
        ),
    ],
)
def test_other_sources(make, tmp_path):
    read = tp.read_table(make(tmp_path), ["g", "x", "y"])
    pd.testing.assert_frame_equal(read, CLEAN, check_dtype=False)
    assert read["y"].dtype == float


def test_value_labels_name_the_categories(tmp_path):
    labels = {"x": {1: "low", 2: "mid", 3: "high", 4: "top"}, "y": {0: "none"}}
    pyreadstat.write_sav(CLEAN, str(tmp_path / "t.sav"), variable_value_labels=labels)
    read = tp.read_table(tmp_path / "t.sav")
    assert read["x"].cat.categories.tolist() == ["low", "mid", "high", "top"]
    assert read["y"].tolist() == CLEAN["y"].tolist()
    assert tp.read_table(tmp_path / "t.sav", numbers=["x"])["x"].tolist() == [1, 2, 3, 4]


def test_standard_input(run):
    arguments = ["biomass ~ 1", "--by", "block", "--seed", "1", "--json"]
    command = [sys.executable, "-m", "twopart", "fit", "-", *arguments]
    piped = subprocess.run(command, input=TRIAL.to_csv(), text=True, capture_output=True)
    assert piped.stdout == run("fit", tp.datasets.path("trial"), *arguments)[1], piped.stderr


def test_numeric_and_merged_headers(xlsx):
    rows = [["plot", 2024, "weeds"], [None, None, "g/m²"], [1, 0, 2.5], [2, 1.5, 0]]
    path = xlsx(rows, lambda sheet: [sheet.merge_cells(each) for each in ("A1:A2", "B1:B2")])
    read = tp.read_table(path, ["plot", 2024, "weeds"])
    assert read.to_dict("list") == {"plot": [1, 2], "2024": [0, 1.5], "weeds": [2.5, 0]}
    yearly = TRIAL.rename(columns={"biomass": 2024})
    assert tp.Model("`2024` ~ 1").fit(yearly, seed=1).n_rows == 40
    assert tp.analyse_trial(yearly, **COLUMNS | {"outcome": 2024}, model=2).fit.outcome == "2024"
