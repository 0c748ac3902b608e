-- name: get_evidence
-- Returns each column as one byte string, which NumPy reads directly. Decoding rows would take
-- longer than computing the ranking. Votes, clusters and set-ups are identified by 64-bit hashes.
with filtered_votes as not materialized (
    select * from votes
    where case when $1::text is null then judge is null else judge = $1 end
        and (blind or not $3)
        and ($4::timestamptz is null or created_at >= $4)
        and ($5::timestamptz is null or created_at < $5)
        and ($6::text is null or prompt_id in (
            select p.id from sessions s join session_prompts p on p.session_id = s.id
            where $6 = any(s.tags)
        ) or experiment_id is not null and $6 = any((
            select tags from experiment_cells
            where experiment_id = votes.experiment_id and row_index = votes.row_index limit 1
        )::text[]))
        and ($7::uuid is null or experiment_id = $7 or prompt_id in (
            select p.id from sessions s join session_prompts p on p.session_id = s.id
            where s.experiment_id = $7
        ))
), rubric as (
    select rubric_id, opinion_id from filtered_votes
    where $1 is not null and ($2::text is null or rubric_id in ($2, md5($2)))
    order by created_at desc, rubric_id limit 1
), selected_votes as materialized (
    select id, outcome, prompt_hash, cluster, prompt_id, experiment_id, row_index
    from filtered_votes where $1 is null
    union all (
        -- Of a judge's verdicts on the same answers in copies of a session, the latest counts.
        select distinct on (fingerprint collate "C")
            id, outcome, prompt_hash, cluster, prompt_id, experiment_id, row_index
        from filtered_votes
        where $1 is not null and exists (select from rubric)
            and rubric_id is not distinct from (select rubric_id from rubric)
        order by fingerprint collate "C", created_at desc
    )
), column_variants as materialized (
    -- The fields of `SetupVariant`, for each column that its set-up does not identify.
    select * from (
        select e.id as experiment_id, number - 1 as column_index, jsonb_strip_nulls(jsonb_build_object(
            'prompts', case when min(prompts::text) over experiment <> max(prompts::text) over experiment
                then nullif(prompts, '[]') end,
            'version', c ->> 'version',
            'column', case when e.id = $7 and count(*) over equal_columns > 1 then number - 1 end
        )) as variant
        from experiments e, jsonb_array_elements((design -> 'columns')::jsonb) with ordinality as listed (c, number),
            coalesce(nullif(c -> 'prompts', '[]'), (design -> 'prompts')::jsonb) as prompts
        window experiment as (partition by e.id), equal_columns as (
            partition by e.id, prompts, c ->> 'version',
                c -> 'model_name', c -> 'context_text', c -> 'settings', c -> 'tools'
        )
    ) columns where variant <> '{}'
), answer_variants as materialized (
    select distinct on (v.id, ballot_key) v.id as vote_id, ballot_key, setup_id, variant,
        jsonb_hash_extended(variant, 0) # uuid_hash_extended(setup_id, 0) as hash
    from (
        select id, experiment_id, row_index from selected_votes
        union all
        select v.id, s.experiment_id, s.experiment_row
        from sessions s join session_prompts p on p.session_id = s.id
            join selected_votes v on v.prompt_id = p.id
        where s.experiment_id in (select experiment_id from column_variants)
    ) v join column_variants c using (experiment_id), lateral (
        select ballot_key, setup_id from cell_answers
        where (experiment_id, row_index, column_index) = (v.experiment_id, v.row_index, c.column_index)
            and status = 'complete'
        offset 0
    ) a
    order by v.id, ballot_key, c.column_index
), variant_hashes as materialized (
    -- A lookup by vote and answer. A join would be quadratic if the planner expected few variants.
    select jsonb_object_agg(vote_id, hashes) from (
        select vote_id, jsonb_object_agg(ballot_key, hash) as hashes from answer_variants group by vote_id
    ) by_vote
)
select *, (select rubric_id from rubric),
    (select rubric from opinions where id = (select opinion_id from rubric)),
    (
        select json_agg(s) from (
            select hash, variant, model_name, context_text, settings, tools
            from setups join (
                select id, uuid_hash_extended(id, 0), null::jsonb from setups
                where exists (select from vote_answers where setup_id = setups.id)
                union
                select setup_id, hash, variant from answer_variants
            ) contenders (id, hash, variant) using (id)
        ) s
    ) as setups
from (
    select string_agg(int8send(uuid_hash_extended(id, 0)), '') as vote_id,
        string_agg(int8send(uuid_hash_extended(prompt_hash, 0)), '') as vote_prompt,
        string_agg(int8send(uuid_hash_extended(cluster, 0)), '') as vote_cluster,
        string_agg(boolsend(outcome = 'all_bad'), '') as vote_all_bad
    from selected_votes
) vote_columns, (
    select string_agg(int8send(uuid_hash_extended(vote_id, 0)), '') as answer_vote,
        string_agg(int8send(coalesce(
            case when exists (table answer_variants)
                then ((table variant_hashes) -> vote_id::text -> ballot_key::text)::bigint end,
            uuid_hash_extended(setup_id, 0)
        )), '') as answer_setup,
        string_agg(float8send(coalesce(cost_usd, 'NaN')), '') as cost_usd,
        string_agg(float8send(coalesce(ttft_ms, 'NaN')), '') as ttft_ms,
        string_agg(float8send(coalesce(tokens_per_second, 'NaN')), '') as tokens_per_second
    from selected_votes v join vote_answers on vote_id = v.id
) answer_columns, (
    select string_agg(int8send(uuid_hash_extended(vote_id, 0)), '') as comparison_vote,
        string_agg(int8send(coalesce(
            case when exists (table answer_variants)
                then ((table variant_hashes) -> vote_id::text -> first_key::text)::bigint end,
            uuid_hash_extended(first_setup_id, 0)
        )), '') as first_setup,
        string_agg(int8send(coalesce(
            case when exists (table answer_variants)
                then ((table variant_hashes) -> vote_id::text -> second_key::text)::bigint end,
            uuid_hash_extended(second_setup_id, 0)
        )), '') as second_setup,
        string_agg(boolsend(tied), '') as tied
    from selected_votes v join comparisons on vote_id = v.id
) comparison_columns;

-- name: get_filters
select array(
        select unnest(tags) from sessions
        union
        select unnest((
            select tags from experiment_cells
            where experiment_id = v.experiment_id and row_index = v.row_index limit 1
        )) from votes v where experiment_id is not null
        order by 1
    ) as tags,
    array(select distinct judge from votes where judge is not null order by 1) as judges,
    array(
        select json_build_object(
            'judge', judge, 'id', rubric_id,
            'text', (select rubric from opinions where id = opinion_id)
        )
        from (
            select distinct on (judge, rubric_id) judge, rubric_id, opinion_id, created_at
            from votes where rubric_id is not null order by judge, rubric_id, created_at desc
        ) latest
        order by created_at desc, judge, rubric_id
    ) as rubrics;
