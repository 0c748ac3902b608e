-- name: delete_all_tasks
delete from abreast.tasks where experiment_id = $1;

-- name: exchange_tasks
-- Deletes the tasks $3, inserts new ones, and returns the state of the tasks $4.
with deleted as (
    delete from abreast.tasks where experiment_id = $1 and id = any($3::bigint[])
), inserted as (
    insert into abreast.tasks (experiment_id, id, kind, handler, request)
    select $1, * from unnest($5::bigint[], $6::text[], $7::text[], $8::text[])
    where (
        select set_config('synchronous_commit', 'off', true) is not null
        from abreast.jobs where id = $1 and claim = $2 for key share
    )
    on conflict do nothing
)
select id, result, client_id is not null, extract(epoch from clock_timestamp() - renewed_at)::float8
from abreast.tasks where experiment_id = $1 and id = any($4::bigint[]);
