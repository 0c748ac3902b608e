-- name: list_messages
select * from abreast.message_details
where chat_id = $1 and active and position < coalesce($2, 2147483647)
order by position desc limit $3;

-- name: get_message
select * from abreast.message_details where id = $1;

-- name: list_prompts
-- Returns the newest $3 prompts. The first page is extended, up to $4 prompts, to include $3
-- answers of each chat.
with oldest_needed as (
    select min(p.position) as position
    from chats c
    cross join lateral (
        select p.position from messages m join session_prompts p on p.id = m.prompt_id
        where m.chat_id = c.id and m.active and m.role = 'assistant' and $2::integer is null
        order by m.position desc limit $3
    ) p
    where c.session_id = $1 and c.position is not null
), newest as (
    select id, position, parent_id, row_number() over (order by position desc) as rank
    from session_prompts
    where session_id = $1 and active and position < coalesce($2, 2147483647)
    order by position desc limit $4
)
select p.*,
    (
        select coalesce(json_agg(json_build_object(
            'id', a.id, 'name', a.name, 'media_type', a.media_type, 'size', octet_length(a.data)
        ) order by pa.position), '[]')
        from prompt_attachments pa join attachments a on a.id = pa.attachment_id
        where pa.prompt_id = p.id
    ) as attachments,
    array(
        select v.id from session_prompts v
        where v.parent_id = p.parent_id
            or (p.parent_id is null and v.parent_id is null and v.session_id = $1)
        order by v.position
    ) as versions
from newest n join session_prompts p using (id)
where n.rank <= $3 or n.position >= (select position from oldest_needed)
order by p.position;

-- name: list_answers
select m.* from abreast.message_details m join chats c on c.id = m.chat_id
where m.prompt_id = any($1::uuid[]) and m.active and m.role = 'assistant' and c.position is not null
order by c.position;

-- name: list_totals
select c.id as chat_id, t.*,
    (
        select count(*) from session_prompts where session_id = $1 and active and to_all
            and id is distinct from (select sealed_prompt_id from sessions where id = $1)
    ) - t.answers_to_all as missed_prompts
from chats c cross join lateral (
    select count(*) as answers,
        count(*) filter (where p.to_all) as answers_to_all,
        sum(f.input_tokens) as input_tokens,
        sum(f.output_tokens) as output_tokens,
        sum(f.cost_usd) as cost_usd,
        count(*) filter (where f.cost_usd is null and (
            f.input_tokens is not null or m.content <> '' or m.reasoning <> '' or m.steps <> '[]'
        )) as unpriced_answers,
        percentile_cont(0.5) within group (order by f.ttft_ms) as median_ttft_ms,
        percentile_cont(0.5) within group (order by f.tokens_per_second)
            as median_tokens_per_second,
        coalesce(bool_or(f.estimated), false) as estimated
    from messages m
    join session_prompts p on p.id = m.prompt_id
    left join jsonb_to_record(m.telemetry) as f (
        input_tokens bigint, output_tokens bigint, cost_usd float8, ttft_ms float8,
        tokens_per_second float8, estimated boolean
    ) on true
    where m.chat_id = c.id and m.active and m.role = 'assistant'
) t
where c.session_id = $1 and c.position is not null
order by c.position;
