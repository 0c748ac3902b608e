-- Search by words, and the index of what was said in sessions.
--
-- A text is folded and cut into slices, and a slice is indexed by its grams: what starts at each
-- character of each word, up to five characters long. So any part of a word is found, in any
-- script. Each gram starts with the number of its shelf, a run of 8,192 slices. A search takes one
-- shelf at a time, newest first, and stops when it has enough, so a common word is cheap too.

-- Drops case, accents and differences in spacing.
create function abreast.fold(original text) returns text language sql immutable parallel safe
return regexp_replace(
    case when octet_length(original) = length(original) then lower(original collate "C")
    else replace(replace(lower(normalize(
        regexp_replace(normalize(original, nfkd), '[\u0300-\u036f]', '', 'g'), nfc
    )), 'ς', 'σ'), 'ß', 'ss') end,
    '\s{2,}|[\t\n\r]', ' ', 'g'
);

-- They overlap, so that a phrase is whole in one of them.
create function abreast.slices(original text) returns table (start integer, folded text)
language sql immutable parallel safe
begin atomic
    select far + near, abreast.fold(substr(block, near + 1, 20500))
    -- In two steps, because substr walks from the start.
    from generate_series(0, length(original) - 1, 300000) far,
        lateral (select substr(original, far + 1, 300500) as block offset 0) blocks,
        generate_series(0, least(length(block), 300000) - 1, 20000) near;
end;

create function abreast.shelf(slice_id bigint) returns bigint language sql immutable parallel safe
return slice_id >> 13;

-- The owner is one more gram, which keeps other users' slices from being read at all.
create function abreast.grams(slice_id bigint, owner text, folded text) returns tsvector
language plpgsql immutable parallel safe cost 100000 as $$
declare
    mark text := abreast.shelf(slice_id) || ' ';
begin
    return array_to_tsvector((mark || ' ' || owner) || array(
        select mark || substr(piece, generate_series(1, least(length(piece), 60)), 5)
        -- In two steps again: a word may be a whole paragraph.
        from (
            select substr(word, generate_series(1, length(word), 60), 64)
            from (select distinct unnest(string_to_array(folded, ' '))) words (word)
        ) pieces (piece)
    ));
end
$$;

-- What to ask of the index, with a tab in place of the shelf, and the patterns that settle it.
create function abreast.word_query(terms text[], owners text[], out grams text, out patterns text[])
language plpgsql immutable as $$
begin
    terms := array(select abreast.fold(term) from unnest(terms) term);
    patterns := array(
        select '%' || regexp_replace(term, '([%_\\])', '\\\1', 'g') || '%' from unnest(terms) term
    );
    with words as (
        select word, max(length(word)) over () as longest
        from unnest(string_to_array(array_to_string(terms, ' '), ' ')) word where word <> ''
    ), needed as (
        select distinct substr(word, least(start, greatest(length(word) - 4, 1)), 5) as gram
        from words, generate_series(1, length(word), 4) start
        -- Very short words start too many grams to be worth asking for.
        where length(word) >= least(longest, 3)
    )
    select string_agg(
        E'''\t ' || regexp_replace(gram, '([''\\])', '\1\1', 'g')
            || case when length(gram) < 5 then ''':*' else '''' end,
        ' & '
    ) into grams
    from (select gram from needed order by length(gram) desc limit 6) longest;
    grams := grams || (
        select ' & (' || string_agg(E'''\t  ' || owner || '''', ' | ') || ')' from unnest(owners) owner
    );
end
$$;

-- New grams wait in the index's pending list until their transaction ends. Filed one by one, each
-- would write its whole list of slices to the log. Left there, each shelf's search would read them.
create function abreast.file_pending_grams() returns trigger
language plpgsql security definer set search_path = '' as $$
begin
    perform gin_clean_pending_list(tg_argv[0]::regclass);
    return null;
end
$$;

create table abreast.item_words (
    id bigint primary key generated always as identity,
    item_id uuid not null,
    owner text not null,
    start integer not null,
    folded text not null,
    created_at timestamptz not null default now(),
    foreign key (item_id, owner) references context_items (id, owner)
        on update cascade on delete cascade
);
create index on abreast.item_words (item_id);
create index item_grams on abreast.item_words using gin (abreast.grams(id, owner, folded));
create constraint trigger file_grams after insert on abreast.item_words initially deferred
for each row execute function abreast.file_pending_grams('abreast.item_grams');
call abreast.guard_by_owner('abreast.item_words');

-- Left to choose, PostgreSQL would plan the insert anew for each item.
create function abreast.index_item_words() returns trigger language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
begin
    if tg_op = 'UPDATE' then
        delete from abreast.item_words where item_id = new.id;
    end if;
    insert into abreast.item_words (item_id, owner, start, folded)
    select new.id, new.owner, start,
        abreast.fold(concat_ws(' ', new.title, new.category, array_to_string(new.tags, ' '), ''))
            || folded
    from abreast.slices(new.content);
    return null;
end
$$;
create trigger index_words after insert or update of title, category, tags, content
on context_items for each row execute function abreast.index_item_words();

-- One row for each prompt and each finished answer. A turn pays only for this row: words and
-- meaning are added later, in the background.
create table abreast.history (
    id uuid primary key default gen_random_uuid(),
    sequence_number bigint generated always as identity,
    user_id uuid not null,
    prompt_id uuid unique references session_prompts on delete cascade,
    message_id uuid unique references messages on delete cascade,
    has_words boolean not null default false,
    has_meaning boolean not null default false,
    created_at timestamptz not null default now(),
    check (num_nonnulls(prompt_id, message_id) = 1)
);
create index on abreast.history (user_id, sequence_number) where not has_words;
create index on abreast.history (user_id, sequence_number) where not has_meaning;
call abreast.guard_by_user('abreast.history');

create view abreast.history_texts with (security_invoker) as
select h.*, coalesce(
    (select content from session_prompts where id = h.prompt_id),
    (select content from messages where id = h.message_id)
) as content
from abreast.history h;
grant select, update on abreast.history_texts to abreast_server;

create function abreast.note_prompt() returns trigger
language plpgsql security definer set search_path = '' as $$
begin
    insert into abreast.history (user_id, prompt_id) values (new.user_id, new.id);
    return null;
end
$$;
create trigger note_prompt after insert on session_prompts
for each row execute function abreast.note_prompt();

-- An interrupted answer may end once more, with more text. Saving progress sets no status, so it
-- does not come here. A sealed answer comes again when it is revealed.
create function abreast.note_answer() returns trigger
language plpgsql security definer set search_path = '' as $$
begin
    delete from abreast.history where message_id = new.id;
    insert into abreast.history (user_id, message_id) select new.user_id, new.id
    where not exists (
        select from public.sessions where user_id = new.user_id and sealed_prompt_id = new.prompt_id
    );
    return null;
end
$$;
create trigger note_answer after insert or update of status on messages for each row
when (new.role = 'assistant' and new.status not in ('streaming', 'waiting') and new.content <> '')
execute function abreast.note_answer();

create table abreast.history_words (
    id bigint primary key generated always as identity,
    entry_id uuid not null references abreast.history on delete cascade,
    user_id uuid not null default auth.uid(),
    is_prompt boolean not null,
    start integer not null,
    folded text not null,
    created_at timestamptz not null default now()
);
create index on abreast.history_words (entry_id);
create index history_grams on abreast.history_words
using gin (abreast.grams(id, user_id::text, folded));
create constraint trigger file_grams after insert on abreast.history_words initially deferred
for each row execute function abreast.file_pending_grams('abreast.history_grams');
call abreast.guard_by_user('abreast.history_words');

create table abreast.history_passages (
    id uuid primary key default gen_random_uuid(),
    entry_id uuid not null references abreast.history on delete cascade,
    user_id uuid not null default auth.uid(),
    is_prompt boolean not null,
    start integer not null,
    length integer not null,
    meaning halfvec not null,
    created_at timestamptz not null default now()
);
create index on abreast.history_passages (entry_id);
create index on abreast.history_passages (user_id, is_prompt);
-- Apart, because suggestions look at prompts alone.
call abreast.index_meaning(
    'abreast.history_passages', 'past_prompts',
    indexed => 'is_prompt', owned => 'user_id = (select auth.uid())', one_per => 'entry_id'
);
call abreast.index_meaning(
    'abreast.history_passages', 'past_answers',
    indexed => 'not is_prompt', owned => 'user_id = (select auth.uid())', one_per => 'entry_id'
);
call abreast.guard_by_user('abreast.history_passages');

-- `@@` is not leakproof, so under row-level security its index would go unused. These two run
-- with their owner's rights instead, choose the caller's rows themselves, and return no text.
-- `offset 0` keeps each shelf a search of its own. A long text counts once, at its first match.

create function abreast.find_items(
    terms text[], wanted integer, owner_filter text, category_filter text, tags_filter text[],
    one_per_item boolean default true
) returns table (item_id uuid, start integer)
language plpgsql stable security definer set search_path = ''
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    owners text[] := array(
        select owner from unnest(array[auth.uid()::text, 'all']) owner
        where auth.uid() is not null and owner = coalesce(owner_filter, owner)
    );
    query record := abreast.word_query(terms, owners);
begin
    return query
    select w.item_id, w.start
    from generate_series((select abreast.shelf(max(id)) from abreast.item_words), 0, -1) shelf,
    lateral (
        select w.item_id, min(w.start) as start from abreast.item_words w
        where abreast.grams(id, owner, folded) @@ replace(query.grams, E'\t', shelf::text)::tsquery
            and owner = any(owners) and folded like all (query.patterns)
        group by w.item_id, case when not one_per_item then w.start end
        order by max(id) desc offset 0
    ) w
    where (category_filter is null and tags_filter = '{}') or (
        select category is not distinct from coalesce(category_filter, category)
            and tags @> tags_filter
        from public.context_items where id = w.item_id
    )
    limit wanted;
end
$$;

create function abreast.find_history(terms text[], wanted integer, prompts_only boolean)
returns table (entry_id uuid, start integer)
language plpgsql stable security definer set search_path = ''
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    caller uuid := auth.uid();
    query record := abreast.word_query(terms, array[caller::text]);
begin
    return query
    select w.entry_id, w.start
    from generate_series((select abreast.shelf(max(id)) from abreast.history_words), 0, -1) shelf,
    lateral (
        select w.entry_id, min(w.start) as start from abreast.history_words w
        where abreast.grams(id, user_id::text, folded)
                @@ replace(query.grams, E'\t', shelf::text)::tsquery
            and user_id = caller and (is_prompt or not prompts_only)
            and folded like all (query.patterns)
        group by w.entry_id order by max(id) desc offset 0
    ) w
    limit wanted;
end
$$;

-- For each background job, a user who has work waiting. The job is then done as that user.
create function abreast.indexing_work()
returns table (words uuid, items text, history uuid, suggestions boolean, busy boolean, model text)
language sql stable security definer set search_path = '' set enable_seqscan = off set jit = off as $$
    select
        (select user_id from abreast.history where not has_words limit 1),
        (
            select owner from public.context_items where embedding is null
            order by sequence_number desc limit 1
        ),
        (select user_id from abreast.history where not has_meaning limit 1),
        exists (select from public.query_items where embedding is null),
        exists (select from public.messages where status = 'streaming'),
        (select model from abreast.embedder)
$$;

-- Whether this model's vectors may be stored. The answer holds until the transaction ends.
create function abreast.is_embedder(chosen text) returns boolean
language sql security definer set search_path = '' as $$
    select model = chosen from abreast.embedder for share
$$;

create function abreast.use_embedder(chosen text) returns void
language plpgsql security definer set search_path = '' as $$
begin
    update abreast.embedder set model = chosen where model is distinct from chosen;
    if found then
        update public.context_items set embedding = null where embedding is not null;
        update public.query_items set embedding = null where embedding is not null;
        update abreast.history set has_meaning = false where has_meaning;
        delete from public.context_passages;
        delete from abreast.history_passages;
    end if;
end
$$;
