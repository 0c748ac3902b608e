-- name: get_prompt
select * from session_prompts where id = $1;

-- name: find_busy_chat
select coalesce(c.title, c.model_name) from chats c join messages m on m.chat_id = c.id
where c.session_id = $1 and c.position is not null and m.status in ('streaming', 'waiting')
    and ($2::uuid[] is null or c.id = any($2))
limit 1;

-- name: rewind_chats
update messages m set active = false from session_prompts p
where p.session_id = $1 and p.position >= $2 and m.prompt_id = p.id and m.active
    and ($3::uuid[] is null or m.chat_id = any($3));

-- name: rewind_prompts
update session_prompts set active = false where session_id = $1 and position >= $2 and active;

-- name: activate_prompt
-- Activates the branch that passes through prompt $2 and ends at its newest descendant.
with recursive descendants as (
    select id, position from session_prompts where id = $2
    union all
    select p.id, p.position from session_prompts p
    join descendants on p.parent_id = descendants.id
), branch as (
    select id, parent_id from session_prompts
    where id = (select id from descendants order by position desc limit 1)
    union all
    select p.id, p.parent_id from session_prompts p join branch on p.id = branch.parent_id
)
update session_prompts set active = not active
where session_id = $1 and active <> (id in (select id from branch));

-- name: list_candidate_messages
-- Returns the chat's messages that belong to active prompts, with parents before their children.
select m.id, m.parent_id, m.active from messages m join session_prompts p on p.id = m.prompt_id
where m.chat_id = $1 and p.active order by m.position;

-- name: activate_messages
update messages set active = not active
where chat_id = $1 and active <> (id in (select unnest($2::uuid[])));
