import re
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from typing import override

from playwright.sync_api import expect

from tests.judge.support import create_answered_session
from tests.support.agents import add_agent_model, build_tool_chat
from tests.support.browser import PHONE
from tests.support.mock_provider import ErrorResponse, Gate, encode_chunk
from tests.support.waiting import wait_until
from tests.votes.support import (
    cast_vote,
    get_ballot,
    get_vote_results,
    list_votes,
    run_prompt_for_ballot,
)


@contextmanager
def record_responses(lab):
    """Run a TCP proxy to `lab`. Yield its URL and a function that returns the raw responses.

    Unlike Playwright, the proxy also captures event streams and the shared worker's traffic.
    """
    response_buffers = []

    def forward_bytes(source, sink, buffer):
        with suppress(OSError):
            while data := source.recv(2**16):
                buffer += data
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class ProxyHandler(socketserver.BaseRequestHandler):
        @override
        def handle(self):
            response_buffers.append(buffer := bytearray())
            with socket.create_connection(("127.0.0.1", lab.port)) as server:
                upstream_args = (self.request, server, bytearray())
                threading.Thread(target=forward_bytes, args=upstream_args, daemon=True).start()
                forward_bytes(server, self.request, buffer)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), ProxyHandler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        yield (
            f"http://127.0.0.1:{proxy.server_address[1]}",
            lambda: [
                response
                for buffer in response_buffers
                for response in bytes(buffer).split(b"HTTP/1.1 ")
            ],
        )
        proxy.shutdown()


def press_vote_shortcut(tab, key, button_name):
    """Wait until the button `button_name` shows its keyboard shortcut, then press `key`."""
    expect(tab.get_button(button_name).locator("kbd")).to_have_count(1)
    tab.page.keyboard.press(key)


def test_keyboard_shortcut_votes_on_visible_row(api, mock_provider, open_tab):
    models = [mock_provider.add_model(f"{word}\n\n" * 40) for word in ("Line", "Row")]
    session = api.create_session(*models)
    first_prompt_id, second_prompt_id = (
        run_prompt_for_ballot(api, session, prompt)["prompt_id"] for prompt in ("One", "Two")
    )
    tab, vote_button_name = open_tab(session), f"Vote for Pane 2, {models[1].id}"
    tab.prompt.press("Escape")

    press_vote_shortcut(tab, "2", vote_button_name)
    expect(tab.get_button(vote_button_name, tab.rows.last)).to_have_attribute(
        "aria-pressed", "true"
    )
    tab.page.keyboard.press("n")
    tab.dialog.get_by_role("textbox").fill("Less <b>waffle</b>")
    tab.page.keyboard.press("Enter")
    expect(tab.rows.last.locator("q")).to_have_text("Less <b>waffle</b>")
    tab.page.locator(".transcript").evaluate("view => view.scrollTo(0, 0)")
    expect(tab.get_button("Vote: a tie", tab.rows.first).locator("kbd")).to_have_count(1)
    tab.run_command("vote all bad")
    expect(tab.get_button("Remove the vote")).to_have_count(2)

    saved_votes = [
        (vote["prompt_id"], [*get_vote_results(vote).values()]) for vote in list_votes(api, session)
    ]
    assert saved_votes == [(first_prompt_id, [False, False]), (second_prompt_id, [True, False])]
    tab.get_button("Remove the vote", tab.rows.first).click()
    tab.run_session_action("Tag session")
    tab.dialog.get_by_role("textbox").fill("prose, long,")
    tab.page.keyboard.press("Enter")
    expect(tab.get_button("Tags: long, prose")).to_be_visible()
    assert [vote["prompt_id"] for vote in list_votes(api, session)] == [second_prompt_id]
    assert tab.find_accessibility_violations() == []
    tab.page.keyboard.press("Shift+Digit2")
    expect(tab.panes).to_have_count(1)


def test_responses_to_page_do_not_reveal_authors_of_sealed_answers(
    lab, api, mock_provider, create_profile
):
    gate, reasoning_chunk = Gate(), encode_chunk({"reasoning_content": "Secret thought"})
    models = [
        mock_provider.add_model(reasoning_chunk, "Quick brown foxes, all at once."),
        mock_provider.add_model("Slow green turtles", gate, ", in the end."),
        mock_provider.add_model(ErrorResponse(400, "Secret failure")),
    ]
    session = api.create_session(*models)
    with record_responses(lab) as (url, get_responses):
        tab = create_profile(lab, url=url).open_tab(session)
        tab.get_button("Blind mode").click()
        tab.submit_prompt("Go")
        ballot = tab.page.get_by_role("region", name="Ballot")
        expect(ballot).to_contain_text("Quick brown foxe")
        expect(ballot).not_to_contain_text("at once")
        tab.page.reload()
        expect(ballot).to_contain_text("Slow green turtl")
        gate.set()
        expect(ballot).to_contain_text("This answer failed")
        expect(tab.get_pane(1)).to_be_hidden()
        assert tab.find_accessibility_violations() == []

        prompt_id = api.request_json("GET", f"/api/sessions/{session['id']}")["sealed_prompt_id"]
        answers = get_ballot(api, prompt_id)["answers"]
        answer_pattern = re.compile(
            "|".join(["Quick b", "Slow g", *(answer["key"] for answer in answers)]).encode()
        )
        author_identifiers = [
            *(model.id for model in models),
            *(chat["id"] for chat in session["chats"]),
            "message_id",
        ]
        author_pattern = re.compile("|".join(author_identifiers).encode())
        ballot_responses = [
            response for response in get_responses() if answer_pattern.search(response)
        ]
        assert any(b"event: text" in response for response in ballot_responses)
        assert any(b"event: changed" in response for response in get_responses())
        assert not any(map(author_pattern.search, ballot_responses))
        sealed_data_pattern = re.compile(rb'Secret |"ttft_ms":\d|event: (start|phase|done)')
        assert not any(map(sealed_data_pattern.search, get_responses()))

        slow_answer_index = next(
            index for index, answer in enumerate(answers) if answer["content"].startswith("Slow")
        )
        press_vote_shortcut(
            tab, str(slow_answer_index + 1), f"Vote for answer {'ABC'[slow_answer_index]}"
        )
        expect(tab.get_answer(2)).to_have_text("Slow green turtles, in the end.")
        expect(tab.rows.last).to_contain_text("Blind vote")
        expect(tab.prompt).to_be_focused()
        assert any(map(sealed_data_pattern.search, get_responses())), (
            "The proxy must capture the revealed data"
        )

    [vote] = list_votes(api, session)
    assert get_vote_results(vote) == {models[0].name: False, models[1].name: True}


def test_blind_tool_approval_and_voting_work_in_phone_viewport(
    lab, api, mock_provider, notebook, create_profile
):
    agent_chat = build_tool_chat(add_agent_model(mock_provider, notebook.build_add_call("Milk")))
    session = api.create_session(agent_chat, mock_provider.add_model("Plain"), blind=True)
    tab = create_profile(lab, viewport=PHONE, color_scheme="dark").open_tab(session)
    tab.submit_prompt("Go")
    tab.get_button("Approve").click()
    tab.get_button("Vote: a tie").click()
    expect(tab.rows.last).to_contain_text("Blind vote")
    assert tab.page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    tab.get_button("Vote: all bad").click()
    expect(tab.dialog).to_contain_text("no new vote on this prompt counts as blind")
    tab.get_button("Change", tab.dialog).click()

    wait_until(lambda: list_votes(api, session)[0]["outcome"] == "all_bad")
    assert (list_votes(api, session)[0]["blind"], len(notebook.calls)) == (False, 1)
    tab.get_button("Undo").click()
    expect(tab.rows.last).to_contain_text("Blind vote")
    expect(tab.get_button("Vote: a tie")).to_have_attribute("aria-pressed", "true")


def test_shortcut_during_a_later_answer_changes_no_vote_and_changes_can_be_undone(
    api, mock_provider, open_tab
):
    gate, models = Gate(), [mock_provider.add_model(text) for text in ("One", "Two")]
    session = api.create_session(*models)
    run_prompt_for_ballot(api, session)
    tab = open_tab(session)
    first_name, second_name = (
        f"Vote for Pane {number}, {model.id}" for number, model in enumerate(models, 1)
    )
    second_button = tab.get_button(second_name, tab.rows.first)
    second_button.click()
    expect(second_button).to_have_attribute("aria-pressed", "true")
    votes = list_votes(api, session)
    for model in models:
        model.script = ["Begun", gate, model.id]

    tab.submit_prompt("Next")
    expect(tab.get_answer(2)).to_have_text("Begun")
    tab.prompt.press("Escape")
    expect(tab.rows.first.locator(".vote-bar kbd")).to_have_count(0)
    tab.page.keyboard.press("1")
    gate.set()
    tab.wait_until_idle()

    assert list_votes(api, session) == votes
    for button_name in (first_name, "Remove the vote"):
        tab.get_button(button_name, tab.rows.first).click()
        expect(second_button).to_have_attribute("aria-pressed", "false")
        tab.get_button("Undo").click()
        expect(second_button).to_have_attribute("aria-pressed", "true")
    assert list_votes(api, session)[0]["answers"] == votes[0]["answers"]


def test_vote_bar_follows_a_duplicated_pane_and_names_the_model_that_answered(
    api, mock_provider, open_tab
):
    session = create_answered_session(api, mock_provider, "One", "Two")
    chat = session["chats"][0]
    cast_vote(api, session, best=api.get_last_message(chat)["id"])
    tab = open_tab(session)
    vote_bar = tab.page.get_by_role("group", name="Vote")
    expect(vote_bar.get_by_role("button", pressed=True)).to_have_count(1)

    api.request_json("POST", f"/api/chats/{chat['id']}/duplicate")
    api.request_json("PATCH", f"/api/chats/{chat['id']}", {"model_name": "test:replacement"})

    expect(tab.get_pane(1)).to_contain_text("replacement")
    model_id = chat["model_name"].removeprefix("test:")
    expect(vote_bar.get_by_role("button", pressed=True)).to_have_text(
        [f"1 {model_id}", f"2 {model_id}"]
    )
    expect(vote_bar).not_to_contain_text("different set")


def test_identical_answers_tie_without_a_vote_prompt(api, mock_provider, open_tab):
    session = create_answered_session(api, mock_provider, "Same", "Same")
    tab = open_tab(session)
    expect(tab.rows.last).to_contain_text("Identical answers: a tie")
    expect(tab.page.get_by_role("button", name="Vote for")).to_have_count(0)

    tab.get_button("Blind mode").click()
    tab.submit_prompt("Again")

    expect(tab.rows.last).to_contain_text("Blind vote")
    expect(tab.prompt).to_be_focused()
    assert [vote["outcome"] for vote in list_votes(api, session)] == ["tie"]
