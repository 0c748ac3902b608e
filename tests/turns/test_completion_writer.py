"""Answers that finish concurrently are saved in one batch, each under its own user id."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import asyncpg

from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until


@contextmanager
def lock_message_row(lab, message_id):
    lock_acquired, release_requested = threading.Event(), threading.Event()

    async def hold_lock():
        connection = await asyncpg.connect(lab.get_database_url())
        await connection.execute("begin")
        await connection.execute("select from messages where id = $1 for update", message_id)
        lock_acquired.set()
        await asyncio.to_thread(release_requested.wait)
        await connection.close()

    with ThreadPoolExecutor(1) as executor:
        executor.submit(asyncio.run, hold_lock())
        try:
            assert lock_acquired.wait(30)
            yield
        finally:
            release_requested.set()


def test_row_lock_delays_only_the_locked_answers_completion(
    lab, api, other_user_api, mock_provider
):
    gate, chats = Gate(), []
    models = [mock_provider.add_model(f"Answer {number}", gate, ".") for number in range(6)]
    for user_api, user_models in ((api, models[:3]), (other_user_api, models[3:])):
        session = user_api.create_session(*user_models)
        user_api.submit_prompt(session, "Go")
        chats += [(user_api, chat) for chat in session["chats"]]

    def get_statuses():
        return [user_api.get_last_message(chat)["status"] for user_api, chat in chats]

    with lock_message_row(lab, api.get_last_message(chats[0][1])["id"]):
        gate.set()
        wait_until(lambda: get_statuses() == ["streaming", *["complete"] * 5])
    wait_until(lambda: get_statuses() == ["complete"] * 6)

    answers = [user_api.get_last_message(chat) for user_api, chat in chats]
    assert [answer["content"] for answer in answers] == [f"Answer {number}." for number in range(6)]
    usage_rows = lab.run_sql(
        "select from abreast.usage u join messages m on (m.id, m.user_id) = (message_id, u.user_id)"
        " where m.id = any($1::uuid[])",
        [answer["id"] for answer in answers],
    )
    assert len(usage_rows) == 6
