"""Benchmarks fetching a chat's newest 40 messages from a table of 1,000,000.

    python -m benchmarks.newest

Rows of different chats are interleaved, as with concurrent users. Requests use a non-owner account.
"""

import asyncio
import random
import tempfile
import time
from pathlib import Path
from statistics import median

from abreast.client import Client
from abreast.core.config import Config
from abreast.db.pool import open_database
from abreast.db.queries import load_queries
from abreast.sessions import transcript
from tests.support.lab import Lab
from tests.support.mock_provider import MockProvider

# Values are (chat count, turns per chat).
CHAT_SIZES = {"200 messages": (4000, 100), "20,000 messages": (10, 10_000)}
REQUEST_COUNT = 300
# Copies the real turn in chat $1 into $2 new chats of $3 turns each.
_SEED_SQL = """
with session as (
    insert into sessions (user_id) select user_id from chats, generate_series(1, $2) where id = $1
    returning id, user_id
), chat as (
    insert into chats (id, user_id, session_id, position, model_name)
    select id, user_id, id, 0, 'test:m' from session
), prompt as (
    insert into session_prompts (user_id, session_id, position, content)
    select user_id, id, turn, '' from generate_series(0, $3 - 1) turn, session order by turn
    returning id, session_id, position
), message as (
    insert into messages (
        user_id, chat_id, prompt_id, position, turn, role, content, telemetry, setup_id
    )
    select user_id, session_id, p.id, 2 * p.position + m.position, p.position, role, content,
        telemetry, setup_id
    from prompt p, messages m where m.chat_id = $1 order by p.position
)
select id from session
"""


async def measure_median_ms(fetch_messages, chat_ids):
    durations = []
    for chat_id in random.Random(0).choices(chat_ids, k=REQUEST_COUNT):
        start_time = time.perf_counter()
        messages = await fetch_messages(chat_id)
        durations.append(time.perf_counter() - start_time)
        assert len(messages) == 40
    return median(durations) * 1000


async def measure_latencies(lab, token, user_id, chat_ids):
    query = load_queries(transcript.__file__)["list_messages"]

    async def fetch_over_http(chat_id):
        return (await client.call("GET", f"/api/chats/{chat_id}/messages"))["items"]

    async with (
        open_database(Config(), lab.data_dir) as database,
        database.open_user_transaction(user_id) as db,
    ):
        sql_ms = await measure_median_ms(
            lambda chat_id: db.fetch(query, chat_id, None, 40), chat_ids
        )
    async with Client(lab.url, token) as client:
        return (
            f"{sql_ms:.2f} ms in SQL, "
            f"{await measure_median_ms(fetch_over_http, chat_ids):.2f} ms over HTTP"
        )


def main():
    mock_provider = MockProvider()
    with tempfile.TemporaryDirectory() as directory:
        lab = Lab(Path(directory, "data"), mock_provider).start_server()
        try:
            api = lab.add_user()
            session = api.create_session(mock_provider.add_model("An answer of some length. " * 30))
            api.run_prompt(session, "A question of the usual length, more or less?")
            [[user_id]] = lab.run_sql("select user_id from sessions")
            # Disable triggers to skip search indexing.
            url = lab.get_database_url() + "?session_replication_role=replica&work_mem=256MB"
            template_chat_id = session["chats"][0]["id"]
            chat_ids_by_size = {
                name: [id_ for [id_] in lab.run_sql(_SEED_SQL, template_chat_id, *size, url=url)]
                for name, size in CHAT_SIZES.items()
            }
            lab.run_sql("vacuum analyze")
            lab.run_sql("checkpoint")
            for name, chat_ids in chat_ids_by_size.items():
                print(
                    f"A chat of {name}:",
                    asyncio.run(measure_latencies(lab, api.token, user_id, chat_ids)),
                )
        finally:
            lab.stop_server()
            mock_provider.close()


if __name__ == "__main__":
    main()
