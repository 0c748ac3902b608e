import csv
import io
from tempfile import TemporaryFile
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl

from abreast.files.tables import read_table

EXPECTED_COLUMNS = ["prompt", "prompts", "question", "answer", "expected", "category", "messages"]


def encode_csv(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue().encode()


def encode_docx(body, **parts):
    """Return a Word document with the XML `body`, and `parts` such as `styles` or `footnotes`."""
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, xml in {"document": f"<w:body>{body}</w:body>", **parts}.items():
            archive.writestr(f"word/{name}.xml", f"<w:{name} {namespace}>{xml}</w:{name}>")
    return file.getvalue()


def read_rows(name, data, **options):
    """Read `data` as a table, and return each row's cells or error."""
    with TemporaryFile() as file:
        file.write(data.encode() if isinstance(data, str) else data)
        file.flush()
        table = read_table(file, name, EXPECTED_COLUMNS, **options)
        return [row.error or row.cells for row in table.iter_rows()]


def encode_shared_string_xlsx(header, text, row_count):
    """Return a workbook with one column, whose `row_count` rows share the string `text`."""
    namespace = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    rows = "".join(f'<row><c t="s"><v>{index}</v></c></row>' for index in [0, *[1] * row_count])
    strings = f"<si><t>{header}</t></si><si><t>{text}</t></si>"
    with ZipFile(io.BytesIO(encode_xlsx(Sheet=[]))) as template:
        parts = {name: template.read(name) for name in template.namelist()}
    parts["xl/worksheets/sheet1.xml"] = (
        f"<worksheet {namespace}><sheetData>{rows}</sheetData></worksheet>"
    )
    parts["xl/sharedStrings.xml"] = f"<sst {namespace}>{strings}</sst>"
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace(
        b"</Types>",
        b'<Override PartName="/xl/sharedStrings.xml" ContentType="application/'
        b'vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"/></Types>',
    )
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def encode_xlsx(**sheets):
    workbook, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(file)
    return file.getvalue()
