-- Child tables repeat `user_id` so that a policy is one comparison. Two-column foreign keys keep
-- it equal to the parent's.

create sequence abreast.session_activity;
grant usage on abreast.session_activity to abreast_server;

create table sessions (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid() references profiles on delete cascade,
    title text not null default 'New Session',
    master_chat_index integer not null default 0 check (master_chat_index >= 0),
    external_session_key text,
    pinned boolean not null default false,
    -- In blind mode, each prompt to several chats is sealed until its vote.
    blind boolean not null default false,
    sealed_prompt_id uuid,
    -- Drawn anew with each prompt. The list shows pinned sessions first, then the latest used.
    activity bigint not null default nextval('abreast.session_activity'),
    list_order bigint generated always as (activity + (pinned::int::bigint << 52)) stored,
    created_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    unique (id, user_id),
    unique (user_id, external_session_key)
);
create index on sessions (user_id, list_order);
call abreast.guard_by_user('sessions');

create function abreast.touch() returns trigger language plpgsql as $$
begin
    new.updated_at = now();
    return new;
end
$$;
create trigger touch before update on sessions for each row execute function abreast.touch();

-- `settings` is json, not jsonb, which would sort the properties of an output schema.
create table chats (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid(),
    session_id uuid not null,
    position integer,
    model_name text not null,
    context_text text not null default '',
    title text,
    settings json not null default '{}',
    tools text[] not null default '{}',
    muted boolean not null default false,
    colour smallint not null default 0,
    width double precision not null default 1,
    -- A removed chat gives up its position, and can be restored for a day.
    removed_at timestamptz,
    created_at timestamptz not null default now(),
    check ((position is null) = (removed_at is not null)),
    unique (id, user_id),
    unique (session_id, position) deferrable initially deferred,
    foreign key (session_id, user_id) references sessions (id, user_id) on delete cascade
);
create index on chats (removed_at) where removed_at is not null;
call abreast.guard_by_user('chats');

-- What a chat was set to when it answered. The id is a hash of the rest, so each is kept once.
create table setups (
    id uuid primary key,
    user_id uuid not null default auth.uid() references profiles on delete cascade,
    model_name text not null,
    context_text text not null,
    settings json not null,
    tools text[] not null,
    created_at timestamptz not null default now(),
    unique (user_id, id)
);
call abreast.guard_by_user('setups');

-- Prompts form a tree: an edit is a sibling of what it replaces. `active` marks the shown branch.
create table session_prompts (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid(),
    session_id uuid not null,
    position integer not null,
    parent_id uuid,
    active boolean not null default true,
    -- Sent through the master chat, rather than to chosen chats.
    to_all boolean not null default true,
    content text not null,
    -- What the sender calls it. Its edits may carry the same key.
    external_key text,
    created_at timestamptz not null default now(),
    unique (id, user_id),
    unique (session_id, position),
    foreign key (session_id, user_id) references sessions (id, user_id) on delete cascade,
    foreign key (parent_id, user_id) references session_prompts (id, user_id)
        deferrable initially deferred
);
create index on session_prompts (parent_id);
create index on session_prompts (session_id) where parent_id is null;
call abreast.guard_by_user('session_prompts');

-- A turn is two rows at neighbouring positions: the user's, then the assistant's. A chat's
-- messages form a tree as well, so the history behind any answer can always be walked again.
create table messages (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid(),
    chat_id uuid not null,
    prompt_id uuid not null,
    position integer not null,
    sequence_number bigint generated always as identity,
    parent_id uuid,
    -- How many turns come before this one on its branch.
    turn integer not null,
    active boolean not null default true,
    role text not null check (role in ('system', 'user', 'assistant')),
    content text not null default '',
    reasoning text not null default '',
    tool_invocations jsonb not null default '[]',
    -- For an answer that calls tools: each request's figures, and where its text ends.
    steps jsonb not null default '[]',
    telemetry jsonb,
    status text not null default 'complete'
        check (status in ('streaming', 'waiting', 'complete', 'stopped', 'error', 'interrupted')),
    error text,
    setup_id uuid,
    -- The answer as its provider wants it back, signatures included. Kept byte for byte.
    replay text,
    -- Made by a fork, a duplicate or an import, so no provider was paid for it.
    copied boolean not null default false,
    -- Who is writing a `streaming` answer, and until when they are believed.
    runner text,
    lease_expires_at timestamptz,
    stop_requested boolean not null default false,
    created_at timestamptz not null default now(),
    check ((status = 'streaming') = (lease_expires_at is not null)),
    unique (chat_id, position),
    foreign key (chat_id, user_id) references chats (id, user_id) on delete cascade,
    foreign key (prompt_id, user_id) references session_prompts (id, user_id) on delete cascade,
    foreign key (user_id, setup_id) references setups (user_id, id) deferrable initially deferred
);
create unique index one_open_answer_a_chat on messages (chat_id)
where status in ('streaming', 'waiting');
create index on messages (prompt_id, chat_id);
create index on messages (setup_id) where setup_id is not null;
call abreast.guard_by_user('messages');

create view abreast.message_details with (security_invoker) as
select m.id, m.chat_id, m.prompt_id, m.position, m.sequence_number, m.active, m.role, m.content,
    m.reasoning, m.tool_invocations, m.steps, m.telemetry, m.status, m.error, m.setup_id,
    m.created_at,
    (select s.model_name from setups s where s.id = m.setup_id) as model_name,
    array(
        select v.id from messages v
        where m.role = 'assistant'
            and (v.prompt_id, v.chat_id, v.role) = (m.prompt_id, m.chat_id, m.role)
        order by v.position
    ) as versions
from messages m;
grant select on abreast.message_details to abreast_server;

create table attachments (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid() references profiles on delete cascade,
    name text not null,
    media_type text not null,
    data bytea not null,
    created_at timestamptz not null default now(),
    unique (user_id, id)
);
call abreast.guard_by_user('attachments');

create table prompt_attachments (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid(),
    prompt_id uuid not null,
    position integer not null,
    attachment_id uuid not null,
    created_at timestamptz not null default now(),
    unique (prompt_id, position),
    foreign key (prompt_id, user_id) references session_prompts (id, user_id) on delete cascade,
    foreign key (user_id, attachment_id) references attachments (user_id, id) on delete cascade
);
create index on prompt_attachments (attachment_id);
call abreast.guard_by_user('prompt_attachments');

-- Where a chat's next message goes, and its last shown one. A plan that was made while chats were
-- short would sort the whole chat.
create function abreast.end_of_chat(chat uuid, out next_position integer, out last_id uuid)
language plpgsql stable set enable_sort = off as $$
begin
    next_position := coalesce(
        (select position + 1 from public.messages where chat_id = chat order by position desc limit 1), 0
    );
    last_id := (
        select id from public.messages where chat_id = chat and active order by position desc limit 1
    );
end
$$;

-- An answer and the messages before it, newest first: whole turns, until there are `most` messages
-- or `most_bytes`. Walking the tree costs what it returns, whatever the planner believes.
create function abreast.history_up_to(answer_id uuid, most integer, most_bytes bigint)
returns table (
    id uuid, parent_id uuid, prompt_id uuid, turn integer, status text, content text, replay text,
    calls json, steps_end integer, model_name text, has_files boolean
) language sql stable as $$
    with recursive branch as (
        select null::uuid as id, answer_id as parent_id, null::uuid as prompt_id, 0 as turn,
            '' as status, '' as content, '' as replay, null::json as calls, 0 as steps_end,
            '' as model_name, 0::bigint as file_bytes, 0 as taken, 0::bigint as bytes
        union all
        select m.*, taken + 1,
            bytes + 100 + octet_length(concat(m.content, m.replay, m.calls)) + coalesce(m.file_bytes, 0)
        from branch, lateral (
            select id, parent_id, prompt_id, turn, status, content, replay,
                nullif(tool_invocations, '[]')::json as calls, (steps -> -1 ->> 'content_end')::integer,
                case when replay is not null
                    then (select model_name from public.setups where id = setup_id) end,
                case when role = 'user' then (
                    select sum((select octet_length(data) from public.attachments where id = attachment_id))
                    from public.prompt_attachments where prompt_id = messages.prompt_id
                ) end as file_bytes
            from public.messages where id = branch.parent_id limit 1
        ) m
        where taken < 2 or taken % 2 = 1 or (bytes < most_bytes and (taken < most) is not false)
    )
    select id, parent_id, prompt_id, turn, status, content, replay, calls, steps_end, model_name,
        file_bytes is not null
    from branch where taken > 0 order by taken
$$;

create table presets (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid() references profiles on delete cascade,
    name text not null,
    chats json not null,
    created_at timestamptz not null default now(),
    unique (user_id, name)
);
call abreast.guard_by_user('presets');

-- Forks share files and set-ups, so one goes when its last use goes. These plans outlive the
-- tables' sizes, and a join with `gone` would read whole tables.
create function abreast.drop_unused_attachments() returns trigger
language plpgsql security definer set search_path = '' set enable_seqscan = off set jit = off as $$
begin
    delete from public.attachments a
    where a.id = any(array(select distinct attachment_id from gone))
        and not exists (select from public.prompt_attachments where attachment_id = a.id offset 0);
    return null;
end
$$;
create trigger drop_unused after delete on prompt_attachments referencing old table as gone
for each statement execute function abreast.drop_unused_attachments();

create function abreast.drop_unused_setups() returns trigger
language plpgsql security definer set search_path = '' set enable_seqscan = off set jit = off as $$
begin
    -- One that a starting turn has locked is about to be used again.
    delete from public.setups where id = any(array(
        select s.id from public.setups s
        where s.id = any(array(select distinct setup_id from gone))
            and not exists (select from public.messages where setup_id = s.id offset 0)
            and not exists (select from public.vote_answers where setup_id = s.id offset 0)
        for update skip locked
    ));
    return null;
end
$$;
create trigger drop_unused after delete on messages referencing old table as gone
for each statement execute function abreast.drop_unused_setups();
