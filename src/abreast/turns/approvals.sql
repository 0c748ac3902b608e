-- name: list_waiting_answers
select m.id from messages m join chats c on c.id = m.chat_id
where m.status = 'waiting' and c.position is not null and m.prompt_id = $1
order by c.position;

-- name: save_decisions
update messages set tool_invocations = $2 where id = $1;

-- name: resume_answer
update messages set status = 'streaming', stop_requested = false, telemetry = null, runner = $2,
    lease_expires_at = clock_timestamp() + $3::interval
where id = $1;

-- name: stop_waiting_answers
update messages set status = 'stopped' where chat_id = any($1::uuid[]) and status = 'waiting'
returning id;
