from playwright.sync_api import expect


def test_previewed_session_opens_without_an_account_until_revoked(
    lab, api, echo_model, open_tab, create_profile
):
    session = api.create_session({"model_name": echo_model.name, "context_text": "Private"})
    api.run_prompt(session, "A question")
    tab = open_tab(session)
    tab.run_session_action("Share a link")
    tab.page.get_by_label("System prompts").check()
    expect(tab.page.frame_locator("iframe").locator("header")).to_contain_text("leaves out system")
    tab.get_button("Create link").click()
    url = tab.page.get_by_label("Link", exact=True).input_value()

    viewer = create_profile(lab, signed_in=False).open_tab(url).page
    snapshot = viewer.frame_locator("iframe")
    snapshot.get_by_role("link", name="Prompt 1").click()
    expect(snapshot.locator(".asked")).to_have_text("A question")
    expect(snapshot.locator("h1")).to_have_css("font-size", "24px")
    assert "Private" not in viewer.content()

    tab.get_button("Revoke").click()
    expect(tab.get_button("Revoke")).to_have_count(0)
    viewer.reload()
    expect(viewer.get_by_role("heading")).to_have_text("This link has expired or was revoked")
