import pytest
from playwright.sync_api import expect

from tests.page.test_rendering import RICH_MARKDOWN
from tests.support.browser import DESKTOP, PHONE
from tests.support.mock_provider import ErrorResponse, Gate, encode_chunk


def test_comparison_can_be_completed_with_the_keyboard_only(open_tab, mock_provider):
    model_a, model_b = mock_provider.add_model("From a", Gate()), mock_provider.add_model("From b")
    tab = open_tab("/")
    keyboard = tab.page.keyboard
    expect(tab.page.get_by_role("combobox")).to_be_focused()
    tab.select_first_match(model_a.name)
    tab.get_button("Start with 1 pane").press("Enter")
    expect(tab.prompt).to_be_focused()
    keyboard.press("Escape")
    keyboard.press("a")
    tab.select_first_match(model_b.name)
    expect(tab.panes).to_have_count(2)
    keyboard.press("/")
    expect(tab.prompt).to_be_focused()
    keyboard.type("a 1 t\n")
    expect(tab.get_answer(1)).to_have_text("From a")
    assert model_a.get_request_messages() == [("user", "a 1 t")]
    keyboard.press("ControlOrMeta+.")
    expect(tab.get_cell(1)).to_contain_text("Stopped.")

    tab.run_command("remove pane 2")
    expect(tab.panes).to_have_count(1)
    tab.run_command("undo")
    expect(tab.panes).to_have_count(2)
    tab.run_command("dark theme")
    expect(tab.page.locator("html")).to_have_css("color-scheme", "dark")

    tab.get_button("Pane actions", tab.get_pane(1)).press("Enter")
    expect(tab.page.get_by_role("menu")).to_be_focused()
    keyboard.press("ArrowDown")
    expect(tab.page.get_by_role("menuitem", name="Change model")).to_be_focused()
    keyboard.press("Enter")
    expect(tab.page.get_by_role("combobox")).to_be_focused()
    keyboard.press("Escape")
    expect(tab.get_button("Pane actions", tab.get_pane(1))).to_be_focused()


@pytest.mark.parametrize(
    ("theme", "viewport"), [("light", DESKTOP), ("dark", DESKTOP), ("dark", PHONE)]
)
def test_axe_reports_no_serious_violations(create_profile, lab, mock_provider, theme, viewport):
    markdown_model = mock_provider.add_model(
        encode_chunk({"reasoning_content": "Hm"}), RICH_MARKDOWN
    )
    session = lab.api.create_session(
        {
            "model_name": markdown_model.name,
            "context_text": "Be kind",
            "settings": {"temperature": 1},
        },
        mock_provider.add_model(
            "# Title\n\nShorter", encode_chunk(finish_reason="length"), finish=False
        ),
        mock_provider.add_model(ErrorResponse(400, "Refused")),
    )
    lab.api.run_prompt(session, "Show off")
    tab = create_profile(lab, color_scheme=theme, viewport=viewport).open_tab(session)
    expect(tab.page.locator(".hljs-keyword").first).to_be_visible()
    assert tab.find_accessibility_violations() == []

    tab.get_button("Diff against the master").click()
    selectors_by_button = {
        "Pane actions": ".menu",
        "Set up": ".dialog textarea",
        "Add pane": ".dialog .option",
        "Totals for each pane": ".dialog table",
        "Inspect": ".dialog .hljs-attr",
    }
    for button, selector in selectors_by_button.items():
        tab.get_button(button).first.click()
        expect(tab.page.locator(selector).first).to_be_visible()
        assert tab.find_accessibility_violations() == [], button
        tab.page.keyboard.press("Escape")
        expect(tab.page.locator(selector)).to_have_count(0)

    tab.page.goto("/")
    expect(tab.page.get_by_role("option").first).to_be_visible()
    assert tab.find_accessibility_violations() == []


@pytest.mark.parametrize(("path", "text"), [("/", "Choose models"), ("/docs", "/api/sessions")])
def test_pages_make_no_cross_origin_requests(create_profile, lab, path, text):
    profile = create_profile(lab)
    requested_urls = []
    profile.context.on("request", lambda request: requested_urls.append(request.url))
    expect(profile.open_tab(path).page.get_by_text(text).first).to_be_visible()
    assert [url for url in requested_urls if not url.startswith((lab.url, "data:"))] == []
    policy = lab.api.get(path).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
