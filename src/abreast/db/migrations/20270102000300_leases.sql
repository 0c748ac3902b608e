-- One batch serves all users, so the first three run with their owner's rights. None returns text.

-- Appends to running answers and renews their leases. Each piece says where it starts, so sending
-- it twice or late does no harm. Returns the answers that are still wanted: not stopped or deleted.
-- A row that someone else has locked is left for the next batch. To wait for it would hold up
-- all the other leases, and could deadlock.
create function abreast.save_progress(
    ids uuid[], content_from integer[], contents text[],
    reasoning_from integer[], reasonings text[], lease interval
) returns table (id uuid, written boolean) language sql security definer set search_path = '' as $$
    with free as (
        select p.*
        from unnest(ids, content_from, contents, reasoning_from, reasonings)
            as p (id, content_from, content, reasoning_from, reasoning)
        cross join lateral (
            select from public.messages
            where id = p.id and status in ('streaming', 'interrupted')
            for no key update skip locked
        ) m
    ), written as (
        update public.messages m set
            content = case when p.content = '' then m.content
                else overlay(m.content placing p.content from p.content_from + 1) end,
            reasoning = case when p.reasoning = '' then m.reasoning
                else overlay(m.reasoning placing p.reasoning from p.reasoning_from + 1) end,
            lease_expires_at = case when m.status = 'streaming' then now() + lease end
        from free p where m.id = p.id
        returning m.id
    )
    select id, id in (select id from written) from unnest(ids) as asked (id)
    where not (select stop_requested from public.messages m where m.id = asked.id)
$$;

-- Ends the answers whose lease has lapsed, and those of a runner that is known to be dead.
create function abreast.interrupt_abandoned(dead_runner text)
returns table (session_id uuid, chat_id uuid, message_id uuid, sealed boolean)
language sql security definer set search_path = '' as $$
    update public.messages m set status = 'interrupted', lease_expires_at = null, runner = null
    from public.chats c
    where c.id = m.chat_id and m.id in (
        select id from public.messages
        where status = 'streaming' and (lease_expires_at < now() or runner = dead_runner)
        for update skip locked
    )
    returning c.session_id, m.chat_id, m.id,
        exists (select from public.sessions where id = c.session_id and sealed_prompt_id = m.prompt_id)
$$;

-- Which of these answers no longer stream, and whose they are. A deleted one is nobody's.
create function abreast.ended_answers(ids uuid[]) returns table (message_id uuid, user_id uuid)
language sql stable security definer set search_path = '' as $$
    select asked.id, m.user_id
    from unnest(ids) as asked (id) left join public.messages m on m.id = asked.id
    where m.status is distinct from 'streaming'
$$;

-- Saves an answer's end as its user, so that one transaction can take those of many users.
-- An answer that lost its lease while the database was away is still saved whole. It cannot
-- start to wait, though, because its chat may have moved on. Nor can one that was told to stop.
create function abreast.finish_answer(
    person uuid, answer_id uuid, all_content text, all_reasoning text, all_steps jsonb,
    calls jsonb, new_replay text, outcome text, figures jsonb, failure text, model text, used json
) returns table (id uuid, status text, tool_invocations jsonb) language plpgsql as $$
begin
    perform set_config(
        'request.jwt.claims', json_build_object('sub', person, 'role', 'authenticated')::text, true
    );
    return query update public.messages m set
        content = all_content, reasoning = all_reasoning, steps = all_steps,
        tool_invocations = calls, replay = new_replay, telemetry = figures, error = failure,
        status = case
            when outcome <> 'waiting' then outcome
            when m.status = 'interrupted' then m.status
            when m.stop_requested then 'stopped'
            else outcome
        end,
        runner = null, lease_expires_at = null
    where m.id = answer_id and m.status in ('streaming', 'interrupted')
    returning m.id, m.status, m.tool_invocations;
    -- Even if the answer has been deleted meanwhile.
    perform abreast.record_usage(answer_id, model, used);
end
$$;

-- The caller's running answers. The lock is held until the new ones are saved, so that prompts at
-- the same moment count each other.
create function abreast.count_streams() returns bigint language plpgsql
set enable_seqscan = off as $$
begin
    perform pg_advisory_xact_lock(hashtext('streams of ' || auth.uid()));
    return (select count(*) from public.messages where status = 'streaming');
end
$$;
