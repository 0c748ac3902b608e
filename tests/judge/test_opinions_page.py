import json

from playwright.sync_api import expect

from tests.judge.support import (
    add_judge_model,
    create_answered_session,
    encode_scores,
    generate_opinion,
)
from tests.library.support import create_user
from tests.support.mock_provider import Gate

MARKUP = "<img src=x onerror=alert(1)>"


def test_verdict_survives_closing_the_tab_and_is_shown_with_differences_and_merge(
    lab, create_profile, mock_provider
):
    user = create_user(lab)
    judge = add_judge_model(mock_provider, len, gate := Gate())
    session = create_answered_session(user, mock_provider, "Paris", "Lyon, no?")
    profile = create_profile(
        lab, token=user.token, permissions=["clipboard-read", "clipboard-write"]
    )
    tab = profile.open_tab(session)

    tab.select_menu_item(tab.get_button("Judge, compare or merge"), "Judge the answers")
    tab.dialog.get_by_label("Model").click()
    tab.page.get_by_role("combobox").fill(judge.name)
    tab.page.get_by_role("option", name=judge.id).click()
    tab.dialog.get_by_label("Rubric").fill("Longer is better")
    expect(tab.dialog).to_contain_text("1 prompt, 2 requests, at an unknown price.")
    tab.get_button("Judge", tab.dialog).click()
    expect(tab.rows).to_contain_text("Reading the answers")
    tab.page.close()

    tab = profile.open_tab(session)
    verdict = tab.page.get_by_role("region", name=f"Judge, by {judge.name}")
    expect(verdict).to_contain_text("Reading the answers")
    gate.set()
    expect(verdict).to_contain_text(f"Model-labelled, by {judge.id}")
    expect(verdict.locator("header .pane-badge")).to_have_text("2")
    tab.get_button("Judge", verdict).click()
    expect(verdict).to_contain_text("A is 2 and scores 9. B is 1 and scores 5.")

    quotes = [{"answer": "A", "text": "Paris"}, {"answer": "B", "text": "Marseille"}]
    differences = {
        "agreements": [],
        "conflicts": [{"claim": MARKUP, "quotes": quotes}],
        "unique": [],
    }
    generate_opinion(
        user, session, mock_provider.add_model(json.dumps(differences)), kind="differences"
    )
    generate_opinion(user, session, mock_provider.add_model("No idea"))
    generate_opinion(
        user, session, merge_model := mock_provider.add_model("**Paris**, not Lyon"), kind="merge"
    )
    expect(tab.rows.get_by_role("blockquote")).to_have_text(["Paris"])
    expect(tab.rows).to_contain_text(MARKUP)
    expect(tab.rows).to_contain_text("The quotes do not bear this out. 1 quote could not be found.")
    expect(tab.rows.get_by_role("alert")).to_contain_text("No verdict, so nothing is counted")
    tab.get_button("Copy merged answer").click()
    assert tab.page.evaluate("navigator.clipboard.readText()") == "**Paris**, not Lyon"
    assert tab.find_accessibility_violations() == []

    user.request_json("PUT", f"/api/prompts/{session['prompt_id']}/vote", {"outcome": "tie"})
    tab.page.goto("/ranking")
    judges = tab.page.get_by_role("region", name="Judges")
    expect(judges.get_by_role("row", name=judge.id)).to_contain_text("0 of 1; 0% to 79%")
    tab.get_button("Judge what you voted on").click()
    expect(tab.dialog.get_by_label("Model")).to_have_text(merge_model.name)
    tab.get_button("Judge", tab.dialog).click()
    expect(judges.get_by_role("row", name=merge_model.id)).to_contain_text("1 failure not counted")


def test_later_answer_is_marked_as_not_judged_and_rubrics_are_shown_separately(
    lab, create_profile, mock_provider
):
    user, judge = create_user(lab), add_judge_model(mock_provider, len)
    session = create_answered_session(user, mock_provider, "Paris", "Lyon, no?")
    generate_opinion(user, session, judge, rubric="Longer is better")
    judge.script = [encode_scores(5, 5)]
    generate_opinion(user, session, judge, rubric="Anything goes")
    late_model = mock_provider.add_model("Nice")
    user.request_json("POST", f"/api/chats/{session['chats'][0]['id']}/duplicate")
    user.request_json(
        "POST", f"/api/sessions/{session['id']}/chats", {"chats": [{"model_name": late_model.name}]}
    )
    tab = create_profile(lab, token=user.token).open_tab(session)

    tab.get_button("Catch up").click()

    verdicts = tab.page.get_by_role("region", name=f"Judge, by {judge.name}")
    expect(verdicts).to_contain_text([f"Not judged:4{late_model.id}"] * 2)
    expect(verdicts).to_contain_text(["Rubric: Longer is better", "Rubric: Anything goes"])
    tab.page.goto(f"/ranking?judge={judge.name}")
    rubric = tab.page.locator(".ranked summary", has_text="Rubric")
    expect(rubric).to_have_text("Rubric: Anything goes")
    tab.page.get_by_role("search").get_by_label("Rubric").select_option(label="Longer is better")
    expect(rubric).to_have_text("Rubric: Longer is better")
    expect(tab.page.get_by_role("region", name="Judges")).to_contain_text("Longer is better")
    assert tab.find_accessibility_violations() == []
