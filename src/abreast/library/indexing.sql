-- Rows are locked with `skip locked`, so indexing never deadlocks with a user's delete.

-- name: index_keywords
-- Index the user's oldest pending entries: at most $1, and only those that start within the first
-- $2 bytes.
with pending as materialized (
    select id, sequence_number, prompt_id is not null as is_prompt, content
    from abreast.history_texts
    where user_id = auth.uid() and not has_words order by sequence_number limit $1
    for no key update skip locked
), batch as (
    select * from (
        select *, sum(octet_length(content)) over (order by sequence_number) as bytes from pending
    ) counted
    where bytes - octet_length(content) < $2
), sliced as (
    insert into abreast.history_words (entry_id, is_prompt, start, folded)
    select id, is_prompt, start, folded from batch, abreast.slices(content)
    order by sequence_number, start
)
update abreast.history set has_words = true where id = any(array(select id from batch));

-- name: find_pending_work
select words as keyword_user_id, items as item_owner, history as history_user_id,
    suggestions as has_suggestions, busy as is_streaming, model as model_name
from abreast.indexing_work();

-- name: find_backlog
select
    (select true from abreast.history where user_id = auth.uid() and not has_words
        order by sequence_number limit 1) as has_pending_keywords,
    (select true from abreast.history where user_id = auth.uid() and not has_meaning
        order by sequence_number limit 1) as has_pending_embeddings;

-- name: count_unembedded_items
select count(*) from context_items where embedding is null;

-- Each job kind has one statement that lists its pending texts, and one that saves their vectors.
-- `version` detects a text that changed in between. The second statement tests for a pending row
-- with a different predicate, because the planner would otherwise use the index of pending rows and
-- scan the whole backlog.

-- name: list_unembedded_items
select id, digest as version, title, content from context_items
where embedding is null and owner = $2 order by sequence_number desc limit $1;

-- name: save_embeddings_for_items
with passage as (
    select * from unnest($1::uuid[], $2::uuid[], $3::integer[], $4::integer[], $5::text[])
        as passage (id, version, start, length, embedding)
), first as (
    select distinct on (id) * from passage order by id, start
), item as (
    update context_items i set embedding = first.embedding::vector from first
    where i.id = first.id and i.digest = first.version and i.id = any(array(
        select id from context_items where id = any($1) and meaning is null for update skip locked
    ))
    returning i.id, i.owner, first.start
)
insert into context_passages (item_id, owner, start, length, meaning)
select id, owner, passage.start, length, abreast.meaning(embedding::vector)
from item join passage using (id) where passage.start > item.start;

-- name: list_unembedded_suggestions
select id, id as version, '' as title, query as content from query_items
where embedding is null limit $1;

-- name: save_embeddings_for_suggestions
update query_items q set embedding = first.embedding::vector
from (
    select distinct on (id) id, embedding
    from unnest($1::uuid[], $2::uuid[], $3::integer[], $4::integer[], $5::text[])
        as passage (id, version, start, length, embedding)
    order by id, start
) first
where q.id = first.id;

-- name: list_unembedded_history
select id, id as version, '' as title, content from abreast.history_texts
where user_id = auth.uid() and not has_meaning order by sequence_number desc limit $1;

-- name: save_embeddings_for_history
with entry as (
    update abreast.history set has_meaning = true where id = any(array(
        select id from abreast.history where id = any($1) and has_meaning is not true
        for no key update skip locked
    ))
    returning id, prompt_id is not null as is_prompt
)
insert into abreast.history_passages (entry_id, is_prompt, start, length, meaning)
select id, is_prompt, start, length, abreast.meaning(embedding::vector)
from entry join unnest($1::uuid[], $2::uuid[], $3::integer[], $4::integer[], $5::text[])
    as passage (id, version, start, length, embedding) using (id)
where length > 0;
