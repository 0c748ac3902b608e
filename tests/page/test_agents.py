import json
import re

from playwright.sync_api import expect

from tests.support.agents import (
    ToolCall,
    add_agent_model,
    build_tool_chat,
    get_tool_results,
    wait_for_status,
)
from tests.support.browser import PHONE
from tests.support.github import DISCONNECT
from tests.support.mock_provider import Gate, encode_chunk

XSS_PAYLOAD = (
    '<img src=x onerror="reportError(1)"><svg onload="reportError(2)"> '
    "[run](javascript:reportError(3)) [mail](mailto:a@b.example) ![pixel](/pixel.png)"
)
COUNT_REMOVED_CARDS_SCRIPT = """() => {
    window.removedCards = 0;
    new MutationObserver((changes) => {
        for (const node of changes.flatMap((change) => [...change.removedNodes]))
            if (node.matches?.(".call") || node.querySelector?.(".call")) window.removedCards++;
    }).observe(document.body, { childList: true, subtree: true });
}"""


def get_tool_card(tab, name, pane=1, row=0):
    return tab.get_cell(pane, row).get_by_role("group", name=name, exact=True)


def get_timeline_steps(tab, pane=1, row=0):
    return tab.get_cell(pane, row).locator(".timeline > li")


def assert_timelines_survive_reload(tab):
    def snapshot_timelines():
        return [locator.aria_snapshot() for locator in tab.page.locator(".timeline").all()]

    expected_snapshots = snapshot_timelines()
    tab.page.reload()
    expect(tab.page.locator(".timeline")).to_have_count(len(expected_snapshots))
    assert snapshot_timelines() == expected_snapshots


def assert_accessible_in_both_themes(tab):
    for scheme in ("dark", "light"):
        tab.page.emulate_media(color_scheme=scheme)
        assert tab.find_accessibility_violations() == []


def test_two_agents_triage_an_issue_and_their_identical_write_runs_once(
    create_lab, create_profile, mock_provider, github
):
    repo = github.add_repo()
    repo.add_issue("Checkout crashes on an empty cart", "Press **Pay**.", ["needs-repro"], ["Same"])
    repo.add_pull_request("Guard checkout against an empty cart", draft=True)
    issue = {"repo": repo.name, "number": 1}
    read_call, label_call = (
        ToolCall("get_issue", issue),
        ToolCall("set_labels", issue | {"labels": ["bug", "checkout"]}),
    )
    search_call = ToolCall("search_issues", {"query": f"repo:{repo.name} is:pr cart"})
    reasoning_chunk = encode_chunk({"reasoning_content": "🤔 Read it first."})
    first_model = add_agent_model(
        mock_provider,
        [reasoning_chunk, "🔎🔎 Reading.", read_call],
        [label_call, search_call],
        "It is a bug.",
    )
    second_model = add_agent_model(
        mock_provider, read_call, ["Labelling.", label_call], "Labelled."
    )
    lab = create_lab(settings=github.settings).start_server()

    tab = create_profile(lab).open_tab("/")
    tab.select_first_match(first_model.name)
    tab.select_first_match(second_model.name)
    tab.page.get_by_role("checkbox", name="Issue triage").check()
    tab.get_button("Start with 2 panes").click()
    tab.submit_prompt(f"Triage {repo.name}#1")

    expect(get_tool_card(tab, "set_labels", 1)).to_contain_text(
        "Also asked by pane 2. It runs once."
    )
    expect(get_tool_card(tab, "set_labels", 2)).to_contain_text('[ "bug", "checkout" ]')
    expect(get_tool_card(tab, "get_issue", 2).get_by_role("link")).to_have_attribute(
        "href", repo.issues[1]["html_url"]
    )
    expect(get_tool_card(tab, "search_issues")).to_contain_text("Draft")
    expect(tab.get_button("Stop")).to_be_visible()
    assert "You triage GitHub issues" in first_model.get_request_messages(0)[0][1]
    assert_accessible_in_both_themes(tab)
    assert_timelines_survive_reload(tab)

    lab.kill_server()
    expect(tab.page.get_by_text("Reconnecting")).to_be_visible()
    lab.start_server()
    expect(tab.page.get_by_text("Reconnecting")).to_have_count(0)
    assert repo.get_issue_labels(1) == ["needs-repro"]
    tab.page.evaluate(COUNT_REMOVED_CARDS_SCRIPT)
    tab.get_button("Approve", tab.get_cell(2)).press("Enter")

    tab.wait_until_idle()
    expect(get_timeline_steps(tab).locator("> .markdown")).to_have_text(
        ["🔎🔎 Reading.", "It is a bug."]
    )
    expect(get_timeline_steps(tab, 2).last).to_contain_text("Labelled.")
    expect(get_tool_card(tab, "set_labels", 2).get_by_role("button")).to_be_focused()
    assert tab.page.evaluate("removedCards") == 0
    assert repo.get_issue_labels(1) == ["bug", "checkout"]
    assert github.list_repo_requests(repo) == [
        "GET issues/1",
        "GET issues/1/comments",
        "PUT issues/1/labels",
    ]
    write_cards = tab.page.get_by_role("group", name="set_labels")
    expect(write_cards.filter(has_text="Approved")).to_have_count(2)
    expect(write_cards.filter(has_text="Shared")).to_have_count(1)
    expect(get_timeline_steps(tab).filter(has_text="7 in")).to_have_count(3)
    assert_timelines_survive_reload(tab)

    tab.run_prompt("What was the second label on that issue?")
    for model in (first_model, second_model):
        results = [json.loads(result) for result in get_tool_results(model)]
        assert results[0]["title"] == "Checkout crashes on an empty cart"
        assert {"kind": "labels_set", "labels": ["bug", "checkout"]} in results

    tab.get_button("Inspect step 2", tab.get_cell(2, 0)).click()
    expect(tab.dialog).to_contain_text("Checkout crashes")
    expect(tab.dialog).not_to_contain_text("labels_set")
    tab.page.keyboard.press("Escape")
    tab.get_button("Compare steps", tab.get_cell(1, 0)).click()
    expect(tab.dialog.get_by_text("Step 3")).to_have_count(2)
    assert (
        len({locator.bounding_box()["y"] for locator in tab.dialog.get_by_text("Step 3").all()})
        == 1
    )
    assert tab.find_accessibility_violations() == []


def test_markup_in_tool_calls_and_results_is_rendered_as_text(
    api, open_tab, mock_provider, github, notebook
):
    repo = github.add_repo()
    repo.add_issue(
        XSS_PAYLOAD, XSS_PAYLOAD, [XSS_PAYLOAD], [XSS_PAYLOAD], html_url="javascript:reportError(4)"
    )
    issue = {"repo": repo.name, "number": 1}
    comment_call = ToolCall("add_comment", issue | {"body": f"<!-- unseen -->\u202e{XSS_PAYLOAD}"})
    model = add_agent_model(
        mock_provider,
        notebook.build_add_call(XSS_PAYLOAD),
        [notebook.build_read_call(), ToolCall(XSS_PAYLOAD), ToolCall("get_issue", issue)],
        comment_call,
    )
    tab = open_tab(api.create_session(build_tool_chat(model, "github", "notes")))
    tab.submit_prompt("Go")
    tab.get_button("Approve").click()

    for _ in ("live", "after a refresh"):
        expect(get_tool_card(tab, "add_comment")).to_contain_text(
            f"<!-- unseen -->‹U+202E›{XSS_PAYLOAD}"
        )
        get_tool_card(tab, "get_issue").get_by_text("1 comment").click()
        get_tool_card(tab, "get_issue").get_by_role("button").first.click()
        expect(get_tool_card(tab, "get_issue").locator(".issue-title")).to_contain_text(XSS_PAYLOAD)
        expect(get_tool_card(tab, "read_notes")).to_contain_text("<svg onload=")
        expect(get_tool_card(tab, XSS_PAYLOAD)).to_contain_text("There is no tool named <img")
        expect(tab.get_cell().locator("img, a, svg:not(.lucide)")).to_have_count(0)
        tab.page.reload()


def test_timeline_shows_denied_unknown_cancelled_and_step_limit_states(
    api, lab, create_profile, mock_provider, github
):
    repo = github.add_repo()
    issue = {"repo": repo.name, "number": repo.add_issue("Slow search")}
    gate = Gate()
    write_calls = [
        ToolCall("add_comment", issue | {"body": "Hello"}),
        ToolCall("set_labels", issue | {"labels": []}),
    ]
    model = add_agent_model(
        mock_provider, write_calls, ["Once", gate, " more.", ToolCall("get_issue", issue)]
    )
    session = api.create_session(
        mock_provider.add_model("No tools"), build_tool_chat(model, "github", max_steps=2)
    )
    api.submit_prompt(session, "Go")
    wait_for_status(api, session["chats"][1], "waiting")
    tab = create_profile(lab, viewport=PHONE).open_tab(session)
    expect(tab.page.get_by_text("Your approval is needed for 2 calls.")).to_be_visible()
    tab.get_button("Review").click()
    expect(get_tool_card(tab, "add_comment", 2).get_by_role("button").first).to_be_focused()

    tab.get_button("Deny", get_tool_card(tab, "set_labels", 2)).click()
    expect(get_tool_card(tab, "set_labels", 2)).to_contain_text("Waiting for your other decisions")
    github.queued_responses.append(DISCONNECT)
    tab.get_button("Approve").click()
    expect(get_timeline_steps(tab, 2).last).to_have_text("Step 2Once")
    expect(get_tool_card(tab, "set_labels", 2)).to_contain_text("You denied it")
    expect(get_tool_card(tab, "add_comment", 2)).to_contain_text("Outcome unknown")
    gate.set()

    expect(get_tool_card(tab, "get_issue", 2)).to_contain_text("Cancelled")
    expect(tab.get_cell(2).locator(".notice")).to_have_text(
        re.compile("^Stopped at the step limit")
    )
    assert github.list_repo_requests(repo) == ["POST issues/1/comments"]
    assert_accessible_in_both_themes(tab)


def test_stop_cancels_a_tool_call_awaiting_approval(api, open_tab, mock_provider, github):
    repo = github.add_repo()
    model = add_agent_model(
        mock_provider, ToolCall("create_issue", {"repo": repo.name, "title": "New"})
    )
    tab = open_tab(api.create_session(build_tool_chat(model, "github")))
    tab.submit_prompt("Go")
    tab.get_button("Approve").dispatch_event(
        "click", {"detail": 2}
    )  # Second click of a double click.
    tab.get_button("Stop").click()
    expect(get_tool_card(tab, "create_issue")).to_contain_text("Cancelled")
    expect(tab.get_button("Approve")).to_have_count(0)
    tab.wait_until_idle()
    assert repo.issues == {}
    assert_timelines_survive_reload(tab)


def test_tools_are_disabled_until_enabled_in_the_setup_dialog(api, open_tab, mock_provider):
    plain_model, tool_model = mock_provider.add_model("Plain"), mock_provider.add_model("Equipped")
    tab = open_tab(api.create_session(plain_model, tool_model))
    tab.get_button("Set up", tab.get_pane(2)).click()
    tab.dialog.get_by_role("checkbox", name="github").check()
    tab.dialog.get_by_role("textbox", name="Maximum steps").fill("3")
    tab.page.keyboard.press("Escape")
    expect(tab.get_pane(2).locator(".difference")).to_have_text(["steps 3", "tools github"])

    tab.run_prompt("Go")
    assert "tools" not in plain_model.requests[0]
    assert "get_issue" in [tool["function"]["name"] for tool in tool_model.requests[0]["tools"]]


def test_approval_card_shows_large_integers_without_precision_loss(
    api, open_tab, mock_provider, notebook
):
    large_integer = 12345678901234567891
    call = ToolCall(
        "add_note",
        {"book": notebook.name, "text": "Hi", "id": large_integer, "also": [-large_integer]},
    )
    session = api.create_session(build_tool_chat(add_agent_model(mock_provider, call)))
    tab = open_tab(session)

    def assert_all_digits_shown():
        expect(
            get_tool_card(tab, "add_note").locator("dd", has_text="123456789012345")
        ).to_have_text([re.compile(str(large_integer))] * 2)

    tab.submit_prompt("Note it")
    assert_all_digits_shown()  # From the stream.
    tab.page.reload()
    assert_all_digits_shown()  # From the data embedded in the HTML.
    tab.page.get_by_role("link", name="New session", exact=True).click()
    expect(tab.rows).to_have_count(0)
    tab.page.go_back()
    assert_all_digits_shown()  # From the API.
    api.request_json("POST", f"/api/sessions/{session['id']}/stop", {})


def test_reasoning_stays_expanded_when_the_timeline_replaces_the_answer(
    api, open_tab, mock_provider, notebook
):
    gate = Gate()
    model = add_agent_model(
        mock_provider,
        [encode_chunk({"reasoning_content": "Read first"}), gate, notebook.build_read_call()],
    )
    tab = open_tab(api.create_session(build_tool_chat(model)))
    tab.submit_prompt("Go")
    tab.get_cell().get_by_text("Reasoning…").click()
    expect(tab.get_cell()).to_contain_text("Read first")
    gate.set()
    expect(get_timeline_steps(tab).first).to_contain_text("Read first")
