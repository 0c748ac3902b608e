import json
from uuid import uuid4

from playwright.sync_api import expect


def test_rename_pin_and_delete_propagate_to_other_tabs(open_tab, api, mock_provider):
    session = api.create_session(mock_provider.add_model("Hello"))
    tab, second_tab, start_page_tab = open_tab(session), open_tab(session), open_tab("/")
    title = f"Prompt {uuid4().hex[:8]}"
    tab.run_prompt(title)
    expect(second_tab.get_answer()).to_have_text("Hello")
    expect(start_page_tab.page.get_by_role("link", name=title)).to_be_visible()

    tab.run_session_action("Rename session")
    tab.dialog.get_by_label("Title").fill(f"Renamed {title}")
    tab.page.keyboard.press("Enter")
    expect(second_tab.page).to_have_title(f"Renamed {title} · Abreast")
    tab.select_menu_item(tab.get_button(f"Actions for Renamed {title}"), "Pin session")
    expect(start_page_tab.page.get_by_role("list", name="Pinned")).to_contain_text(
        f"Renamed {title}"
    )

    tab.run_session_action("Delete session")
    tab.get_button("Delete").click()
    expect(tab.page).to_have_url("/")
    expect(second_tab.page.get_by_text("There is no such session")).to_be_visible()
    expect(start_page_tab.page.get_by_role("link", name=title)).to_have_count(0)


def test_session_list_is_paginated(create_profile, lab, mock_provider):
    user, model = lab.add_user(), mock_provider.add_model("Hello")
    for number in range(55):
        user.create_session(model, title=f"Number {number}")
    tab = create_profile(lab, token=user.token).open_tab("/")
    links = tab.page.get_by_role("list", name="Sessions").get_by_role("link")
    expect(links.first).to_have_text("Number 54")
    assert links.count() < 55
    tab.get_button("Show older sessions").click()
    expect(links).to_have_text([f"Number {number}" for number in reversed(range(55))])


def test_newest_rows_are_preloaded_and_older_rows_load_on_scroll(
    create_profile, lab, mock_provider
):
    session = lab.api.create_session(mock_provider.add_counting_model("a"))
    for number in range(1, 31):
        lab.api.run_prompt(session, f"Prompt {number}")
    profile = create_profile(lab)
    profile.context.route("**/rows*", lambda route: route.abort())
    tab = profile.open_tab(session)
    expect(tab.rows).to_have_count(20)
    expect(tab.get_answer()).to_be_in_viewport()
    profile.context.unroute("**/rows*")

    tab.page.get_by_role("region", name="Answers").evaluate("view => view.scrollTop = 0")
    expect(tab.page.locator(".markdown")).to_have_text([f"a{number}" for number in range(1, 31)])
    expect(tab.rows.get_by_text("Prompt 11")).to_be_in_viewport()
    tab.run_prompt("Prompt 31")
    expect(tab.get_answer()).to_be_in_viewport()


def test_session_exports_in_each_format_and_imports_from_json(open_tab, api, mock_provider):
    session = api.create_session(
        mock_provider.add_model("Left answer"), mock_provider.add_model("Right answer")
    )
    api.run_prompt(session, "A question")
    tab = open_tab(session)
    files = {}
    for format_name in ("a web page", "Markdown", "CSV", "JSON"):
        with tab.page.expect_download() as download:
            tab.run_session_action(f"Export as {format_name}")
        files[format_name] = download.value.path()
        for text in ("A question", "Left answer", "Right answer"):
            assert text in files[format_name].read_text()

    with tab.page.expect_file_chooser() as chooser:
        tab.select_menu_item(tab.get_button("More"), "Import from JSON")
    chooser.value.set_files(files["JSON"])
    expect(tab.page).not_to_have_url(f"/s/{session['id']}")
    expect(tab.page.locator(".markdown")).to_have_text(["Left answer", "Right answer"])


def test_export_everything_downloads_all_of_the_users_sessions(create_profile, lab, mock_provider):
    user = lab.add_user()
    for title in ("Mine", "Also mine"):
        user.create_session(mock_provider.add_model("Hello"), title=title)
    tab = create_profile(lab, token=user.token).open_tab("/")
    with tab.page.expect_download() as download:
        tab.select_menu_item(tab.get_button("More"), "Export everything")
    sessions = json.loads(download.value.path().read_text())["sessions"]
    assert {session["title"] for session in sessions} == {"Mine", "Also mine"}


def test_truncated_session_url_shows_a_not_found_message(open_tab):
    expect(
        open_tab("/s/98c65faf-4d8d").page.get_by_text("There is no such session")
    ).to_be_visible()
