-- The requests that a running experiment waits for a client to answer. They pass through the
-- database because the client may reach another node than the one that runs the experiment. The
-- table is unlogged, because the run inserts a lost row again.
create unlogged table abreast.tasks (
    user_id uuid not null default auth.uid(),
    experiment_id uuid not null references abreast.jobs on delete cascade,
    id bigint not null,
    kind text not null check (kind in ('answer', 'score')),
    -- A hash of the kind, the name and the version of the function or endpoint.
    handler text not null,
    request text not null,
    client_id uuid,
    -- When the task was created, or when its client last asked for tasks.
    renewed_at timestamptz not null default clock_timestamp(),
    result text,
    created_at timestamptz not null default now(),
    primary key (experiment_id, id)
);
call abreast.guard('abreast.tasks');
create policy own_rows on abreast.tasks to abreast_server using (user_id = (select auth.uid()));
