-- name: claim_run
insert into tool_runs (prompt_id, run_key, state, read_only, message_id)
values ($1, $2, 'running', $3, $4)
on conflict (prompt_id, run_key) do update set state = 'running', message_id = $4
-- An abandoned read can be claimed again. A write that has started cannot.
where tool_runs.state = 'approved' or (
    tool_runs.state = 'running' and tool_runs.read_only and (
        tool_runs.message_id = $4
        or not exists (select from messages where id = tool_runs.message_id and status = 'streaming')
    )
)
returning true;

-- name: get_run
select r.outcome, r.message_id,
    exists (select from messages where id = r.message_id and status = 'streaming') as is_answer_streaming
from tool_runs r where prompt_id = $1 and run_key = $2;

-- name: save_outcome
update tool_runs set state = 'ended', outcome = $3 where prompt_id = $1 and run_key = $2;

-- name: save_decision
insert into tool_runs (prompt_id, run_key, state)
values ($1, $2, case when $3 then 'approved' else 'denied' end)
on conflict do nothing;

-- name: list_decisions
select run_key, state <> 'denied' from tool_runs where prompt_id = $1 and not read_only;

-- name: clear_runs_for_retry
-- Deletes the runs that are safe to repeat. A write that took effect, or may have, is kept.
with calls as (
    select m.chat_id, call ->> 'run_key' as run_key, call ->> 'state' as state
    from messages m, jsonb_array_elements(m.tool_invocations) call where m.prompt_id = $1
), runs_without_effect as (
    select id from tool_runs where prompt_id = $1 and (
        state in ('approved', 'denied')
        or (outcome ->> 'state' = 'error' and not (outcome -> 'outcome_unknown')::boolean)
    )
)
delete from tool_runs r
where prompt_id = $1 and (
    id in (select id from runs_without_effect)
    or (state = 'ended' and read_only and exists (
        select from calls where run_key = r.run_key and chat_id = any($2::uuid[])
    ))
)
-- Keep a failed write whose later repeat may have taken effect: retrying the first attempt would
-- execute that write twice.
and not exists (
    select from tool_runs later
    where later.prompt_id = $1 and not later.read_only
        and later.id not in (select id from runs_without_effect)
        and split_part(later.run_key, '-', 1) = split_part(r.run_key, '-', 1)
        and split_part(later.run_key, '-', 2)::integer > split_part(r.run_key, '-', 2)::integer
)
-- Keep a run that an unfinished call in another chat may be about to use.
and not exists (select from calls where run_key = r.run_key and state in ('running', 'waiting'));
