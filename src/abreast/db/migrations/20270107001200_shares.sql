-- A read-only snapshot of a session or of an experiment's report. It is rendered once and never
-- changes. A row without a link in `abreast.links` is a preview.
create table abreast.shares (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid() references profiles on delete cascade,
    session_id uuid,
    experiment_id uuid,
    -- The API's `OmittedPart` values.
    omit text[] not null,
    html bytea not null,
    created_at timestamptz not null default now(),
    unique (id, user_id),
    check (num_nonnulls(session_id, experiment_id) = 1),
    foreign key (session_id, user_id) references sessions (id, user_id) on delete cascade,
    foreign key (experiment_id, user_id) references experiments (id, user_id) on delete cascade
);
create index on abreast.shares (user_id);
create index on abreast.shares (session_id) where session_id is not null;
create index on abreast.shares (experiment_id) where experiment_id is not null;
call abreast.guard('abreast.shares');
create policy own_rows on abreast.shares to abreast_server using (user_id = (select auth.uid()));

alter table abreast.links
    add foreign key (share_id, user_id) references abreast.shares (id, user_id) on delete cascade;

-- Returns the snapshot that the current guest's link grants, or null.
create function abreast.get_shared_html()
returns bytea language sql stable security definer set search_path = '' as $$
    select s.html from abreast.live_links l join abreast.shares s on s.id = l.share_id
    where l.id = auth.uid()
$$;
revoke all on function abreast.get_shared_html from public;
grant execute on function abreast.get_shared_html to abreast_server;
