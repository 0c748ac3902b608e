-- name: list_random_suggestions
select id, query, null as similarity from query_items order by random() limit $1;

-- name: search_by_embedding
select * from search_query_items($1::text::vector, $2)
where (select model from abreast.embedder) = $3;

-- name: search_by_keywords
select id, query, null as similarity from query_items
where abreast.fold(query) like all ((select patterns from abreast.word_query($1, '{}'))::text[])
order by length(query), id limit $2;

-- name: add_suggestion
insert into query_items (query) values ($1)
on conflict (md5(query)) do update set query = excluded.query
returning id, query;
