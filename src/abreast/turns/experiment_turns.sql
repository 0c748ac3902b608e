-- name: list_answers
select a.id, ballot_key, column_index, design_column ->> 'title' as title,
    design_column ->> 'model_name' as model_name, design_column ->> 'context_text' as system_template,
    a.status, content, tool_invocations as tool_calls, telemetry,
    array(
        select content from cell_answers
        where (experiment_id, row_index, column_index) = ($1, $2, a.column_index) and turn < $3
        order by turn
    ) as previous_contents
from cell_answers a, lateral (
    select design -> 'columns' -> column_index::integer as design_column from experiments where id = $1
) e
where experiment_id = $1 and row_index = $2 and turn = $3
order by column_index;

-- name: get_turn
select (select layout from prompt_sets where id = e.set_id), cells, case_key, cluster_key,
    design -> 'prompts', design -> 'columns',
    exists (select from revealed_turns where (experiment_id, row_index, turn) = ($1, $2, $3)),
    abreast.is_turn_generating($1, $2, $3)
from experiments e, lateral (select $2::integer / (design ->> 'repeats')::integer) i (case_index),
    lateral (
        select cells, case_key, cluster_key from prompt_cases
        where set_id = e.set_id and position = coalesce(case_positions[case_index + 1], case_index)
    ) c
where id = $1;
