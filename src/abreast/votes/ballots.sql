-- name: get_prompt
select p.id as prompt_id, p.session_id, p.content as prompt, p.revealed,
    s.sealed_prompt_id is not distinct from p.id as sealed
from session_prompts p join sessions s on s.id = p.session_id where p.id = $1;

-- name: list_entries
-- Returns the prompt's active answers. An answer that was copied into a duplicated chat is returned
-- once, with the IDs of all its copies.
select distinct on (m.ballot_key)
    m.ballot_key as key, array_agg(m.id) over (partition by m.ballot_key) as ids, m.content,
    m.status, m.tool_invocations as calls,
    json_build_object(
        'message_id', m.id, 'chat_id', c.id, 'title', c.title, 'colour', c.colour,
        'position', c.position, 'telemetry', m.telemetry,
        'model_name', (select model_name from setups where id = m.setup_id)
    ) as author
from messages m join chats c on c.id = m.chat_id
where m.prompt_id = $1 and m.active and m.role = 'assistant' and c.position is not null
order by m.ballot_key, m.copied, c.position;

-- name: lock_turn
select true, pg_advisory_xact_lock(hashtext($1::uuid::text))
from abreast.find_turn($1), lateral (
    select from experiments where id = experiment_id for key share
) experiment;

-- name: reveal_turn
insert into revealed_turns (experiment_id, row_index, turn) values ($1, $2, $3) on conflict do nothing;

-- name: reveal_prompt
with prompt as (update session_prompts set revealed = true where id = $1 returning session_id)
update sessions set sealed_prompt_id = nullif(sealed_prompt_id, $1)
where id = (select session_id from prompt);

-- name: index_answers
-- Writing `status`, even unchanged, adds an answer to the history search index.
update messages set status = status where prompt_id = $1 and role = 'assistant';

-- name: touch_session
-- The web page reloads a session's votes when its `updated_at` changes.
update sessions set updated_at = now() where id = $1;

-- name: list_sealed_sessions
select * from sessions where sealed_prompt_id is not null order by list_order desc;
