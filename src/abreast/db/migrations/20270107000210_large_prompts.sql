-- As before, but the `content` of a large prompt is null. The server loads it once for all chats.
create or replace function abreast.history_up_to(answer_id uuid, most integer, most_bytes bigint)
returns table (
    id uuid, parent_id uuid, prompt_id uuid, turn integer, status text, content text, replay text,
    calls json, steps_end integer, model_name text, has_files boolean
) language sql stable as $$
    with recursive branch as (
        select null::uuid as id, answer_id as parent_id, null::uuid as prompt_id, 0 as turn,
            '' as status, '' as content, '' as replay, null::json as calls, 0 as steps_end,
            '' as model_name, 0::bigint as file_bytes, 0 as taken, 0::bigint as bytes
        union all
        select m.*, taken + 1,
            bytes + 100 + octet_length(concat(m.content, m.replay, m.calls)) + coalesce(m.file_bytes, 0)
        from branch, lateral (
            select id, parent_id, prompt_id, turn, status, content, replay,
                nullif(tool_invocations, '[]')::json as calls, (steps -> -1 ->> 'content_end')::integer,
                case when replay is not null
                    then (select model_name from public.setups where id = setup_id) end,
                case when role = 'user' then (
                    select sum((select octet_length(data) from public.attachments where id = attachment_id))
                    from public.prompt_attachments where prompt_id = messages.prompt_id
                ) end as file_bytes
            from public.messages where id = branch.parent_id limit 1
        ) m
        where taken < 2 or taken % 2 = 1 or (bytes < most_bytes and (taken < most) is not false)
    )
    select id, parent_id, prompt_id, turn, status,
        case when taken % 2 = 1 or octet_length(content) < 100000 then content end,
        replay, calls, steps_end, model_name, file_bytes is not null
    from branch where taken > 0 order by taken
$$;
