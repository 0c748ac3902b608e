-- name: list_unvoted_turns
-- A turn is eligible if it has two complete answers, and its row has no cell in progress. It counts
-- as finished if its answers are identical, or if the user voted on them anywhere, such as in a copy
-- of the row. Returns the numbers of finished and unfinished rows, and the unfinished turns of the
-- first such row after row $2, wrapping around to the first row.
with turns as (
    select row_index, turn, abreast.get_turn_id($1, row_index, turn) as id,
        count(distinct abreast.hash_answer(content, tool_invocations)) = 1 as is_identical,
        encode(sha256(string_agg(uuid_send(ballot_key), '' order by ballot_key)), 'hex') as fingerprint
    from cell_answers where experiment_id = $1 and status = 'complete'
    group by row_index, turn having count(*) > 1
), eligible as materialized (
    select row_index, turn, id, (
        is_identical or exists (
            select from votes
            where subject_id = turns.id and judge is null and reviewer_id is null offset 0
        ) or exists (
            select from votes where user_id = (select auth.uid()) and fingerprint = turns.fingerprint
                and judge is null and reviewer_id is null offset 0
        )
    ) as is_finished
    from turns
    where (select status <> 'running' from experiments where id = $1) or $3 = (
        select count(*) from experiment_cells where experiment_id = $1 and row_index = turns.row_index
    )
)
select count(*) filter (where is_finished), count(*) filter (where not is_finished), (
    select array_agg(row(row_index, id) order by turn) from eligible
    where not is_finished and row_index = (
        select row_index from eligible where not is_finished
        order by row_index <= coalesce($2::integer, -1), row_index limit 1
    )
)
from (select bool_and(is_finished) as is_finished from eligible group by row_index) rows;
