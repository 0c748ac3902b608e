-- name: list_cells
-- The last value is the cost. It is null if $2 is false, or if a price is unknown.
select row_index, column_index, outcome, scored_checks, (
    select case when bool_and(telemetry ->> 'cost_usd' is not null)
        then sum((telemetry ->> 'cost_usd')::float8) end
    from cell_answers
    where (experiment_id, row_index, column_index) = ($1, c.row_index, c.column_index) and $2
)
from experiment_cells c where experiment_id = $1;

-- name: save_status
update experiments set race = $3
where id = $1 and (select claim = $2 from abreast.jobs where id = $1);
