import csv
import io
import json
import re
from html import unescape
from urllib.parse import unquote

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from abreast.exports.documents.as_csv import SETTING_COLUMNS, format_cell
from abreast.exports.documents.safe_markdown import escape_markdown, sanitize_markdown
from abreast.providers.models import Settings
from tests.exports.support import (
    PNG,
    create_session_with_answers,
    export_session,
    import_sessions,
    regenerate_answer,
    upload_attachment,
)
from tests.judge.support import add_judge_model, generate_opinion
from tests.support.waiting import wait_until
from tests.votes.support import cast_vote

TOOL_CALL = {"tool_call_id": "1", "tool_name": "look_up", "state": "result", "step": 0}


def parse_csv(response):
    assert response.content.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


def render_unsanitized_markdown(markdown):
    renderer = MarkdownIt("commonmark").enable("table")
    renderer.validateLink = lambda _: True
    return renderer.render(markdown)


@pytest.fixture(scope="module")
def injection_session(api, mock_provider):
    """A session with an injection payload in every text field. Its URL is the mock provider's."""
    payload = (
        f"<img src=x onerror=alert(1)> <svg onload=alert(1)> ![pic]({mock_provider.url}/pic.png) "
        "[go](javascript:alert(1)) </title></style>"
    )
    call = TOOL_CALL | {
        "tool_name": payload,
        "args": {payload: payload},
        "result": f"```\n{payload}",
    }
    answer = {
        "content": f"{payload}\n\n<script>alert(1)</script>",
        "reasoning": payload,
        "pane": payload,
    }
    failed_answer = {"status": "error", "error": payload, "tool_invocations": [call]}
    return create_session_with_answers(
        api, answer, failed_answer, prompt=f"```\n{payload}", title=payload
    )


@pytest.fixture
def open_html_export(api, browser, tmp_path):
    """A function that opens a session's HTML export. A subrequest or console message fails."""
    page, page_events = browser.new_page(viewport={"width": 1440, "height": 900}), []
    page.on("request", lambda request: page_events.append(request.url))
    page.on("console", lambda message: page_events.append(message.text))
    file = tmp_path / "export.html"

    def open_export(session):
        file.write_bytes(export_session(api, session, "html").content)
        page.goto(file.as_uri())
        return page

    yield open_export
    page.close()
    assert page_events == [file.as_uri()]


def test_documents_contain_active_branch_of_every_pane(api, mock_provider):
    first_chat = {
        "model_name": mock_provider.add_counting_model("left").name,
        "settings": {"temperature": 0.3},
    }
    session = api.create_session(
        first_chat,
        mock_provider.add_counting_model("right"),
        mock_provider.add_counting_model("removed"),
    )
    replaced_prompt_id = api.run_prompt(session, "Replaced")[0].data["prompt_id"]
    api.run_prompt(session, "বাংলা, مرحبا", replaces=replaced_prompt_id)
    left, right, removed = session["chats"]
    api.request_json("DELETE", f"/api/chats/{removed['id']}")
    api.request_json("PATCH", f"/api/chats/{left['id']}", {"settings": {"temperature": 0.9}})
    api.run_prompt(session, "Only you", chat_ids=[right["id"]])

    for format in ("markdown", "html"):
        text = export_session(api, session, format).text
        expected_order = [
            "temperature 0.9",
            "বাংলা, مرحبا",
            "temperature 0.3",
            "left2",
            "right2",
            "right3",
        ]
        assert sorted(expected_order, key=text.index) == expected_order
        assert not any(word in text for word in ("left1", "right1", "removed2"))
    columns = ("prompt", "pane_number", "answer", "temperature", "input_tokens", "cost_usd")
    assert [
        [row[name] for name in columns] for row in parse_csv(export_session(api, session, "csv"))
    ] == [
        ["বাংলা, مرحبا", "1", "left2", "0.3", "7", ""],
        ["বাংলা, مرحبا", "2", "right2", "", "7", ""],
        ["Only you", "2", "right3", "", "7", ""],
    ]


def test_csv_has_column_for_every_setting():
    assert set(SETTING_COLUMNS) == set(Settings.model_fields)


def test_formulas_are_escaped_in_csv_and_unchanged_in_json(api):
    cells = [f"{prefix}{sign}1+1" for prefix in ("", " ", "\t", "\r\n") for sign in "=+-@"]
    session = create_session_with_answers(
        api, *({"content": cell, "pane": "=A1"} for cell in cells), prompt="@x"
    )

    rows = parse_csv(export_session(api, session, "csv"))

    assert [row["answer"] for row in rows] == [f"'{cell}" for cell in cells]
    assert {(row["pane"], row["prompt"]) for row in rows} == {("'=A1", "'@x")}
    assert [
        message["content"] for message in export_session(api, session).json()["messages"][1::2]
    ] == cells


def test_signed_numbers_are_not_escaped_in_csv():
    numbers = ["-5", "+1", "-1,250.50", "-.5", "-1e-3", "-12%", "-$5", "-5\n"]
    formulas = ["=5", "@5", "-", "-A1", "-e1", "-5-5", "-5\n=A1", "-1,=A1", "-2|cmd"]

    assert list(map(format_cell, numbers)) == numbers
    assert list(map(format_cell, formulas)) == [f"'{formula}" for formula in formulas]


def test_cell_above_excel_limit_is_truncated_with_marker(api):
    session = create_session_with_answers(
        api, {"content": "x" * 32_767}, {"content": "a" + "😀" * 20_000}
    )
    intact_cell, truncated_cell = (
        row["answer"] for row in parse_csv(export_session(api, session, "csv"))
    )
    assert intact_cell == "x" * 32_767
    assert len(truncated_cell.encode("utf-16-le")) <= 2 * 32_767
    assert "😀… [cut" in truncated_cell


def test_title_is_sanitized_for_filename(api):
    session = api.create_session(
        {"model_name": "test:a"}, title='../a"\r\nb\u202e; বাংলা' + "😀" * 150
    )
    disposition, ascii_parameter, utf8_parameter = (
        export_session(api, session, "html").headers["content-disposition"].split("; ")
    )
    assert (disposition, ascii_parameter) == ("attachment", 'filename="abreast-a-b.html"')
    filename = unquote(utf8_parameter.removeprefix("filename*=UTF-8''"))
    assert filename.startswith("abreast-a-b-বাংলা😀")
    assert len(filename.encode()) < 255


def test_injection_payload_is_escaped_in_markdown(api, injection_session):
    html = render_unsanitized_markdown(export_session(api, injection_session, "markdown").text)
    assert not any(tag in html for tag in ("<img", "<svg", "<script", 'href="javascript'))
    assert "&lt;script&gt;alert(1)" in html


MARKDOWN_FRAGMENTS = [
    "<b>",
    "<!--",
    "`",
    "```",
    "~~~",
    "\n",
    "\r",
    "    ",
    "> ",
    "- ",
    "\\",
    "!",
    "[a]",
    "|",
]
MARKDOWN_FRAGMENTS += [
    "(javascript:x)",
    "(http://a.test)",
    ": javascript:x",
    "<javascript:x>",
    "\n-|-\n",
    "# ",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(MARKDOWN_FRAGMENTS), max_size=14).map("".join))
def test_sanitized_markdown_has_no_active_content_or_unclosed_blocks(text):
    html = render_unsanitized_markdown(
        f"# {escape_markdown(text)}\n\n{sanitize_markdown(text)}\n\n# Next"
    )
    assert not any(tag in html for tag in ("<b>", "<!--", "<img", 'href="javascript'))
    assert html.endswith("<h1>Next</h1>\n")


def test_sanitize_markdown_preserves_code_and_formatting():
    preserved_markdown = "**A** `<b>` [link](https://a.test)\n\n```html\n# <b>![x](y)\n```"
    assert (
        sanitize_markdown(f"## Title\nList<T> {preserved_markdown}")
        == f"#### Title\nList\\<T> {preserved_markdown}"
    )


def test_injection_payload_is_escaped_in_html(open_html_export, injection_session):
    page = open_html_export(injection_session)
    assert page.locator("img, svg, script, [href^=javascript]").count() == 0
    assert page.title() == injection_session["title"]
    assert "<script>alert(1)</script>" in page.locator("article").first.inner_text()
    assert page.get_by_role("link", name="Image: pic").first.is_visible()
    assert page.locator(".tool").text_content().count("<svg onload") == 4


def test_html_renders_answers_side_by_side_and_fits_phone_viewport(api, open_html_export):
    rich_markdown = (
        "|a|b|\n|-|-:|\n|1|2|\n\n```python\nreturn " + "x" * 300 + "\n```\n$5, $10, \\(a_1\\)"
    )
    telemetry = {"ttft_ms": 1250, "output_tokens": 1200, "cost_usd": 0, "estimated": True}
    answers = [
        {"content": rich_markdown, "reasoning": "Pondering", "telemetry": telemetry},
        {"content": "שלום"},
    ]
    session = create_session_with_answers(api, *answers)
    api.run_prompt(session, "Look", attachment_ids=[upload_attachment(api, "dot.png", PNG)])

    page = open_html_export(session)

    left, right, *_ = page.locator("article").all()
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    assert (
        left.get_by_role("cell", name="2").evaluate("e => getComputedStyle(e).textAlign") == "right"
    )
    assert left.locator("pre .k").inner_text() == "return"
    assert "$5, $10, \\(a_1\\)" in left.inner_text()
    assert not left.get_by_text("Pondering").is_visible()
    assert left.locator("dd").all_inner_texts() == ["1.2 s", "–", "–", "~1,200", "~$0"]
    assert right.get_by_text("שלום").evaluate("e => e.matches(':dir(rtl)')")
    assert page.get_by_alt_text("dot.png").evaluate("e => e.naturalWidth") == 1
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_renderer_subprocess_exits_when_client_disconnects(lab, api):
    file = export_session(
        api, create_session_with_answers(api, {"content": "", "reasoning": ""})
    ).json()
    file["messages"][1]["content"] = "word " * 4_000_000
    [session] = import_sessions(api, file)

    def find_renderer_processes():
        children = psutil.Process(lab.process.pid).children()
        return [child for child in children if "abreast.exports.documents" in child.cmdline()]

    with api.stream("GET", f"/api/sessions/{session['id']}/export?format=markdown") as response:
        chunks = response.iter_bytes()
        next(chunks)
        [renderer] = find_renderer_processes()
    wait_until(lambda: not renderer.is_running())
    api.request_json("DELETE", f"/api/sessions/{session['id']}")


MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def evaluated_session(api, mock_provider):
    """A session with a vote and each kind of opinion, whose third answer came later.

    The model of the first pane, `test:absent`, was replaced after it answered.
    """
    session = create_session_with_answers(
        api,
        {"content": "Paris, I say", "telemetry": {"cost_usd": 0.00042}},
        {"content": "Lyon", "pane": "Second"},
    )
    answer = api.get_last_message(session["chats"][0])
    cast_vote(api, answer, best=answer["id"], note=f"Right {MARKUP}")
    generate_opinion(api, session, add_judge_model(mock_provider, lambda text: len(text) // 2))
    quotes = [{"answer": "A", "text": "Paris"}, {"answer": "B", "text": "Nice"}]
    differences = {
        "agreements": [],
        "conflicts": [{"claim": MARKUP, "quotes": quotes}],
        "unique": [],
    }
    for kind, reply in (("differences", json.dumps(differences)), ("merge", f"**Both** {MARKUP}")):
        generate_opinion(api, session, mock_provider.add_model(reply), kind=kind)
    generate_opinion(api, session, mock_provider.add_model("No idea"))
    api.request_json("PATCH", f"/api/chats/{answer['chat_id']}", {"model_name": "test:replacement"})
    late_chat = {"model_name": mock_provider.add_model("Nice").name, "title": "Late"}
    chats = api.request_json(
        "POST", f"/api/sessions/{session['id']}/chats", {"chats": [late_chat]}
    )["chats"]
    regenerate_answer(api, answer["prompt_id"], chats[2])
    return session


@pytest.mark.parametrize("format", ["html", "markdown"])
def test_document_shows_the_vote_and_opinions_as_the_page_does(api, evaluated_session, format):
    page = export_session(api, evaluated_session, format).text
    page = render_unsanitized_markdown(page) if format == "markdown" else page
    assert "<img" not in page
    text = unescape(re.sub(r"\s*<[^>]+>\s*|\s+", " ", page.partition("Prompt 1")[2]))
    text = " ".join(text.split())

    assert "replacement" not in text
    for expected in (
        "Cost $0.00042",
        "Vote Best: 1 · test:absent Not voted on: 3 · Late",
        f"Right {MARKUP}",
        "Judge Best: 1 · test:absent Model-labelled, by",
        "Not judged: 3 · Late Answer Points Score 1 · test:absent 1 6.0 2 · Second 0 2.0",
        "A is 2 · Second and scores 2. B is 1 · test:absent and scores 6",
        f"They conflict {MARKUP} 1 · test:absent:",
        "The quotes do not bear this out. 1 quote could not be found.",
        f"Both {MARKUP}",
        "Judge Failed",
    ):
        assert expected in text


def test_csv_has_the_vote_and_opinions_of_each_answer(api, evaluated_session):
    rows = parse_csv(export_session(api, evaluated_session, "csv"))

    assert [(row["pane"], row["vote"], row["vote_note"]) for row in rows] == [
        ("test:absent", "best", f"Right {MARKUP}"),
        ("Second", "lost", f"Right {MARKUP}"),
        ("Late", "not_voted_on", f"Right {MARKUP}"),
    ]
    assert [
        [
            (each["points"], each["score"], each["won"])
            for each in json.loads(row["verdicts"] or "[]")
        ]
        for row in rows
    ] == [[(1, 6, True)], [(0, 2, False)], []]
    assert f"They conflict: {MARKUP}" in rows[0]["differences"]
    assert rows[0]["merged_answer"].startswith("[Model-labelled, by")
    assert rows[0]["merged_answer"].endswith(f"\n**Both** {MARKUP}")
