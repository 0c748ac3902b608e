-- Each process has one row, which lists everything that it is working on: streaming answers, the
-- claims of jobs, and answers with a reservation. Such an item starts with a grant of its own, in
-- `lease_expires_at`. It is abandoned once that grant is past and no unexpired row lists its id.
create table abreast.leases (
    runner text primary key,
    ids uuid[] not null,
    expires_at timestamptz not null,
    created_at timestamptz not null default now()
);
-- Random ids do not compress.
alter table abreast.leases alter ids set storage external;
call abreast.guard('abreast.leases');

-- An idle process has no row, so its heartbeat writes nothing.
create function abreast.renew_lease(runner_name text, held_ids uuid[], lease interval) returns void
language plpgsql security definer set search_path = '' as $$
begin
    perform set_config('synchronous_commit', 'off', true);
    if cardinality(held_ids) = 0 then
        delete from abreast.leases where runner = runner_name or expires_at < now() - interval '1 day';
    else
        insert into abreast.leases values (runner_name, held_ids, clock_timestamp() + lease)
        on conflict (runner) do update set ids = excluded.ids, expires_at = excluded.expires_at;
    end if;
end
$$;

create function abreast.list_leased_ids() returns setof uuid language sql stable as $$
    select unnest(ids) from abreast.leases where expires_at > now()
$$;

-- Appends to running answers. Each piece has its start offset, so a repeated or late call is
-- harmless. Returns the answers that are neither stopped nor deleted, and whether their users still
-- have access. A locked row is left for the next batch, because a wait could deadlock.
drop function abreast.save_progress;
create function abreast.save_progress(
    ids uuid[], content_from integer[], contents text[], reasoning_from integer[], reasonings text[]
) returns table (id uuid, written boolean, admitted boolean)
language sql security definer set search_path = '' as $$
    with unlocked as (
        select p.*
        from unnest(ids, content_from, contents, reasoning_from, reasonings)
            as p (id, content_from, content, reasoning_from, reasoning)
        cross join lateral (
            select from public.messages
            where id = p.id and status in ('streaming', 'interrupted')
            for no key update skip locked
        ) m
        where p.content <> '' or p.reasoning <> ''
    ), written as (
        update public.messages m set
            content = case when p.content = '' then m.content
                else overlay(m.content placing p.content from p.content_from + 1) end,
            reasoning = case when p.reasoning = '' then m.reasoning
                else overlay(m.reasoning placing p.reasoning from p.reasoning_from + 1) end
        from unlocked p where m.id = p.id
        returning m.id
    ), running as materialized (
        select requested.id, m.user_id from unnest(ids) as requested (id), lateral (
            select user_id, stop_requested from public.messages where id = requested.id limit 1
        ) m
        where not m.stop_requested
    ), users as materialized (
        select distinct user_id from running
    )
    select id, id in (select id from written),
        user_id in (select user_id from users where abreast.is_admitted(user_id))
    from running
$$;

create or replace function abreast.interrupt_abandoned(dead_runner text)
returns table (session_id uuid, chat_id uuid, message_id uuid, sealed boolean)
language sql security definer set search_path = '' as $$
    update public.messages m set status = 'interrupted', lease_expires_at = null, runner = null
    from public.chats c
    where c.id = m.chat_id and m.id in (
        select id from public.messages
        where status = 'streaming' and (
            runner = dead_runner
            or lease_expires_at < now() and id not in (select abreast.list_leased_ids())
        )
        for update skip locked
    )
    returning c.session_id, m.chat_id, m.id,
        exists (select from public.sessions where id = c.session_id and sealed_prompt_id = m.prompt_id)
$$;

-- Background work. A job has the id of its subject, such as an experiment or an opinion.
create table abreast.jobs (
    id uuid primary key,
    user_id uuid not null default auth.uid() references profiles on delete cascade,
    kind text not null,
    -- The index in the batch that it was enqueued with. The lowest is claimed first.
    priority integer not null default 0,
    sequence_number bigint generated always as identity,
    -- The fencing token of the current attempt, which its runner lists in `abreast.leases`.
    claim uuid,
    runner text,
    lease_expires_at timestamptz,
    -- Set while it is claimed: cancel the current attempt, and run again after that attempt.
    stop_requested boolean not null default false,
    rerun_requested boolean not null default false,
    created_at timestamptz not null default now(),
    check ((claim is null) = (lease_expires_at is null))
);
create index on abreast.jobs (kind, user_id, priority, sequence_number) where claim is null;
create index on abreast.jobs (kind, user_id) where claim is not null;
call abreast.guard('abreast.jobs');
create policy own_rows on abreast.jobs to abreast_server using (user_id = (select auth.uid()));

-- Claims jobs of `job_kind` for each user with access, until `user_limit` of that user's jobs are
-- claimed. No limit is shared between users. With `only_ids`, it claims no other job.
create function abreast.claim_jobs(
    runner_name text, job_kind text, user_limit integer, only_ids uuid[], lease interval
) returns table (id uuid, user_id uuid, claim uuid)
language plpgsql security definer set search_path = '' set enable_seqscan = off set jit = off as $$
#variable_conflict use_column
declare
    person uuid := '00000000-0000-0000-0000-000000000000';
begin
    loop
        -- One index lookup finds the next user, however many jobs each has.
        select user_id into person from abreast.jobs
        where kind = job_kind and claim is null and user_id > person order by user_id limit 1;
        exit when not found;
        continue when not abreast.is_admitted(person);
        return query update abreast.jobs set
            claim = gen_random_uuid(), runner = runner_name,
            lease_expires_at = clock_timestamp() + lease
        where id = any(array(
            select id from abreast.jobs
            where kind = job_kind and claim is null and user_id = person
                and (only_ids is null or id = any(only_ids))
            order by priority, sequence_number
            limit case when user_limit is not null then greatest(0, user_limit - (
                select count(*) from abreast.jobs
                where kind = job_kind and user_id = person and claim is not null
            )) end
            for update skip locked
        ))
        returning id, user_id, claim;
    end loop;
end
$$;

-- Returns the jobs that are still held under `claims`.
create function abreast.check_claims(ids uuid[], claims uuid[])
returns table (claim uuid, stop_requested boolean, admitted boolean)
language sql stable security definer set search_path = '' as $$
    select claim, stop_requested, abreast.is_admitted(user_id) from abreast.jobs
    where id = any(ids) and claim = any(claims)
$$;

-- Ends an attempt. The job is deleted if it is finished or stopped, and otherwise queued again.
create function abreast.end_job_attempt(job_id uuid, job_claim uuid, is_finished boolean)
returns void language plpgsql security definer set search_path = '' as $$
begin
    perform from abreast.jobs where id = job_id and claim = job_claim for update;
    if found then
        delete from abreast.jobs
        where id = job_id and (is_finished or stop_requested) and not rerun_requested;
        update abreast.jobs set claim = null, runner = null, lease_expires_at = null,
            stop_requested = false, rerun_requested = false
        where id = job_id;
    end if;
end
$$;

create function abreast.requeue_abandoned_jobs(dead_runner text) returns void
language sql security definer set search_path = '' as $$
    select abreast.end_job_attempt(id, claim, false) from (
        select id, claim from abreast.jobs
        where claim is not null and (
            runner = dead_runner
            or lease_expires_at < now() and claim not in (select abreast.list_leased_ids())
        )
        for update skip locked
    ) abandoned
$$;

-- A trigger function for a table of subjects. Deleting a subject deletes its job.
create function abreast.delete_jobs() returns trigger
language plpgsql security definer set search_path = '' as $$
begin
    delete from abreast.jobs where id = old.id;
    return null;
end
$$;
create trigger delete_jobs after delete on opinions
for each row when (old.status = 'pending') execute function abreast.delete_jobs();

revoke all on function abreast.renew_lease, abreast.list_leased_ids, abreast.save_progress,
    abreast.claim_jobs, abreast.check_claims, abreast.end_job_attempt,
    abreast.requeue_abandoned_jobs from public;
grant execute on function abreast.renew_lease, abreast.save_progress, abreast.claim_jobs,
    abreast.check_claims, abreast.end_job_attempt, abreast.requeue_abandoned_jobs to abreast_server;

insert into abreast.jobs (id, user_id, kind)
select id, user_id, 'experiment' from experiments where status in ('running', 'deleted')
order by sequence_number;
insert into abreast.jobs (id, user_id, kind, priority)
select id, user_id, 'opinion', place from opinions where status = 'pending' order by sequence_number;

drop function abreast.claim_experiments, abreast.renew_experiments, abreast.claim_opinions,
    abreast.renew_opinions;
drop index experiments_id_idx;
alter table experiments drop runner, drop lease_expires_at;
alter table opinions drop place, drop claim, drop lease_expires_at;
create index on opinions (user_id) where status = 'pending';
