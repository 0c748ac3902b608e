import pytest
from playwright.sync_api import expect

from tests.support.mock_provider import Gate


def test_two_selected_models_answer_the_same_prompt_side_by_side(open_tab, mock_provider):
    gate = Gate()
    fast_model, slow_model = (
        mock_provider.add_model("Quick **answer**"),
        mock_provider.add_model("Slow", gate, " answer"),
    )
    tab = open_tab("/")
    tab.select_first_match(fast_model.name)
    tab.select_first_match(slow_model.name)
    tab.get_button("Start with 2 panes").click()

    tab.get_button("Set up", tab.get_pane(2)).click()
    tab.dialog.get_by_role("textbox", name="System prompt").fill("Be slow.")
    tab.page.keyboard.press("Escape")
    tab.submit_prompt("Which of you is faster?")

    expect(tab.get_answer(1).locator("strong")).to_have_text("answer")
    expect(tab.get_cell(1).get_by_role("list", name="Figures")).to_contain_text("7 in 1 out")
    expect(tab.get_answer(2)).to_have_text("Slow")
    expect(tab.page.get_by_role("heading", level=1)).to_have_text("Which of you is faster?")
    assert tab.get_cell(1).bounding_box()["y"] == tab.get_cell(2).bounding_box()["y"]
    assert fast_model.get_request_messages() == [("user", "Which of you is faster?")]
    assert slow_model.get_request_messages() == [
        ("system", "Be slow."),
        ("user", "Which of you is faster?"),
    ]

    tab.get_button("Stop").click()
    expect(tab.get_cell(2)).to_contain_text("Stopped.")
    expect(tab.get_answer(2)).to_have_text("Slow")


@pytest.mark.timeout(900)  # The first run downloads both models.
def test_built_in_models_answer_two_turns_without_an_api_key(create_profile, create_lab):
    lab = create_lab(mock_provider=None).start_server()
    tab = create_profile(lab).open_tab("/")
    expect(tab.page.get_by_text("They are tiny")).to_contain_text("SmolLM2-360M-Instruct")
    expect(tab.page.get_by_role("link", name="Connect a provider")).to_be_visible()
    tab.get_button("Start with the built-in models").click()
    tab.get_button("Set up", tab.get_pane(1)).click()
    for label, value in {"Temperature": "0", "Maximum tokens": "24"}.items():
        tab.dialog.get_by_label(label, exact=True).fill(value)
        tab.get_button(f"Apply to all panes: {label}").click()
    tab.get_button("Done").click()

    turns = {"What is the capital of France?": "Paris", "And of Italy?": "Rome"}
    for row, (prompt, expected_word) in enumerate(turns.items()):
        tab.submit_prompt(prompt)
        for pane in (1, 2):
            expect(tab.get_cell(pane, row).locator("footer")).to_be_visible(timeout=800_000)
            expect(tab.get_answer(pane, row)).to_contain_text(expected_word)
            expect(tab.get_cell(pane, row).get_by_title("Tokens:")).to_be_visible()


def test_typing_after_selecting_a_model_starts_a_new_search(open_tab):
    tab = open_tab("/")
    tab.select_first_match("135M")
    tab.page.keyboard.type("360M")
    expect(tab.page.get_by_role("combobox")).to_have_value("360M")
