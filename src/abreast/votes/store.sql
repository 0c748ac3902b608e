-- name: list_votes
-- Returns the owner's votes on subject $1 or in session $2.
select v.id, v.subject_id as prompt_id, v.outcome, v.note, v.blind, v.identical, v.created_at,
    v.updated_at, (
        select json_agg(json_build_object(
            'message_id', a.message_id, 'won', a.won,
            'model_name', (select model_name from setups where id = a.setup_id),
            'copy_ids', array(
                select id from messages
                where prompt_id = v.prompt_id and ballot_key = a.ballot_key
                    and id is distinct from a.message_id
                order by id
            )
        ) order by a.won desc, a.message_id)
        from vote_answers a where a.vote_id = v.id
    ) as answers
from (
    select $1::uuid as id, 0 as position
    union all
    select id, position from session_prompts where session_id = $2
) p, lateral (
    select * from votes where subject_id = p.id and judge is null and reviewer_id is null limit 1
) v
order by p.position;

-- name: get_choice
select blind, array(select row(ballot_key, won) from vote_answers where vote_id = v.id) as answers
from votes v where subject_id = $1 and judge is null and reviewer_id is null;

-- name: find_duplicate_vote
-- Returns the title of a session or experiment in which the owner voted on the same answers under
-- another subject.
select coalesce(
    (
        select title from sessions
        where id = (select session_id from session_prompts where id = v.prompt_id)
    ),
    (select title from experiments where id = v.experiment_id)
)
from votes v
where user_id = auth.uid() and fingerprint = $2 and judge is null and reviewer_id is null
    and subject_id <> $1;

-- name: is_row_blind
select abreast.is_row_blind($1, $2);

-- name: upsert_vote
insert into votes (
    prompt_id, experiment_id, row_index, turn, prompt_hash, cluster,
    outcome, note, blind, fingerprint, identical
)
values ($1, $2, $3, $4, $5, $6, $7, coalesce($8, ''), $9, $10, $11)
on conflict (subject_id, reviewer_id) where judge is null do update
set outcome = $7, note = coalesce($8, votes.note), blind = $9, fingerprint = $10, identical = $11
returning id;

-- name: delete_answers
delete from vote_answers where vote_id = $1;

-- name: insert_answers
insert into vote_answers (vote_id, message_id, won)
select $1, * from unnest($2::uuid[], $3::boolean[]);

-- name: set_note
update votes set note = $2 where subject_id = $1 and judge is null and reviewer_id is null;

-- name: delete_vote
delete from votes where subject_id = $1 and judge is null and reviewer_id is null;

-- name: save_replaced_vote
insert into replaced_votes (subject_id, prompt_id, experiment_id, vote, answers)
select subject_id, prompt_id, experiment_id, to_jsonb(v),
    (select coalesce(jsonb_agg(a), '[]') from vote_answers a where vote_id = v.id)
from votes v where subject_id = $1 and judge is null and reviewer_id is null
on conflict (subject_id, reviewer_id) do update
set vote = excluded.vote, answers = excluded.answers, created_at = now();

-- name: delete_replaced_vote
delete from replaced_votes where subject_id = $1 and reviewer_id is null;

-- name: restore_replaced_vote
with replaced as (
    delete from replaced_votes where subject_id = $1 and reviewer_id is null returning *
), answers as (
    insert into vote_answers
    select a.* from replaced, jsonb_populate_recordset(null::vote_answers, answers) a
)
insert into votes (
    id, prompt_id, experiment_id, row_index, turn, prompt_hash, cluster, outcome, note, blind,
    fingerprint, identical, selection, differing_check_count, created_at
)
select v.id, v.prompt_id, v.experiment_id, v.row_index, v.turn, v.prompt_hash, v.cluster, v.outcome,
    v.note, v.blind, v.fingerprint, v.identical, v.selection, v.differing_check_count, v.created_at
from replaced, jsonb_populate_record(null::votes, vote) v
returning id;

-- name: derive_comparisons
select abreast.derive_comparisons(array[$1::uuid]);

-- name: list_preceding_identical_turns
-- Returns the ids of up to $4 consecutive turns with identical answers before turn $3 of row $2. The
-- search wraps around to the last row.
select abreast.get_turn_id($1, row_index, turn) from (
    select row_index, turn, bool_and(
        count(distinct abreast.hash_answer(content, tool_invocations)) = 1
    ) over preceding_turns as is_consecutive, row_number() over preceding_turns as distance
    from cell_answers where experiment_id = $1 and status = 'complete'
    group by row_index, turn having count(*) > 1
    window preceding_turns as (
        order by (row_index, turn) >= ($2::integer, $3::integer), row_index desc, turn desc
    )
) turns
where is_consecutive and distance <= $4;
