-- An experiment owns its answers and scores. Its rows are no longer sessions.

alter table experiments
    -- Whether it takes the answers and judge scores that other experiments already have.
    add reuse boolean not null default false,
    -- Set while a stopped experiment runs only to score or to retry. It then generates only
    -- `retry_cells`, each `row_index << 4 | column_index`, and returns to this status and notice.
    add stopped_status text check (stopped_status in ('cancelled', 'capped', 'halted')),
    add stopped_notice text,
    add retry_cells integer[] not null default '{}',
    -- Totals of `experiment_cells`, which `count_cells` maintains.
    add done_count integer not null default 0,
    add error_count integer not null default 0,
    add unchecked_count integer not null default 0,
    add score_count integer not null default 0;

-- The first release's cells, which name messages. It is empty outside `convert_row_sessions` and
-- the import of a version 1 archive.
alter table experiment_cells set schema abreast;
alter table abreast.experiment_cells rename to staged_cells;

-- One row for each turn of a cell. A failed turn is its cell's last, and is deleted by a retry.
create table cell_answers (
    user_id uuid not null default auth.uid(),
    experiment_id uuid not null,
    row_index integer not null,
    column_index smallint not null,
    turn smallint not null,
    id uuid not null unique default gen_random_uuid(),
    -- A reused answer has the key of its original.
    ballot_key uuid not null,
    -- The column's set-up, before its variables are substituted. A failed answer has none.
    setup_id uuid,
    status text not null check (status in ('complete', 'error', 'stopped', 'interrupted')),
    content text not null,
    -- The offset in `content` of the final text, in code points. It is 0 without tool calls.
    text_offset integer not null,
    reasoning text not null,
    tool_invocations jsonb not null,
    steps jsonb not null,
    telemetry jsonb,
    replay text,
    -- A hash of the rendered set-up, the sample number and the prompts up to this turn.
    reuse_key uuid,
    reused boolean not null default false,
    created_at timestamptz not null default now(),
    check ((status = 'complete') = (setup_id is not null)),
    check (status = 'complete' or reuse_key is null),
    primary key (experiment_id, row_index, column_index, turn),
    foreign key (experiment_id, user_id) references experiments (id, user_id) on delete cascade,
    foreign key (user_id, setup_id) references setups (user_id, id) deferrable initially deferred
);
create index on cell_answers (setup_id) where setup_id is not null;
create index on cell_answers (reuse_key, created_at) where reuse_key is not null;
call abreast.guard_by_user('cell_answers');

-- One row for each check that applies to a cell. `passed` is null if the check could not run.
create table cell_scores (
    user_id uuid not null default auth.uid(),
    experiment_id uuid not null,
    row_index integer not null,
    column_index smallint not null,
    check_index smallint not null,
    passed boolean,
    score double precision,
    detail text,
    -- For a judge's score: a hash of the answers, the rendered check and the expected answers.
    reuse_key uuid,
    created_at timestamptz not null default now(),
    check (passed is not null or reuse_key is null),
    primary key (experiment_id, row_index, column_index, check_index),
    foreign key (experiment_id, user_id) references experiments (id, user_id) on delete cascade
);
create index on cell_scores (reuse_key, created_at) where reuse_key is not null;
call abreast.guard_by_user('cell_scores');
revoke update on cell_answers, cell_scores from abreast_server;

-- Written when a cell has all its answers, or has failed.
create table experiment_cells (
    user_id uuid not null default auth.uid(),
    experiment_id uuid not null,
    row_index integer not null,
    column_index smallint not null,
    -- The combination of its scores so far. Read it through `get_outcome`.
    outcome text not null check (outcome in ('passed', 'failed', 'unchecked', 'answered', 'error')),
    -- Bit n is set once check n has been evaluated, whether or not it applies.
    scored_checks integer not null,
    error text,
    tags text[] not null,
    created_at timestamptz not null default now(),
    check ((outcome = 'error') = (error is not null)),
    check (outcome <> 'error' or scored_checks = 0),
    primary key (experiment_id, row_index, column_index),
    foreign key (experiment_id, user_id) references experiments (id, user_id) on delete cascade
) with (fillfactor = 50);  -- Leaves room for an added check to update each row in its page.
call abreast.guard_by_user('experiment_cells');

-- A cell has not passed while one of its experiment's `check_count` checks is pending.
create function abreast.get_outcome(outcome text, scored_checks integer, check_count integer)
returns text language sql immutable
return case when outcome in ('passed', 'answered') and scored_checks < (1 << check_count) - 1
    then 'unchecked' else outcome end;

create function abreast.count_cells() returns trigger
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    added public.experiment_cells[] := '{}';
    removed public.experiment_cells[] := '{}';
begin
    if tg_op <> 'DELETE' then
        added := array(select n::public.experiment_cells from new_rows n);
    end if;
    if tg_op <> 'INSERT' then
        removed := array(select o::public.experiment_cells from old_rows o);
    end if;
    if cardinality(added) + cardinality(removed) > 0 then
        update public.experiments set
            done_count = done_count + done, error_count = error_count + errors,
            unchecked_count = unchecked_count + unchecked, score_count = score_count + scores
        from (
            select experiment_id, sum(sign) as done,
                sum(sign * (outcome = 'error')::integer) as errors,
                sum(sign * (outcome = 'unchecked')::integer) as unchecked,
                sum(sign * bit_count(scored_checks::bit(16))) as scores
            from (
                select experiment_id, outcome, scored_checks, 1 as sign from unnest(added)
                union all
                select experiment_id, outcome, scored_checks, -1 from unnest(removed)
            ) changes
            group by experiment_id
        ) totals
        where id = experiment_id;
    end if;
    return null;
end
$$;
create trigger count_added after insert on experiment_cells referencing new table as new_rows
for each statement execute function abreast.count_cells();
create trigger count_changed after update on experiment_cells
referencing old table as old_rows new table as new_rows
for each statement execute function abreast.count_cells();
create trigger count_removed after delete on experiment_cells referencing old table as old_rows
for each statement execute function abreast.count_cells();

-- The turns whose authors a vote or a reveal has shown, so that no later vote on them is blind.
create table revealed_turns (
    user_id uuid not null default auth.uid(),
    experiment_id uuid not null,
    row_index integer not null,
    turn integer not null,
    created_at timestamptz not null default now(),
    primary key (experiment_id, row_index, turn),
    foreign key (experiment_id, user_id) references experiments (id, user_id) on delete cascade
);
call abreast.guard_by_user('revealed_turns');

-- The inverse of `get_turn_id`. It returns no row unless the turn has an answer.
create function abreast.find_turn(turn_id uuid)
returns table (experiment_id uuid, row_index integer, turn integer)
language plpgsql stable rows 1 set enable_seqscan = off as $$
declare
    prefix text := left(turn_id::text, 28);
    number bigint;
begin
    select id, (('x' || right(id::text, 8))::bit(32) # ('x' || right(turn_id::text, 8))::bit(32))::bigint
    into experiment_id, number from public.experiments
    where id between (prefix || '00000000')::uuid and (prefix || 'ffffffff')::uuid
        and status <> 'deleted';
    row_index := number >> 8;
    turn := (number & 255) - 1;
    perform from public.cell_answers a
    where (a.experiment_id, a.row_index, a.turn)
        = (find_turn.experiment_id, find_turn.row_index, find_turn.turn);
    if found then
        return next;
    end if;
end
$$;

-- Returns whether the experiment is running, and a column has neither answered the turn nor ended.
create function abreast.is_turn_generating(target_id uuid, target_row integer, target_turn integer)
returns boolean language plpgsql stable set enable_seqscan = off as $$
begin
    return exists (
        select from public.experiments
        where id = target_id and status = 'running' and json_array_length(design -> 'columns') > (
            select count(*) from (
                select column_index from public.experiment_cells
                where experiment_id = target_id and row_index = target_row
                union
                select column_index from public.cell_answers
                where experiment_id = target_id and row_index = target_row and turn = target_turn
            ) ended
        )
    );
end
$$;

-- In a row session that `convert_row_sessions` kept, a message has the id of its cell's answer.
create or replace view abreast.answers with (security_invoker) as
select id, ballot_key, setup_id, content, telemetry from messages where role = 'assistant'
union all
select id, ballot_key, setup_id, content, telemetry from cell_answers a
where not exists (select from messages where id = a.id offset 0);

create or replace function abreast.drop_unused_setups() returns trigger
language plpgsql security definer set search_path = '' set enable_seqscan = off set jit = off as $$
begin
    -- One that a starting turn has locked is about to be used again.
    delete from public.setups where id = any(array(
        select s.id from public.setups s
        where s.id = any(array(select distinct setup_id from gone))
            and not exists (select from public.messages where setup_id = s.id offset 0)
            and not exists (select from public.vote_answers where setup_id = s.id offset 0)
            and not exists (select from public.cell_answers where setup_id = s.id offset 0)
        for update skip locked
    ));
    return null;
end
$$;
create trigger drop_unused after delete on cell_answers referencing old table as gone
for each statement execute function abreast.drop_unused_setups();

-- A session with an `experiment_id` is now a copy of a row: it is listed, searched and deleted like
-- any other, and outlives its experiment.
alter table sessions
    drop constraint sessions_experiment_id_user_id_fkey,
    add foreign key (experiment_id, user_id) references experiments (id, user_id)
        on delete set null (experiment_id);
drop index sessions_user_id_list_order_idx;
create index on sessions (user_id, list_order);
drop function abreast.skip_experiments cascade;

-- A removed chat is kept while a vote or an opinion refers to it.
create or replace function abreast.drop_leftovers() returns void
language sql security definer set search_path = '' as $$
    delete from public.replaced_votes where created_at < now() - interval '1 day';
    delete from public.chats c
    where removed_at < now() - interval '1 day' and not abreast.is_chat_evaluated(c.id);
    delete from public.attachments a
    where created_at < now() - interval '30 days'
        and not exists (select from public.prompt_attachments where attachment_id = a.id);
$$;

-- `count_streams` includes the caller's cells that have a request in flight. Its lock is held until
-- the new answers are saved, so that prompts at the same moment count each other.
create function abreast.count_cell_streams() returns bigint
language sql stable security definer set search_path = '' as $$
    select count(*) from abreast.reservations where user_id = auth.uid() and purpose = 'experiment'
$$;
revoke all on function abreast.count_cell_streams from public;
grant execute on function abreast.count_cell_streams to abreast_server;
create or replace function abreast.count_streams() returns bigint language plpgsql
set enable_seqscan = off as $$
begin
    perform pg_advisory_xact_lock(hashtext('streams of ' || auth.uid()));
    return (select count(*) from public.messages where status = 'streaming')
        + abreast.count_cell_streams();
end
$$;

-- The first release derived the id of a row's chat or prompt by XORing a constant into the session's
-- id. This returns the column or turn of `child_id`, or null if a user added it. The arrays have the
-- constants' low 32 bits.
create function abreast.find_derived_index(session_id uuid, child_id uuid, kind text)
returns integer language sql immutable
return array_position(
    case kind when 'chat' then '{
        a2a6cdae, e9e29b01, 9ad65742, 59f4db80, 180df019, b496939d, dd0f26d3, 6a05e22d, ba1ec6c7,
        e8f82b4b, 52799e42, 3c28dcd0, c2ad2b8f, 6bb4dfaf, 0a99df5a, a8c811c9
    }'::text[] else '{
        04423b8a, 3ab919d2, 8d73f44b, 7a711203, 743770af, 5bc383fd, 2a7a1aeb, 992b2599, 47856b3d,
        a0b8092d, 978a807e, 61aad895, 096c8b53, a382e06b, 56021dd8, dfa8f9ed, 66396c57, 43e85999,
        df3a327f, 18f52d86, 7ed2e61e, af7c6c26, 4ba8c3ec, 91a0aad7, b38e40d9, 5111d587, a81dfcab,
        19e47bfc, 96874136, 4b940d90, f6df28cf, a0f27602, 56ce5a31, 5b44d87b, 8e308df8, fdd5c647,
        95b94fe8, 48459db8, 17a56ff0, ff1f8d96, de0f8a5f, 45eaebba, 95e78278, d6eb5f10, efd8ea10,
        725ffaf4, 5b8c2965, 1073cc79, d53b098d, da2c2eee
    }'::text[] end,
    lpad(to_hex(
        (('x' || right(session_id::text, 8))::bit(32) # ('x' || right(child_id::text, 8))::bit(32))::bigint
    ), 8, '0')
) - 1;

-- Returns whether a chat or a set-up is still that of `design_column`. A system prompt with
-- variables cannot be compared.
create function abreast.matches_column(setup jsonb, design_column jsonb) returns boolean
language sql immutable
return setup -> 'model_name' = design_column -> 'model_name'
    and setup -> 'tools' = design_column -> 'tools'
    and jsonb_strip_nulls(setup -> 'settings') = jsonb_strip_nulls(design_column -> 'settings')
    and (
        setup -> 'context_text' = design_column -> 'context_text'
        or design_column ->> 'context_text' like '%{{%'
    );

-- Converts the experiment `target_id` from the first release's form, in which each row is a session
-- and its cells are in `abreast.staged_cells`. A session that its user pinned, continued or changed
-- is kept, with its votes and opinions. Those of the other sessions move to the experiment's turns.
create function abreast.convert_row_sessions(target_id uuid) returns void
-- After an import, the statistics are stale, and a bitmap scan would read a whole index for each row.
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off
set plan_cache_mode = force_custom_plan as $$
declare
    experiment public.experiments;
    columns jsonb;
    check_count integer;
    unmodified_ids uuid[];
begin
    select * into experiment from public.experiments where id = target_id;
    columns := experiment.design -> 'columns';
    check_count := json_array_length(experiment.design -> 'checks');

    insert into public.cell_answers (
        user_id, experiment_id, row_index, column_index, turn, id, ballot_key, setup_id, status,
        content, text_offset, reasoning, tool_invocations, steps, telemetry, replay, reuse_key,
        created_at
    )
    with recursive unfinished (row_index, column_index, session_id, chat_id, turn, id) as (
        select s.experiment_row, column_index, s.id, c.id, -1, null::uuid
        from public.sessions s,
            lateral (select id from public.chats where session_id = s.id offset 0) c,
            abreast.find_derived_index(s.id, c.id, 'chat') as column_index
        where s.experiment_id = target_id and column_index < jsonb_array_length(columns)
            and not exists (
                select from abreast.staged_cells cell
                where (experiment_id, row_index) = (target_id, s.experiment_row)
                    and cell.column_index = column_index.column_index offset 0
            )
            and (select count(distinct setup_id) from public.messages where chat_id = c.id) = 1
        union all
        select u.row_index, u.column_index, u.session_id, u.chat_id, u.turn + 1, answer.id
        from unfinished u, lateral (
            select m.id from public.messages m
            where chat_id = u.chat_id and role = 'assistant' and status = 'complete'
                and abreast.find_derived_index(u.session_id, prompt_id, 'turn') = u.turn + 1
                and (select parent_id from public.messages where id = m.parent_id)
                    is not distinct from u.id
                and abreast.matches_column(
                    (select to_jsonb(s) from public.setups s where id = m.setup_id),
                    columns -> u.column_index
                )
            order by position limit 1
        ) answer
    ), listed as (
        select row_index, column_index, turn, id from unfinished where turn >= 0
        union all
        select row_index, column_index, ordinality - 1, id
        from abreast.staged_cells, unnest(message_ids) with ordinality as message_ref (id)
        where experiment_id = target_id
    ), answers as (
        select row_index, column_index, listed.turn as turn_index, m.*,
            coalesce((m.steps -> -2 ->> 'content_end')::integer, 0) as steps_end,
            (select content from public.session_prompts where id = m.prompt_id) as prompt
        from listed, lateral (select * from public.messages where id = listed.id limit 1) m
    )
    select experiment.user_id, target_id, row_index, column_index, turn_index, a.id, ballot_key,
        case when status = 'complete' then setup_id end, status, content,
        steps_end + 2 * (steps_end > 0 and substr(content, steps_end + 1, 2) = e'\n\n')::integer,
        reasoning, tool_invocations, steps, telemetry, replay,
        -- This equals `reuse.compute_answer_keys`.
        case when status = 'complete' then md5(
            (
                select string_agg(convert_to(part, 'UTF8') || '\x00'::bytea, '' order by ordinality)
                from public.setups s, unnest(array[
                    model_name, json_strip_nulls(settings)::text, array_to_json(tools)::text,
                    context_text, (row_index % (experiment.design ->> 'repeats')::integer)::text,
                    (
                        select count(*) from generate_series(0, column_index - 1) as earlier
                        where (columns -> earlier) - 'title' = (columns -> column_index::integer) - 'title'
                    )::text
                ]) with ordinality as parts (part)
                where s.id = setup_id
            ) || string_agg(convert_to(prompt, 'UTF8') || '\x00'::bytea, '')
                over (partition by row_index, column_index order by turn_index)
        )::uuid end,
        created_at
    from answers a;

    insert into public.cell_scores (
        user_id, experiment_id, row_index, column_index, check_index, passed, score, detail, created_at
    )
    select user_id, target_id, row_index, column_index, ordinality - 1, (result ->> 'passed')::boolean,
        (result ->> 'score')::float8, result ->> 'detail', created_at
    from abreast.staged_cells, jsonb_array_elements(checks) with ordinality as results (result)
    where experiment_id = target_id and outcome <> 'error' and result <> 'null';

    insert into public.experiment_cells (
        user_id, experiment_id, row_index, column_index, outcome, scored_checks, error, tags, created_at
    )
    select user_id, target_id, row_index, column_index, outcome,
        case outcome when 'error' then 0 else (1 << check_count) - 1 end,
        case outcome when 'error' then coalesce(error, (
            select coalesce(m.error, 'The answer was ' || status || '.') from public.messages m
            where id = message_ids[cardinality(message_ids)]
        ), 'It failed.') end,
        coalesce((
            select tags from public.sessions where experiment_id = target_id and experiment_row = row_index
        ), '{}'),
        created_at
    from abreast.staged_cells where experiment_id = target_id;
    delete from abreast.staged_cells where experiment_id = target_id;

    insert into public.revealed_turns (user_id, experiment_id, row_index, turn)
    select s.user_id, target_id, experiment_row, turn
    from public.sessions s,
        lateral (select id from public.session_prompts where session_id = s.id and revealed offset 0) p,
        abreast.find_derived_index(s.id, p.id, 'turn') as turn
    where s.experiment_id = target_id and turn is not null
    on conflict do nothing;

    unmodified_ids := array(
        select id from public.sessions s
        where experiment_id = target_id and not pinned and not blind and not exists (
            select from public.chats c, abreast.find_derived_index(s.id, c.id, 'chat') as column_index
            where session_id = s.id and (
                position = column_index and not muted
                and title is not distinct from columns -> column_index ->> 'title'
                and abreast.matches_column(to_jsonb(c), columns -> column_index)
            ) is not true offset 0
        ) and not exists (
            select from public.session_prompts p where session_id = s.id and (
                abreast.find_derived_index(s.id, p.id, 'turn') is null
                -- The title was derived from the first prompt, unless the user renamed the session.
                or position = 0 and not starts_with(
                    regexp_replace(left(ltrim(content), 10000), '\s', '', 'g'),
                    regexp_replace(s.title, '\s|…$', '', 'g')
                )
                or exists (
                    select from public.messages m
                    where prompt_id = p.id and role = 'assistant' and status in ('complete', 'stopped')
                        and not exists (select from public.cell_answers where id = m.id offset 0)
                    offset 0
                )
                or exists (
                    select from public.opinions where prompt_id = p.id and kind <> 'verdict' offset 0
                )
            ) offset 0
        )
    );
    with turns as materialized (
        select p.id, experiment_row, abreast.find_derived_index(s.id, p.id, 'turn') as turn
        from unnest(unmodified_ids) as unmodified (id),
            lateral (select id, experiment_row from public.sessions where id = unmodified.id limit 1) s,
            lateral (select id from public.session_prompts where session_id = s.id offset 0) p
    ), moved_votes as (
        update public.votes v
        set (prompt_id, experiment_id, row_index, turn) = (null, target_id, experiment_row, turns.turn)
        from turns where v.prompt_id = turns.id
    )
    update public.opinions o
    set (prompt_id, experiment_id, row_index, turn) = (null, target_id, experiment_row, turns.turn)
    from turns where o.prompt_id = turns.id;
    delete from public.sessions where id = any(unmodified_ids);
end
$$;

delete from sessions where experiment_id in (select id from experiments where status = 'deleted');
do $$
begin
    perform abreast.convert_row_sessions(id) from experiments where status <> 'deleted';
end
$$;
delete from abreast.staged_cells;

-- A table with deferred checks pending cannot be altered by a later migration.
set constraints all immediate;
set constraints all deferred;
