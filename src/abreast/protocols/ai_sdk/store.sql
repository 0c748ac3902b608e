-- name: find_master_chat
select c.* from sessions s join chats c on (c.session_id, c.position) = (s.id, s.master_chat_index)
where s.user_id = auth.uid() and s.external_session_key = $1;

-- name: find_turn
-- A prompt that was sent through another API has no `external_key`, and is matched by its ID.
select p.id as prompt_id, p.content, m.id as answer_id,
    not exists (
        select from messages where chat_id = $1 and active and position > m.position
    ) as is_last
from session_prompts p join messages m on m.prompt_id = p.id
where p.session_id = $2 and coalesce(p.external_key, p.id::text) = $3
    and m.chat_id = $1 and m.active and m.role = 'assistant';

-- name: find_answer_id
select id from messages where chat_id = $1 and role = 'assistant' and id::text = $2;

-- name: find_running_answer_id
select id from messages where chat_id = $1 and status = 'streaming';

-- name: describe_prompts
select id, coalesce(external_key, id::text),
    exists (select from prompt_attachments where prompt_id = p.id)
from session_prompts p where id = any($1::uuid[]);
