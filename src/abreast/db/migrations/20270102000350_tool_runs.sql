-- One row for all identical calls in the answers to a prompt. Whoever moves it to `running` runs
-- the call, and nobody else ever does.
create table tool_runs (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid(),
    prompt_id uuid not null,
    run_key text not null,
    state text not null check (state in ('approved', 'denied', 'running', 'ended')),
    read_only boolean not null default false,
    -- The answer that ran it. The row outlives that answer, as the write does.
    message_id uuid,
    outcome jsonb,
    created_at timestamptz not null default now(),
    check ((state = 'ended') = (outcome is not null)),
    unique (prompt_id, run_key),
    foreign key (prompt_id, user_id) references session_prompts (id, user_id) on delete cascade
);
call abreast.guard_by_user('tool_runs');

-- An answer's calls as they stand once it has ended. One that was running takes its outcome from
-- its run. A write whose run never reported one is marked unknown.
create function abreast.closed_calls(message messages) returns jsonb
language sql stable set search_path = '' as $$
    select coalesce(jsonb_agg(call || case
        when call ->> 'state' not in ('running', 'waiting') then '{}'
        when call ->> 'state' = 'running' and run.state = 'ended'
            then run.outcome || jsonb_build_object('shared', run.message_id <> message.id)
        when call ->> 'state' = 'running' and run.state = 'running' and not run.read_only
            then jsonb_build_object('state', 'error', 'outcome_unknown', true, 'result',
                'The answer ended while this call ran. '
                'It may or may not have taken effect, and is not run again.')
        else '{"state": "cancelled"}'
    end order by place), '[]')
    from jsonb_array_elements(message.tool_invocations) with ordinality as calls (call, place)
    left join public.tool_runs run
        on (run.prompt_id, run.run_key) = (message.prompt_id, call ->> 'run_key')
$$;

-- So no answer ends with open calls, whichever way it ends.
create function abreast.close_open_calls() returns trigger language plpgsql as $$
begin
    new.tool_invocations = abreast.closed_calls(new);
    return new;
end
$$;
create trigger close_open_calls before insert or update of status, tool_invocations on messages
for each row when (new.status not in ('streaming', 'waiting') and new.tool_invocations <> '[]')
execute function abreast.close_open_calls();
