-- name: insert_experiment
insert into experiments (
    set_id, title, design, concurrency, cap_usd, reuse, case_positions, decision, parent_id, origin
)
values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
returning id;

-- name: select_experiments
select e.id, e.title, e.set_id, e.design, e.concurrency, e.cap_usd, e.spent_usd, e.reuse, e.status,
    e.race, e.notice, e.created_at, e.ended_at, e.sequence_number, s.name as set_name, e.decision, e.origin,
    e.authors_shown_at is null as is_blind,
    (select p.id from experiments p where p.id = e.parent_id and p.status <> 'deleted') as parent_id,
    json_build_object(
        'rows', size.rows,
        'cells', size.rows * json_array_length(design -> 'columns'),
        'done', done_count,
        'errors', error_count,
        'unchecked', unchecked_count,
        'pending_scores',
            (done_count - error_count) * json_array_length(design -> 'checks') - score_count
    ) as progress
from experiments e
join prompt_sets s on s.id = e.set_id
cross join lateral (
    select least(s.cases, (design ->> 'limit')::numeric) * (design ->> 'repeats')::integer as rows
) size
where e.status <> 'deleted';

-- name: get_design
select design, set_id, case_positions, (decision -> 'race' = 'true') is true as is_race
from experiments where id = $1 and status <> 'deleted';

-- name: lock_experiment
select true from experiments where id = $1 and status <> 'deleted' for no key update;

-- name: update_experiment
update experiments set title = coalesce($2, title), concurrency = coalesce($5, concurrency),
    cap_usd = case when $3 then $4 else cap_usd end, reuse = coalesce($6, reuse),
    decision = coalesce($7, decision)
where id = $1;

-- name: update_design
update experiments set design = $2 where id = $1;

-- name: cancel_experiment
update experiments set status = 'cancelled', notice = null, ended_at = now()
where id = $1 and status = 'running' returning true;

-- name: resume_experiment
update experiments set status = 'running', notice = null, ended_at = null,
    stopped_status = null, stopped_notice = null, retry_cells = '{}'
where id = $1 and status <> 'deleted' returning true;

-- name: start_restricted_run
-- Runs the experiment for its pending scores and the cells $2. A run in progress keeps its scope.
-- A finished race has cells that were never generated, and an added check must not start them.
update experiments set
    stopped_status = case status
        when 'running' then stopped_status
        when 'finished' then case when race is not null and $2::integer[] = '{}' then 'halted' end
        else status end,
    stopped_notice = case status
        when 'running' then stopped_notice
        when 'finished' then case when race is not null
            then 'The scores have changed, so the race needs more answers. Resume it.' end
        else notice end,
    retry_cells = case status when 'running' then retry_cells else '{}' end || $2::integer[],
    notice = case status when 'running' then notice end,
    status = 'running', ended_at = null
where id = $1;

-- name: delete_errors
with cells as (
    delete from experiment_cells where experiment_id = $1 and outcome = 'error'
    returning row_index << 4 | column_index as position
), answers as (
    delete from cell_answers where experiment_id = $1 and status <> 'complete'
)
select array(select position from cells);

-- name: delete_unchecked_scores
with unchecked as (
    select row_index, column_index,
        bit_or(1 << check_index) filter (where passed is null) as checks,
        bool_or(passed) as has_passed
    from cell_scores where experiment_id = $1
    group by row_index, column_index having bool_or(passed is null) and bool_and(passed) is not false
), scores as (
    delete from cell_scores s using unchecked u
    where (s.experiment_id, s.row_index, s.column_index) = ($1, u.row_index, u.column_index)
        and s.passed is null
)
update experiment_cells c set scored_checks = scored_checks & ~checks,
    outcome = case when has_passed then 'passed' else 'answered' end
from unchecked u
where (c.experiment_id, c.row_index, c.column_index) = ($1, u.row_index, u.column_index);

-- name: get_cell_restriction
select case when stopped_status is not null then retry_cells end from experiments where id = $1;

-- name: get_scoring_state
select array(select json_array_elements(design -> 'checks') offset $2),
    score_count < (done_count - error_count) * json_array_length(design -> 'checks')
from experiments where id = $1;

-- name: set_notice
update experiments set notice = $2 where id = $1 and status = 'running';

-- name: get_rerun_requested
select rerun_requested from abreast.jobs where id = $1 and claim = $2;

-- name: end_run
-- Without a status ($2), a run that did all its work returns to its `stopped_status`.
update experiments set status = coalesce($2, stopped_status, 'halted'),
    notice = case when $2::text is null then stopped_notice else $3 end, ended_at = now(),
    stopped_status = null, stopped_notice = null, retry_cells = '{}'
where id = $1 and status = 'running' and (select claim = $4 from abreast.jobs where id = $1);

-- name: mark_deleted
with copies as (
    update sessions set experiment_id = null, experiment_row = null where experiment_id = $1
)
update experiments set status = 'deleted' where id = $1 and status <> 'deleted' returning true;

-- name: is_deleted
select status = 'deleted' from experiments where id = $1;

-- name: delete_first_rows
-- Deletes the results of whole rows, and returns whether there were any.
with bound as (
    select max(row_index) as last_row from (
        select row_index from cell_answers where experiment_id = $1 order by row_index limit 5000
    ) first_answers
), answers as (
    delete from cell_answers where experiment_id = $1 and row_index <= (select last_row from bound)
), scores as (
    delete from cell_scores where experiment_id = $1 and row_index <= (select last_row from bound)
), cells as (
    delete from experiment_cells
    where experiment_id = $1 and row_index <= (select last_row from bound)
), deleted_votes as (
    delete from votes where experiment_id = $1 and row_index <= (select last_row from bound)
), deleted_opinions as (
    delete from opinions where experiment_id = $1 and row_index <= (select last_row from bound)
)
select last_row is not null from bound;

-- name: delete_experiment
delete from experiments where id = $1;
