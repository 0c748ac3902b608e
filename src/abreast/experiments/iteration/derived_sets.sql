-- name: list_failed_rows
select array(
    select distinct row_index from experiment_cells
    where experiment_id = $1 and outcome = any($2::text[])
        and ($3::integer is null or column_index = $3) and ($4::text is null or $4 = any(tags))
);

-- name: copy_cases
insert into prompt_cases (set_id, position, cells, case_key, cluster_key)
select $1, ordinality - 1, cells, case_key, cluster_key
from unnest($3::integer[]) with ordinality as selected (position), lateral (
    select * from prompt_cases where set_id = $2 and position = selected.position limit 1
) c;

-- name: link_files
-- Links the attachments that the cases list under the key $2, so that they outlive their source.
insert into prompt_set_files (set_id, attachment_id)
select distinct set_id, (file ->> 'id')::uuid
from prompt_cases, json_array_elements(cells -> $2::text) as file where set_id = $1
on conflict do nothing;

-- name: list_turns
-- A prompt's answer is the one that the owner voted best, or else the master chat's, or else any.
select p.content as prompt, answer.content as answer, coalesce(is_best, false) as is_best,
    array(
        select jsonb_build_object(
            'id', a.id, 'name', a.name, 'media_type', a.media_type,
            'sha256', encode(sha256(a.data), 'hex')
        )
        from prompt_attachments link join attachments a on a.id = link.attachment_id
        where link.prompt_id = p.id order by link.position
    ) as files
from session_prompts p left join lateral (
    select m.content, exists (
        select from votes v join vote_answers a on a.vote_id = v.id
        where v.prompt_id = p.id and v.judge is null and v.reviewer_id is null
            and v.outcome = 'best' and a.won and a.ballot_key = m.ballot_key
    ) as is_best
    from messages m
    where m.prompt_id = p.id and m.role = 'assistant' and m.status = 'complete' and m.content <> ''
    order by is_best desc, m.active desc, m.chat_id = $2 desc, m.sequence_number limit 1
) answer on true
where p.session_id = $1 and p.active order by p.position limit $3;
