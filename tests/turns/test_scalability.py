"""The database I/O of an operation does not grow with the amount of unrelated data."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from uuid import UUID, uuid4

import pytest

from abreast.auth.users import OWNER
from abreast.core.config import Config, TimingConfig
from abreast.db.pool import open_database
from abreast.generation.request_builder import PromptContent
from abreast.sessions.store import delete_session
from abreast.sessions.transcript import get_message
from abreast.turns import store
from benchmarks.exports import ANSWER, create_long_session
from tests.support.waiting import wait_until

INSERT_OTHER_SESSIONS_SQL = """
with s as (insert into sessions (title) select 'Other' from generate_series(1, 1000) returning id),
c as (insert into chats (id, session_id, position, model_name) select id, id, 0, 'a:b' from s),
u as (insert into setups select id, auth.uid(), 'a:b', '', '{}', '{}' from s),
p as (insert into session_prompts (id, session_id, position, content) select id, id, 0, '' from s),
a as (insert into attachments select id, auth.uid(), 'a', 'text/plain', 'a' from s),
pa as (insert into prompt_attachments (prompt_id, position, attachment_id) select id, 0, id from s)
insert into messages (chat_id, prompt_id, position, turn, role) select id, id, 0, 0, 'user' from s
"""
ROWS_READ_SQL = "select relname, seq_tup_read + idx_tup_fetch from pg_stat_xact_user_tables"


@pytest.fixture(params=["force_generic_plan", "force_custom_plan"])
def count_rows_read(request, lab):
    """Yield a function that returns the number of rows that `operation` reads, by table.

    It inserts 1,000 unrelated sessions first, and rolls back all changes afterwards.
    """

    async def measure_operation(operation):
        config = Config(database_url=lab.get_database_url())
        async with (
            open_database(config, lab.data_dir) as database,
            database.open_user_transaction(OWNER.id) as db,
        ):
            await db.execute(
                f"savepoint clean; {INSERT_OTHER_SESSIONS_SQL}; set constraints all immediate;"
                f"set local plan_cache_mode = {request.param}"
            )
            counts_before = Counter(dict(map(tuple, await db.fetch(ROWS_READ_SQL))))
            await operation(db)
            counts_after = Counter(dict(map(tuple, await db.fetch(ROWS_READ_SQL))))
            await db.execute("rollback to clean")
            return counts_after - counts_before

    with ThreadPoolExecutor(1) as executor:  # Playwright may own this thread's event loop.
        yield lambda operation: executor.submit(asyncio.run, measure_operation(operation)).result()


def test_deleting_session_does_not_scan_rows_of_other_sessions(api, mock_provider, count_rows_read):
    session = api.create_session(mock_provider.add_model("Hi"))
    attachment = api.post("/api/attachments?name=a.txt", content="Text").json()
    api.run_prompt(session, "First", attachment_ids=[attachment["id"]])
    row_counts = count_rows_read(lambda db: delete_session(db, UUID(session["id"])))
    assert 0 < row_counts.total() < 200, row_counts


def test_starting_and_resuming_answer_does_not_scan_rows_of_other_sessions(
    api, mock_provider, count_rows_read
):
    session = api.create_session(mock_provider.add_model("Hi"))
    api.run_prompt(session, "First")
    prompt_context = store.PromptContext(
        OWNER.id, UUID(session["id"]), uuid4(), PromptContent("Next"), to_all=True
    )

    async def start_and_resume_answer(db):
        turns = await store.prepare_next_turns(db, prompt_context.session_id, None)
        await store.save_turns(db, prompt_context, turns, "runner", TimingConfig().lease)
        await store.load_saved_turn(db, await get_message(db, turns[0].answer_id))

    row_counts = count_rows_read(start_and_resume_answer)
    assert 0 < row_counts.total() < 200, row_counts


def test_bytes_written_per_answer_do_not_grow_with_chat_length(lab, api, mock_provider):
    def measure_bytes_written(prior_turn_count):
        session = api.create_session(mock_provider.add_model(*["word "] * 500))
        [chat] = session["chats"]
        api.run_prompt(session, "First")
        lab.run_sql(
            """insert into messages (
                id, parent_id, user_id, chat_id, prompt_id, position, turn, role, content
            )
            select md5(chat_id || '' || pos)::uuid,
                case when pos = 2 then $3 else md5(chat_id || '' || pos - 1)::uuid end,
                user_id, chat_id, prompt_id, pos, n, role, 'Earlier'
            from messages, generate_series(1, $2 - 1) n, lateral (select position + 2 * n) p (pos)
            where chat_id = $1""",
            *(chat["id"], prior_turn_count, api.get_last_message(chat)["id"]),
        )
        [[start_xid]] = lab.run_sql("select pg_current_xact_id()::xid")
        api.run_prompt(session, "Next")
        assert api.get_last_message(chat)["telemetry"]["sent_turns"] == prior_turn_count
        parent_columns = {"sessions": "id", "chats": "session_id", "session_prompts": "session_id"}
        row_filters = [
            (*table_and_column, session) for table_and_column in parent_columns.items()
        ] + [("messages", "chat_id", chat)]
        return sum(
            size
            for table, column, parent in row_filters
            for [size] in lab.run_sql(
                f"select pg_column_size(t) from {table} t"
                f" where {column} = $1 and age(xmin) < age($2::xid)",
                *(parent["id"], start_xid),
            )
        )

    assert 0 < measure_bytes_written(1000) < 1.2 * measure_bytes_written(1)


@pytest.mark.parametrize(
    ("context_window", "expected_turn_count"), [(None, 8), (150_000, 5), (40_000, 1)]
)
def test_history_spanning_several_queries_is_trimmed_to_context_window(
    api, mock_provider, context_window, expected_turn_count
):
    model = mock_provider.add_counting_model("A")
    session = api.create_session(
        {"model_name": model.name, "settings": {"context_window": context_window}}
    )
    prompts = [str(number) * 110_000 for number in range(8)]
    for prompt in (*prompts, "Last"):
        api.run_prompt(session, prompt)

    prior_turns = [
        [("user", prompt), ("assistant", f"A{index + 1}")] for index, prompt in enumerate(prompts)
    ]
    assert model.get_request_messages() == [
        *chain(*prior_turns[-expected_turn_count:]),
        ("user", "Last"),
    ]
    inspection = api.request_json(
        "GET", f"/api/messages/{api.get_last_message(session['chats'][0])['id']}/request"
    )
    assert inspection["request"]["body"] == model.requests[-1]


def test_indexing_imported_text_writes_wal_proportional_to_file_size(lab, api, mock_provider):
    export_file = create_long_session(api, mock_provider.add_model(ANSWER), messages_per_pane=200)
    [[start_lsn]] = lab.run_sql("select pg_current_wal_insert_lsn()")

    api.post("/api/import", content=export_file).raise_for_status()
    unindexed_rows_sql = "select from abreast.history where not has_words and user_id = $1"
    wait_until(
        lambda: (
            api.request_json("GET", "/api/search", q="cache")
            and not lab.run_sql(unindexed_rows_sql, OWNER.id)
        )
    )

    [[end_lsn]] = lab.run_sql("select pg_current_wal_insert_lsn()")
    assert end_lsn - start_lsn < 30 * len(export_file)
