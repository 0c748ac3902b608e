import pytest
from playwright.sync_api import expect

from tests.library.support import (
    ITEMS_PATH,
    add_item,
    create_user,
    import_file,
    list_item_titles,
    search_when_indexed,
)
from tests.support.agents import ToolCall, add_agent_model, build_tool_chat

MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture
def user(semantic_lab):
    return create_user(semantic_lab)


@pytest.fixture
def open_tab(create_profile, semantic_lab, user):
    return create_profile(semantic_lab, token=user.token).open_tab


def get_dialog_field(tab, name):
    return tab.dialog.get_by_label(name, exact=True)


def list_system_prompts(user, session):
    chats = user.request_json("GET", f"/api/sessions/{session['id']}")["chats"]
    return [chat["context_text"] for chat in chats]


def test_items_can_be_created_imported_searched_edited_and_deleted(open_tab, user, tmp_path):
    tab = open_tab("/library")
    items = tab.page.get_by_role("list", name="Items").get_by_role("listitem")
    tab.get_button("New item").click()
    get_dialog_field(tab, "Title").fill(MARKUP)
    get_dialog_field(tab, "Content").fill("Knead the dough.")
    get_dialog_field(tab, "Tags").fill("food, home")
    tab.get_button("Save").click()
    expect(items).to_contain_text([MARKUP])

    tab.get_button("Import").click()
    with tab.page.expect_file_chooser() as chooser:
        tab.get_button("Choose a folder").click()
    table = b"Returns;You get your money back.\nHollow;\n"
    (directory := tmp_path / "docs").mkdir()
    for name, data in {"faq.csv": table, "broken.pdf": b"?", "a.png": b"?", ".env": b"?"}.items():
        (directory / name).write_bytes(data)
    chooser.value.set_files(directory)
    expect(tab.dialog).to_contain_text("looks like data")
    get_dialog_field(tab, "Header row").fill("0")
    get_dialog_field(tab, "Content from").select_option("Column 2")
    get_dialog_field(tab, "Title from").select_option("Column 1")
    expect(tab.dialog).to_contain_text("Returns You get your money back.")
    assert tab.find_accessibility_violations() == []
    tab.get_button("Import", tab.dialog).click()
    expect(tab.dialog).to_contain_text("1 file could not be imported")
    expect(tab.dialog).to_contain_text("Added 1, already there 0, skipped 3.")
    assert {
        ".env: It is hidden.",
        "a.png: Its format is not supported.",
        "faq.csv, line 2: It has no content.",
    } < set(get_dialog_field(tab, "What was left out").input_value().splitlines())
    tab.get_button("Done").click()

    search_when_indexed(user, ITEMS_PATH)
    tab.page.get_by_role("searchbox").fill("baking bread")
    expect(items).to_contain_text([MARKUP])
    expect(items).to_have_count(1)
    tab.page.get_by_role("searchbox").fill("")
    expect(items).to_have_count(2)
    tab.page.get_by_label("Tag", exact=True).select_option("food")
    expect(items).to_have_count(1)
    assert tab.find_accessibility_violations() == []
    items.get_by_role("button").first.click()
    get_dialog_field(tab, "Title").fill("Bread")
    tab.get_button("Save").click()
    tab.get_button("Delete Bread").click()
    tab.get_button("Delete").click()
    expect(items).to_have_count(0)
    assert list_item_titles(user) == ["Returns"]


def test_suggestions_fill_the_prompt_and_a_relevant_item_starts_a_comparison(
    open_tab, user, mock_provider
):
    add_item(user, "Returns", policy := "Customers get their money back within thirty days.")
    search_when_indexed(user, ITEMS_PATH)
    model = mock_provider.add_model("Fine")
    tab = open_tab(user.create_session(model))
    suggestions = tab.page.get_by_role("list", name="Suggestions").get_by_role("button")
    expect(suggestions).to_have_count(4)

    tab.prompt.fill("my bread does not rise")
    suggestions.filter(has_text="sourdough").click()
    assert tab.prompt.input_value().startswith("My sourdough comes out flat")
    tab.prompt.fill("")
    tab.prompt.fill("Can I get a refund?")
    expect(suggestions.filter(has_text="Attach Returns")).to_be_visible()
    assert tab.find_accessibility_violations() == []
    tab.get_button("Compare with and without").click()
    expect(tab.get_pane(2)).to_contain_text("with Returns")
    tab.run_prompt("Can I get a refund?")

    assert sorted(model.get_request_messages(index) for index in (0, 1)) == [
        [("system", policy), ("user", "Can I get a refund?")],
        [("user", "Can I get a refund?")],
    ]


def test_system_prompt_can_be_saved_and_items_attached_to_one_or_all_panes(
    open_tab, user, mock_provider
):
    add_item(user, "Tone", "Be brief.")
    model = mock_provider.add_model()
    session = user.create_session({"model_name": model.name, "context_text": "Be kind."}, model)
    tab = open_tab(session)
    tab.run_pane_action(1, "Save system prompt to library")
    get_dialog_field(tab, "Title").fill("Kindness")
    tab.get_button("Save").click()
    expect(tab.dialog).to_have_count(0)

    tab.run_pane_action(2, "Attach context")
    tab.dialog.get_by_role("checkbox", name="Tone").check()
    assert tab.find_accessibility_violations() == []
    tab.get_button("Attach").click()
    expect(tab.dialog).to_have_count(0)
    assert list_system_prompts(user, session) == ["Be kind.", "Be brief."]

    tab.get_button("Attach context").click()
    tab.dialog.get_by_role("checkbox", name="Kindness").check()
    tab.get_button("Compare with and without").click()
    expect(tab.dialog).to_contain_text("already has Kindness")
    tab.get_button("Attach").click()
    expect(tab.dialog).to_have_count(0)
    assert list_system_prompts(user, session) == ["Be kind.", "Be brief.\n\nBe kind."]


def test_search_documentation_card_shows_passages_and_sources(open_tab, user, mock_provider):
    import_file(user, "care.md", f"# Bicycles\nOil the chain. {MARKUP}")
    model = add_agent_model(mock_provider, ToolCall("search_documentation", {"query": "chain"}))
    session = user.create_session(build_tool_chat(model, "library"))
    user.run_prompt(session, "Go")

    card = open_tab(session).page.get_by_role("group", name="search_documentation")
    expect(card.locator("figcaption")).to_have_text("Bicycles care.md")
    expect(card).to_contain_text(f"Oil the chain. {MARKUP}")


def test_history_search_opens_a_hidden_answer_version_at_the_match(open_tab, user, mock_provider):
    long_text = "A line.\n\n" * 60
    model = mock_provider.add_model(
        lambda _: [f"{long_text}The axolotl.\n\n{long_text}" if is_first else "Other"]
    )
    session, is_first = user.create_session(model), True
    user.run_prompt(session, "Name an animal")
    first_answer, is_first = user.get_last_message(session["chats"][0]), False
    for index in range(22):
        user.run_prompt(session, f"Prompt {index}")
    user.run_prompt(session, "Name a plant", replaces=first_answer["prompt_id"])

    tab = open_tab("/")
    tab.get_button("Search history").click()
    tab.page.get_by_role("combobox", name="Search all your sessions").fill("xolot")
    expect(tab.dialog.get_by_role("option").first).to_contain_text("Other version")
    expect(tab.dialog.locator("mark")).to_have_text("xolot")
    assert tab.find_accessibility_violations() == []
    tab.dialog.get_by_role("option").filter(has_text="axolotl").click()

    expect(tab.get_answer(1, row=0).get_by_text("The axolotl.")).to_be_in_viewport()
    expect(tab.rows).to_have_count(23)
    assert tab.page.evaluate("[...CSS.highlights.get('match')].join()") == "xolot"
