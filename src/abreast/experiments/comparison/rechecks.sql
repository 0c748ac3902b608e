-- name: link_recheck
update experiments set recheck_column = $2, recheck_baseline_id = $3, recheck_baseline_column = $4
where id = $1;

-- name: list_newest_rechecks
select distinct on (recheck_column, recheck_baseline_column)
    recheck_column, recheck_baseline_column, id
from experiments where parent_id = $1 and recheck_baseline_id = $2 and status <> 'deleted'
order by recheck_column, recheck_baseline_column, sequence_number desc;
