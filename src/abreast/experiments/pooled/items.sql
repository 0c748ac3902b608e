-- name: list_labels
-- A label on an answer that a retry has replaced is left out.
select row_index, turn, reviewer_id, case when passed then 'pass' else 'fail' end, note, blind,
    selection, differing_check_count, column_index, check_index
from labels l
where experiment_id = $1 and exists (
    select from cell_answers
    where (experiment_id, row_index, column_index, turn) = ($1, l.row_index, l.column_index, l.turn)
        and ballot_key = l.ballot_key and status = 'complete'
    offset 0
)
order by row_index, column_index, created_at;

-- name: list_reviewer_names
select id, name from reviewers where experiment_id = $1 order by created_at, id;
