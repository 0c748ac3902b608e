-- A copied row's id is a hash of the original id and the id of the destination session or chat, so
-- references can be remapped without a lookup table.

-- name: copy_prompts
with copied as (
    insert into session_prompts (id, session_id, position, parent_id, to_all, content)
    select md5(id::text || $2::uuid)::uuid, $2, position, md5(parent_id::text || $2)::uuid,
        to_all, content
    from session_prompts where session_id = $1 and active and position <= $3
)
insert into prompt_attachments (prompt_id, position, attachment_id)
select md5(p.id::text || $2)::uuid, a.position, a.attachment_id
from session_prompts p join prompt_attachments a on a.prompt_id = p.id
where p.session_id = $1 and p.active and p.position <= $3;

-- name: copy_turns
-- Copies the finished, active turns of chat $1 to chat $2. For a fork, $3 is the new session and $4
-- is the position of the last prompt to copy.
insert into messages (
    id, chat_id, prompt_id, position, parent_id, turn, role, content, reasoning,
    tool_invocations, steps, telemetry, status, error, setup_id, replay, copied, created_at,
    ballot_key
)
select md5(m.id::text || $2::uuid)::uuid, $2, coalesce(md5(p.id::text || $3::uuid)::uuid, p.id),
    m.position, md5(m.parent_id::text || $2)::uuid, m.turn, m.role, m.content, m.reasoning,
    m.tool_invocations, m.steps, m.telemetry, m.status, m.error, m.setup_id, m.replay, true, m.created_at,
    m.ballot_key
from messages m join session_prompts p on p.id = m.prompt_id
where m.chat_id = $1 and m.active and p.position <= coalesce($4, p.position)
    and m.turn is distinct from (
        select turn from messages where chat_id = $1 and status in ('streaming', 'waiting')
    )
order by m.position;

-- name: copy_display_settings
update chats copy set muted = c.muted, colour = c.colour, width = c.width
from chats c where c.id = $1 and copy.id = $2;
