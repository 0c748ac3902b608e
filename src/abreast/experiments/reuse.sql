-- name: find_source_cells
select distinct on (requested.row_index, requested.column_index)
    requested.row_index, requested.column_index, source.*
from unnest($2::integer[], $3::smallint[], $4::text[]) as requested (row_index, column_index, key),
lateral (
    select experiment_id, row_index, column_index, turn + 1 as turn_count, ballot_key
    from cell_answers a
    where reuse_key = key::uuid and experiment_id <> all(
        array(select id from experiments where status = 'deleted' or id = $1)
    )
    -- The first release told a model that its writes were denied, which changed its answer.
    and (tool_invocations = '[]' and turn = 0 or not exists (
        select from cell_answers
        where (experiment_id, row_index, column_index) = (a.experiment_id, a.row_index, a.column_index)
            and turn <= a.turn and tool_invocations @> '[{"state": "denied"}]'
    ))
    order by created_at desc limit 1
) source
order by requested.row_index, requested.column_index, turn_count desc;

-- name: copy_answers
insert into cell_answers (
    experiment_id, row_index, column_index, setup_id, reused, turn, ballot_key, status, content,
    text_offset, reasoning, tool_invocations, steps, telemetry, replay, reuse_key, metadata
)
select $1, row_index, column_index, ($2::uuid[])[column_index + 1], true, source.*
from unnest($3::integer[], $4::smallint[], $5::uuid[], $6::integer[], $7::smallint[], $8::smallint[])
    as target (row_index, column_index, source_id, source_row, source_column, turn_count),
lateral (
    select turn, ballot_key, status, content, text_offset, reasoning, tool_invocations, steps,
        telemetry, replay, reuse_key, metadata
    from cell_answers a
    where (a.experiment_id, a.row_index, a.column_index) = (source_id, source_row, source_column)
        and turn < turn_count offset 0
) source
on conflict do nothing;

-- name: find_scores
select ordinality - 1, source.*
from unnest($1::text[]) with ordinality as requested (key), lateral (
    select passed, score, detail, extracted from cell_scores where reuse_key = key::uuid
    order by created_at desc limit 1
) source;
