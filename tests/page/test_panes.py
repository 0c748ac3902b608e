import json
import re

from playwright.sync_api import expect

from tests.support.browser import PHONE
from tests.support.waiting import wait_until


def expect_pane_names(tab, *names):
    expect(tab.page.locator(".pane-name")).to_have_text(list(names))


def get_explicit_settings(chat):
    return {name: value for name, value in chat["settings"].items() if value is not None}


def test_panes_can_be_added_renamed_duplicated_reordered_removed_and_restored(
    open_tab, api, mock_provider
):
    model_a, model_b = mock_provider.add_counting_model("a"), mock_provider.add_counting_model("b")
    tab = open_tab(api.create_session(model_a))
    tab.run_prompt("One")
    tab.get_button("Add pane").click()
    tab.select_first_match(model_b.id)
    expect_pane_names(tab, model_a.id, model_b.id)

    tab.run_pane_action(1, "Rename")
    tab.dialog.get_by_label("Name").fill("First")
    tab.page.keyboard.press("Enter")
    tab.run_pane_action(2, "Move left")
    expect_pane_names(tab, model_b.id, "First")
    expect(tab.get_pane(2)).to_contain_text("Master")
    tab.run_pane_action(1, "Make master")
    expect(tab.get_pane(1)).to_contain_text("Master")
    tab.get_pane(2).locator(".pane-badge").drag_to(tab.get_pane(1))
    expect_pane_names(tab, "First", model_b.id)

    tab.run_pane_action(1, "Duplicate")
    expect(tab.get_answer(2)).to_have_text("a1")
    tab.run_pane_action(1, "Remove")
    expect(tab.panes).to_have_count(2)
    tab.get_button("Undo").click()
    expect(tab.panes).to_have_count(3)
    tab.page.reload()
    expect(tab.get_pane(3)).to_contain_text(model_b.id)
    expect(tab.get_answer(1)).to_have_text("a1")


def test_pane_can_be_resized_and_maximised(open_tab, api, mock_provider):
    model = mock_provider.add_model("Hello")
    session = api.create_session(model, model)
    api.run_prompt(session, "Hi")
    tab = open_tab(session)
    initial_width = tab.get_cell(1).bounding_box()["width"]
    separator = tab.page.get_by_role("separator", name="Pane width")
    separator.hover()
    tab.page.mouse.down()
    box = separator.bounding_box()
    tab.page.mouse.move(box["x"] + box["width"] / 2 + 120, box["y"])
    tab.page.mouse.up()
    wait_until(
        lambda: api.request_json("GET", f"/api/sessions/{session['id']}")["chats"][1]["width"] < 1
    )
    tab.page.reload()
    assert abs(tab.get_cell(1).bounding_box()["width"] - initial_width - 120) < 3
    separator.press("ArrowLeft")
    expect(separator).to_have_attribute("aria-valuenow", "55")

    tab.run_pane_action(2, "Maximise")
    expect(tab.page.get_by_role("article")).to_have_count(1)
    expect(tab.get_answer(2)).to_be_visible()
    tab.get_button("Show all panes").click()
    expect(tab.page.get_by_role("article")).to_have_count(2)


def test_four_panes_fit_the_viewport_and_sixteen_scroll_with_the_prompt_visible(
    open_tab, api, mock_provider
):
    model = mock_provider.add_model("Hello")
    expect(open_tab(api.create_session(*[model] * 4)).get_pane(4)).to_be_in_viewport(ratio=0.99)
    tab = open_tab(api.create_session(*[model] * 16))
    tab.run_prompt("To sixteen")
    tab.get_cell(16).scroll_into_view_if_needed()
    expect(tab.get_answer(16)).to_be_in_viewport()
    expect(tab.rows.get_by_text("To sixteen")).to_be_in_viewport()
    expect(tab.get_button("Add pane")).to_be_disabled()


def test_panes_are_shown_as_tabs_on_a_phone_viewport(create_profile, lab, mock_provider):
    session = lab.api.create_session(
        mock_provider.add_model("Left"), mock_provider.add_model("Right")
    )
    tab = create_profile(lab, viewport=PHONE).open_tab(session)
    tab.run_prompt("Hi")
    expect(tab.page.locator(".markdown")).to_have_text(["Left"])
    tab.page.get_by_role("tab").last.click()
    expect(tab.page.locator(".markdown")).to_have_text(["Right"])
    assert tab.page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_settings_are_saved_per_pane_and_one_can_be_applied_to_all_panes(
    open_tab, api, mock_provider
):
    model_a, model_b = mock_provider.add_model("{}"), mock_provider.add_model("{}")
    session = api.create_session(model_a, model_b)
    tab = open_tab(session)
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    tab.get_button("Set up", tab.get_pane(1)).click()
    tab.dialog.get_by_label("Temperature", exact=True).fill("9")
    tab.page.keyboard.press("Enter")
    expect(tab.dialog.get_by_role("alert")).to_have_text("Input should be less than or equal to 2")
    values_by_label = {"Temperature": "0", "Top-p": "0.5", "Maximum tokens": "50", "Seed": "7"}
    values_by_label |= {"Context window": "4000", "History length": "2", "Maximum steps": "4"}
    values_by_label |= {"JSON schema for the output": json.dumps(schema)}
    for label, text in values_by_label.items():
        tab.dialog.get_by_label(label, exact=True).fill(text)
    tab.dialog.get_by_label("Reasoning effort", exact=True).select_option("low")
    tab.get_button("Apply to all panes: Seed").click()
    tab.get_button("Done").click()
    tab.run_prompt("Hi")

    first_chat, second_chat = api.request_json("GET", f"/api/sessions/{session['id']}")["chats"]
    assert get_explicit_settings(first_chat) == {
        "temperature": 0,
        "top_p": 0.5,
        "max_tokens": 50,
        "seed": 7,
        "output_schema": schema,
        "context_window": 4000,
        "history_messages": 2,
        "max_steps": 4,
        "reasoning_effort": "low",
    }
    assert get_explicit_settings(second_chat) == {"seed": 7}
    assert model_a.requests[0]["seed"] == model_b.requests[0]["seed"] == 7
    expect(tab.get_pane(1)).to_contain_text("top-p 0.5")
    expect(tab.get_pane(1)).not_to_contain_text("seed")


def test_setting_sweep_creates_panes_that_a_preset_restores(open_tab, api, mock_provider):
    model = mock_provider.add_model("Hello")
    tab = open_tab(api.create_session(model))
    tab.run_pane_action(1, "Sweep a setting")
    tab.dialog.get_by_label("Values").fill("0.1, 0.4, 0.7, 1.0")
    tab.get_button("Make panes").click()
    expected_labels = ["temp 0.1", "temp 0.4", "temp 0.7", "temp 1"]
    expect(tab.page.locator(".difference")).to_have_text(expected_labels)

    tab.run_session_action("Save panes as a preset")
    tab.dialog.get_by_label("Name").fill(f"Heat {model.id}")
    tab.get_button("Save").click()
    tab.page.get_by_role("link", name="New session", exact=True).click()
    tab.page.get_by_role("button", name=re.compile(f"^Heat {model.id}")).click()
    expect(tab.page.locator(".difference")).to_have_text(expected_labels)
    tab.run_prompt("Hi")
    assert sorted(request["temperature"] for request in model.requests) == [0.1, 0.4, 0.7, 1]


def test_picker_accepts_an_unlisted_model_and_old_answers_keep_their_model(
    open_tab, api, mock_provider
):
    model = mock_provider.add_model("Hello")
    tab = open_tab(api.create_session(model))
    tab.run_prompt("Hi")
    tab.get_button(model.id).click()
    listed_option = tab.page.get_by_role("option", name="SmolLM2-135M")
    expect(listed_option).to_contain_text("8.2K")
    expect(listed_option).to_contain_text("Free")
    tab.select_first_match("test:in-no-list")
    expect_pane_names(tab, "in-no-list")
    expect(tab.get_cell()).to_contain_text(f"Written by {model.id}")


def test_added_pane_catches_up_on_missed_prompts_in_order(open_tab, api, mock_provider):
    added_model = mock_provider.add_counting_model("late")
    session = api.create_session(mock_provider.add_counting_model("early"))
    for prompt in ("One", "Two"):
        api.run_prompt(session, prompt)
    tab = open_tab(session)
    tab.get_button("Add pane").click()
    tab.select_first_match(added_model.id)
    tab.get_button("Catch up", tab.get_cell(2)).click()
    expect(tab.get_answer(2, row=1)).to_have_text("late2")
    expect(tab.get_answer(2, row=0)).to_have_text("late1")
    assert added_model.get_request_messages() == [
        ("user", "One"),
        ("assistant", "late1"),
        ("user", "Two"),
    ]
    tab.wait_until_idle()
    tab.run_pane_action(1, "Catch up")
    expect(tab.page.get_by_text("has missed no prompt")).to_be_visible()


def test_setup_dialog_stays_open_while_a_value_is_invalid(open_tab, api, mock_provider):
    tab = open_tab(api.create_session(mock_provider.add_model("Hi")))
    tab.get_button("Set up").click()
    schema_input = tab.dialog.get_by_label("JSON schema for the output", exact=True)
    schema_input.fill('{"type": "object",}')
    tab.page.keyboard.press("Escape")
    expect(tab.dialog).to_contain_text("is not saved")
    expect(schema_input).to_have_value('{"type": "object",}')
    schema_input.fill('{"type": "object"}')
    tab.get_button("Done").click()
    expect(tab.dialog).to_have_count(0)
    expect(tab.get_pane(1)).to_contain_text("schema")
