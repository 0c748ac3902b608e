from collections import Counter

from playwright.sync_api import expect

from tests.support.experiments import build_numbered_cases, run_experiment

CASE_COUNT = 3
ANSWERS = ("Alpha", "Beta", "Gamma")
# Each reviewer's preferred answer on the cases Q0, Q1 and Q2.
PREFERENCES = {
    "Ada": ("Beta", "Beta", "Gamma"),
    "Bo": ("Beta", "Gamma", "Beta"),
    "Cy": ("Alpha", "Beta", "Gamma"),
}


def wait_for_item(page, done_count):
    expect(page.get_by_text(f"{done_count} of {CASE_COUNT} done")).to_be_visible()
    expect(page.locator("[aria-busy=false] .queue-choices[data-ready]")).to_be_visible()


def find_preferred_index(page, name):
    case_index = int(page.locator(".queue-prompt").inner_text().removeprefix("Q"))
    texts = page.locator("article .markdown").all_inner_texts()
    return texts.index(PREFERENCES[name][case_index])


def test_three_reviewers_vote_and_the_ranking_matches_their_count(
    lab, api, mock_provider, create_profile, open_tab
):
    models = [mock_provider.add_model(answer) for answer in ANSWERS]
    experiment = run_experiment(api, build_numbered_cases(CASE_COUNT), *models)
    reviewers = {
        name: experiment.request_json("POST", "/reviewers", {"name": name}) for name in PREFERENCES
    }
    profile = create_profile(lab, signed_in=False)
    responses = []
    profile.context.on("response", lambda response: responses.append(response))
    tabs = {name: profile.open_tab(reviewer["url"]) for name, reviewer in reviewers.items()}
    ada = tabs["Ada"].page

    # Digits in a note cast no vote, and a double press casts one. Ada then corrects that vote.
    wait_for_item(ada, 0)
    ada.keyboard.type("n1 or 2 = 0\n")
    ada.evaluate(
        """new MutationObserver((_, observer) => {
            if (!document.body.innerText.includes("1 of 3 done")) return;
            observer.disconnect();
            setTimeout(() => dispatchEvent(new KeyboardEvent("keydown", { key: "0" })));
        }).observe(document.body, { subtree: true, childList: true, characterData: true })"""
    )
    ada.keyboard.press("0")
    wait_for_item(ada, 1)
    ada.keyboard.press("ArrowLeft")
    expect(ada.get_by_role("button", pressed=True)).to_have_text("All bad")
    expect(ada.get_by_label("Note")).to_have_value("1 or 2 = 0")
    wait_for_item(ada, 1)
    ada.keyboard.press(str(find_preferred_index(ada, "Ada") + 1))
    expect(ada.get_by_label("Note")).to_have_value("")
    wait_for_item(ada, 1)
    assert not tabs["Ada"].find_accessibility_violations()

    for done_count in range(CASE_COUNT):
        for name, tab in tabs.items():
            if (name, done_count) == ("Ada", 0):
                continue
            wait_for_item(tab.page, done_count)
            index = find_preferred_index(tab.page, name)
            if name == "Cy":
                tab.get_button(f"{'ABC'[index]} is best").dblclick()
            else:
                tab.page.keyboard.press(str(index + 1))
    for tab in tabs.values():
        expect(tab.page.get_by_text("3 votes saved")).to_be_visible()
    for response in responses:
        assert response.ok, response.url
        assert "abreastlink_" not in response.url + response.request.headers.get("referer", "")
        if "/api/" in response.url:
            assert not any(model.id in response.text() for model in models)

    # Each vote is a win for the preferred answer against each of the two others.
    vote_counts = Counter(answer for answers in PREFERENCES.values() for answer in answers)
    vote_total = CASE_COUNT * len(PREFERENCES)
    expected = [
        (answer, 2 * count, vote_total - count) for answer, count in vote_counts.most_common()
    ]
    assert [
        (ANSWERS[standing["column"]], standing["wins"], standing["losses"])
        for standing in experiment.request_json("GET", "/review")["ranking"]
    ] == expected
    owner_page = open_tab(f"/experiments/{experiment.id}?view=review").page
    expect(owner_page.get_by_label("Ranking by votes").locator("tbody tr")).to_contain_text(
        [models[ANSWERS.index(answer)].id for answer, *_ in expected]
    )

    experiment.request_json("DELETE", f"/reviewers/{reviewers['Ada']['id']}")
    ada.keyboard.press("ArrowLeft")
    expect(ada.get_by_role("heading", name="This link was revoked")).to_be_visible()
