-- name: search_by_keywords
select entry_id, start, $4::integer from abreast.find_history($1, $2, $3);

-- name: search_by_embedding
-- The subqueries hide $2 and $3 from the planner, which would otherwise replan every search.
select p.*, n.similarity from (
    select * from abreast.nearest_past_prompts($1::text::vector, $2)
    union all
    select * from abreast.nearest_past_answers($1::text::vector, $2) where not (select $3::boolean)
) n, lateral (
    select entry_id, start, length from abreast.history_passages where id = n.row_id offset 0
) p
where (select model from abreast.embedder) = $4
order by n.similarity desc limit (select $2);

-- name: load_matches
-- Answers of a removed chat are excluded, because the page cannot display them.
select history_match.*, hit.ordinality
from unnest($1::uuid[], $2::integer[], $3::integer[]) with ordinality as hit (id, start, length),
lateral (select prompt_id, message_id from abreast.history where id = hit.id offset 0) h,
lateral (
    select session_id, (select title from sessions where id = session_id) as session_title,
        id as prompt_id, null as chat_id, null as message_id, null as model_name, active as shown,
        created_at, substr(content, hit.start + 1, hit.length) as text
    from session_prompts where id = h.prompt_id
    union all
    select c.session_id, (select title from sessions where id = c.session_id),
        m.prompt_id, m.chat_id, m.id, (select model_name from setups where id = m.setup_id),
        m.active, m.created_at, substr(m.content, hit.start + 1, hit.length)
    from messages m, lateral (select * from chats where id = m.chat_id offset 0) c
    where m.id = h.message_id and c.position is not null
    offset 0
) history_match
order by hit.ordinality;

-- name: load_prompts
-- A prompt of over 4,000 bytes is a document, and is not useful as a suggestion.
select p.id, p.content as query, hit.ordinality
from unnest($1::uuid[]) with ordinality as hit (id), lateral (
    select id, content from session_prompts
    where id = (select prompt_id from abreast.history where id = hit.id) offset 0
) p
where octet_length(p.content) <= 4000
order by hit.ordinality;
