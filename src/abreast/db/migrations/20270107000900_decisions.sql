alter table experiments
    -- The API's `DecisionSettings`.
    add decision jsonb not null default '{}',
    add parent_id uuid,
    add origin text check (origin in ('copy', 'repeats', 'recheck')),
    -- For a recheck: the parent's column, and the run and column of that column's baseline.
    add recheck_column smallint,
    add recheck_baseline_id uuid,
    add recheck_baseline_column smallint,
    add foreign key (parent_id, user_id) references experiments (id, user_id)
        on delete set null (parent_id);
create index on experiments (parent_id) where parent_id is not null;

-- An uploaded JSON export of an experiment, reduced to what a comparison reads. It never changes.
create table results_files (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid() references profiles on delete cascade,
    name text not null,
    -- Of its name and content, so that a file is kept once however often it is uploaded.
    digest text not null,
    design json not null,
    -- Whether the experiment had finished when it was exported.
    is_complete boolean not null,
    cases integer not null,
    created_at timestamptz not null default now(),
    unique (id, user_id)
);
create index on results_files (user_id, digest);
call abreast.guard_by_user('results_files');

create table results_file_rows (
    user_id uuid not null default auth.uid(),
    file_id uuid not null,
    row_index integer not null,
    case_key uuid not null,
    prompt text not null,
    expected text,
    tags text[] not null,
    -- A hash for each check of what it compares the answer with. Then, for each column: the
    -- outcome's code, the cost, the duration, and each check's result code and score.
    numbers double precision[] not null,
    -- For each column: the answer's text, and the reasons of the checks that did not pass.
    texts text[] not null,
    created_at timestamptz not null default now(),
    primary key (file_id, row_index),
    foreign key (file_id, user_id) references results_files (id, user_id) on delete cascade
);
call abreast.guard_by_user('results_file_rows');
