-- name: list_sessions
select * from sessions
where list_order < coalesce($1, 1::bigint << 62)
order by list_order desc limit $2;

-- name: get_session
select s.*, (
    select json_agg(c order by c.position) from chats c
    where c.session_id = s.id and c.position is not null
) as chats
from sessions s where s.id = $1;

-- name: lock_session
select blind, sealed_prompt_id from sessions where id = $1 for no key update;

-- name: create_session
insert into sessions (title, external_session_key, tags, blind)
values (coalesce($1, 'New Session'), $2, $3, $4)
on conflict (user_id, external_session_key) do nothing
returning id;

-- name: update_session
update sessions set
    title = coalesce($2, title), pinned = coalesce($3, pinned), tags = coalesce($4, tags),
    blind = coalesce($5, blind)
where id = $1;

-- name: set_chat_order
-- Orders the chats listed in $2, and marks the session's other chats as removed.
with reordered_chats as (
    update chats set
        position = array_position($2::uuid[], id) - 1,
        removed_at = case when id <> all($2) then coalesce(removed_at, now()) end
    where session_id = $1
)
update sessions set master_chat_index = $3 where id = $1;

-- name: insert_chat
-- The chat is inserted as removed, until `set_chat_order` assigns its position.
insert into chats (id, session_id, model_name, context_text, settings, tools, title, colour, removed_at)
values ($1, $2, $3, $4, $5, $6, $7, $8, now());

-- name: delete_session
delete from sessions where id = $1 returning true;
