"""Shutdown, server crashes and lease expiry. tests/faults covers failures under load."""

import signal
from concurrent.futures import ThreadPoolExecutor

from tests.support.lab import read_events_until
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until


def test_shutdown_saves_running_answer_as_interrupted_and_notifies_subscribers(
    create_lab, mock_provider
):
    lab = create_lab().start_server()
    session = lab.api.create_session(mock_provider.add_model("Every word", Gate()))
    lab.api.submit_prompt(session, "Go")
    with lab.api.stream_events(session) as events:
        read_events_until(events, "text")
        assert lab.stop_server(signal.SIGINT) == 0
        assert read_events_until(events, "done")[-1].data["status"] == "interrupted"

    answer = lab.start_server().api.get_last_message(session["chats"][0])
    assert (answer["status"], answer["content"]) == ("interrupted", "Every word")
    assert answer["telemetry"]["output_tokens"] > 0


def test_second_server_stops_remote_answer_and_interrupts_orphaned_answer(
    lab, create_lab, mock_provider
):
    first_lab = create_lab(env={"ABREAST_DATABASE_URL": lab.get_database_url()}).start_server()
    session = first_lab.api.create_session(
        *(mock_provider.add_model("Half", Gate()) for _ in range(2))
    )
    stopped_chat, orphaned_chat = session["chats"]
    first_lab.api.submit_prompt(session, "Go")
    wait_until(lambda: lab.api.get_last_message(orphaned_chat)["content"] == "Half")

    lab.api.request_json(
        "POST", f"/api/sessions/{session['id']}/stop", {"chat_ids": [stopped_chat["id"]]}
    )
    wait_until(lambda: lab.api.get_last_message(stopped_chat)["status"] == "stopped")
    with lab.api.stream_events(session) as events:
        first_lab.kill_server()
        done_data = read_events_until(events, "done")[-1].data

    assert (done_data["chat_id"], done_data["status"]) == (orphaned_chat["id"], "interrupted")
    assert lab.api.get_last_message(orphaned_chat)["content"] == "Half"


def test_answer_whose_lease_expired_while_streaming_is_saved_completely(lab, mock_provider):
    gate = Gate()
    session = lab.api.create_session(mock_provider.add_model("Slow ", gate, "but whole"))
    chat = session["chats"][0]
    lab.api.submit_prompt(session, "Go")
    lab.run_sql(
        "update messages set status = 'interrupted', lease_expires_at = null "
        "where chat_id = $1 and role = 'assistant'",
        chat["id"],
    )
    wait_until(lambda: lab.api.get_last_message(chat)["content"] == "Slow ")

    gate.set()

    wait_until(lambda: lab.api.get_last_message(chat)["status"] == "complete")
    assert lab.api.get_last_message(chat)["content"] == "Slow but whole"


def test_late_progress_write_does_not_truncate_finished_answer(lab, api, mock_provider):
    session = api.create_session(mock_provider.add_model("One two three"))
    api.run_prompt(session, "Go")
    answer_id = api.get_last_message(session["chats"][0])["id"]
    lab.run_sql("update messages set status = 'interrupted' where id = $1", answer_id)

    lab.run_sql(
        "select abreast.save_progress($1, '{3}', '{\" two\"}', '{0}', '{\"\"}')", [answer_id]
    )

    assert api.get_last_message(session["chats"][0])["content"] == "One two three"


def test_row_lock_does_not_block_progress_of_other_answers_or_lose_text(lab, api, mock_provider):
    first_gate, second_gate = Gate(), Gate()
    session = api.create_session(
        *(mock_provider.add_model(first_gate, "one ", second_gate, "two", Gate()) for _ in range(2))
    )
    locked_chat, unlocked_chat = session["chats"]
    api.submit_prompt(session, "Go")
    lock_sql = f"select from messages where chat_id = '{locked_chat['id']}' for update"
    lock_and_sleep_sql = f"select pg_sleep(99) from ({lock_sql}) locked"
    lock_holder_clause = "from pg_stat_activity where query = $1 and wait_event = 'PgSleep'"
    with ThreadPoolExecutor(1) as executor:
        executor.submit(lab.run_sql, lock_and_sleep_sql)
        wait_until(lambda: lab.run_sql(f"select {lock_holder_clause}", lock_and_sleep_sql))
        first_gate.set()
        wait_until(lambda: api.get_last_message(unlocked_chat)["content"] == "one ")
        lab.run_sql(f"select pg_cancel_backend(pid) {lock_holder_clause}", lock_and_sleep_sql)

    second_gate.set()

    wait_until(lambda: api.get_last_message(locked_chat)["content"] == "one two")
    api.request_json("POST", f"/api/sessions/{session['id']}/stop")


def test_database_stall_longer_than_lease_does_not_interrupt_answer(create_lab, mock_provider):
    lab = create_lab(settings="[timing]\nlease_seconds = 2").start_server()
    api = lab.api
    gate = Gate()
    session = api.create_session(mock_provider.add_model("Still ", gate, "here", Gate()))
    chat = session["chats"][0]
    api.submit_prompt(session, "Go")

    # The lease expires while its renewal waits for the lock.
    lab.run_sql("do $$ begin lock table messages, abreast.leases; perform pg_sleep(2.5); end $$")

    gate.set()
    wait_until(lambda: api.get_last_message(chat)["content"] == "Still here")
    assert api.get_last_message(chat)["status"] == "streaming"
    api.request_json("POST", f"/api/sessions/{session['id']}/stop")
