-- The review queue. A reviewer's transaction can read no table, so the server reaches the queue only
-- through the security-definer functions at the end of this file. Each of them starts from
-- `get_voter`, and none returns an author, telemetry, a score or another person's vote.
--
-- A queue's items are grouped by row. An item's `part` is its turn for a vote, and its column for
-- a label.

create type abreast.voter as (
    user_id uuid, experiment_id uuid, reviewer_id uuid, task text, selection text, check_index smallint
);

-- Returns the caller as a voter on the experiment `target_id`: the reviewer of a live link, or the
-- owner with the queue's `options`. It returns no row for any other caller.
create function abreast.get_voter(target_id uuid, options jsonb) returns setof abreast.voter
language sql stable rows 1 as $$
    select e.user_id, e.id, v.* from public.experiments e, lateral (
        select null::uuid, options ->> 'task', options ->> 'selection', (options ->> 'check_index')::smallint
        where e.user_id = auth.uid()
        union all
        select r.id, r.task, r.selection, r.check_index
        from abreast.live_links l join public.reviewers r on r.id = l.reviewer_id
        where l.id = auth.uid() and r.experiment_id = e.id
    ) v
    where e.id = target_id and e.status <> 'deleted'
$$;

-- A reviewer's keys, and therefore the order of the answers, are independent of everyone else's.
create function abreast.mask_key(ballot_key uuid, reviewer_id uuid) returns uuid language sql immutable
return coalesce(md5(uuid_send(reviewer_id) || uuid_send(ballot_key))::uuid, ballot_key);

-- Returns whether nothing that the owner was sent links the answers of a row to their columns.
create function abreast.is_row_blind(target_id uuid, target_row integer) returns boolean
language plpgsql stable set enable_seqscan = off as $$
begin
    return not exists (
        -- A reused answer is also in other experiments, under the same key.
        select from (
            select target_id as experiment_id, target_row as row_index
            union
            select copy.experiment_id, copy.row_index from public.cell_answers a, lateral (
                select * from public.cell_answers
                where reuse_key = a.reuse_key and ballot_key = a.ballot_key offset 0
            ) copy
            where (a.experiment_id, a.row_index) = (target_id, target_row)
        ) linked
        where (select authors_shown_at is not null from public.experiments where id = linked.experiment_id)
            or exists (
                -- The server's own tie on identical answers reveals a turn without sending it.
                select from public.revealed_turns r
                where (experiment_id, row_index) = (linked.experiment_id, linked.row_index) and not exists (
                    select from public.votes
                    where subject_id = abreast.get_turn_id(r.experiment_id, r.row_index, r.turn)
                        and identical and judge is null and reviewer_id is null
                )
            )
    ) and not exists (
        -- It is unknown whether a deleted original was shown.
        select from public.cell_answers a
        where (experiment_id, row_index) = (target_id, target_row) and reused and not exists (
            select from public.cell_answers
            where reuse_key = a.reuse_key and ballot_key = a.ballot_key and not reused offset 0
        )
    );
end
$$;

-- The cells that can be labelled. Cells have the same `identity` if all their texts and tool calls
-- are equal, so that a person cannot tell them apart.
create view abreast.label_cells with (security_invoker) as
select experiment_id, row_index, column_index, max(turn) as turn,
    bit_xor(hashtextextended(
        btrim(content, e' \t\r\n') || case when tool_invocations = '[]' then '' else
            jsonb_path_query_array(tool_invocations, '$[*].tool_name')::text
            || jsonb_path_query_array(tool_invocations, '$[*].args')::text
            || jsonb_path_query_array(tool_invocations, '$[*].result')::text end,
        turn
    )) as identity
from cell_answers join experiment_cells c using (experiment_id, row_index, column_index)
where c.outcome <> 'error' group by experiment_id, row_index, column_index;
revoke all on abreast.label_cells from public, anon, authenticated, service_role;

-- Returns the rows from `first_row` to `last_row` that have items for `voter`. Bit n of `parts` is set
-- if part n is an item. A row of a running experiment has none until all its cells have ended.
create function abreast.list_row_parts(voter abreast.voter, first_row integer, last_row integer)
returns table (row_index integer, parts bigint)
language plpgsql stable set jit = off set plan_cache_mode = force_custom_plan set work_mem = '32MB'
-- The statistics of a new experiment are stale, and a nested loop could take quadratic time.
set enable_nestloop = off set enable_seqscan = off as $$
#variable_conflict use_column
declare
    column_count integer;
    check_count integer;
    is_running boolean;
begin
    select json_array_length(design -> 'columns'), json_array_length(design -> 'checks'), status = 'running'
    into column_count, check_count, is_running from public.experiments where id = voter.experiment_id;
    return query
    with items as (
        select row_index, turn as part from public.cell_answers
        where voter.task = 'vote' and experiment_id = voter.experiment_id
            and row_index between first_row and last_row and status = 'complete'
        group by row_index, turn
        having min(abreast.hash_answer(content, tool_invocations))
            <> max(abreast.hash_answer(content, tool_invocations))
        union all
        select row_index, min(column_index) from abreast.label_cells
        where voter.task = 'label' and experiment_id = voter.experiment_id
            and row_index between first_row and last_row
        group by row_index, identity
    )
    select row_index, bit_or(1::bigint << part) from items
    where voter.selection = 'all' and not is_running or row_index in (
        select row_index from public.experiment_cells, abreast.get_outcome(outcome, scored_checks, check_count) o
        where experiment_id = voter.experiment_id and row_index between first_row and last_row
        group by row_index
        having (not is_running or count(*) = column_count)
            and (voter.selection = 'all' or bool_or(o = 'passed') and bool_or(o = 'failed'))
    )
    group by row_index;
end
$$;

-- A cache of `list_row_parts`, which reads every answer. `parts` is indexed by `row_index + 1`.
create table abreast.queue_parts (
    user_id uuid not null,
    experiment_id uuid not null,
    task text not null,
    selection text not null,
    version text not null,
    parts bigint[] not null,
    row_count integer not null,
    item_count integer not null,
    -- While the experiment runs, the cache is used until this time even if its version is outdated.
    refresh_at timestamptz not null,
    created_at timestamptz not null default now(),
    primary key (experiment_id, task, selection),
    foreign key (experiment_id, user_id) references experiments (id, user_id) on delete cascade
);
call abreast.guard('abreast.queue_parts');

create function abreast.load_queue_parts(voter abreast.voter) returns abreast.queue_parts
language plpgsql set jit = off set enable_nestloop = off as $$
declare
    current_version text;
    is_running boolean;
    cached abreast.queue_parts;
    started_at timestamptz := clock_timestamp();
begin
    select concat_ws(' ', status, ended_at, done_count, error_count, unchecked_count, score_count,
        json_array_length(design -> 'checks')), status = 'running'
    into current_version, is_running from public.experiments where id = voter.experiment_id;
    select * into cached from abreast.queue_parts
    where (experiment_id, task, selection) = (voter.experiment_id, voter.task, voter.selection)
        and (version = current_version or is_running and refresh_at > started_at);
    if not found then
        insert into abreast.queue_parts
        with listed as materialized (select * from abreast.list_row_parts(voter, 0, 2147483647))
        select voter.user_id, voter.experiment_id, voter.task, voter.selection, current_version,
            coalesce(array_agg(coalesce(parts, 0) order by row_index), '{}'), count(parts),
            coalesce(sum(bit_count(parts::bit(64))), 0),
            -- At most a tenth of the time is spent on refreshes that take longer than 0.1 s.
            clock_timestamp() + 10 * (clock_timestamp() - started_at) - interval '1 second'
        from generate_series(0, (select max(row_index) from listed)) as all_rows (row_index)
        left join listed using (row_index)
        on conflict (experiment_id, task, selection) do update
        set (version, parts, row_count, item_count, refresh_at) = (
            excluded.version, excluded.parts, excluded.row_count, excluded.item_count, excluded.refresh_at
        )
        returning * into cached;
    end if;
    return cached;
end
$$;

-- Returns the items of `queue_parts` that `voter` has voted on or labelled.
create function abreast.list_reviewed_items(voter abreast.voter, queue_parts bigint[])
returns table (row_index integer, part integer, created_at timestamptz)
language plpgsql stable set jit = off as $$
#variable_conflict use_column
begin
    return query select * from (
        select row_index, turn as part, created_at from public.votes
        where voter.task = 'vote' and experiment_id = voter.experiment_id and judge is null
            and reviewer_id is not distinct from voter.reviewer_id
        union all
        select row_index, column_index, created_at from public.labels
        where voter.task = 'label' and experiment_id = voter.experiment_id
            and (reviewer_id, check_index) is not distinct from (voter.reviewer_id, voter.check_index)
    ) reviewed
    where queue_parts[row_index + 1] >> part & 1 = 1;
end
$$;

-- An item's id is its turn's id. For a label, it also has a dot and the key of the answer.
create function abreast.get_item_id(voter abreast.voter, target_row integer, part integer) returns text
language plpgsql stable set enable_seqscan = off as $$
begin
    return case when voter.task = 'vote' then abreast.get_turn_id(voter.experiment_id, target_row, part)::text
    else (
        select abreast.get_turn_id(experiment_id, row_index, turn) || '.'
            || abreast.mask_key(ballot_key, voter.reviewer_id)
        from public.cell_answers
        where (experiment_id, row_index, column_index) = (voter.experiment_id, target_row, part)
        order by turn desc limit 1
    ) end;
end
$$;

create function abreast.get_turn_fingerprint(target_id uuid, target_row integer, target_turn integer)
returns text language plpgsql stable set enable_seqscan = off as $$
begin
    return (
        select encode(sha256(string_agg(uuid_send(ballot_key), '' order by ballot_key)), 'hex')
        from public.cell_answers
        where (experiment_id, row_index, turn) = (target_id, target_row, target_turn) and status = 'complete'
    );
end
$$;

-- A row's position in the queue of the voter with `own_seed`. It is the lesser of two independent
-- hashes, so every prefix of a queue is a uniform sample, and about half of it is in every queue.
create function abreast.rank_row(row_index integer, shared_seed bigint, own_seed bigint) returns bigint
language sql immutable
return least(hashint4extended(row_index, shared_seed), hashint4extended(row_index, own_seed));

create function abreast.get_queue_seeds(voter abreast.voter, out shared_seed bigint, out own_seed bigint)
language sql stable as $$
    select hashtextextended(voter.experiment_id::text, 0),
        hashtextextended(concat(voter.experiment_id, coalesce(voter.reviewer_id, voter.user_id)), 0)
$$;

create function abreast.get_differing_check_count(voter abreast.voter) returns smallint
language sql stable as $$
    select json_array_length(design -> 'checks')::smallint from public.experiments
    where id = voter.experiment_id and voter.selection = 'differing'
$$;

-- The owner's queue of all cases passes over the rows that they reviewed under another selection or by
-- choice. Its sample is uniform only with those rows, so the ones up to `last_row` join it.
create function abreast.extend_random_sample(voter abreast.voter, last_row integer) returns void
language plpgsql as $$
declare
    shared_seed bigint;
    own_seed bigint;
    last_rank bigint;
begin
    if voter.reviewer_id is not null or voter.selection <> 'all' then
        return;
    end if;
    select * into shared_seed, own_seed from abreast.get_queue_seeds(voter);
    last_rank := abreast.rank_row(last_row, shared_seed, own_seed);
    update public.votes set selection = 'all', differing_check_count = null
    where voter.task = 'vote' and experiment_id = voter.experiment_id and reviewer_id is null
        and judge is null and not identical and selection is distinct from 'all'
        and abreast.rank_row(row_index, shared_seed, own_seed) <= last_rank;
    update public.labels set selection = 'all', differing_check_count = null
    where voter.task = 'label' and experiment_id = voter.experiment_id and reviewer_id is null
        and check_index is not distinct from voter.check_index and selection <> 'all'
        and abreast.rank_row(row_index, shared_seed, own_seed) <= last_rank;
end
$$;

create function abreast.get_row_case(experiment public.experiments, row_index integer)
returns setof public.prompt_cases language sql stable rows 1 as $$
    select c.* from (select row_index / (experiment.design ->> 'repeats')::integer) i (case_index),
        public.prompt_cases c
    where set_id = experiment.set_id and position = coalesce(experiment.case_positions[case_index + 1], case_index)
$$;

-- Resolves the turn `turn_id`, and for a label the answer with `answer_key`, to an item that the caller
-- may review. It also accepts a turn or an answer that the queue skips as identical to another.
create function abreast.find_item(turn_id uuid, answer_key uuid, options jsonb)
returns table (voter abreast.voter, row_index integer, turn integer, column_indexes smallint[])
language plpgsql stable rows 1 set enable_seqscan = off set jit = off as $$
#variable_conflict use_column
declare
    item record;
    row_selector abreast.voter;
begin
    select v as voter, t.* into item
    from abreast.find_turn(turn_id) t, abreast.get_voter(t.experiment_id, options) v;
    if not found then
        return;
    end if;
    voter := item.voter;
    row_index := item.row_index;
    turn := item.turn;
    if (voter.task = 'label') <> (answer_key is not null) then
        return;
    end if;
    row_selector := voter;
    row_selector.task := 'label';  -- Every selected row has an answer to label.
    if voter.selection <> 'all'
        and not exists (select from abreast.list_row_parts(row_selector, row_index, row_index))
    then
        return;
    end if;
    if voter.task = 'vote' then
        column_indexes := array(
            select a.column_index from public.cell_answers a
            where (a.experiment_id, a.row_index, a.turn) = (item.experiment_id, item.row_index, item.turn)
                and a.status = 'complete'
        );
    else
        with cells as materialized (
            select * from abreast.label_cells c
            where (c.experiment_id, c.row_index, c.turn) = (item.experiment_id, item.row_index, item.turn)
        )
        select array_agg(c.column_index order by c.column_index) into column_indexes from cells c
        where c.identity in (
            select identity from cells join public.cell_answers a using (experiment_id, row_index, column_index, turn)
            where abreast.mask_key(a.ballot_key, voter.reviewer_id) = answer_key
        );
    end if;
    if cardinality(column_indexes) > 0 then
        return next;
    end if;
end
$$;

create function abreast.get_invitation()
returns table (experiment_id uuid, name text, task text, instructions text, expires_at timestamptz)
language sql stable security definer set search_path = '' as $$
    select r.experiment_id, r.name, r.task, r.instructions, l.expires_at
    from abreast.live_links l join public.reviewers r on r.id = l.reviewer_id
    where l.id = auth.uid() and exists (select from abreast.get_voter(r.experiment_id, null))
$$;

-- Returns the caller's progress, and the unreviewed items of the next row. The search starts after the
-- row `after_row` and passes over `skip_count` items. Both wrap around at the end of the queue.
create function abreast.read_queue(target_id uuid, options jsonb, skip_count integer, after_row integer)
returns table (
    task text, done integer, "left" integer, done_rows integer, left_rows integer, is_growing boolean,
    is_blind boolean, next_row integer, item_ids text[], recent_ids text[]
) language plpgsql security definer set search_path = '' set jit = off set work_mem = '32MB' as $$
declare
    voter abreast.voter;
    queue abreast.queue_parts;
    queue_parts bigint[];
    open_parts bigint[];
    shared_seed bigint;
    own_seed bigint;
    reviewed record;
    candidate record;
    open_ids text[];
    duplicate_count integer;
begin
    select * into voter from abreast.get_voter(target_id, options);
    if not found then
        return;
    end if;
    select * into shared_seed, own_seed from abreast.get_queue_seeds(voter);
    queue := abreast.load_queue_parts(voter);
    queue_parts := queue.parts;
    open_parts := queue_parts;
    task := voter.task;
    done := 0;
    done_rows := 0;
    recent_ids := '{}';
    for reviewed in
        select * from abreast.list_reviewed_items(voter, queue_parts) r order by r.created_at desc
    loop
        done := done + 1;
        open_parts[reviewed.row_index + 1] := open_parts[reviewed.row_index + 1] # (1::bigint << reviewed.part);
        done_rows := done_rows + (open_parts[reviewed.row_index + 1] = 0)::integer;
        if done <= 20 then
            recent_ids := recent_ids || abreast.get_item_id(voter, reviewed.row_index, reviewed.part);
        end if;
    end loop;
    skip_count := skip_count % greatest(queue.item_count - done, 1);
    item_ids := '{}';
    for candidate in
        select row_index, parts from (
            select unnest(open_parts) as parts, generate_series(0, cardinality(open_parts) - 1) as row_index
        ) all_rows
        where parts <> 0
        -- Subtracting modulo 2^63 rotates the order, so that it starts after `after_row`.
        order by ((abreast.rank_row(row_index, shared_seed, own_seed) >> 2)
            - coalesce((abreast.rank_row(after_row, shared_seed, own_seed) >> 2) + 1, -1::bigint << 61)
        ) & 9223372036854775807
    loop
        -- A vote on the same answers elsewhere, such as in a copy of the row, also counts.
        select array_agg(id order by sort_key) filter (where not is_duplicate), count(*) filter (where is_duplicate)
        into open_ids, duplicate_count from (
            select id, case voter.task when 'vote' then to_char(part, '00') else id end as sort_key,
                voter.task = 'vote' and exists (
                    select from public.votes v
                    where v.user_id = voter.user_id and v.fingerprint = item.fingerprint and v.judge is null
                        and v.reviewer_id is not distinct from voter.reviewer_id offset 0
                ) as is_duplicate
            from (
                select part, abreast.get_item_id(voter, candidate.row_index, part) as id,
                    abreast.get_turn_fingerprint(target_id, candidate.row_index, part) as fingerprint
                from generate_series(0, 63) as part where candidate.parts >> part & 1 = 1 offset 0
            ) item
        ) items;
        done := done + duplicate_count;
        if open_ids is null then
            done_rows := done_rows + 1;
            continue;
        end if;
        next_row := candidate.row_index;
        item_ids := open_ids[least(skip_count + 1, cardinality(open_ids)):];
        skip_count := skip_count - cardinality(open_ids);
        exit when skip_count < 0;
    end loop;
    "left" := queue.item_count - done;
    left_rows := queue.row_count - done_rows;
    select e.status = 'running', voter.reviewer_id is not null or case when next_row is null
        then e.authors_shown_at is null else abreast.is_row_blind(target_id, next_row) end
    into is_growing, is_blind from public.experiments e where e.id = target_id;
    return next;
end
$$;

-- Returns an item's case, its answers and the caller's own review. The server renders the prompt from
-- `cells` and `templates`, and sends neither.
create function abreast.get_queue_item(turn_id uuid, answer_key uuid, options jsonb) returns json
language plpgsql stable security definer set search_path = '' set enable_seqscan = off set jit = off as $$
declare
    item record;
    voter abreast.voter;
begin
    select * into item from abreast.find_item(turn_id, answer_key, options);
    if not found then
        return null;
    end if;
    voter := item.voter;
    return (
        select json_build_object(
            'experiment_id', e.id, 'turn', item.turn, 'cells', c.cells, 'case_key', c.case_key,
            'cluster_key', c.cluster_key, 'layout', (select layout from public.prompt_sets where id = e.set_id),
            'is_generating', abreast.is_turn_generating(e.id, item.row_index, item.turn),
            'prompts', e.design -> 'prompts',
            'templates', array(
                select json_build_object('prompts', value -> 'prompts', 'context_text', value -> 'context_text')
                from json_array_elements(e.design -> 'columns')
            ),
            'first_column', (
                select min(column_index) from public.cell_answers
                where (experiment_id, row_index, turn) = (e.id, item.row_index, item.turn)
            ),
            'check_kind', e.design -> 'checks' -> voter.check_index::integer -> 'kind',
            'rubric', e.design -> 'checks' -> voter.check_index::integer -> 'value',
            'answers', array(
                select json_agg(json_build_object(
                    'key', abreast.mask_key(ballot_key, voter.reviewer_id), 'content', content, 'calls', array(
                        select jsonb_build_object(
                            'tool_name', call -> 'tool_name', 'args', call -> 'args', 'state', call -> 'state',
                            'result', call -> 'result'
                        ) from jsonb_array_elements(tool_invocations) as call
                    )
                ) order by turn)
                from public.cell_answers
                where (experiment_id, row_index) = (e.id, item.row_index) and turn <= item.turn
                    and column_index = any(
                        case voter.task when 'vote' then item.column_indexes else item.column_indexes[:1] end
                    )
                group by column_index
                order by max(abreast.mask_key(ballot_key, voter.reviewer_id)::text collate "C")
                    filter (where turn = item.turn)
            ),
            'review', case voter.task when 'vote' then (
                select json_build_object(
                    'id', v.id, 'outcome', outcome, 'note', note, 'blind', blind, 'identical', identical,
                    'created_at', v.created_at, 'updated_at', updated_at, 'won_by_key', (
                        select json_object_agg(abreast.mask_key(ballot_key, voter.reviewer_id), won order by random())
                        from public.vote_answers where vote_id = v.id
                    )
                ) from public.votes v
                where subject_id = turn_id and judge is null and reviewer_id is not distinct from voter.reviewer_id
            ) else (
                select json_build_object(
                    'id', l.id, 'outcome', case when passed then 'pass' else 'fail' end, 'note', note,
                    'blind', blind, 'created_at', l.created_at, 'updated_at', updated_at
                ) from public.labels l
                where (experiment_id, row_index, column_index) = (e.id, item.row_index, item.column_indexes[1])
                    and (reviewer_id, check_index) is not distinct from (voter.reviewer_id, voter.check_index)
            ) end
        )
        from public.experiments e, abreast.get_row_case(e, item.row_index) c where e.id = voter.experiment_id
    );
end
$$;

-- Returns the file `file_id` if the case of the turn `turn_id` has it, and the caller's queue has that row.
create function abreast.get_queue_file(turn_id uuid, file_id uuid, files_key text)
returns table (name text, media_type text, data bytea)
language sql stable security definer set search_path = '' set enable_seqscan = off set jit = off as $$
    select a.name, a.media_type, a.data
    from abreast.find_turn(turn_id) t, abreast.get_voter(t.experiment_id, '{"selection": "all"}') v,
        public.experiments e, abreast.get_row_case(e, t.row_index) c, public.attachments a
    where e.id = v.experiment_id and (a.id, a.user_id) = (file_id, v.user_id)
        and (c.cells -> files_key)::jsonb @> jsonb_build_array(jsonb_build_object('id', file_id))
        and (v.selection = 'all' or exists (select from abreast.list_row_parts(v, t.row_index, t.row_index)))
$$;

-- Saves the caller's vote. `answer_keys` are the answers that it compared, and `winner_keys` those that
-- won. An unchanged choice keeps its `blind` flag, and a changed vote keeps its selection.
create function abreast.save_queue_vote(
    turn_id uuid, options jsonb, new_outcome text, new_note text, answer_keys uuid[], winner_keys uuid[],
    is_identical boolean, turn_hash uuid, turn_cluster uuid
) returns boolean
language plpgsql security definer set search_path = '' set enable_seqscan = off set jit = off as $$
declare
    item record;
    voter abreast.voter;
    answer_ids uuid[];
    ballot_keys uuid[];
    wins boolean[];
    is_current boolean;
    saved_id uuid;
begin
    select * into item from abreast.find_item(turn_id, null, options);
    if not found then
        return false;
    end if;
    voter := item.voter;
    perform pg_advisory_xact_lock(hashtext(turn_id::text));
    select array_agg(id order by ballot_key), array_agg(ballot_key order by ballot_key),
        array_agg(abreast.mask_key(ballot_key, voter.reviewer_id) = any(winner_keys) order by ballot_key),
        bool_and(abreast.mask_key(ballot_key, voter.reviewer_id) = any(answer_keys))
    into answer_ids, ballot_keys, wins, is_current from public.cell_answers
    where (experiment_id, row_index, turn) = (voter.experiment_id, item.row_index, item.turn) and status = 'complete';
    if not is_current then
        return false;
    end if;
    -- A changed vote may be on any row, so it does not show how far the queue has advanced.
    if not is_identical and not exists (
        select from public.votes
        where subject_id = turn_id and judge is null and reviewer_id is not distinct from voter.reviewer_id
    ) then
        perform abreast.extend_random_sample(voter, item.row_index);
    end if;
    insert into public.votes as v (
        user_id, reviewer_id, experiment_id, row_index, turn, outcome, note, identical, prompt_hash, cluster,
        fingerprint, selection, differing_check_count, blind
    ) values (
        voter.user_id, voter.reviewer_id, voter.experiment_id, item.row_index, item.turn, new_outcome,
        coalesce(new_note, ''), is_identical, turn_hash, turn_cluster,
        abreast.get_turn_fingerprint(voter.experiment_id, item.row_index, item.turn),
        case when not is_identical then voter.selection end,
        case when not is_identical then abreast.get_differing_check_count(voter) end,
        voter.reviewer_id is not null or abreast.is_row_blind(voter.experiment_id, item.row_index)
    )
    on conflict (subject_id, reviewer_id) where judge is null do update
    set outcome = new_outcome, note = coalesce(new_note, v.note), identical = is_identical,
        fingerprint = excluded.fingerprint, blind = excluded.blind or v.blind and (
            select array_agg(ballot_key order by ballot_key) = ballot_keys and array_agg(won order by ballot_key) = wins
            from public.vote_answers where vote_id = v.id
        )
    returning id into saved_id;
    delete from public.vote_answers where vote_id = saved_id;
    insert into public.vote_answers (user_id, vote_id, message_id, won)
    select voter.user_id, saved_id, * from unnest(answer_ids, wins);
    perform abreast.derive_comparisons(array[saved_id]);
    return true;
end
$$;

-- Saves the caller's label on the answer with `answer_key`, and on the row's identical answers.
create function abreast.save_queue_label(
    turn_id uuid, answer_key uuid, options jsonb, is_passed boolean, new_note text
) returns void language sql security definer set search_path = '' set enable_seqscan = off set jit = off as $$
    select abreast.extend_random_sample(voter, row_index) from abreast.find_item(turn_id, answer_key, options) item
    where answer_key is not null and not exists (
        select from public.labels l
        where (l.experiment_id, l.row_index) = ((voter).experiment_id, item.row_index)
            and (l.reviewer_id, l.check_index) is not distinct from ((voter).reviewer_id, (voter).check_index)
    );
    insert into public.labels as l (
        user_id, reviewer_id, check_index, selection, differing_check_count, experiment_id, row_index,
        column_index, turn, ballot_key, passed, note, blind
    )
    select a.user_id, (voter).reviewer_id, (voter).check_index, (voter).selection,
        abreast.get_differing_check_count(voter), a.experiment_id, a.row_index,
        a.column_index, a.turn, a.ballot_key, is_passed, coalesce(new_note, ''),
        (voter).reviewer_id is not null or abreast.is_row_blind(a.experiment_id, a.row_index)
    from abreast.find_item(turn_id, answer_key, options) item, lateral (
        select * from public.cell_answers
        where (experiment_id, row_index, turn) = ((voter).experiment_id, item.row_index, item.turn)
            and column_index = any(column_indexes) offset 0
    ) a
    where answer_key is not null
    on conflict (experiment_id, row_index, column_index, reviewer_id, check_index) do update
    set passed = is_passed, note = coalesce(new_note, l.note), blind = excluded.blind or l.blind and l.passed = is_passed
$$;

-- Sets the note of the caller's vote on the turn `turn_id`.
create function abreast.set_queue_note(turn_id uuid, options jsonb, new_note text) returns void
language sql security definer set search_path = '' set enable_seqscan = off set jit = off as $$
    update public.votes v set note = new_note from abreast.find_item(turn_id, null, options)
    where subject_id = turn_id and judge is null and v.reviewer_id is not distinct from (voter).reviewer_id
$$;

create function abreast.delete_queue_review(turn_id uuid, answer_key uuid, options jsonb) returns void
language sql security definer set search_path = '' set enable_seqscan = off set jit = off as $$
    delete from public.votes v using abreast.find_item(turn_id, answer_key, options)
    where answer_key is null and subject_id = turn_id and judge is null
        and v.reviewer_id is not distinct from (voter).reviewer_id;
    delete from public.labels l using abreast.find_item(turn_id, answer_key, options) item
    where answer_key is not null and (l.experiment_id, l.row_index) = ((voter).experiment_id, item.row_index)
        and column_index = any(column_indexes)
        and (l.reviewer_id, l.check_index) is not distinct from ((voter).reviewer_id, (voter).check_index);
$$;

-- For the owner: the numbers of reviewed and remaining items of each reviewer of `target_id`.
create function abreast.count_reviewer_items(target_id uuid)
returns table (id uuid, done integer, "left" integer)
language plpgsql security definer set search_path = '' set jit = off as $$
declare
    voter abreast.voter;
    queue abreast.queue_parts;
    queue_parts bigint[];
begin
    for voter in
        select r.user_id, r.experiment_id, r.id, r.task, r.selection, r.check_index from public.reviewers r
        where r.experiment_id = target_id and r.user_id = auth.uid() order by r.task, r.selection
    loop
        if (queue.task, queue.selection) is distinct from (voter.task, voter.selection) then
            queue := abreast.load_queue_parts(voter);
            queue_parts := queue.parts;
        end if;
        id := voter.reviewer_id;
        done := (select count(*) from abreast.list_reviewed_items(voter, queue_parts));
        "left" := queue.item_count - done;
        return next;
    end loop;
end
$$;

revoke all on function
    abreast.get_voter, abreast.mask_key, abreast.is_row_blind, abreast.list_row_parts,
    abreast.load_queue_parts, abreast.list_reviewed_items, abreast.get_item_id, abreast.get_turn_fingerprint,
    abreast.rank_row, abreast.get_row_case, abreast.find_item, abreast.get_invitation, abreast.read_queue,
    abreast.get_queue_item, abreast.get_queue_file, abreast.save_queue_vote, abreast.save_queue_label,
    abreast.set_queue_note, abreast.delete_queue_review, abreast.count_reviewer_items,
    abreast.get_queue_seeds, abreast.get_differing_check_count, abreast.extend_random_sample
from public;
grant execute on function
    abreast.is_row_blind, abreast.get_invitation, abreast.read_queue, abreast.get_queue_item,
    abreast.get_queue_file, abreast.save_queue_vote, abreast.save_queue_label, abreast.set_queue_note,
    abreast.delete_queue_review, abreast.count_reviewer_items
to abreast_server;
