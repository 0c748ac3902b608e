-- name: list_agreement_data
-- Returns each judge's rubric ($1, or by default its latest), its numbers of verdicts and failures
-- under that rubric, and a vote pair for each person's vote whose answers one verdict compared.
with rubrics as materialized (
    select distinct on (model_name) model_name as judge, rubric_id, rubric from opinions
    where kind = 'verdict' and ($1::text is null or rubric_id in ($1, md5($1)))
    order by model_name, status = 'complete' desc, created_at desc, rubric_id
), verdicts as materialized (
    -- Of the verdicts on the same answers in copies of a session, the latest counts.
    select distinct on (judge, fingerprint) v.id, judge, v.created_at,
        array(select ballot_key from vote_answers where vote_id = v.id) as keys
    from votes v join rubrics using (judge, rubric_id)
    order by judge, fingerprint, v.created_at desc
), user_votes as materialized (
    -- Identical answers tie by rule, so they say nothing about the judge.
    select v.id, v.cluster, a.keys, a.winners from votes v, lateral (
        select array_agg(ballot_key) as keys, array_agg(ballot_key order by ballot_key)
            filter (where won or v.outcome = 'all_bad') as winners
        from vote_answers where vote_id = v.id
    ) a
    where v.judge is null and not v.identical and exists (select from verdicts)
), matches as (
    select distinct on (u.id, judge) judge, j.id as verdict_id, u.cluster, u.keys, u.winners
    from user_votes u
    join (select *, unnest(keys) as key from verdicts) j on j.key = u.keys[1] and j.keys @> u.keys
    order by u.id, judge, j.created_at desc, j.id
), vote_pairs as (
    select judge, array_agg(row(
        cardinality(keys), cardinality(winners), cardinality(judge_winners),
        winners = judge_winners, uuid_hash_extended(cluster, 0)
    )) as votes
    from matches, lateral (
        -- The judge's winners are the answers with the most points among those that the person saw.
        select array_agg(key order by key) as judge_winners from (
            select key, rank() over (order by sum(points) desc)
            from comparisons, lateral (values
                (first_key, case when tied then 1 else 2 end), (second_key, tied::integer)
            ) side (key, points)
            where vote_id = verdict_id and first_key = any(keys) and second_key = any(keys)
            group by key
        ) standings
        where rank = 1
    ) judged
    where judge_winners is not null
    group by judge
)
select judge, rubric_id, rubric,
    (select count(*) from verdicts where judge = r.judge),
    (
        select count(*) from opinions
        where (kind, status, model_name, rubric_id) = ('verdict', 'error', r.judge, r.rubric_id)
    ),
    coalesce(votes, '{}')
from rubrics r left join vote_pairs using (judge) order by judge;
