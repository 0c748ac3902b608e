-- name: get_item
select id, title, category, tags, owner, source, created_at, content from context_items
where id = $1;

-- name: create_item
insert into context_items (title, content, category, tags, owner) values ($1, $2, $3, $4, $5)
returning id;

-- name: update_item
update context_items set
    title = coalesce($2, title), content = coalesce($3, content),
    category = case when $4 then $5 else category end, tags = coalesce($6, tags),
    owner = coalesce($7, owner)
where id = $1;

-- name: add_faq_questions
-- The first release imported only an FAQ row's answer. Such an item is completed, not duplicated.
update context_items i set content = faq.content
from json_to_recordset($1) as faq (title text, content text, answer_offset integer), lateral (
    select id from context_items
    where digest = abreast.digest(faq.title, substr(faq.content, faq.answer_offset + 1))
        and owner = $2 and source is not null
    limit 1
) old_item
where i.id = old_item.id and not $2 = any(array(
    select owner from context_items where digest = abreast.digest(faq.title, faq.content)
));

-- name: insert_new_items
-- Skip items that the owner already has, and duplicates within the input.
insert into context_items (title, content, category, tags, owner, source)
select title, content, category, tags, $2, $3 from (
    select distinct on (digest) * from (
        select *, abreast.digest(title, content) from rows from (
            json_to_recordset($1) as (title text, content text, category text, tags text[])
        ) with ordinality
    ) input_items
    order by digest, ordinality
) new
where not $2 = any(array(select owner from context_items where digest = new.digest))
order by ordinality;

-- name: list_newest_items
select i.* from unnest($1::text[]) as requested (owner), lateral (
    select id, sequence_number from context_items
    where owner = requested.owner and sequence_number < coalesce($4, 9223372036854775807)
        and ($2::text is null or category = $2) and tags @> $3
    order by sequence_number desc limit $5
) i
order by sequence_number desc limit $5;

-- name: search_by_keywords
-- Among the newest matches, those whose title contains all the terms rank first.
with candidates as (
    select f.*, (select title from context_items where id = f.item_id)
    from abreast.find_items($1, $2 + 40, $3, $4, $5, $6) with ordinality f
)
select item_id, start, $7::integer from candidates
order by abreast.fold(title) like all ((select patterns from abreast.word_query($1, '{}'))::text[])
    desc, ordinality
limit $2;

-- name: search_by_embedding
select item_id, start, coalesce(length, $8), similarity
from abreast.nearest_passages($1::text::vector, $2, $3, $4, $5, $6)
where (select model from abreast.embedder) = $7;

-- name: load_hit_items
select i.*, hit.ordinality
from unnest($1::uuid[], $2::integer[], $3::integer[]) with ordinality as hit (id, start, length),
lateral (
    select id, title, category, tags, owner, source, created_at, octet_length(content) as size,
        case when octet_length(content) <= 2000 then content end as content,
        substr(content, hit.start + 1, hit.length) as text
    from context_items where id = hit.id offset 0
) i
order by hit.ordinality;

-- name: list_categories
select category as name, count(*) as items from context_items
where owner = any($1) and category is not null group by 1 order by 2 desc, 1 limit 200;

-- name: list_tags
select name, count(*) as items from context_items, unnest(tags) name
where owner = any($1) group by 1 order by 2 desc, 1 limit 200;
