-- name: insert_prompt_set
insert into prompt_sets (name, digest, layout, cases) values ($1, $2, $3, $4)
on conflict (user_id, digest) do nothing
returning id;

-- name: find_id_by_digest
select id from prompt_sets where digest = $1;

-- name: insert_cases
insert into prompt_cases (set_id, position, cells, case_key, cluster_key)
select $1, $2::integer + ordinality - 1, cells::json, case_key, cluster_key
from unnest($3::text[], $4::uuid[], $5::uuid[]) with ordinality as batch (cells, case_key, cluster_key);

-- name: insert_file
with attachment as (
    insert into attachments (id, name, media_type, data) values ($2, $3, $4, $5) returning id
)
insert into prompt_set_files (set_id, attachment_id) select $1, id from attachment;

-- name: set_case_keys
update prompt_cases
set case_key = ($3::uuid[])[position - $2 + 1], cluster_key = ($4::uuid[])[position - $2 + 1]
where set_id = $1 and position >= $2::integer and position < $2 + cardinality($3::uuid[]);

-- name: get_prompt_set
select *, current_setting('transaction_read_only') = 'off' and (
    select case_key is null from prompt_cases where set_id = $1 and position = 0
) as needs_case_keys
from prompt_sets where id = $1;

-- name: list_prompt_sets
select * from prompt_sets order by sequence_number desc;

-- name: get_cases_by_position
-- The cells are returned as bytes, so that they are not decoded on the event loop.
select c.position, convert_to(c.cells::text, 'UTF8') as cells, c.case_key, c.cluster_key
from unnest($2::integer[]) as requested (position), lateral (
    select * from prompt_cases where set_id = $1 and position = requested.position limit 1
) c;

-- name: get_max_cell_sizes
select name, coalesce(max(octet_length(cells ->> name)), 0) as size
from prompt_cases, unnest($2::text[]) as name where set_id = $1 group by name;

-- name: lock_prompt_set
select true from prompt_sets where id = $1 for update;

-- name: find_referencing_experiment
select title from experiments where set_id = $1 limit 1;

-- name: delete_prompt_set
delete from prompt_sets where id = $1;

-- name: list_prompt_history
-- A conversation is what one chat was sent, from the session's first prompt on. One that is only
-- the start of another is excluded. So is the first prompt with an attachment, and so are the later
-- prompts, which depend on it.
with recent_sessions as (
    select id, tags, activity, first_prompt_id from (
        select id, tags, activity, (
            select id from session_prompts where session_id = s.id and active order by position limit 1
        ) as first_prompt_id
        from sessions s where experiment_id is null and ($3::text is null or $3 = any(tags))
        order by activity desc offset 0
    ) s
    where first_prompt_id is not null
        and not exists (select from prompt_attachments where prompt_id = first_prompt_id)
    limit $1
)
select turns, tags from recent_sessions s, lateral (
    with conversations as (
        select distinct array(
            select content from (
                select content, position, bool_or(
                    exists (select from prompt_attachments where prompt_id = p.id)
                ) over (order by position) as after_file
                from session_prompts p
                where session_id = s.id and active
                    and exists (select from messages where prompt_id = p.id and chat_id = c.chat_id)
                order by position limit $2
            ) first_prompts
            where not after_file order by position
        ) as turns
        from (select distinct chat_id from messages where prompt_id = s.first_prompt_id) c
    )
    select turns from conversations c where not exists (
        select from conversations longer
        where longer.turns <> c.turns and longer.turns[:cardinality(c.turns)] = c.turns
    )
) conversation
order by activity desc, turns;
