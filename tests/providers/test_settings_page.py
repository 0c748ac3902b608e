from playwright.sync_api import expect

from tests.providers.protocol_server import API_KEY, HttpResponse


def test_admin_adds_provider_edits_its_models_and_removes_it(open_tab, api, protocol_server):
    protocol_server.model_lists["shop"] = [
        HttpResponse(401, {"error": {"message": "Who are you?"}})
    ]
    tab = open_tab("/")
    page = tab.page
    tab.page.get_by_role("link", name="Settings", exact=True).click()
    tab.get_button("Add provider").click()
    tab.dialog.get_by_label("Kind").select_option(label="Groq")
    tab.dialog.get_by_label("API key").fill(API_KEY)
    tab.dialog.get_by_label("Base URL").fill(f"{protocol_server.url}/shop")
    tab.dialog.get_by_label("Name", exact=True).fill("shop")
    tab.get_button("Test", tab.dialog).click()
    expect(tab.dialog.get_by_role("alert")).to_contain_text("refused the key")
    protocol_server.model_lists["shop"] = [
        {"data": [{"id": "maker/big", "context_window": 32000}, {"id": "old"}]}
    ]
    tab.get_button("Test", tab.dialog).click()
    expect(tab.dialog).to_contain_text("It works, and lists 2 models.")
    tab.get_button("Save").click()
    provider_item = page.get_by_role("listitem", name="shop")
    expect(provider_item).to_contain_text("2 models")

    page.get_by_label("Filter models").fill("shop:")
    tab.get_button("Edit shop:maker/big").click()
    tab.dialog.get_by_label("Name in lists").fill("<b>Big</b>")
    tab.dialog.get_by_label("Input", exact=True).fill("1.5")
    tab.get_button("Save").click()
    expect(tab.dialog.get_by_role("alert")).to_contain_text("both the input and the output")
    tab.dialog.get_by_label("Output").fill("6")
    tab.get_button("Save").click()
    expect(page.get_by_role("row", name="<b>Big</b>")).to_contain_text("32K$1.50$6.00")
    with page.expect_response(lambda response: response.request.method == "PUT"):
        page.get_by_label("Offer shop:old").uncheck()
    enabled_models = [
        model
        for model in api.request_json("GET", "/api/models")["items"]
        if model["provider"] == "shop"
    ]
    assert [(model["model_id"], model["label"]) for model in enabled_models] == [
        ("maker/big", "<b>Big</b>")
    ]
    assert tab.find_accessibility_violations() == []

    tab.get_button("Edit", provider_item).click()
    expect(tab.dialog.get_by_label("API key")).to_have_value("")
    tab.dialog.get_by_label("Requests at once").fill("2")
    tab.get_button("Save").click()
    tab.get_button("Test", provider_item).click()
    expect(page.get_by_text("shop works, and lists 2 models.")).to_be_visible()
    assert protocol_server.list_requests[-1].headers["authorization"] == f"Bearer {API_KEY}"

    tab.get_button("Remove", provider_item).click()
    tab.get_button("Remove", tab.dialog).click()
    expect(provider_item).to_have_count(0)
    expect(page.get_by_text("No model matches")).to_be_visible()
