-- name: list_labels
-- Returns the labels of experiment $1, and those of other experiments on the same set whose answers
-- it reused. A recheck's cases are not a random sample, so its labels stay its own.
with others as materialized (
    select l.*, e.design -> 'checks' -> l.check_index::integer as own_check
    from experiments target
    join experiments e on e.set_id = target.set_id and e.id <> target.id
    join labels l on l.experiment_id = e.id
    where target.id = $1 and e.status <> 'deleted' and e.origin is distinct from 'recheck'
)
select row_index, column_index, check_index, null::json as own_check, passed, selection = 'all', note
from labels where experiment_id = $1
union all
select a.row_index, a.column_index, null, l.own_check, l.passed, l.selection = 'all', l.note
from others l join cell_answers a using (ballot_key)
where a.experiment_id = $1 and exists (select from others);

-- name: list_scores
select row_index, column_index, passed, coalesce(detail, '') from cell_scores
where experiment_id = $1 and check_index = $2 and passed is not null;

-- name: list_answers
-- Returns the length and an excerpt of each cell's last answer, and the reasons of check $4.
select cell.row_index, cell.column_index, length(a.text), left(a.text, $5), coalesce(s.detail, '')
from unnest($2::integer[], $3::smallint[]) with ordinality as cell (row_index, column_index)
left join cell_scores s on (s.experiment_id, s.row_index, s.column_index, s.check_index)
    = ($1, cell.row_index, cell.column_index, $4),
lateral (
    select substr(content, text_offset + 1) as text from cell_answers
    where (experiment_id, row_index, column_index) = ($1, cell.row_index, cell.column_index)
    order by turn desc limit 1
) a
order by ordinality;
