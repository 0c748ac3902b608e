import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from tests.support.lab import read_events_until
from tests.support.mock_provider import ErrorResponse, Gate, encode_chunk
from tests.support.timings import set_ttft

RICH_MARKDOWN = r"""# Title

It costs $5 and $10 &amp; is a `Vec<T>`, where $x^2$ and \(y_1\) are maths.

$$
\frac{a}{b}
$$

| Name | Size |
|---|--:|
| **one**<br>two | 1 |

1. Run it:
   ```py
   def greet():
       return "hi"
   ```
2. See [the manual][1].

مرحبا بالعالم

আমি বাংলায় গান গাই

[1]: https://example.com/manual
"""
XSS_PAYLOAD = (
    '<img src=x onerror="window.ran=1"> <svg onload="window.ran=1"></svg>\n\n'
    "<script>window.ran=1</script>\n\n[a link](javascript:window.ran=1) <javascript:window.ran=1> "
    r"$\href{javascript:window.ran=1}{x}$ end"
)
MARKDOWN_BLOCKS = [
    *("Some **bold** text", "# A heading", "Underlined\n===", "> A quote", "---", "    indented"),
    *("- one\n- two", "1. one\n\n   more\n2. two", "```\na\n\nb\n```", "a | b\n--|--\n1 | 2"),
]
INJECTED_ELEMENT_SELECTOR = "#root :is([onerror], [onload], script, [href^=javascript], img[src=x])"


def test_markdown_renders_the_same_when_streamed_and_after_reload(
    create_profile, lab, mock_provider
):
    steps = [
        step
        for start in range(0, len(RICH_MARKDOWN), 5)
        for step in (RICH_MARKDOWN[start : start + 5], 0.01)
    ]
    profile = create_profile(lab, permissions=["clipboard-read", "clipboard-write"])
    tab = profile.open_tab(lab.api.create_session(mock_provider.add_model(*steps)))
    tab.run_prompt("Show off")
    for _ in ("streamed", "saved"):
        answer = tab.get_answer()
        expect(answer.get_by_role("heading")).to_have_text("Title")
        expect(answer).to_contain_text("It costs $5 and $10 & is a Vec<T>, where")
        expect(answer.locator("math")).to_have_count(3)
        expect(answer.locator("mfrac")).to_be_visible()
        expect(answer.locator("td:has(strong):has(br)")).to_have_text("onetwo")
        expect(answer.locator("li .hljs-keyword")).to_have_text(["def", "return"])
        expect(answer.get_by_role("link")).to_have_attribute("href", "https://example.com/manual")
        expect(answer.locator("p", has_text="مرحبا")).to_have_css("direction", "rtl")
        expect(answer.locator("p", has_text="আমি বাংলায় গান গাই")).to_have_css("direction", "ltr")
        tab.page.reload()
    for name, text in {
        "Copy code": 'def greet():\n    return "hi"',
        "Copy answer": RICH_MARKDOWN,
    }.items():
        tab.get_button(name).click()
        expect(tab.get_button(name)).to_have_count(0)
        assert tab.page.evaluate("navigator.clipboard.readText()") == text


def test_incremental_markdown_rendering_matches_a_single_render(open_tab, api, mock_provider):
    tab = open_tab("/")

    @settings(max_examples=3, phases=[Phase.generate])
    @given(
        st.permutations(MARKDOWN_BLOCKS),
        st.sampled_from(["\n\n", "\r\n\r\n", "\n\n\n"]),
        st.integers(2, 9),
    )
    def check_rendering(blocks, separator, chunk_size):
        text, gate = separator.join([*blocks, "The end"]), Gate()
        steps = [
            step
            for offset in range(0, len(text), chunk_size)
            for step in (text[offset : offset + chunk_size], 0.02)
        ]
        session = api.create_session(
            mock_provider.add_model(*steps, gate), mock_provider.add_model(text)
        )
        tab.page.goto(f"/s/{session['id']}")
        tab.submit_prompt("Go")
        expect(tab.get_cell(2).locator("footer")).to_be_visible()
        expect(tab.get_answer(1)).to_contain_text("The end")
        assert tab.get_answer(1).inner_html() == tab.get_answer(2).inner_html()
        gate.set()

    check_rendering()


def test_markup_from_a_model_or_user_is_rendered_as_text(open_tab, api, mock_provider):
    gate = Gate()
    reasoning_chunks = [encode_chunk({"reasoning_content": letter}) for letter in XSS_PAYLOAD]
    session = api.create_session(
        mock_provider.add_model(*reasoning_chunks, *XSS_PAYLOAD, gate), title=XSS_PAYLOAD
    )
    tab = open_tab(session)
    tab.submit_prompt(XSS_PAYLOAD)
    for _ in ("live", "saved"):
        expect(tab.get_answer()).to_contain_text("end")
        tab.get_cell().locator("summary").click()
        for locator in (
            tab.get_answer(),
            tab.get_cell().locator("details"),
            tab.page.locator("h1"),
        ):
            expect(locator).to_contain_text('<img src=x onerror="window.ran=1"> <svg onload=')
        expect(tab.page.locator(INJECTED_ELEMENT_SELECTOR)).to_have_count(0)
        assert tab.page.evaluate("window.ran") is None
        gate.set()
        tab.wait_until_idle()
        tab.page.reload()


def test_image_is_not_fetched_until_the_user_opens_it(open_tab, api, mock_provider):
    image_url = f"{mock_provider.url}/models?secret=1"
    tab = open_tab(api.create_session(mock_provider.add_model(f"![A chart]({image_url})")))
    requested_urls = []
    tab.page.context.on("request", lambda request: requested_urls.append(request.url))
    tab.run_prompt("Draw")
    link = tab.page.get_by_role("link", name="Open image: A chart")
    expect(link).to_be_visible()
    assert image_url not in requested_urls
    with tab.page.context.expect_page() as new_page:
        link.click()
    expect(new_page.value).to_have_url(image_url)


@pytest.mark.parametrize("text", [">" * 5000 + " deep", "- " * 3000 + "deep", r"$\frac{$ deep"])
def test_deeply_nested_or_malformed_markdown_is_still_rendered(open_tab, api, mock_provider, text):
    tab = open_tab(api.create_session(mock_provider.add_model(text)))
    tab.run_prompt("Go")
    expect(tab.get_answer()).to_contain_text("deep")


def test_reasoning_is_collapsed_and_shows_its_duration(open_tab, api, mock_provider):
    gate = Gate()
    model = mock_provider.add_model(
        encode_chunk({"reasoning_content": "Let me see"}), gate, 0.01, "Four"
    )
    session = api.create_session(model)
    tab = open_tab(session)
    with api.stream_events(session) as events:
        tab.submit_prompt("Two and two?")
        # Reasoning that arrives in the same read as the text would have no duration.
        read_events_until(events, "reasoning")
    gate.set()
    expect(tab.get_answer()).to_have_text("Four")
    tab.wait_until_idle()
    expect(tab.get_cell()).not_to_contain_text("Let me see")
    # A busy machine may leave the duration unmeasured.
    is_measured = api.get_last_message(session["chats"][0])["telemetry"]["reasoning_ms"]
    tab.get_cell().get_by_text("Reasoned for" if is_measured else "Reasoning").click()
    expect(tab.get_cell()).to_contain_text("Let me see")


def test_diff_shows_words_added_and_removed_relative_to_the_master(open_tab, api, mock_provider):
    common_suffix = "jumps over a lazy dog and then runs far away"
    texts = (
        f"The quick fox {common_suffix}",
        f"The slow fox {common_suffix}",
        f"The quick fox {common_suffix}",
        "The quick fox",
    )
    tab = open_tab(api.create_session(*map(mock_provider.add_model, texts)))
    tab.run_prompt("Go")
    tab.get_button("Diff against the master").click()
    expect(tab.get_cell(2).locator("del")).to_have_text(["quick"])
    expect(tab.get_cell(2).locator("ins")).to_have_text(["slow"])
    expect(tab.get_cell(3)).to_contain_text("The same words as the master’s answer")
    expect(tab.get_cell(2)).to_contain_text("1 word only here, 1 word only in master")
    expect(tab.get_cell(4).locator(".diff")).not_to_contain_text("lazy")
    tab.get_button("−10 words").click()
    expect(tab.get_cell(4).locator("del")).to_have_text(common_suffix)


def test_inspect_dialog_shows_the_request_and_token_usage(open_tab, api, mock_provider):
    chat = {
        "model_name": mock_provider.add_model("Hello").name,
        "context_text": "Speak like a pirate",
    }
    tab = open_tab(api.create_session(chat))
    tab.run_prompt("Where is the gold?")
    tab.get_button("Inspect").click()
    for part in ("Speak like a pirate", "Where is the gold?", '"output_tokens": 1'):
        expect(tab.dialog).to_contain_text(part)


def test_metrics_mark_best_estimated_unknown_and_truncated_values(
    lab, open_tab, api, mock_provider
):
    gate = Gate()
    truncated_model = mock_provider.add_model(
        gate, "Cut", encode_chunk(finish_reason="length"), finish=False
    )
    no_history_chat = {"model_name": truncated_model.name, "settings": {"history_messages": 0}}
    session = api.create_session(mock_provider.add_model("Quick"), no_history_chat)
    tab = open_tab(session)
    for prompt in ("One", "Two"):
        gate.clear()
        tab.submit_prompt(prompt)
        expect(tab.rows.last).to_contain_text(prompt)
        expect(tab.get_answer(1)).to_have_text("Quick")
        gate.set()
        tab.wait_until_idle()
    for chat, ttft_ms in zip(session["chats"], (100, 300), strict=True):
        set_ttft(lab, chat, ttft_ms=ttft_ms)
    tab.page.reload()
    expect(tab.get_cell(1).get_by_title("Time to first token. Best in this row")).to_be_visible()
    expect(tab.get_cell(1).get_by_title("Cost: unknown")).to_contain_text("$ –")
    expect(tab.get_cell(2).get_by_title("Tokens:")).to_contain_text("~")
    expect(tab.get_cell(2)).to_contain_text("Cut short by the token limit")
    expect(tab.get_cell(2)).to_contain_text("not given 1 earlier turn")

    tab.get_button("Totals for each pane").click()
    pane_rows = tab.dialog.locator("tbody tr")
    expect(pane_rows).to_have_count(2)
    expect(pane_rows.last).to_contain_text("history 0")
    answer_count, _, _, tokens_in, tokens_out, cost = pane_rows.first.locator("td").all()
    for cell, text in (
        (answer_count, "2"),
        (tokens_in, "14"),
        (tokens_out, "2"),
        (cost, "unknown"),
    ):
        expect(cell).to_have_text(text)
    bars = tab.dialog.locator("td:nth-child(3) .bar > div").all()
    assert bars[0].bounding_box()["width"] < bars[1].bounding_box()["width"]


def test_retry_is_shown_and_its_delay_is_reported_separately(open_tab, api, mock_provider):
    rate_limit_error = ErrorResponse(429, "Slow down", {"retry-after": "2"})
    model = mock_provider.add_model(
        lambda _: ["At last"] if model.requests[1:] else [rate_limit_error]
    )
    tab = open_tab(api.create_session(model))
    tab.page.evaluate(
        """window.seen = "";
        new MutationObserver(() => { seen += document.querySelector(".waiting")?.textContent })
            .observe(document.body, { subtree: true, childList: true, characterData: true })"""
    )
    tab.run_prompt("Go")
    expect(tab.get_cell()).to_contain_text("s retrying")
    assert "Trying again in" in tab.page.evaluate("seen")
