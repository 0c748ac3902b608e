"""Excel workbooks and Word documents."""

import io
from datetime import date, datetime, time, timedelta
from zipfile import ZipFile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from abreast.core.errors import InvalidInputError
from abreast.files.documents import Document, read_document
from abreast.files.number_formats import format_number
from tests.files.support import encode_docx, encode_xlsx, read_rows

DISPLAYED_VALUES = [
    (0.19, "0%", "19%"),
    (1234.5, '"$"#,##0.00', "$1,234.50"),
    (1234.5, r"#,##0.00\ [$€-407]", "1,234.50 €"),
    (-5, r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)', "$(5.00)"),
    (1067, "00000", "01067"),
    (5551234567, "[<=9999999]###-####;(###) ###-####", "(555) 123-4567"),
    (2.675, "0.00", "2.68"),
    (-0.004, "0.00", "0.00"),
    (1234567, '0.0,,"M"', "1.2M"),
    (12345.678, "0.00E+00", "1.23E+04"),
    (0.5, "# ?/?", "1/2"),
    (-1.75, "# ??/??", "-1 3/4"),
    (0.1 + 0.2, "General", "0.3"),
    (1200, "General", "1200"),
    (True, "General", "TRUE"),
    (date(2024, 3, 9), "d mmmm yyyy", "9 March 2024"),
    (date(2024, 3, 9), "DD.MM.YY", "09.03.24"),
    (date(2024, 3, 9), "mm-dd-yy", "2024-03-09"),  # The built-in short date.
    (date(2024, 3, 9), r"[$-407]d\.\ mmmm\ yyyy;@", "2024-03-09"),
    (datetime(2024, 3, 9, 14, 24), "m/d/yyyy h:mm AM/PM", "3/9/2024 2:24 PM"),
    (time(9, 30), "h:mm", "9:30"),
    (timedelta(hours=26.5), "[h]:mm", "26:30"),
    (timedelta(seconds=86.4), "mm:ss.0", "01:26.4"),
]


def save_workbook(workbook):
    workbook.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
def test_cells_are_read_as_excel_displays_them(epoch):
    workbook = openpyxl.Workbook()
    workbook.epoch, workbook.active["A1"] = epoch, "answer"
    for row_number, (value, code, _) in enumerate(DISPLAYED_VALUES, 2):
        workbook.active.cell(row_number, 1, value).number_format = code

    rows = read_rows("a.xlsx", save_workbook(workbook))

    assert [row["answer"] for row in rows] == [text for _, _, text in DISPLAYED_VALUES]


@given(number=st.floats(), code=st.text('0#?.,%/;E+-"\\[]<=$@_*hmsdy1 ', max_size=12))
def test_any_format_code_produces_text(number, code):
    assert isinstance(format_number(repr(number), code), str)


def test_merged_cell_applies_to_each_of_its_rows():
    workbook = openpyxl.Workbook()
    for row in [["Quiz"], ["category", "question"], ["A", "1"], [None, "2"], [None, "3"]]:
        workbook.active.append(row)
    workbook.active.merge_cells("A1:B1")
    workbook.active.merge_cells("A3:A4")

    rows = read_rows("a.xlsx", save_workbook(workbook))

    assert [list(row.values()) for row in rows] == [["A", "1"], ["A", "2"], ["", "3"]]


def test_formula_needs_a_saved_result_that_is_not_an_error():
    rows = [["=TODAY()"], ["prompt", "expected"], *(["Q", f"={index}"] for index in range(4))]
    replacements = {
        "<f>1</f><v />": "<f>1</f><v>0</v>",  # XlsxWriter's placeholder.
        "<f>2</f><v />": "<f>2</f><v>2</v>",
        "><f>3</f><v />": ' t="str"><f>3</f><v></v>',
    }
    source = ZipFile(io.BytesIO(encode_xlsx(Sheet=[*rows, ["#REF!", "A"]])))
    with ZipFile(file := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            xml = source.read(name).decode().replace("<v></v>", "<v />")
            for old_xml, new_xml in replacements.items():
                xml = xml.replace(old_xml, new_xml)
            archive.writestr(name, xml)

    reason = "has a formula without a saved result. Recalculate and save the file in Excel."
    assert read_rows("a.xlsx", file.getvalue()) == [
        f"Cell B3 {reason}",
        f"Cell B4 {reason}",
        {"prompt": "Q", "expected": "2"},
        {"prompt": "Q"},
        "Cell A7 has the error #REF!.",
    ]


def test_legend_sheet_makes_the_table_ambiguous_and_notes_do_not():
    table = [["Frage", "Antwort"], ["Wo?", "Lima"]]
    workbook = encode_xlsx(Fragen=table, Legende=[["Category", "Meaning"], ["geo", "Geography"]])
    with pytest.raises(InvalidInputError, match=r"Set sheet .* to one: Fragen, Legende"):
        read_rows("a.xlsx", workbook)
    assert read_rows("a.xlsx", workbook, sheet="Fragen") == [{"Frage": "Wo?", "Antwort": "Lima"}]
    workbook = encode_xlsx(Notes=[["Read me"], ["Draft"]], Cases=[["prompt"], ["A"]])
    assert read_rows("a.xlsx", workbook) == [{"prompt": "A"}]


def build_paragraph(text, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>"


def test_word_document_keeps_headings_lists_tables_and_footnotes(tmp_path):
    cells = "".join(f"<w:tc>{build_paragraph(text)}</w:tc>" for text in ("Plan", "", "$5"))
    body = [
        build_paragraph("Report", '<w:pStyle w:val="berschrift1"/>'),
        "<w:p><w:r><w:t>One</w:t><w:br/></w:r><w:del><w:r><w:delText>Old</w:delText></w:r></w:del>"
        "<w:ins><w:r><w:t>Two</w:t></w:r></w:ins></w:p>",
        build_paragraph("Item", "<w:numPr/>"),
        f"<w:tbl><w:tr><w:trPr/>{cells}</w:tr></w:tbl>",
    ]
    styles = '<w:style w:styleId="berschrift1"><w:name w:val="heading 1"/></w:style>'
    path = tmp_path / "a.docx"
    path.write_bytes(encode_docx("".join(body), styles=styles, footnotes=build_paragraph("Note")))

    with path.open("rb") as file:
        assert read_document(file, path.name) == Document(
            "Report", "# Report\n\nOne\nTwo\n\n- Item\n\nPlan |  | $5\n\nNote\n\n"
        )
