import base64

import pytest
from playwright.sync_api import expect

from tests.support.mock_provider import ErrorResponse, Gate
from tests.support.waiting import wait_until

ONE_PIXEL_PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def attach_file(tab, name, data):
    with tab.page.expect_file_chooser() as chooser:
        tab.get_button("Attach images, PDFs or text files").click()
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": data})


def test_prompt_can_target_one_pane_and_skips_muted_panes(open_tab, api, mock_provider):
    model_a, model_b = mock_provider.add_counting_model("a"), mock_provider.add_counting_model("b")
    tab = open_tab(api.create_session(model_a, model_b))
    tab.run_pane_action(2, "Talk to this pane only")
    expect(tab.prompt).to_be_focused()
    tab.page.reload()
    tab.run_prompt("Just you")
    expect(tab.rows).to_contain_text("Only to 2")
    tab.select_menu_item(tab.page.get_by_role("button", name="Only to"), "All panes")
    tab.run_pane_action(2, "Mute")
    tab.run_prompt("The rest")
    assert model_a.get_request_messages() == [("user", "The rest")]
    assert [model_b.get_request_messages(), len(model_b.requests)] == [[("user", "Just you")], 1]


def test_one_pane_can_be_stopped_before_its_first_token(open_tab, api, mock_provider):
    gate = Gate()
    model_a, model_b = mock_provider.add_model(gate, "A"), mock_provider.add_model(gate, "B")
    tab = open_tab(api.create_session(model_a, model_b))
    tab.submit_prompt("Go")
    expect(tab.get_cell(1)).to_contain_text("Waiting for the first token")
    wait_until(lambda: model_a.open_streams and model_b.open_streams)
    tab.get_button("Stop this pane", tab.get_pane(1)).click()
    wait_until(lambda: model_a.open_streams == 0)
    gate.set()
    expect(tab.get_answer(2)).to_have_text("B")
    expect(tab.get_cell(1)).to_contain_text("Stopped.")


def test_provider_error_affects_only_its_pane_and_can_be_retried(open_tab, api, mock_provider):
    flaky_model = mock_provider.add_model(
        lambda _: ["Fine"] if flaky_model.requests[1:] else [ErrorResponse(400, "Not today")]
    )
    tab = open_tab(api.create_session(flaky_model, mock_provider.add_model("Steady")))
    tab.run_prompt("Go")
    expect(tab.get_cell(1).get_by_role("alert")).to_contain_text("Not today")
    expect(tab.get_answer(2)).to_have_text("Steady")
    tab.get_button("Retry").click()
    expect(tab.get_answer(1)).to_have_text("Fine")


def test_regenerate_and_edit_create_switchable_versions_and_fork_copies_rows(
    open_tab, api, mock_provider
):
    tab = open_tab(api.create_session(mock_provider.add_counting_model("a")))
    tab.run_prompt("One")
    tab.run_prompt("Two")
    tab.get_button("Regenerate", tab.get_cell(row=0)).click()
    expect(tab.get_answer(row=0)).to_have_text("a3")
    expect(tab.get_button("Catch up", tab.get_cell(row=1))).to_be_enabled()
    tab.get_button("Earlier answer").click()
    expect(tab.page.locator(".markdown")).to_have_text(["a1", "a2"])
    expect(tab.get_button("Earlier answer")).to_be_focused()

    tab.get_button("Edit prompt", tab.rows.first).click()
    tab.page.keyboard.press("Escape")
    expect(tab.get_button("Edit prompt", tab.rows.first)).to_be_focused()
    tab.get_button("Edit prompt", tab.rows.first).click()
    tab.page.get_by_label("Edited prompt").fill("Uno")
    tab.page.keyboard.press("Enter")
    expect(tab.page.locator(".markdown")).to_have_text(["a4"])
    expect(tab.rows).to_contain_text("Uno")
    tab.wait_until_idle()
    tab.get_button("Earlier prompt").click()
    expect(tab.rows).to_contain_text(["One", "Two"])

    original_url = tab.page.url
    tab.get_button("Fork from here", tab.rows.first).click()
    expect(tab.page).not_to_have_url(original_url)
    expect(tab.rows).to_have_count(1)
    tab.page.go_back()
    expect(tab.rows).to_have_count(2)


def test_supported_attachments_are_sent_to_the_model(open_tab, api, mock_provider):
    model = mock_provider.add_model("Seen")
    tab = open_tab(api.create_session(model))
    attach_file(tab, "program.bin", b"\0\1\2")
    expect(tab.page.get_by_role("alert")).to_contain_text("program.bin is not a PNG")
    files = {
        "dot.png": ONE_PIXEL_PNG,
        "notes.txt": b"Remember the milk",
        "paper.pdf": b"%PDF-1.4\n%%EOF",
    }
    for name, data in files.items():
        attach_file(tab, name, data)
        expect(tab.get_button(f"Remove {name}")).to_be_visible()
    tab.run_prompt("Look")
    expect(tab.rows.get_by_role("link")).to_contain_text(list(files))
    for part in ("data:image/png", "Remember the milk", "data:application/pdf"):
        assert part in str(model.get_request_messages())


def test_attachment_unsupported_by_the_model_shows_a_warning(open_tab, api):
    tab = open_tab(api.create_session({"model_name": "local:HuggingFaceTB/SmolLM2-135M-Instruct"}))
    attach_file(tab, "dot.png", ONE_PIXEL_PNG)
    expect(tab.page.get_by_text("SmolLM2-135M-Instruct cannot read dot.png")).to_be_visible()


def test_draft_survives_a_lost_response_and_reload_and_runs_once(open_tab, api, mock_provider):
    model = mock_provider.add_counting_model("a")
    tab = open_tab(api.create_session(model))

    def drop_response(route):
        route.fetch()
        route.abort()

    tab.page.route("**/prompts", drop_response, times=1)
    tab.prompt.fill("Keep me")
    tab.prompt.press("Enter")
    expect(tab.page.get_by_role("alert")).to_contain_text("The server did not answer")
    tab.page.reload()
    expect(tab.prompt).to_have_value("Keep me")
    tab.prompt.press("Enter")
    expect(tab.prompt).to_have_value("")
    expect(tab.page.locator(".markdown")).to_have_text(["a1"])
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "event_fields", [{"isComposing": True}, {"keyCode": 229}, {"shiftKey": True}]
)
def test_enter_during_ime_composition_or_with_shift_does_not_submit(
    open_tab, api, mock_provider, event_fields
):
    model = mock_provider.add_model("Hello")
    tab = open_tab(api.create_session(model))
    tab.prompt.fill("にほ")
    tab.prompt.dispatch_event("keydown", {"key": "Enter", **event_fields})
    tab.run_prompt("日本語")
    assert model.get_request_messages(0) == [("user", "日本語")]


def test_large_paste_and_dropped_file_become_attachments(open_tab, api, mock_provider):
    model = mock_provider.add_model("Seen")
    tab = open_tab(api.create_session(model))
    tab.prompt.evaluate(
        """(prompt) => {
            const [clipboardData, dataTransfer] = [new DataTransfer(), new DataTransfer()];
            clipboardData.setData("text/plain", "word ".repeat(30000));
            prompt.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
            dataTransfer.items.add(new File(["Dropped"], "notes.txt"));
            const drop = new DragEvent("drop", { dataTransfer, bubbles: true });
            document.querySelector(".transcript").dispatchEvent(drop);
        }"""
    )
    for name in ("pasted.txt", "notes.txt"):
        expect(tab.get_button(f"Remove {name}")).to_be_visible()
    tab.run_prompt("Read")
    assert "word " * 29999 in str(model.get_request_messages())
    assert "Dropped" in str(model.get_request_messages())


def test_draft_survives_reload_after_another_tab_submits_a_prompt(open_tab, api, mock_provider):
    session = api.create_session(mock_provider.add_model("Hi"))
    draft_tab, other_tab = open_tab(session), open_tab(session)
    draft_tab.prompt.fill("Half a thought")
    other_tab.run_prompt("Something else")
    draft_tab.page.reload()
    expect(draft_tab.prompt).to_have_value("Half a thought")


def test_enter_inserts_a_newline_on_a_touch_screen(create_profile, lab, mock_provider):
    tab = create_profile(lab, has_touch=True).open_tab(
        lab.api.create_session(mock_provider.add_model("Hi"))
    )
    tab.prompt.press_sequentially("a\nb")
    expect(tab.prompt).to_have_value("a\nb")
