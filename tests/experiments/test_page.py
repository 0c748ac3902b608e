import json
import re

from playwright.sync_api import expect

from tests.judge.support import add_judge_model
from tests.support.agents import add_agent_model, build_tool_chat
from tests.support.browser import PHONE
from tests.support.experiments import (
    build_numbered_cases,
    get_last_prompt,
    run_experiment,
    start_experiment,
)
from tests.support.mock_provider import ErrorResponse, Gate
from tests.usage.support import set_model_price

PROMPT_SET_CSV = "Frage,Antwort,category\nred,red,colours\n<b>two</b>,2,sums\nblue,blue,colours\n"


def get_grid_rows(tab):
    return tab.page.locator(".results tbody tr")


def get_progress(tab):
    return tab.page.locator(".progress")


def open_experiment(open_tab, experiment, subpath=""):
    return open_tab(f"/experiments/{experiment.id}{subpath}")


def choose_file(tab, name, text):
    with tab.page.expect_file_chooser() as chooser:
        tab.get_button("Choose a file").click()
    chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": text.encode()})


def add_pane(tab, model):
    tab.get_button("Add pane").click()
    tab.select_first_match(model.name)


def test_experiment_is_created_from_file_run_inspected_and_exported(
    api, mock_provider, echo_model, open_tab
):
    models = [
        set_model_price(api, model, 0.001) for model in (echo_model, mock_provider.add_model("2"))
    ]
    tab = open_tab("/experiments")
    page, start_panel = tab.page, tab.page.locator(".experiment-start")
    page.get_by_role("link", name="New experiment").click()
    choose_file(tab, "quiz.csv", PROMPT_SET_CSV)
    page.get_by_label("Prompt from").select_option("Frage")
    expect(page.get_by_label("Template for turn 1")).to_have_count(0)
    page.get_by_label("Expected answer from").select_option("Antwort")
    expect(page.get_by_role("list", name="The first cases")).to_contain_text("<b>two</b>→ 2")
    for model in models:
        add_pane(tab, model)
    expect(page.get_by_label("Kind")).to_have_value("auto")
    page.get_by_label("Kind").select_option("Equals")
    page.get_by_label("Cap in US dollars").fill("1,5")
    expect(start_panel).to_contain_text("“1,5” is not a number")
    page.get_by_label("Cap in US dollars").fill("1.5")
    expect(start_panel).to_contain_text("A cap needs max tokens")
    expect(tab.get_button("Start")).to_be_disabled()
    tab.get_button("Set up").first.click()
    page.get_by_label("Maximum tokens", exact=True).fill("10")
    tab.get_button("Apply to all panes: Maximum tokens").click()
    tab.get_button("Done").click()
    expect(start_panel).to_contain_text("at most $0.06")
    assert tab.find_accessibility_violations() == []
    assert not echo_model.requests

    tab.get_button("Start").click()
    expect(get_progress(tab)).to_contain_text("Finished6 cells · $0.006 of $1.50")
    tab.get_button("Grid").click()
    expect(page.locator(".results .pass-rate b")).to_have_text(["67%", "33%"])
    page.get_by_label("Tag").select_option("sums")
    expect(get_grid_rows(tab)).to_have_count(1)
    expect(page.locator(".results .pass-rate b")).to_have_text(["0%", "100%"])
    expect(get_grid_rows(tab).locator("td")).to_contain_text(["<b>two</b> Failed", "2 Passed"])
    assert tab.find_accessibility_violations() == []
    get_grid_rows(tab).get_by_role("button").first.click()
    expect(tab.dialog).to_contain_text("Equals the expected answer")
    tab.get_button("Open as a session").click()
    expect(tab.get_answer(2)).to_have_text("2")
    page.get_by_role("link", name="Back to the experiment").click()
    expect(get_grid_rows(tab)).to_have_count(1)

    tab.get_button("Charts").click()
    chart = page.get_by_role("figure", name="Pass rate against cost")
    expect(chart.locator(".best text")).to_have_text([f"1 · {echo_model.id}"])
    expect(page.get_by_role("row", name="colours")).to_contain_text("100%")
    assert tab.find_accessibility_violations() == []
    with page.expect_download() as download:
        tab.select_menu_item(tab.get_button("Experiment actions"), "Export as JSON")
    assert len(json.loads(download.value.path().read_text())["rows"]) == 3

    tab.select_menu_item(tab.get_button("Experiment actions"), "Edit a copy")
    expect(start_panel).to_contain_text("Every answer is reused")
    expect(page.get_by_label("Kind")).to_have_value("equals")
    page.get_by_label("Reuse earlier answers").uncheck()
    expect(start_panel).to_contain_text("at most $0.06")
    page.get_by_label("Reuse earlier answers").check()
    page.get_by_label("Repeats").fill("2")
    expect(start_panel).to_contain_text("6 new answers and 6 reused")
    tab.get_button("Start").click()
    expect(get_progress(tab)).to_contain_text("Finished12 cells")
    tab.get_button("Grid").click()
    expect(get_grid_rows(tab).get_by_text("Reused")).to_have_count(6)
    assert len(echo_model.requests) == 6


def test_added_check_scores_saved_answers_and_every_rate_shows_errors(api, mock_provider, open_tab):
    model = mock_provider.add_model(
        lambda body: [ErrorResponse(400, "Too hard") if get_last_prompt(body) == "Q0" else "Yes"]
    )
    experiment = run_experiment(
        api, build_numbered_cases(4, category="hard"), set_model_price(api, model)
    )
    tab = open_experiment(open_tab, experiment)
    page, header = tab.page, tab.page.locator(".results thead")
    expect(header).to_contain_text("1 error")
    expect(header.locator(".pass-rate")).to_have_count(0)
    tab.get_button("Add a check").click()
    page.get_by_label("Text", exact=True).fill("yes")
    assert tab.find_accessibility_violations() == []
    tab.get_button("Add and score").click()
    expect(header.locator(".pass-rate")).to_contain_text(re.compile("75% pass .* 1 error"))
    assert len(model.requests) == 4

    tab.get_button("Charts").click()
    expect(page.locator(".summary .pass-rate")).to_contain_text(["1 error", "1 error"])
    chart = page.get_by_role("figure", name="Pass rate against cost")
    expect(chart.locator(".point text")).to_contain_text("(1 error)")

    gate = Gate()
    judge = mock_provider.add_model(gate, "An unreadable grade")
    tab.get_button("Add a check").click()
    page.get_by_label("Kind").select_option("Judge")
    expect(tab.dialog).to_contain_text("A judge costs money")
    page.get_by_label("Rubric").fill("It agrees.")
    page.get_by_label("Model", exact=True).click()
    tab.select_first_match(judge.name)
    tab.get_button("Add and score").click()
    expect(get_progress(tab)).to_contain_text("Scoring4 cells · 1 error · 3 scores pending")
    gate.set()
    expect(get_progress(tab)).to_contain_text("Finished4 cells · 1 error · 3 not checked")
    page.goto("/usage")
    expect(page.get_by_role("region", name="By purpose")).to_contain_text("Experiments")


def test_tool_calls_are_shown_in_cell_dialog_and_on_ballot(api, mock_provider, notebook, open_tab):
    agent = add_agent_model(mock_provider, notebook.build_add_call("Milk"))
    experiment = run_experiment(
        api, build_numbered_cases(1), build_tool_chat(agent), mock_provider.add_model("No")
    )
    tab = open_experiment(open_tab, experiment)
    call_card = tab.page.get_by_role("group", name="add_note")
    expect(tab.page.get_by_role("link", name="Vote blind first")).to_be_visible()
    assert experiment.get_state()["is_blind"]
    tab.get_button("Show the answers").click()
    get_grid_rows(tab).get_by_role("button", name="1 tool call").click()
    expect(call_card).to_contain_text("no logged or canned result")
    tab.page.goto(f"/experiments/{experiment.id}/vote")
    expect(tab.page.get_by_role("article").filter(has_text="add_note")).to_contain_text("Milk")


def test_voting_skips_identical_turns_and_resumes_after_reload(api, mock_provider, open_tab):
    model = mock_provider.add_model(
        lambda body: ["Same" if get_last_prompt(body) == "One" else body["messages"][0]["content"]]
    )
    columns = [{"model_name": model.name, "context_text": text} for text in ("First", "Second")]
    cases = [{"turns": ["One", "Two", "Three"]}]
    experiment = run_experiment(api, cases, *columns)
    tab = open_experiment(open_tab, experiment, "/vote")
    page, prompts = tab.page, tab.page.locator(".queue-prompt")
    expect(prompts).to_have_text(["One", "Two"])
    tab.get_button("A is best").click()
    expect(prompts).to_have_text(["One", "Two", "Three"])
    page.reload()
    expect(prompts).to_have_text(["One", "Two", "Three"])
    expect(page.get_by_role("article")).to_have_count(6)
    tab.get_button("Tie").click()
    expect(page.get_by_text("2 votes saved")).to_be_visible()

    tab.get_button("Label").click()
    for done_count, choice in enumerate(("Pass", "Fail")):
        expect(page.get_by_text(f"{done_count} of 2 done")).to_be_visible()
        tab.get_button(choice).click()
    expect(page.get_by_text("2 labels saved")).to_be_visible()


def test_experiment_is_created_from_prompt_history_and_preset(api, echo_model, open_tab):
    session = api.create_session(echo_model)
    api.run_prompt(session, "Asked before")
    api.request_json("PATCH", f"/api/sessions/{session['id']}", {"tags": [echo_model.id]})
    api.request_json(
        "POST", "/api/presets", {"name": echo_model.id, "chats": [{"model_name": echo_model.name}]}
    )
    tab = open_tab("/experiments/new")
    choose_file(tab, "gap.csv", "prompt,note\n,lost\nb,\n")
    expect(tab.page.get_by_role("alert")).to_contain_text("empty prompt")
    tab.get_button("Past prompts").click()
    tab.page.get_by_label("Only with the tag").fill(echo_model.id)
    tab.get_button("Use them").click()
    tab.select_menu_item(tab.get_button("Use a preset"), echo_model.id)
    expect(tab.page.locator(".experiment-start")).to_contain_text("Cost unknown")
    tab.get_button("Start").click()
    expect(get_grid_rows(tab).locator("td")).to_contain_text(["Asked before"])


def test_experiment_can_be_cancelled_resumed_retried_and_deleted(api, mock_provider, open_tab):
    gate, probe = Gate(), mock_provider.add_model("Done")
    run_experiment(api, build_numbered_cases(3), probe, concurrency=1)
    # The execution order does not depend on the file's, so this file is run from top to bottom.
    cases = [{"prompt": get_last_prompt(body)} for body in probe.requests]
    failing_prompts = [cases[0]["prompt"]]

    def build_reply(body):
        prompt = body["messages"][-1]["content"]
        return [ErrorResponse(400, "Not now")] if prompt in failing_prompts else [gate, "Done"]

    experiment = start_experiment(api, cases, mock_provider.add_model(build_reply), concurrency=1)
    tab = open_experiment(open_tab, experiment)
    expect(get_progress(tab)).to_contain_text("Running1 of 3 cells · 1 error")
    tab.get_button("Cancel").click()
    expect(get_grid_rows(tab).locator("td")).to_contain_text(["Not now", "Not run", "Not run"])
    gate.set()
    tab.get_button("Go on").click()
    expect(get_grid_rows(tab).locator("td")).to_contain_text(["Not now", "Done", "Done"])
    expect(get_progress(tab)).to_contain_text("Finished")
    tab.page.get_by_label("Rows").select_option("With an error")
    expect(get_grid_rows(tab)).to_have_count(1)
    failing_prompts.clear()
    tab.select_menu_item(tab.get_button("Experiment actions"), "Retry the errors")
    expect(tab.page.get_by_text("No such rows")).to_be_visible()
    tab.select_menu_item(tab.get_button("Experiment actions"), "Delete")
    tab.get_button("Delete").click()
    expect(tab.page).to_have_title("Experiments · Abreast")
    tab.page.go_back()
    expect(tab.page.get_by_role("alert")).to_have_text("There is no such experiment.")


def test_rate_limited_run_explains_wait_and_halt(api, mock_provider, open_tab):
    reply = [ErrorResponse(429, "Slow down", {"retry-after": "1"})]
    model = mock_provider.add_model(lambda _: reply)
    tab = open_experiment(open_tab, start_experiment(api, build_numbered_cases(1), model))
    notices = tab.page.locator(".experiment-bar .notice")
    expect(notices).to_contain_text(f"{model.name} are delayed by a rate limit")
    reply[:] = [ErrorResponse(429, "Quota exceeded", {"retry-after": "86400"})]
    expect(notices).to_contain_text("Quota exceeded. The results so far are kept. Press Go on")
    reply[:] = ["Done"]
    tab.get_button("Go on").click()
    expect(get_progress(tab)).to_contain_text("Finished")
    expect(notices).to_have_count(0)


def test_capped_run_resumes_with_higher_cap(api, mock_provider, open_tab):
    model = set_model_price(api, mock_provider.add_model("One"))
    column = {"model_name": model.name, "settings": {"max_tokens": 1}}
    tab = open_experiment(
        open_tab, start_experiment(api, build_numbered_cases(4), column, cap_usd=2)
    )
    expect(get_progress(tab)).to_contain_text("Stopped at its cap")
    tab.get_button("Go on").click()
    tab.page.get_by_label("Cap in US dollars").fill("9")
    tab.get_button("Save and go on").click()
    expect(get_progress(tab)).to_contain_text("Finished4 cells · $4.00 of $9.00")


def test_large_grid_renders_only_visible_rows(lab, api, mock_provider, create_profile):
    column = mock_provider.add_model(Gate())
    experiment = start_experiment(
        api, build_numbered_cases(5000), column, column, column, concurrency=1
    )
    experiment.request_json("POST", "/cancel")
    tab = open_experiment(create_profile(lab, viewport=PHONE).open_tab, experiment, "?view=grid")
    expect(get_grid_rows(tab).first).to_contain_text("Q0")
    tab.page.locator(".results").evaluate("grid => grid.scrollTo(1e4, 1e7)")
    last_row = tab.page.get_by_text("Q4999")
    expect(last_row).to_be_in_viewport()
    assert get_grid_rows(tab).count() < 20
    assert tab.page.locator("main").evaluate("main => main.scrollWidth <= main.clientWidth")
    tab.get_button("Charts").click()
    tab.get_button("Grid").click()
    expect(last_row).to_be_in_viewport()
    experiment.request_json("DELETE")


def test_blind_votes_and_judge_verdicts_on_rows_produce_rankings(api, mock_provider, open_tab):
    correct_model, incorrect_model = (
        mock_provider.add_model("Right"),
        mock_provider.add_model("Wrong"),
    )
    experiment = run_experiment(
        api, [{"turns": ["One", "Two"]}, {"turns": ["Three"]}], incorrect_model, correct_model
    )
    tab = open_tab("/experiments")
    page = tab.page
    page.locator(f'[href="/experiments/{experiment.id}/vote"]').click()
    tab.get_button("Skip").click()
    cards = page.locator(".queue-turn:last-of-type").get_by_role("article")
    for done_count in range(3):
        expect(page.get_by_text(f"{done_count} of 3 done")).to_be_visible()
        expect(page.locator("[aria-busy=false] .queue-choices[data-ready]")).to_be_visible()
        assert correct_model.id not in page.locator("main").inner_html()
        page.keyboard.press("1" if "Right" in cards.first.inner_text() else "2")
    page.get_by_role("link", name="See the ranking").click()
    page.get_by_label("Blind votes only").check()
    expect(page.locator(".ranked[aria-busy=false]")).to_contain_text("From 3 votes on 3 prompts")
    expect(page.locator(".standings tbody tr")).to_contain_text(
        [correct_model.id, incorrect_model.id]
    )

    inverted_judge = add_judge_model(mock_provider, lambda text: 9 if text == "Wrong" else 1)
    page.get_by_role("link", name="one experiment").click()
    tab.select_menu_item(tab.get_button("Experiment actions"), "Judge every row")
    page.get_by_label("Model", exact=True).click()
    tab.select_first_match(inverted_judge.name)
    expect(tab.dialog).to_contain_text("3 prompts, 6 requests")
    tab.get_button("Judge").click()
    expect(page.locator(".ranked")).to_contain_text("From 3 verdicts on 3 prompts")
    expect(page.locator(".standings tbody tr")).to_contain_text(
        [incorrect_model.id, correct_model.id]
    )
