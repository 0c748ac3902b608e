-- Context items and suggested prompts, and search by meaning.

create extension if not exists vector with schema extensions;

-- The model that made every stored vector. `use_embedder` changes it and drops them in one step.
create table abreast.embedder (
    id boolean primary key default true check (id),
    model text,
    created_at timestamptz not null default now()
);
insert into abreast.embedder default values;
call abreast.guard('abreast.embedder');
create policy everyone_reads on abreast.embedder for select to abreast_server using (true);

create function abreast.digest(title text, content text) returns uuid language sql immutable
return md5(md5(title) || content)::uuid;

-- What is searched in place of an embedding: of length one, in half precision, and without a
-- narrow model's padding. It fits in its row, where it is read ten times as fast.
create function abreast.meaning(embedding vector) returns halfvec language sql immutable
return subvector(
    l2_normalize(embedding), 1,
    case when vector_norm(subvector(embedding, 385, 384)) = 0 then 384 else 768 end
)::halfvec;

-- Only a loaded pgvector lets an ordinary role name its settings below.
select '[1]'::vector;

-- Indexes the column `meaning` of the rows that are `indexed`, and writes the function
-- `abreast.nearest_NAME(query, wanted, PARAMETERS)`, which runs with its caller's rights. It gives
-- the nearest rows that are `owned` and `chosen`, one for each value of `one_per`. A function for
-- each table keeps its plans, which take longer to make than a small search takes to run.
--
-- HNSW finds the nearest of everyone's rows, and the planner cannot know how many of those will be
-- the caller's. So the search widens until enough are. As soon as it is cheaper to compare all of
-- the caller's rows, it does that.
create procedure abreast.index_meaning(
    target regclass, name text, parameters text default '', indexed text default 'true',
    owned text default 'true', chosen text default 'true', one_per text default 'id'
) language plpgsql as $$
begin
    execute format($sql$
        alter table %1$s alter meaning set storage main;
        -- One of the two is empty, as one model made all the vectors.
        create index %2$s_narrow on %1$s using hnsw ((meaning::halfvec(384)) halfvec_ip_ops)
        where %3$s and vector_dims(meaning) = 384;
        create index %2$s_wide on %1$s using hnsw ((meaning::halfvec(768)) halfvec_ip_ops)
        where %3$s and vector_dims(meaning) = 768;
    $sql$, target, name, indexed);

    execute format($sql$
        create function abreast.nearest_%2$s(query_embedding vector, wanted integer %4$s)
        returns table (row_id uuid, similarity float8) language plpgsql stable
        set search_path = public, extensions set plan_cache_mode = force_generic_plan
        set enable_sort = off set enable_seqscan = off set enable_bitmapscan = off set jit = off
        set hnsw.iterative_scan = off set hnsw.ef_search = 200 as $body$
        declare
            wide constant halfvec := l2_normalize(query_embedding)::halfvec;
            narrow constant halfvec := subvector(wide, 1, 384);
            -- So many rows are compared in the time that HNSW takes for one candidate.
            rows_a_candidate constant integer := 15;
            -- Only the first candidates are sure, so most should be left over.
            enough constant integer := wanted * 2 + 20;
            -- Unless a few long texts have all the near passages.
            plenty constant integer := enough * 5;
            candidates integer := greatest(200, enough * 2.5);
            -- A smaller share of the table would need more candidates than it is worth.
            fewest constant integer := sqrt(rows_a_candidate * enough * (
                select greatest(reltuples, 0)::float8 from pg_class where oid = %1$L::regclass
            ));
            hits no scroll cursor for
                (select id, %7$s as parent, meaning::halfvec(384) <#> narrow as distance from %1$s
                where %3$s and %5$s and %6$s and vector_dims(meaning) = 384 order by distance)
                union all
                (select id, %7$s, meaning::halfvec(768) <#> wide as distance from %1$s
                where %3$s and %5$s and %6$s and vector_dims(meaning) = 768 order by distance)
                order by distance;
            hit record;
            seen integer;
            parents uuid[];
            ids uuid[];
            similarities float8[];
        begin
            if wide is null then
                return;
            end if;
            while candidates <= 1000 and exists (
                select from %1$s where %3$s and %5$s
                offset greatest(fewest, candidates * rows_a_candidate)
            ) loop
                perform set_config('hnsw.ef_search', candidates::text, true);
                seen := 0; parents := '{}'; ids := '{}'; similarities := '{}';
                open hits;
                loop
                    fetch hits into hit;
                    exit when not found;
                    seen := seen + 1;
                    if hit.parent <> all(parents) then
                        parents := parents || hit.parent;
                        ids := ids || hit.id;
                        similarities := similarities || least(-hit.distance, 1);
                    end if;
                    if seen >= enough and cardinality(ids) >= wanted or seen >= plenty then
                        close hits;
                        return query select * from unnest(ids, similarities) limit wanted;
                        return;
                    end if;
                end loop;
                close hits;
                candidates := candidates * greatest(2, 1.5 * enough / (seen + 1));
            end loop;

            return query
            select id, least(-distance, 1) from (
                select distinct on (parent) id, distance from (
                    select id, %7$s as parent,
                        meaning <#> case vector_dims(meaning) when 384 then narrow else wide end
                    from %1$s where %3$s and %5$s and %6$s and meaning is not null offset 0
                ) compared (id, parent, distance)
                order by parent, distance
            ) best
            order by distance, id limit wanted;
        end
        $body$
    $sql$, target, name, indexed, ', ' || nullif(parameters, ''), owned, chosen, one_per);
end
$$;

-- A shorter embedding is padded with zeros, which keeps its cosine.
create table context_items (
    id uuid primary key default gen_random_uuid(),
    sequence_number bigint generated always as identity,
    title text not null,
    category text,
    tags text[] not null default '{}',
    -- A user's id, or 'all' for an item that everyone sees.
    owner text not null default auth.uid()::text,
    user_id uuid generated always as (nullif(owner, 'all')::uuid) stored
        references profiles on delete cascade,
    content text not null,
    -- The file that it was imported from.
    source text,
    digest uuid generated always as (abreast.digest(title, content)) stored,
    -- Of the title and the first passage. Null until the embedder has caught up.
    embedding vector(768),
    meaning halfvec generated always as (abreast.meaning(embedding)) stored,
    created_at timestamptz not null default now(),
    unique (id, owner)
);
create index on context_items (user_id);
create index on context_items (owner, sequence_number);
create index on context_items (digest);
create index on context_items (sequence_number) where embedding is null;
-- The policies limit the owners too, but not in a form that an index can serve.
call abreast.index_meaning(
    'context_items', 'context_items', 'owners text[], category_filter text, tags_filter text[]',
    owned => 'owner = any(owners)',
    chosen => '(category_filter is null or category = category_filter) and tags @> tags_filter'
);

-- The later passages of a long item. `start` and `length` count characters.
create table context_passages (
    id uuid primary key default gen_random_uuid(),
    item_id uuid not null,
    owner text not null,
    start integer not null,
    length integer not null,
    meaning halfvec not null,
    created_at timestamptz not null default now(),
    foreign key (item_id, owner) references context_items (id, owner)
        on update cascade on delete cascade
);
create index on context_passages (item_id);
create index on context_passages (owner);
call abreast.index_meaning(
    'context_passages', 'context_passages',
    'owners text[], category_filter text, tags_filter text[], one_per_item boolean',
    owned => 'owner = any(owners)',
    chosen => $$(category_filter is null and tags_filter = '{}' or (
        select (category_filter is null or category = category_filter) and tags @> tags_filter
        from context_items where id = item_id
    ))$$,
    one_per => 'case when one_per_item then item_id else id end'
);

-- For a table with an `owner`: users read their own rows and the shared ones, which admins write.
create procedure abreast.guard_by_owner(target regclass) language plpgsql as $$
begin
    call abreast.guard(target);
    execute format($sql$
        grant select on %1$s to authenticated;
        create policy own_rows on %1$s to authenticated
        using (owner = (select abreast.caller()::text));
        create policy shared_rows on %1$s for select to authenticated
        using (owner = 'all' and (select abreast.caller()) is not null);
        create policy admins_share on %1$s to abreast_server
        using (owner = 'all' and (select abreast.is_admin()));
    $sql$, target);
end
$$;
call abreast.guard_by_owner('context_items');
call abreast.guard_by_owner('context_passages');

create function abreast.forget_meaning() returns trigger language plpgsql as $$
begin
    delete from public.context_passages where item_id = old.id;
    new.embedding = null;
    return new;
end
$$;
create trigger forget_meaning before update of title, content on context_items
for each row when ((old.title, old.content) <> (new.title, new.content))
execute function abreast.forget_meaning();

create table query_items (
    id uuid primary key default gen_random_uuid(),
    query text not null,
    embedding vector(768),
    meaning halfvec generated always as (abreast.meaning(embedding)) stored,
    created_at timestamptz not null default now()
);
create unique index on query_items (md5(query));
create index on query_items (id) where embedding is null;
call abreast.index_meaning('query_items', 'query_items');
call abreast.guard('query_items');
grant select on query_items to authenticated;
create policy users_read on query_items for select to authenticated
using ((select abreast.caller()) is not null);
create policy admins_write on query_items to abreast_server using ((select abreast.is_admin()));

-- The nearest passages of the library: the best of each item, or any number of each.
-- A null `length` stands for an item's first passage.
create function abreast.nearest_passages(
    query vector, wanted integer, owner_filter text, category_filter text, tags_filter text[],
    one_per_item boolean
) returns table (item_id uuid, start integer, length integer, similarity float8)
language sql stable
begin atomic
    with allowed (owners) as materialized (
        select case
            when owner_filter is null then array[auth.uid()::text, 'all'] else array[owner_filter]
        end
    ), hits (item_id, start, length, similarity) as (
        select row_id, 0, null::integer,
            (select 1 - (embedding <=> query) from context_items where id = row_id)
        from allowed,
            abreast.nearest_context_items(query, wanted, owners, category_filter, tags_filter)
        union all
        select p.item_id, p.start, p.length, similarity
        from allowed, abreast.nearest_context_passages(
            query, wanted, owners, category_filter, tags_filter, one_per_item
        ), lateral (select item_id, start, length from context_passages where id = row_id offset 0) p
    )
    select * from (
        select distinct on (item_id, case when not one_per_item then start end) * from hits
        order by item_id, case when not one_per_item then start end, similarity desc
    ) best
    order by similarity desc, item_id limit wanted;
end;

-- These two are bound to the functions above now, so their callers need no access to that schema.
create function search_context_items(
    query_embedding vector(768), match_limit integer default 10, owner_filter text default null
) returns table (
    id uuid, title text, category text, tags text[], owner text, content text, similarity float8
) language sql stable
begin atomic
    select i.id, i.title, i.category, i.tags, i.owner, i.content, n.similarity
    from abreast.nearest_passages(
        query_embedding, least(match_limit, 1000), owner_filter, null, '{}', true
    ) n, lateral (select * from context_items where id = n.item_id offset 0) i
    order by n.similarity desc, i.id;
end;

create function search_query_items(query_embedding vector(768), match_limit integer default 10)
returns table (id uuid, query text, similarity float8) language sql stable
begin atomic
    select q.* from abreast.nearest_query_items(query_embedding, least(match_limit, 1000)), lateral (
        select id, query, 1 - (embedding <=> query_embedding) as similarity from query_items
        where id = row_id offset 0
    ) q
    order by q.similarity desc, q.id;
end;

revoke all on function search_context_items, search_query_items from public, anon;
grant execute on function search_context_items, search_query_items to authenticated;
