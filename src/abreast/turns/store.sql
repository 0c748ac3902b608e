-- The lateral and `limit 1` subqueries force index lookups. Written as joins, they are planned with
-- an estimate of 100 rows, and scan whole tables.

-- name: list_chats_with_history
-- Returns the session's selected chats, each with the newest messages of its active branch.
select c.*, next_position, array(
    select h from abreast.history_up_to(last_id, (c.settings ->> 'history_messages')::integer, $3) h
) as history
from chats c, abreast.end_of_chat(c.id)
where c.session_id = $1 and c.position is not null
    and case when $2::uuid[] is null then not c.muted else c.id = any($2) end
order by c.position;

-- name: get_setup
select model_name, context_text, settings, tools from setups where id = $1;

-- name: list_attachment_files
select a.name, a.media_type, a.data
from unnest($1::uuid[]) with ordinality as requested (id, position) join attachments a using (id)
order by requested.position;

-- name: save_turns
-- Inserts the prompt, unless $4 is null because it is already saved, and a user message and an
-- empty answer for each chat.
with prompt as (
    insert into session_prompts (id, session_id, position, parent_id, to_all, content, external_key)
    select $2, $1,
        (select coalesce(max(position) + 1, 0) from session_prompts where session_id = $1),
        (
            select id from session_prompts where session_id = $1 and active
            order by position desc limit 1
        ),
        $4, $3, $10
    where $4::boolean is not null
    returning position
), files as (
    insert into prompt_attachments (prompt_id, position, attachment_id)
    select $2, position - 1, id from unnest($5::uuid[]) with ordinality as file (id, position)
), session as (
    update sessions set
        activity = default,
        title = case when title = 'New Session' and (select position from prompt) = 0
            then $6 else title end
    where id = $1
), turn as (
    select * from json_to_recordset($7) as turn (
        chat_id uuid, question_id uuid, answer_id uuid, setup_id uuid, parent_id uuid,
        position integer, number integer
    )
), existing_setup as (
    select s.id from turn, lateral (select id from setups where id = setup_id for key share) s
), new_setup as (
    insert into setups (id, model_name, context_text, settings, tools)
    select distinct on (setup_id) setup_id, model_name, context_text, settings, tools
    from turn join chats on chats.id = turn.chat_id
    where chats.session_id = $1 and setup_id not in (select id from existing_setup)
    on conflict do nothing
)
insert into messages (
    id, chat_id, prompt_id, position, parent_id, turn, role, content, status, setup_id,
    runner, lease_expires_at
)
select m.id, chat_id, $2, m.position, m.parent_id, number, role, content, status, m.setup_id,
    runner, lease_expires_at
from turn cross join lateral (values
    (question_id, position, parent_id, 'user', $3, 'complete', null, null, null),
    (answer_id, position + 1, question_id, 'assistant', '', 'streaming', setup_id,
        $8::text, clock_timestamp() + $9::interval)
) as m (id, position, parent_id, role, content, status, setup_id, runner, lease_expires_at);

-- name: seal_prompt
update sessions set sealed_prompt_id = $2 where id = $1;

-- name: save_steps
update messages set content = $2, reasoning = $3, steps = $4, tool_invocations = $5, replay = $6
where id = $1 and status in ('streaming', 'interrupted');

-- name: list_first_answers
select distinct on (c.position) m.chat_id, m.id as message_id
from messages m join chats c on c.id = m.chat_id
where m.prompt_id = $1 and m.role = 'assistant' and c.position is not null
order by c.position, m.position;

-- name: request_stop
update messages m set stop_requested = true from chats c
where c.session_id = $1 and m.chat_id = c.id and m.status = 'streaming' and c.id = any($2::uuid[])
returning m.id;

-- name: is_any_streaming
select exists (select from messages where id = any($1::uuid[]) and status = 'streaming');

-- name: find_next_missed_prompt
-- Finds the earliest prompt that was sent to all chats or to this chat, and that has no answer on
-- the chat's active branch.
select p.id from session_prompts p
cross join lateral (
    select count(*) > 0 as has_messages, coalesce(bool_or(active), false) as has_active_messages
    from messages where prompt_id = p.id and chat_id = $2
) m
where p.session_id = $1 and p.active and not m.has_active_messages and (p.to_all or m.has_messages)
order by p.position limit 1;
