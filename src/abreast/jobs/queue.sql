-- name: enqueue_jobs
insert into abreast.jobs as j (id, kind, priority)
select id, $1, ordinality from unnest($2::uuid[]) with ordinality as subject (id, ordinality)
on conflict (id) do update set rerun_requested = j.claim is not null;

-- name: request_stop
update abreast.jobs set stop_requested = true, rerun_requested = false where id = $1
returning claim is not null;

-- name: delete_job
delete from abreast.jobs where id = $1;

-- name: job_exists
select exists (select from abreast.jobs where id = $1);

-- name: lock_claim
select true from abreast.jobs where id = $1 and claim = $2 for share;
