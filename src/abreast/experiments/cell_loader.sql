-- name: list_ended_cells
select row_index, column_index from experiment_cells
where experiment_id = $1 and row_index = any($2::integer[]);

-- name: list_unscored_cells
select row_index, column_index, scored_checks from experiment_cells
where experiment_id = $1 and row_index = any($2::integer[])
    and outcome <> 'error' and scored_checks < (1 << $3) - 1;

-- name: list_complete_answers
-- The columns are the first fields of `CellTurn`.
select row_index, column_index, turn, id, ballot_key, content, text_offset,
    nullif(tool_invocations, '[]'), nullif(steps, '[]'), replay, telemetry::text, metadata
from cell_answers where experiment_id = $1 and row_index = any($2::integer[]) and status = 'complete'
order by row_index, column_index, turn;
