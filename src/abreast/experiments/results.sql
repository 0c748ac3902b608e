-- The lateral and `offset 0` subqueries force index lookups. These tables grow so quickly that the
-- planner's statistics are always stale.

-- name: list_rows
-- Returns the session and the `cells` of each row in $2, as the JSON text of the API's `Cell`. $3 is
-- the number of columns and $4 that of checks. If $5 is not null, it is the length of each answer's
-- `text`, and the answer's other long fields are left empty.
select session_id, (
    select json_agg(cell order by position)::text
    from generate_series(0, $3::integer - 1) as position left join lateral (
        select abreast.get_outcome(outcome, scored_checks, $4) as outcome,
            array(
                select row_to_json(answer) from (
                    select id, abreast.get_turn_id($1, index, turn) as prompt_id,
                        case when session_id is not null then (
                            select m.chat_id from chats c, lateral (
                                select chat_id, copied from messages
                                where chat_id = c.id and ballot_key = a.ballot_key offset 0
                            ) m
                            where c.session_id = copy.session_id and c.position is not null
                            order by m.copied, c.created_at, c.position limit 1
                        ) end as chat_id,
                        case when $5::integer is null then content else '' end as content,
                        case when $5 is null then substr(content, text_offset + 1)
                            else substr(content, text_offset + 1, $5) end as text,
                        case when $5 is null then reasoning else '' end as reasoning,
                        case when $5 is null then tool_invocations
                            else (
                                select coalesce(jsonb_agg(call || '{"args": {}, "result": null}'), '[]')
                                from jsonb_array_elements(tool_invocations) as call
                            ) end as tool_invocations,
                        case when $5 is null then steps else '[]' end as steps,
                        status, reused, telemetry, case when $5 is null then metadata end as metadata
                    from cell_answers a
                    where (experiment_id, row_index, column_index) = ($1, index, position)
                    order by turn
                ) answer
            ) as answers,
            array(
                select (
                    select json_build_object(
                        'passed', passed, 'score', score, 'detail', detail, 'extracted', extracted
                    )
                    from cell_scores
                    where (experiment_id, row_index, column_index, check_index)
                        = ($1, index, position, number)
                )
                from generate_series(0, $4::integer - 1) as number
            ) as checks,
            error
        from experiment_cells where (experiment_id, row_index, column_index) = ($1, index, position)
        offset 0
    ) cell on true
)
from unnest($2::integer[]) with ordinality as requested (index), lateral (
    select (select id from sessions where experiment_id = $1 and experiment_row = index) as session_id
    offset 0
) copy
order by ordinality;

-- name: filter_rows
with matching_rows as (
    select row_index from (
        select row_index, abreast.get_outcome(outcome, scored_checks, $6) as outcome
        from experiment_cells where experiment_id = $1 and ($3::text is null or $3 = any(tags))
    ) cells
    group by row_index
    having case $2::text
        when 'failed' then bool_or(outcome = 'failed')
        when 'errors' then bool_or(outcome in ('error', 'unchecked'))
        when 'differing' then bool_or(outcome = 'failed') and bool_or(outcome = 'passed')
        else true
    end
)
select count(*), array(select row_index from matching_rows order by row_index offset $4 limit $5)
from matching_rows;

-- name: count_outcomes
select column_index, abreast.get_outcome(outcome, scored_checks, $2), count(*) from experiment_cells
where experiment_id = $1 and ($3::text is null or $3 = any(tags)) group by 1, 2;

-- name: aggregate_telemetry
-- A rejected request has no token counts and no cost, so it does not make the total unknown.
select column_index,
    case when count(cost_usd) >= count(input_tokens) then sum(cost_usd) end as cost_usd,
    sum(input_tokens) as input_tokens,
    sum(output_tokens) as output_tokens,
    percentile_cont(0.5) within group (order by ttft_ms) filter (where complete) as median_ttft_ms,
    percentile_cont(0.5) within group (order by duration_ms) filter (where complete)
        as median_duration_ms,
    percentile_cont(0.5) within group (order by tokens_per_second) filter (where complete)
        as median_tokens_per_second,
    count(input_tokens) as answers,
    count(*) filter (where finish_reason = 'length') as cut_short,
    count(*) filter (where reused) as reused
from experiment_cells c, lateral (
    select status = 'complete' as complete, reused,
        (telemetry ->> 'cost_usd')::float8 as cost_usd,
        (telemetry ->> 'input_tokens')::numeric as input_tokens,
        (telemetry ->> 'output_tokens')::numeric as output_tokens,
        (telemetry ->> 'ttft_ms')::float8 as ttft_ms,
        (telemetry ->> 'duration_ms')::float8 as duration_ms,
        (telemetry ->> 'tokens_per_second')::float8 as tokens_per_second,
        telemetry ->> 'finish_reason' as finish_reason
    from cell_answers
    where (experiment_id, row_index, column_index) = ($1, c.row_index, c.column_index) offset 0
) answer
where experiment_id = $1 and ($2::text is null or $2 = any(tags))
group by column_index;
