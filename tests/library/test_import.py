import gzip
import json
from datetime import date

import pytest

from tests.files.support import encode_csv, encode_docx, encode_xlsx
from tests.library.support import ITEMS_PATH, build_pdf, import_file, list_item_titles, upload_file

HEADER = ["title", "content", "category", "tags"]
ROWS = [["Tone", 'Be "brief", please;\nalways.', "Style", "a, b"], ["Café", "007", "", ""]]
EXPECTED_ITEMS = [
    ["Tone", 'Be "brief", please;\nalways.', "Style", ["a", "b"]],
    ["Café", "007", None, []],
]


def encode_jsonl(records):
    return "\n".join(map(json.dumps, records)).encode()


def list_item_fields(api, fields=HEADER):
    items = api.request_json("GET", ITEMS_PATH, shared=False)["items"]
    return [[item[field] for field in fields] for item in reversed(items)]


ROWS_WITH_PREAMBLE = [
    ["Content"],
    ["Exported", "today"],
    [],
    [" TITLE ", "Content", "Category", "Tags"],
    *ROWS,
]
TABLE_FILES = {
    "clean.csv": encode_csv([HEADER, *ROWS]),
    "semicolons.CSV": b"\xef\xbb\xbfsep=;\r\n" + encode_csv([HEADER, *ROWS], delimiter=";"),
    "tabs.tsv": encode_csv([HEADER, [""] * 4, ROWS[0], [], ROWS[1]], delimiter="\t"),
    "titled.csv": encode_csv(ROWS_WITH_PREAMBLE),
    "margins.csv": encode_csv(["", *row, ""] for row in [HEADER, *ROWS]),
    "titled.xlsx": encode_xlsx(Notes=[["Read me"]], Items=ROWS_WITH_PREAMBLE),
    "array.json.gz": gzip.compress(
        json.dumps([dict(zip(HEADER, item, strict=True)) for item in EXPECTED_ITEMS]).encode()
    ),
    "lines.jsonl": encode_jsonl(
        [dict(zip(HEADER, EXPECTED_ITEMS[0], strict=True)), {"Title": "Café", "CONTENT": "007"}]
    ),
}


@pytest.mark.parametrize("name", TABLE_FILES)
def test_every_table_format_imports_the_same_items(user, name):
    assert import_file(user, name, TABLE_FILES[name])["skipped"] == []
    assert list_item_fields(user) == EXPECTED_ITEMS
    reimport_report = import_file(user, "clean.csv", TABLE_FILES["clean.csv"])
    assert (reimport_report["added"], reimport_report["duplicates"]) == (0, 2)


def test_preview_lists_columns_and_import_applies_the_column_mapping(user):
    table = encode_xlsx(Data=[["Frage", "Antwort", "Wann"], ["Wie?", 1.5, date(2024, 2, 1)]])
    preview = upload_file(user, "a.xlsx", table, "/api/library/import/preview").json()
    assert (preview["columns"], preview["items"]) == (["Frage", "Antwort", "Wann"], [])
    error_detail = upload_file(user, "a.xlsx", table).json()["detail"]
    assert error_detail.endswith("holds the content. Its columns are: Frage, Antwort, Wann.")

    mapping = {"title_column": "frage", "content_column": "Antwort", "tags_column": "Wann"}
    import_file(user, "a.xlsx", table, **mapping, category="FAQ", tag="de")
    assert list_item_fields(user) == [["Wie?", "Wie?\n1.5", "FAQ", ["2024-02-01", "de"]]]


def test_skipped_rows_are_reported_with_line_number_and_reason(user):
    table = f'title,content,tags\nA,"Two\nlines"\nB, \nC,one,two,three\nD,Fine,{"x" * 101}\n,Text\n'
    lines = b'{"text": "Fine\\u0000"}\n\n{"text": \n[1]\n{"text": "Fine\\u0000"}'
    reports = import_file(user, "a.csv", table), import_file(user, "a.jsonl", lines)

    assert [(report["total"], report["added"], report["duplicates"]) for report in reports] == [
        (5, 2, 0),
        (4, 1, 1),
    ]
    assert [
        (row["place"], row["reason"][:21]) for report in reports for row in report["skipped"]
    ] == [
        ("line 4", "It has no content."),
        ("line 5", "It has more cells tha"),
        ("line 6", "tags.0: String should"),
        ("line 3", "It is not valid JSON "),
        ("line 4", "It is not a JSON obje"),
    ]
    assert list_item_fields(user, ["title"]) == [["A"], ["Text"], ["Fine\ufffd"]]


INVALID_FILES = {
    "quotes from line 302": ("a.csv", "content\n" + "fine\n" * 300 + '"open\nswallowed\n'),
    "UTF-8": ("a.csv", "content\nCafé".encode("cp1252")),
    "not text": ("a.txt", "Text".encode("utf-16-le")),
    "Several columns are named content": ("a.csv", "content,Content\na,b"),
    "to one: One, Two": ("a.xlsx", encode_xlsx(One=[HEADER, *ROWS], Two=[HEADER, *ROWS])),
    "not an xlsx workbook": ("a.xlsx", "content\na"),
    "one JSON object for each row": ("a.jsonl", "1\n2"),
    "It is empty": ("a.csv", "\n"),
    "not a PDF": ("a.pdf", "Text"),
    "OCR": ("a.pdf", build_pdf("")),
    "may contain at most 4 MB": ("a.md", "\n" + "a" * 2**23),
    "must end in one of": ("a.doc", "Text"),
    "not a docx document": ("a.docx", "Text"),
}


@pytest.mark.parametrize("expected_message", INVALID_FILES)
def test_invalid_or_ambiguous_file_is_rejected_with_422_and_adds_no_items(user, expected_message):
    response = upload_file(user, *INVALID_FILES[expected_message])
    assert response.status_code == 422
    assert expected_message in response.json()["detail"]
    assert list_item_fields(user) == []


def test_faq_items_hold_question_and_answer_and_both_are_attached(user):
    long_question = "Can I " + "really " * 40 + "return it"
    import_file(user, "a.csv", "prompt,answer\nWhat is the refund period?,30 days")
    import_file(user, "b.csv", f"Question,Answer\n{long_question},Yes.")
    import_file(user, "c.csv", "title,content\nIs it free?,No.\nTone,Be brief.\nStyle,Be plain.")
    items = list_item_fields(user, ["id", "title", "content"])
    assert items[0][1:] == ["What is the refund period?", "What is the refund period?\n30 days"]

    session = user.request_json("POST", "/api/sessions", {"chats": [{"model_name": "test:echo"}]})
    path = f"/api/sessions/{session['id']}"
    user.request_json("POST", f"{path}/context-items", {"item_ids": [item[0] for item in items]})

    assert user.request_json("GET", path)["chats"][0]["context_text"].split("\n\n") == [
        "What is the refund period?\n30 days",
        f"{long_question}\nYes.",
        "Is it free?\nNo.",
        "Be brief.",
        "Be plain.",
    ]


def test_importing_an_faq_again_completes_the_items_that_lack_their_question(user):
    import_file(user, "old.csv", "title,content\nRefunds,No.\nTone,Be brief.")
    for _ in range(2):
        import_file(user, "faq.csv", "title,question,answer\nRefunds,Später?,No.\nRefunds,Now?,No.")
        contents = [content for [content] in list_item_fields(user, ["content"])]
        assert sorted(contents) == ["Be brief.", "Now?\nNo.", "Später?\nNo."]


def test_search_finds_words_that_a_pdf_breaks_at_a_hyphen(user):
    lines = ["A well-", "known inter-", "national part AB-", "CD is long-", "lived, or long-lived."]
    import_file(user, "plan.pdf", build_pdf(") Tj 0 -12 Td (".join(lines)))

    for query in ("well-known", "international", "AB-CD", '"is long-lived"'):
        [item] = user.request_json("GET", ITEMS_PATH, q=query, mode="words")["items"]
        assert item["excerpt"]["marks"]
    assert item["content"].endswith("international part AB-CD is long-lived, or long-lived.")


def test_large_table_import_streams_progress(user):
    response = upload_file(
        user, "a.csv", "text\n" + "".join(f"Row {index}\n" for index in range(450))
    )
    assert [json.loads(line)["read"] for line in response.text.splitlines()] == [0, 200, 400, 450]
    assert list_item_titles(user, "row 449") == ["Row 449"]


def test_shared_import_by_non_admin_is_rejected_with_403(user):
    assert upload_file(user, "a.txt", "Text", shared=True).status_code == 403


def test_cli_directory_import_is_idempotent_and_reports_failures(semantic_lab, tmp_path):
    files = {
        "guides/style.md": b"---\nkind: guide\n---\n# House style\r\nBe plain.",
        "guides/manual.pdf": build_pdf("First page", "Oil the sprocket monthly."),
        "notes.rst": b"=====\nSetup\n=====\n\nRun it.",
        "notes.txt": b"Loose notes",
        "package.json": b"{}",
        "report.docx": encode_docx("<w:p><w:r><w:t>Revenue rose.</w:t></w:r></w:p>"),
        "rows.csv": b"title,content,url\nFull,Text\nHollow,\n",
        "broken.xlsx": b"Not a workbook",
        ".git/hidden.txt": b"Left out",
        "picture.png": b"Left out",
    }
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)

    first_run, second_run = (
        semantic_lab.run_command("library", "import", tmp_path, "--tag", "t") for _ in range(2)
    )

    assert first_run.stdout.startswith("Added 6, already there 0, skipped 4. Files that could not")
    assert second_run.stdout.startswith("Added 0, already there 6")
    assert "rows.csv, line 3: skipped. It has no content." in first_run.stderr
    assert "rows.csv: Columns that are not imported: url." in first_run.stderr
    for name in (".git", "package.json", "picture.png"):
        assert f"{name}: skipped." in first_run.stderr
    assert ("broken.xlsx: It is not an xlsx" in first_run.stderr, first_run.returncode) == (True, 1)
    assert list_item_fields(semantic_lab.api, ["title", "source", "tags"]) == [
        ["manual", "guides/manual.pdf", ["t"]],
        ["House style", "guides/style.md", ["t"]],
        ["Setup", "notes.rst", ["t"]],
        ["notes", "notes.txt", ["t"]],
        ["report", "report.docx", ["t"]],
        ["Full", "rows.csv", ["t"]],
    ]
    assert list_item_titles(semantic_lab.api, "bicycle maintenance", mode="meaning")[0] == "manual"
