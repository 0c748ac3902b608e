-- name: claim_tasks
-- Renews the claims of client $2, and claims the tasks that have no client or have lost theirs.
with renewed as (
    update abreast.tasks set renewed_at = clock_timestamp()
    where experiment_id = $1 and id = any(array(
        select id from abreast.tasks
        where experiment_id = $1 and client_id = $2 and renewed_at < now() - $4::interval / 5
        for update skip locked
    ))
), claimed as (
    update abreast.tasks set client_id = $2, renewed_at = clock_timestamp()
    where experiment_id = $1 and id = any(array(
        select id from abreast.tasks
        where experiment_id = $1 and result is null and ($3::text[] = '{}' or handler = any($3))
            and (client_id is null or client_id <> $2 and renewed_at < now() - $4::interval)
        order by id limit $5 for update skip locked
    ))
    returning id, request
)
select array(select request from claimed order by id)
from experiments where id = $1 and status <> 'deleted';

-- name: save_results
with saved as (
    update abreast.tasks t set result = uploaded.result
    from unnest($3::bigint[], $4::text[]) as uploaded (id, result)
    where experiment_id = $1 and t.id = any($3) and t.id = uploaded.id and kind = $2
        and t.result is null
    returning t.id
)
select (select count(*) from saved) from experiments where id = $1 and status <> 'deleted';
