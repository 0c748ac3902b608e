-- name: find_missing_resource
select case
    when exists (
        select from (
            select unnest($1::uuid[]) except select id from session_prompts where id = any($1)
        ) unknown (id)
        where not exists (select from abreast.find_turn(id))
    ) then 'prompt'
    when exists (select unnest($2::uuid[]) except select id from sessions where id = any($2))
        then 'session'
    when $3::uuid is not null and not exists (select from experiments where id = $3 and status <> 'deleted')
        then 'experiment'
end;

-- name: list_candidate_prompts
-- Returns each selected prompt with the eligible answers of its ballot, or with the answers of the
-- user's vote if $3 is true. The answers to a sealed prompt are not visible to this query. A prompt
-- has the opinion if one read the same answers or, for a verdict, these answers and others.
with selected_prompts as (
    select id, null::uuid as vote_id from session_prompts where id = any($1::uuid[])
    union all
    select id, null from session_prompts where session_id = any($2::uuid[]) and active
    union all
    select prompt_id, id from votes where $3 and judge is null and reviewer_id is null
), selected_turns as (
    select experiment_id, row_index, turn, null::uuid as vote_id
    from (select distinct unnest($1)) listed (id), abreast.find_turn(id)
    union all
    select distinct experiment_id, row_index, turn::integer, null::uuid from cell_answers
    where experiment_id = $8
    union all
    select experiment_id, row_index, turn, id from votes
    where $3 and judge is null and reviewer_id is null and experiment_id is not null
), subjects as (
    select id, session_id, position, null::uuid as experiment_id, null::integer as row_index,
        null::integer as turn, vote_id
    from selected_prompts join session_prompts using (id)
    union all
    select abreast.get_turn_id(experiment_id, row_index, turn), null, null, * from selected_turns
)
select p.id, p.experiment_id, p.row_index, p.turn, coalesce(a.ids, '{}'), a.distinct_text_count,
    case when p.experiment_id is null then coalesce(a.is_generating, false)
        else p.vote_id is null and abreast.is_turn_generating(p.experiment_id, p.row_index, p.turn) end,
    exists (
        -- An opinion in the session of an experiment's row may have read the same answers.
        select from (
            select p.id
            union all
            select id from session_prompts where session_id = (
                select id from sessions
                where experiment_id = p.experiment_id and experiment_row = p.row_index
            )
        ) subject, lateral (
            select * from opinions
            where (subject_id, kind, model_name) = (subject.id, $4, $5) offset 0
        ) o, lateral (
            select array_agg(ballot_key) as keys from abreast.answers where id = any(o.message_ids)
        ) judged
        where o.rubric_id is not distinct from md5($6::text)
            and (o.status = 'pending' and o.subject_id = p.id or o.status = 'complete' and not $7
                and judged.keys @> a.keys and (o.kind = 'verdict' or judged.keys <@ a.keys))
    ),
    coalesce(a.conversation_tokens, 0), coalesce(a.answer_tokens, 0)
from subjects p cross join lateral (
    select array_agg(id order by position) filter (where is_eligible) as ids,
        array_agg(ballot_key) filter (where is_eligible) as keys,
        count(distinct abreast.hash_answer(content, tool_invocations)) filter (where is_eligible)
            as distinct_text_count,
        bool_or(status in ('streaming', 'waiting')) as is_generating,
        max((telemetry ->> 'input_tokens')::bigint) as conversation_tokens,
        sum(octet_length(content) / 4) filter (where is_eligible) as answer_tokens
    from (
        select distinct on (ballot_key) *,
            status = 'complete' or status = 'stopped' and content <> '' as is_eligible
        from (
            select m.id, ballot_key, status, content, tool_invocations, telemetry, copied, c.position,
                m.active and c.position is not null as is_shown
            from messages m, lateral (select position from chats where id = m.chat_id limit 1) c
            where m.prompt_id = p.id and m.role = 'assistant'
            union all
            select id, ballot_key, status, content, tool_invocations, telemetry, false, column_index, true
            from cell_answers
            where (experiment_id, row_index, turn) = (p.experiment_id, p.row_index, p.turn)
            offset 0
        ) m
        where case when p.vote_id is null then is_shown
            else id in (select message_id from vote_answers where vote_id = p.vote_id) end
        order by ballot_key, copied, position
    ) m
) a
order by p.session_id, p.position, p.experiment_id, p.row_index, p.turn;

-- name: enqueue_opinions
with requested as (
    select * from rows from (json_to_recordset($1) as (
        prompt_id uuid, experiment_id uuid, row_index integer, turn integer, message_ids uuid[]
    )) with ordinality
), deleted_failures as (
    delete from opinions o using requested
    where (o.subject_id, o.kind, o.model_name, o.status) = (requested.prompt_id, $2, $3, 'error')
        and o.rubric is not distinct from $4
)
insert into opinions (
    prompt_id, experiment_id, row_index, turn, message_ids, kind, model_name, rubric
)
select case when experiment_id is null then prompt_id end, experiment_id, row_index, turn,
    message_ids, $2, $3, $4
from requested order by ordinality
on conflict do nothing returning id;

-- name: get_job
select p.session_id, o.subject_id, o.kind, o.model_name, o.rubric, o.message_ids
from opinions o left join session_prompts p on p.id = o.prompt_id
where o.id = $1 and o.status = 'pending';

-- name: lock_claimed_opinion
select true from opinions
where id = $1 and status = 'pending' and (select claim = $2 from abreast.jobs where id = $1)
for update;

-- name: delete_superseded_opinions
-- Deletes the earlier opinions with the subject, kind, model and rubric of opinion $1 that failed or
-- have its new status, $2. A verdict's vote is deleted with it.
delete from opinions o using opinions pending
where pending.id = $1 and o.status in ($2, 'error')
    and (o.subject_id, o.kind, o.model_name) = (pending.subject_id, pending.kind, pending.model_name)
    and o.rubric_id is not distinct from pending.rubric_id;

-- name: save_outcome
update opinions set status = $2, result = $3, error = $4, cost_usd = $5 where id = $1;

-- name: record_verdict
select abreast.derive_comparisons(abreast.record_verdicts(array[$1::uuid], $2, $3));

-- name: list_opinions
-- Returns the opinions in session $1, or on row $3 of experiment $2.
select o.id, o.subject_id as prompt_id, o.kind, o.model_name, o.rubric, o.rubric_id, o.status, o.result, o.error,
    o.cost_usd, o.created_at,
    array(
        select json_build_object(
            'message_id', listed.id, 'chat_id', m.chat_id, 'column', a.column_index,
            'copy_ids', array(
                select id from messages
                where prompt_id = o.prompt_id and ballot_key = m.ballot_key and id <> m.id
                order by id
            ),
            'model_name', (select model_name from setups where id = coalesce(m.setup_id, a.setup_id))
        )
        from unnest(o.message_ids) with ordinality as listed (id, answer_index)
        left join lateral (select * from messages where id = listed.id limit 1) m on true
        left join lateral (select * from cell_answers where id = listed.id limit 1) a on true
        order by answer_index
    ) as answers
from (
    select o.* from session_prompts p join opinions o on o.prompt_id = p.id where p.session_id = $1
    union all
    select * from opinions where experiment_id = $2 and row_index = $3
) o
order by o.sequence_number;

-- name: delete_opinion
with deleted as (delete from opinions where id = $1 returning prompt_id)
select session_id from deleted left join session_prompts p on p.id = deleted.prompt_id;

-- name: get_judge_state
select (select model_name from opinions order by sequence_number desc limit 1),
    (select rubric from opinions where kind = 'verdict' order by sequence_number desc limit 1),
    (select count(*) from opinions where status = 'pending');
