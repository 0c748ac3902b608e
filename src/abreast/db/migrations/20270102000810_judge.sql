-- What a model said of a prompt's answers. Until it has, the row is a job that any node may take.
-- A verdict is also written to `votes`, with `judge` set.
create table opinions (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid(),
    prompt_id uuid not null,
    sequence_number bigint generated always as identity,
    kind text not null check (kind in ('verdict', 'differences', 'merge')),
    model_name text not null,
    rubric text,
    -- A result names an answer by its place in this list.
    message_ids uuid[] not null,
    status text not null default 'pending' check (status in ('pending', 'complete', 'error')),
    result jsonb,
    error text,
    cost_usd double precision,
    -- Its place among those asked for with it. The lowest go first, so one never waits for a batch.
    place integer not null default 0,
    claim uuid,
    lease_expires_at timestamptz,
    created_at timestamptz not null default now(),
    check ((status = 'complete') = (result is not null)),
    -- The last good one stays until the next is good too.
    unique (prompt_id, kind, model_name, status),
    foreign key (prompt_id, user_id) references session_prompts (id, user_id) on delete cascade
);
create index on opinions (user_id, sequence_number);
create index on opinions (place, sequence_number) where status = 'pending';
call abreast.guard_by_user('opinions');

-- Takes pending opinions that nobody is writing.
create function abreast.claim_opinions(most integer, lease interval)
returns table (id uuid, user_id uuid, claim uuid)
language sql security definer set search_path = '' as $$
    update public.opinions set claim = gen_random_uuid(), lease_expires_at = now() + lease
    where id = any(array(
        select id from public.opinions
        where status = 'pending' and (lease_expires_at is null or lease_expires_at < now())
            and abreast.is_admitted(user_id)
        order by place, sequence_number limit most for update skip locked
    ))
    returning id, user_id, claim
$$;

-- Returns the claims that still hold. The others were stopped, or have gone to another node.
create function abreast.renew_opinions(ids uuid[], claims uuid[], lease interval)
returns setof uuid language sql security definer set search_path = '' as $$
    update public.opinions set lease_expires_at = now() + lease
    where id = any(ids) and claim = any(claims) returning claim
$$;

revoke all on function abreast.claim_opinions, abreast.renew_opinions from public;
grant execute on function abreast.claim_opinions, abreast.renew_opinions to abreast_server;
