"""What a cell's value does not show: that it is a percentage, or a formula never worked out.

The reader of workbooks gives values alone, so these come from the XML inside an XLSX or ODS file,
which is only parsed if a quick look finds a sign of either.
"""

import io
import posixpath
import re
import zipfile
from dataclasses import dataclass, field
from xml.etree import ElementTree

_BUILT_IN_PERCENTAGES = {"9", "10"}
_LITERAL_TEXT = re.compile(r'"[^"]*"|\\.')  # in a number format, where a % sign does not scale
_FORMULA_WITHOUT_RESULT = re.compile(rb"</f>\s*(</c>|<v\s*/>|<v></v>)")
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


@dataclass
class Marks:
    """Cells by row and column, both from 0."""

    percentages: set[tuple[int, int]] = field(default_factory=set)
    # Formulas whose stored result is absent, or may be a placeholder.
    unworked: set[tuple[int, int]] = field(default_factory=set)


def _percent_styles(archive: zipfile.ZipFile) -> set[str]:
    if "xl/styles.xml" not in archive.namelist():
        return set()
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    formats = _BUILT_IN_PERCENTAGES | {
        each.get("numFmtId")
        for each in styles.iterfind("{*}numFmts/*")
        if "%" in _LITERAL_TEXT.sub("", each.get("formatCode", ""))
    }
    cell_styles = enumerate(styles.iterfind("{*}cellXfs/*"))
    return {str(k) for k, style in cell_styles if style.get("numFmtId") in formats}


def _sheet_xml(archive: zipfile.ZipFile, book: ElementTree.Element, name: str) -> bytes:
    sheet = next(each for each in book.iterfind("{*}sheets/*") if each.get("name") == name)
    key = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.get("Target", "") for link in links if link.get("Id") == key)
    return archive.read(posixpath.join("xl", target).lstrip("/"))


def _column_number(reference: str) -> int:
    number = 0
    for letter in reference.rstrip("0123456789"):
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def _xlsx_marks(archive: zipfile.ZipFile, name: str) -> Marks:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    xml, percent, marks = _sheet_xml(archive, book, name), _percent_styles(archive), Marks()
    # A program that cannot calculate stores zeros, and asks Excel to calculate on opening.
    settings = book.iterfind("{*}calcPr")
    placeholders = b"</f>" in xml and any(
        s.get("fullCalcOnLoad") in ("1", "true") for s in settings
    )
    if not (percent or placeholders or _FORMULA_WITHOUT_RESULT.search(xml)):
        return marks
    row = -1
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if not element.tag.endswith("}row"):
            continue
        row, column = int(element.get("r", row + 2)) - 1, -1
        for cell in element:
            column = _column_number(cell.attrib["r"]) if "r" in cell.attrib else column + 1
            if cell.get("s") in percent:
                marks.percentages.add((row, column))
            if len(cell) and cell[0].tag.endswith("}f"):
                stored = cell.get("t") == "str" or cell.findtext("{*}v")
                if placeholders or not stored:
                    marks.unworked.add((row, column))
        element.clear()
    return marks


def _ods_marks(archive: zipfile.ZipFile, name: str) -> Marks:
    xml, marks = archive.read("content.xml"), Marks()
    if b'"percentage"' not in xml and b"table:formula" not in xml:
        return marks
    tables = ElementTree.fromstring(xml).iter(f"{_ODS_TABLE}table")
    table = next(each for each in tables if each.get(f"{_ODS_TABLE}name") == name)
    bottom = 0
    for row in table.iter(f"{_ODS_TABLE}table-row"):
        top, right = bottom, 0
        bottom += int(row.get(f"{_ODS_TABLE}number-rows-repeated", 1))
        for cell in row:
            left = right
            right += int(cell.get(f"{_ODS_TABLE}number-columns-repeated", 1))
            places = ((r, c) for r in range(top, bottom) for c in range(left, right))
            kind = cell.get(f"{_ODS_OFFICE}value-type")
            if kind == "percentage":
                marks.percentages.update(places)
            elif kind is None and not len(cell) and cell.get(f"{_ODS_TABLE}formula"):
                marks.unworked.update(places)
    return marks


def sheet_marks(raw: bytes, name: str) -> Marks:
    """There are none for the binary formats, XLS and XLSB."""
    if not zipfile.is_zipfile(io.BytesIO(raw)):
        return Marks()
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        if "xl/workbook.xml" in archive.namelist():
            return _xlsx_marks(archive, name)
        return _ods_marks(archive, name) if "content.xml" in archive.namelist() else Marks()
