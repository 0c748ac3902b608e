import json
from base64 import b64decode

from playwright.sync_api import expect

from tests.experiments.test_page import add_pane, choose_file, get_grid_rows, get_progress

PNG = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
CALL = {"id": "c1", "type": "function", "function": {"name": "get_order", "arguments": '{"id":7}'}}
LOG = {
    "messages": [
        {"role": "system", "content": "You are a support bot."},
        {"role": "user", "content": "Where is order 7?"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
        {"role": "assistant", "content": "It has shipped."},
    ],
    "tools": [{"type": "function", "function": {"name": "get_order", "parameters": {}}}],
    "region": "EU",
}


def test_set_with_images_and_log_are_mapped_previewed_run_and_exported(mock_provider, open_tab):
    model = mock_provider.add_model("Sorry, no idea.")
    tab = open_tab("/experiments/new")
    page, preview = tab.page, tab.page.get_by_role("region", name="Request preview")
    add_pane(tab, model)

    row = {"question": "Which?", "image": "scans/a.png", "choices": ["Cat", "Dog"], "answer": 1}
    choose_file(tab, "quiz.jsonl", json.dumps(row))
    expect(page.get_by_role("alert")).to_contain_text("Set “Expected choice is a” to “Number")
    page.get_by_label("Expected choice is a").select_option("Number, from 0")
    with page.expect_file_chooser() as chooser:
        tab.get_button("Choose the files").click()
    chooser.value.set_files({"name": "a.png", "mimeType": "image/png", "buffer": PNG})
    expect(page.get_by_role("list", name="The first cases")).to_contain_text("1 file→ B")
    tab.get_button("Set up").click()
    page.get_by_label("Name", exact=True).fill("Candidate")
    tab.get_button("Give this pane its own prompt template").click()
    page.get_by_label("Template for turn 1").fill("Be brief. {{question}}")
    expect(page.locator(".request-preview")).to_contain_text("Be brief. Which?")
    tab.get_button("Remove turn 1").click()
    tab.get_button("Done").click()

    choose_file(tab, "log.jsonl", json.dumps(LOG))
    page.get_by_label("Make a case of every assistant step").check()
    tab.get_button("Add the logged answers").click()
    expect(page.get_by_label("Kind")).to_have_value("auto")
    page.get_by_label("Kind").select_option("Tool call")
    tab.get_button("Add check").click()
    check = page.get_by_role("group", name="Check 2")
    expect(check).to_contain_text("Auto chose")
    check.get_by_label("Kind").select_option("Contains")
    check.get_by_label("Text", exact=True).fill("sorry")
    tab.get_button("Options of check 2").click()
    check.get_by_label("Pass if it does not match").check()
    tab.get_button("Next case").click()
    expect(preview).to_contain_text("get_order(id: 7)toolshipped")
    expect(page.locator(".experiment-start")).to_contain_text("This column is not used: region.")
    assert tab.find_accessibility_violations() == []
    assert not model.requests

    tab.get_button("Start").click()
    expect(get_progress(tab)).to_contain_text("Finished4 cells")
    expect(page.locator(".results thead .coloured")).to_contain_text(["Candidate", "Logged"])
    expect(page.locator(".results .pass-rate b")).to_have_text(["0%", "100%"])
    get_grid_rows(tab).get_by_role("button").first.click()
    expect(tab.dialog).to_contain_text("You are a support bot.")
    expect(tab.dialog).to_contain_text("Expected callsget_order(id: 7)Made callsNone")
    expect(tab.dialog).to_contain_text("Not: Contains “sorry”")
    page.keyboard.press("Escape")
    with page.expect_download() as download:
        tab.select_menu_item(tab.get_button("Experiment actions"), "Export as experiment file")
    assert download.value.suggested_filename == "log.yaml"
    assert "Candidate" in download.value.path().read_text()
