-- name: get_session_id
select session_id from chats where id = $1;

-- name: update_chat
update chats set model_name = $2, context_text = $3, settings = $4, tools = $5,
    title = $6, muted = $7, width = $8
where id = $1;

-- name: stop_answer
update messages set stop_requested = true,
    status = case status when 'waiting' then 'stopped' else status end
where chat_id = $1 and status in ('streaming', 'waiting');

-- name: assign_unused_colour
update chats set colour = $3 where id = $1 and colour = any($2::smallint[]);
