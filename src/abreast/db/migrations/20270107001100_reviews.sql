-- Scoped links, reviewers and labels.

-- A named person who votes on or labels one experiment's answers. A reviewer outlives their link.
create table reviewers (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid(),
    experiment_id uuid not null,
    name text not null,
    task text not null check (task in ('vote', 'label')),
    -- `differing` queues only the rows in which one cell passed and another failed.
    selection text not null check (selection in ('all', 'differing')),
    -- The judge check whose rubric the reviewer's labels apply.
    check_index smallint check (check_index is null or task = 'label'),
    instructions text not null default '',
    created_at timestamptz not null default now(),
    unique (id, user_id),
    unique (experiment_id, id),
    foreign key (experiment_id, user_id) references experiments (id, user_id) on delete cascade
);
call abreast.guard_by_user('reviewers');

-- A token that grants one scope: a reviewer's queue, or a share. Only its hash is stored.
create table abreast.links (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid() references profiles on delete cascade,
    sha256 bytea not null unique,
    reviewer_id uuid unique,
    share_id uuid unique,
    expires_at timestamptz not null,
    revoked_at timestamptz,
    created_at timestamptz not null default now(),
    check (num_nonnulls(reviewer_id, share_id) = 1),
    foreign key (reviewer_id, user_id) references reviewers (id, user_id) on delete cascade
);
create index on abreast.links (user_id);
call abreast.guard('abreast.links');
create policy own_rows on abreast.links to abreast_server using (user_id = (select auth.uid()));

-- The links that grant access. Only security-definer functions can read this view. In a guest's
-- transaction, `auth.uid()` is the link's id, which owns no row and has no profile. A function for
-- guests therefore starts from `abreast.live_links where id = auth.uid()`.
create view abreast.live_links with (security_invoker) as
select id, user_id, sha256, reviewer_id, share_id, expires_at from abreast.links
where revoked_at is null and expires_at > now() and abreast.is_admitted(user_id);
revoke all on abreast.live_links from public, anon, authenticated, service_role;

create function abreast.authenticate_link(token_sha256 bytea)
returns table (id uuid, scope text) language sql stable security definer set search_path = '' as $$
    select id, case when reviewer_id is null then 'share' else 'review' end
    from abreast.live_links where sha256 = token_sha256
$$;

-- Every user may read these tables' shared rows, but a guest, who has no profile, may not.
do $$
declare
    target regclass;
begin
    foreach target in array '{
        context_items, context_passages, abreast.item_words, query_items, llm_models, abreast.embedder
    }'::regclass[] loop
        execute format($sql$
            create policy no_guests on %s as restrictive to abreast_server using ((
                select auth.uid() is null or exists (select from public.profiles where id = auth.uid())
            ))
        $sql$, target);
    end loop;
end
$$;

alter table experiments
    -- When the owner was first sent anything that links its answers to its columns.
    add authors_shown_at timestamptz;
-- Earlier releases did not record this, so their experiments count as shown.
update experiments set authors_shown_at = now();

alter table votes
    -- The selection of the randomly ordered queue that offered the turn. It is null if the voter or
    -- the row order chose the turn. A queue never offers identical answers, and records no tie on them.
    add selection text check (selection in ('all', 'differing')),
    -- For the selection `differing`: the number of checks that defined it. Checks are only appended.
    add differing_check_count smallint,
    add check ((selection is not distinct from 'differing') = (differing_check_count is not null)),
    add check (reviewer_id is null or experiment_id is not null and judge is null),
    add foreign key (reviewer_id, user_id) references reviewers (id, user_id) on delete cascade,
    add foreign key (experiment_id, reviewer_id) references reviewers (experiment_id, id)
        on delete cascade;
create index on votes (reviewer_id) where reviewer_id is not null;

-- A person's pass or fail on a cell. `turn` is the cell's last, and `ballot_key` is that answer's.
-- Cells of one row with identical answers are queued once, and each gets a row here.
create table labels (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid(),
    experiment_id uuid not null,
    row_index integer not null,
    column_index smallint not null,
    turn smallint not null,
    ballot_key uuid not null,
    -- Null for the owner.
    reviewer_id uuid,
    -- The judge check whose rubric the person applied, if any.
    check_index smallint,
    passed boolean not null,
    note text not null default '',
    -- The selection of the randomly ordered queue that offered the answer.
    selection text not null check (selection in ('all', 'differing')),
    -- As in `votes`.
    differing_check_count smallint check ((selection = 'differing') = (differing_check_count is not null)),
    blind boolean not null,
    created_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    unique nulls not distinct (experiment_id, row_index, column_index, reviewer_id, check_index),
    foreign key (experiment_id, user_id) references experiments (id, user_id) on delete cascade,
    foreign key (experiment_id, reviewer_id) references reviewers (experiment_id, id) on delete cascade
);
create index on labels (reviewer_id) where reviewer_id is not null;
create trigger touch before update on labels for each row execute function abreast.touch();
call abreast.guard_by_user('labels');

revoke all on function abreast.authenticate_link from public;
grant execute on function abreast.authenticate_link to abreast_server;
