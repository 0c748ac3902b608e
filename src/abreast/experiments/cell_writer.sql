-- name: lock_claimed_experiment
select (select true from abreast.jobs where id = e.id and claim = $2 for share)
from (select id from experiments where id = $1 for no key update) e;

-- name: insert_answers
insert into cell_answers (
    experiment_id, row_index, column_index, turn, id, ballot_key, content, text_offset,
    tool_invocations, steps, replay, status, reasoning, telemetry, setup_id, reuse_key, metadata
)
select $1, * from json_to_recordset($2) as (
    row_index integer, column_index smallint, turn smallint, id uuid, ballot_key uuid, content text,
    text_offset integer, tool_invocations jsonb, steps jsonb, replay text, status text,
    reasoning text, telemetry jsonb, setup_id uuid, reuse_key uuid, metadata jsonb
)
on conflict (experiment_id, row_index, column_index, turn) do nothing;

-- name: insert_scores
insert into cell_scores (
    experiment_id, row_index, column_index, check_index, passed, score, detail, extracted,
    reuse_key
)
select $1, * from json_to_recordset($2) as (
    row_index integer, column_index smallint, check_index smallint, passed boolean, score float8,
    detail text, extracted text, reuse_key uuid
)
on conflict do nothing;

-- name: upsert_cells
-- The merged outcome is the worse of the two.
insert into experiment_cells as c (
    experiment_id, row_index, column_index, outcome, scored_checks, error, tags
)
select $1, * from json_to_recordset($2) as (
    row_index integer, column_index smallint, outcome text, scored_checks integer, error text,
    tags text[]
)
on conflict (experiment_id, row_index, column_index) do update set
    scored_checks = c.scored_checks | excluded.scored_checks,
    outcome = case
        when 'failed' in (c.outcome, excluded.outcome) then 'failed'
        when 'unchecked' in (c.outcome, excluded.outcome) then 'unchecked'
        when 'passed' in (c.outcome, excluded.outcome) then 'passed'
        else c.outcome
    end;
