-- A set never changes. It keeps a table's cells as they came, and says which columns mean what.
create table prompt_sets (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid() references profiles on delete cascade,
    name text not null,
    -- Of its name and content, so that a file is kept once however often it is run.
    digest text not null,
    layout jsonb not null,
    cases integer not null,
    sequence_number bigint generated always as identity,
    created_at timestamptz not null default now(),
    unique (id, user_id),
    unique (user_id, digest)
);
call abreast.guard_by_user('prompt_sets');

create table prompt_cases (
    user_id uuid not null default auth.uid(),
    set_id uuid not null,
    position integer not null,
    cells jsonb not null,
    created_at timestamptz not null default now(),
    primary key (set_id, position),
    foreign key (set_id, user_id) references prompt_sets (id, user_id) on delete cascade
);
call abreast.guard_by_user('prompt_cases');

create table experiments (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid() references profiles on delete cascade,
    set_id uuid not null,
    title text not null,
    -- Its columns, prompts, checks and repeats, which never change.
    design json not null,
    concurrency integer not null,
    cap_usd double precision,
    -- Failed attempts and judges included, so the cells do not add up to it.
    spent_usd double precision not null default 0,
    status text not null default 'running'
        check (status in ('running', 'finished', 'cancelled', 'capped', 'halted', 'deleted')),
    notice text,
    -- Who works on it, and until when they are believed.
    runner text,
    lease_expires_at timestamptz,
    sequence_number bigint generated always as identity,
    created_at timestamptz not null default now(),
    ended_at timestamptz,
    unique (id, user_id),
    foreign key (set_id, user_id) references prompt_sets (id, user_id) deferrable initially deferred
);
create index on experiments (user_id, sequence_number);
create index on experiments (set_id);
create index on experiments (id) where status in ('running', 'deleted');
call abreast.guard_by_user('experiments');

-- A row of an experiment is a session. It is listed only if it is pinned.
alter table sessions
    add experiment_id uuid,
    add experiment_row integer,
    add foreign key (experiment_id, user_id) references experiments (id, user_id) on delete cascade;
create unique index on sessions (experiment_id, experiment_row) where experiment_id is not null;
drop index sessions_user_id_list_order_idx;
create index on sessions (user_id, list_order) where experiment_id is null or pinned;

-- Written when a cell has ended. It names its answers, one for each turn, so nothing that is said
-- or regenerated in the session afterwards changes it.
create table experiment_cells (
    user_id uuid not null default auth.uid(),
    experiment_id uuid not null,
    row_index integer not null,
    column_index smallint not null,
    message_ids uuid[] not null,
    outcome text not null check (outcome in ('passed', 'failed', 'unchecked', 'answered', 'error')),
    checks jsonb not null,
    -- Only if there is no answer to say it.
    error text,
    created_at timestamptz not null default now(),
    primary key (experiment_id, row_index, column_index),
    foreign key (experiment_id, user_id) references experiments (id, user_id) on delete cascade
);
call abreast.guard_by_user('experiment_cells');

-- A run would drown what the user wrote in search and suggestions, and keep the embedder busy.
create function abreast.skip_experiments() returns trigger
language plpgsql security definer set search_path = '' as $$
begin
    return case when (
        select experiment_id is null from public.sessions where id = (
            select session_id from public.session_prompts where id = coalesce(
                new.prompt_id, (select prompt_id from public.messages where id = new.message_id)
            )
        )
    ) then new end;
end
$$;
create trigger skip_experiments before insert on abreast.history
for each row execute function abreast.skip_experiments();

-- A pane that is removed from a row's session still holds a cell's answers.
create function abreast.drop_leftovers() returns void
language sql security definer set search_path = '' as $$
    delete from public.chats c
    where removed_at < now() - interval '1 day'
        and (select experiment_id is null from public.sessions where id = c.session_id);
    delete from public.attachments a
    where created_at < now() - interval '30 days'
        and not exists (select from public.prompt_attachments where attachment_id = a.id);
$$;

-- Leases the experiments that have work and no runner: those `wanted`, or with null, anyone's.
-- A runner that finds its own name on one that it does not hold has been restarted.
create function abreast.claim_experiments(claimant text, held uuid[], wanted uuid[], lease interval)
returns table (id uuid, user_id uuid) language sql security definer set search_path = '' as $$
    update public.experiments set runner = claimant, lease_expires_at = now() + lease
    where id in (
        select id from public.experiments
        where status in ('running', 'deleted') and id <> all(held)
            and (wanted is null or id = any(wanted))
            and (runner is null or runner = claimant or lease_expires_at < now())
        for no key update skip locked
    )
    returning id, user_id
$$;

-- Returns those that the claimant still holds, and what has become of them meanwhile.
create function abreast.renew_experiments(claimant text, held uuid[], lease interval)
returns table (id uuid, status text, cap_usd double precision, admitted boolean)
language sql security definer set search_path = '' as $$
    update public.experiments set lease_expires_at = now() + lease
    where id = any(held) and runner = claimant
    returning id, status, cap_usd, abreast.is_admitted(user_id)
$$;

revoke all on function abreast.claim_experiments, abreast.renew_experiments from public;
grant execute on function abreast.claim_experiments, abreast.renew_experiments to abreast_server;
