-- In both statements, $1 is the parent, and $2 the new index of each of its cases. $3 is its number
-- of repeats, and $4 the new number.

-- name: count_copied_turns
select column_index, array_agg(new_row), array_agg(turn_count)
from (
    select column_index, ($2::integer[])[row_index / $3 + 1] * $4 + row_index % $3 as new_row,
        count(*) as turn_count
    from cell_answers where experiment_id = $1
    group by row_index, column_index having bool_and(status = 'complete')
) cells
where new_row is not null group by column_index;

-- name: copy_cells
with new_rows as materialized (
    select (ordinality::integer - 1) * $3::integer + repeat as row_index,
        new_case * $4::integer + repeat as new_row
    from unnest($2::integer[]) with ordinality as cases (new_case), generate_series(0, $3 - 1) as repeat
    where new_case is not null
), cells as (
    insert into experiment_cells (experiment_id, row_index, column_index, outcome, scored_checks, tags)
    select $5::uuid, new_row, c.* from new_rows r, lateral (
        select column_index, outcome, scored_checks, tags from experiment_cells
        where (experiment_id, row_index) = ($1, r.row_index) and outcome <> 'error' offset 0
    ) c
), scores as (
    insert into cell_scores (
        experiment_id, row_index, column_index, check_index, passed, score, detail, extracted,
        reuse_key
    )
    select $5, new_row, s.* from new_rows r, lateral (
        select column_index, check_index, passed, score, detail, extracted, reuse_key
        from cell_scores where (experiment_id, row_index) = ($1, r.row_index) offset 0
    ) s
)
insert into cell_answers (
    experiment_id, row_index, reused, column_index, setup_id, turn, ballot_key, status, content,
    text_offset, reasoning, tool_invocations, steps, telemetry, replay, reuse_key, metadata
)
select $5, new_row, true, a.* from new_rows r, lateral (
    select column_index, setup_id, turn, ballot_key, status, content, text_offset, reasoning,
        tool_invocations, steps, telemetry, replay, reuse_key, metadata
    from cell_answers where (experiment_id, row_index) = ($1, r.row_index) and status = 'complete'
    offset 0
) a;
