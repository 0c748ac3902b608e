import pytest
from playwright.sync_api import expect

from tests.support.mock_provider import Gate
from tests.support.programs import run_nginx
from tests.support.waiting import wait_until

WORDS = [f"word{number} " for number in range(1, 21)]


@pytest.mark.parametrize("has_shared_workers", [True, False])
def test_reload_during_streaming_neither_loses_nor_duplicates_text(
    create_profile, lab, mock_provider, has_shared_workers
):
    middle_gate, final_gate = Gate(), Gate()
    model = mock_provider.add_model(*WORDS[:8], middle_gate, *WORDS[8:], final_gate)
    profile = create_profile(lab)
    if not has_shared_workers:
        profile.context.add_init_script("delete window.SharedWorker")
    tab = profile.open_tab(lab.api.create_session(model))
    tab.submit_prompt("Count")
    expect(tab.get_answer()).to_have_text("".join(WORDS[:8]))
    tab.page.reload()
    expect(tab.get_answer()).to_have_text("".join(WORDS[:8]))
    middle_gate.set()
    expect(tab.get_answer()).to_have_text("".join(WORDS))
    final_gate.set()
    tab.wait_until_idle()
    expect(tab.get_answer()).to_have_text("".join(WORDS))
    assert len(model.requests) == 1


def test_eight_tabs_stream_concurrently_and_any_tab_can_stop_its_session(
    open_tab, api, mock_provider
):
    model = mock_provider.add_model("Begun", Gate())
    sessions = [api.create_session(model) for _ in range(7)]
    tabs = [open_tab(session) for session in (*sessions, sessions[0])]
    for session, tab in zip(sessions, tabs, strict=False):
        api.submit_prompt(session, "Go")
        expect(tab.get_answer()).to_have_text("Begun")
    tabs[-1].get_button("Stop").click()
    expect(tabs[0].get_cell()).to_contain_text("Stopped.")
    wait_until(lambda: model.open_streams == 6)
    for session in sessions:
        api.request_json("POST", f"/api/sessions/{session['id']}/stop")


def test_scroll_position_and_selection_are_preserved_while_streaming(open_tab, api, mock_provider):
    gate = Gate()
    long_text = "A paragraph.\n\n" * 60
    session = api.create_session(
        mock_provider.add_model(long_text, "Pick this word", gate, " and **more**.\n\n", long_text)
    )
    tab = open_tab(session)
    tab.submit_prompt("Go")
    streaming_paragraph = tab.get_answer().get_by_text("Pick this word")
    streaming_paragraph.scroll_into_view_if_needed()
    streaming_paragraph.dblclick(position={"x": 8, "y": 8})
    scroll_container = tab.page.get_by_role("region", name="Answers")
    scroll_top = scroll_container.evaluate("view => view.scrollTop -= 200")
    open_tab(session)  # Opening a second tab restarts the event stream.
    gate.set()
    tab.page.bring_to_front()
    tab.wait_until_idle()
    expect(tab.get_answer().locator("p")).to_have_count(121)
    assert tab.page.evaluate("getSelection().toString()") == "Pick"
    assert scroll_container.evaluate("view => view.scrollTop") == scroll_top


def test_long_answer_does_not_autoscroll_until_the_user_scrolls_to_the_end(
    open_tab, api, mock_provider
):
    gate = Gate()
    long_text = "A paragraph.\n\n" * 60
    tab = open_tab(
        api.create_session(
            mock_provider.add_model(long_text, "Middle\n\n", gate, long_text, "The end")
        )
    )
    tab.submit_prompt("My question")
    expect(tab.get_answer()).to_contain_text("Middle")
    expect(tab.rows.get_by_text("My question")).to_be_in_viewport()
    tab.get_button("Go to the end").click()
    gate.set()
    expect(tab.get_answer().get_by_text("The end")).to_be_in_viewport()


def test_lost_connection_is_reported_and_recovers_after_a_server_restart(
    create_profile, create_lab, mock_provider
):
    lab = create_lab().start_server()
    model = mock_provider.add_model(lambda _: ["Whole"] if model.requests[1:] else ["Half", Gate()])
    tab = create_profile(lab).open_tab(lab.api.create_session(model))
    tab.submit_prompt("Go")
    expect(tab.get_answer()).to_have_text("Half")
    lab.kill_server()
    expect(tab.page.get_by_role("status")).to_contain_text("connection to the server is lost")
    lab.start_server()
    expect(tab.page.get_by_role("status")).to_be_empty()
    expect(tab.get_cell()).to_contain_text("Interrupted.")
    tab.get_button("Retry").click()
    expect(tab.get_answer()).to_have_text("Whole")


def test_answer_running_in_another_process_is_shown_as_it_progresses(
    open_tab, lab, create_lab, mock_provider
):
    gate = Gate()
    other_lab = create_lab(env={"ABREAST_DATABASE_URL": lab.get_database_url()}).start_server()
    session = lab.api.create_session(mock_provider.add_model("From", gate, " afar"))
    other_lab.api.submit_prompt(session, "Go")
    tab = open_tab(session)
    expect(tab.get_answer()).to_have_text("From")
    gate.set()
    tab.wait_until_idle()
    expect(tab.get_answer()).to_have_text("From afar")


@pytest.fixture
def short_timeout_proxy(lab, tmp_path):
    """The URL of an nginx proxy with default buffering and a 5 s read timeout."""
    location = f"proxy_pass {lab.url}; proxy_set_header Host $http_host; proxy_read_timeout 5s;"
    with run_nginx(tmp_path, location) as url:
        yield url


def test_stream_through_nginx_is_not_buffered_and_does_not_time_out_when_idle(
    short_timeout_proxy, create_profile, lab, mock_provider, tmp_path
):
    first_gate, second_gate = Gate(), Gate()
    session = lab.api.create_session(
        mock_provider.add_model(12, "One", first_gate, " two", second_gate)
    )
    tab = create_profile(lab, url=short_timeout_proxy).open_tab(session)
    tab.submit_prompt("Go")
    expect(tab.get_answer()).to_have_text("One")
    first_gate.set()
    expect(tab.get_answer()).to_have_text("One two")
    second_gate.set()
    tab.wait_until_idle()
    assert "timed out" not in (tmp_path / "error.log").read_text()
