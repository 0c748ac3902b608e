-- name: list_votes
-- Returns people's votes on answers that differ. `pairs` holds each comparison's two columns, and
-- whether they tied.
select row_index, turn, reviewer_id, outcome, note, blind, selection, differing_check_count, columns, winners, array(
    select array[
        columns[array_position(keys, first_key)], columns[array_position(keys, second_key)],
        tied::integer
    ]
    from comparisons where vote_id = v.id and array[first_key, second_key] <@ keys
) as pairs
from votes v, lateral (
    select array_agg(column_index::integer order by column_index) as columns,
        array_agg(ballot_key order by column_index) as keys,
        coalesce(array_agg(column_index order by column_index) filter (where won), '{}') as winners
    from (
        select column_index, ballot_key,
            (select won from vote_answers where vote_id = v.id and ballot_key = a.ballot_key)
        from cell_answers a
        where (experiment_id, row_index, turn) = ($1, v.row_index, v.turn) offset 0
    ) answers
    where won is not null
) voted
where experiment_id = $1 and judge is null and not identical and cardinality(columns) > 1
order by row_index, turn, created_at;

-- name: pack_answer_hashes
-- A position is `(row_index << 8 | turn) << 4 | column_index`.
select string_agg(
    int8send((row_index::bigint << 8 | turn) << 4 | column_index)
        || int8send(abreast.hash_answer(content, tool_invocations)),
    ''
)
from cell_answers where experiment_id = $1 and status = 'complete';

-- name: list_differing_rows
-- Returns the rows in which one cell passed the first $2 checks and another failed them.
select array(
    select row_index from (
        select row_index, bool_or(not passed) as has_failed,
            bool_and(passed is true and (~scored_checks::integer) & ((1 << $2::integer) - 1) = 0) as has_passed
        from experiment_cells join cell_scores using (experiment_id, row_index, column_index)
        where experiment_id = $1 and check_index < $2::integer and outcome <> 'error'
        group by row_index, column_index
    ) cells
    group by row_index having bool_or(has_failed) and bool_or(has_passed)
);
