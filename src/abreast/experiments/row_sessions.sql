-- name: lock_row
select pg_advisory_xact_lock(hashtext($1::uuid::text), $2) from experiments where id = $1;

-- name: find_session
select id from sessions where experiment_id = $1 and experiment_row = $2;

-- name: list_answers
select column_index, turn, created_at, content, reasoning, tool_invocations, steps, telemetry, status,
    replay, ballot_key,
    case when status <> 'complete' then (
        select error from experiment_cells
        where (experiment_id, row_index, column_index) = ($1, $2, a.column_index)
    ) end as error
from cell_answers a where experiment_id = $1 and row_index = $2
order by turn, column_index;

-- name: mute_chats
update chats set muted = true where session_id = $1 and not ($2::boolean[])[position + 1];

-- name: insert_prompts
-- The session shows who wrote each answer, so its prompts are revealed.
with session as (
    update sessions set experiment_id = $1, experiment_row = $2 where id = $3
), prompts as (
    select * from json_to_recordset($4)
        as (id uuid, position integer, parent_id uuid, content text, to_all boolean, file_ids uuid[])
), inserted as (
    insert into session_prompts (id, session_id, position, parent_id, content, to_all, revealed)
    select id, $3, position, parent_id, content, to_all, true from prompts
)
insert into prompt_attachments (prompt_id, position, attachment_id)
select id, ordinality - 1, file_id from prompts, unnest(file_ids) with ordinality as files (file_id);

-- name: insert_messages
insert into messages (
    id, parent_id, chat_id, prompt_id, turn, copied, created_at, position, role, content, reasoning,
    tool_invocations, steps, telemetry, status, error, setup_id, replay, ballot_key
)
select id, parent_id, chat_id, prompt_id, position / 2, true,
    coalesce(created_at, min(created_at) over (partition by prompt_id), min(created_at) over ()),
    position, role, coalesce(content, ''), coalesce(reasoning, ''), coalesce(tool_invocations, '[]'),
    coalesce(steps, '[]'), telemetry, coalesce(status, 'complete'), error, setup_id, replay,
    coalesce(ballot_key, gen_random_uuid())
from json_populate_recordset(null::messages, $1) with ordinality
order by position, ordinality;
