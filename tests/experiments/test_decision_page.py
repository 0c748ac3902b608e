from playwright.sync_api import expect

from tests.support.experiments import build_numbered_cases, get_last_prompt, run_experiment
from tests.usage.support import set_model_price


def test_page_opens_on_decision_and_adds_evidence(api, mock_provider, open_tab):
    old_model = mock_provider.add_model("yes")
    new_model = mock_provider.add_model(
        lambda body: ["<b>no</b>" if get_last_prompt(body) == "Q1" else "yes"]
    )
    experiment = run_experiment(
        api,
        build_numbered_cases(6, expected="yes", category="orders"),
        *(set_model_price(api, model, 0.001) for model in (old_model, new_model)),
        checks=[{"kind": "equals"}],
    )
    tab = open_tab(f"/experiments/{experiment.id}")
    page = tab.page
    recommendation, answers = page.locator(".recommendation h2"), page.locator(".case-answer")
    expect(recommendation).to_have_text(
        experiment.request_json("GET", "/comparison")["recommendation"]
    )
    expect(answers).to_contain_text(["yes", "<b>no</b>"])
    expect(page.locator(".paid-action").last).to_contain_text("about $")
    assert tab.find_accessibility_violations() == []

    tab.get_button("Generate 1 changed case again").click()
    expect(page.locator(".case-title")).to_contain_text("Confirmed")

    page.get_by_label("Baseline", exact=True).select_option("1")
    page.get_by_label("Goal").select_option("cheapest")
    page.get_by_label("Margin in points").fill("90")
    query = {"baseline": 1, "goal": "cheapest", "margin": 0.9}
    expected = experiment.request_json("GET", "/comparison", **query)["recommendation"]
    page.reload()
    expect(recommendation).to_have_text(expected)
    expect(answers).to_contain_text(["<b>no</b>", "yes"])
    with page.expect_download() as download:
        tab.get_button("Download report").click()
    assert "within 90 points" in download.value.path().read_text()
    tab.get_button("Save").click()
    expect(tab.get_button("Reset")).to_have_count(0)
    assert query.items() <= experiment.get_state()["decision"].items()

    tab.get_button("Add 1 repeat").click()
    expect(answers.first).to_contain_text("Passed in 0 of 2 repeats")
