-- name: has_random_votes
select exists (select from votes where experiment_id = $1 and judge is null and selection = 'all');

-- name: list_verdicts
-- The columns after the judge and the rubric are the fields of `_Verdict`.
select o.model_name, o.rubric, o.id, o.row_index, o.turn, uuid_hash_extended(v.cluster, 0),
    answers.*, readings.*
from opinions o join votes v on v.opinion_id = o.id,
lateral (
    select array_agg(a.column_index) as columns, array_agg(va.won) as won,
        array_agg(length(a.content) - a.text_offset) as lengths
    from vote_answers va join cell_answers a
        on (a.experiment_id, a.row_index, a.turn) = (o.experiment_id, o.row_index, o.turn)
        and a.id = o.message_ids[va.answer_index + 1]
    where va.vote_id = v.id
) answers,
lateral (
    select count(*) as request_count, coalesce(sum(sign(first_score - second_score)), 0)::integer
    from jsonb_to_recordset(o.result -> 'readings') as (first_score numeric, second_score numeric)
) readings
where o.experiment_id = $1 and o.kind = 'verdict' and o.status = 'complete'
    and answers.columns is not null
order by o.model_name, o.rubric, o.row_index, o.turn;

-- name: list_votes
-- The columns after the row and the turn are the fields of `_Vote`.
select v.row_index, v.turn, answers.*, v.selection is not distinct from 'all', v.note
from votes v, lateral (
    select array_agg(a.column_index) as columns, array_agg(va.won) as won
    from vote_answers va join cell_answers a
        on (a.experiment_id, a.row_index, a.turn) = (v.experiment_id, v.row_index, v.turn)
        and a.ballot_key = va.ballot_key
    where va.vote_id = v.id
) answers
where v.experiment_id = $1 and v.judge is null and answers.columns is not null;

-- name: list_disagreement_texts
-- Returns an excerpt of the answer of column $2 in each verdict of $1, and the judge's reasons
-- from the request that had this answer first and that of column $3 second.
select left(substr(a.content, a.text_offset + 1), $4), coalesce((
    select reasons from jsonb_to_recordset(o.result -> 'readings')
        as (first integer, second integer, reasons text)
    where o.message_ids[first + 1] = a.id and o.message_ids[second + 1] = b.id
), '')
from unnest($1::uuid[], $2::smallint[]) with ordinality as pair (id, column_index)
join opinions o using (id)
join cell_answers a on (a.experiment_id, a.row_index, a.turn, a.column_index)
    = (o.experiment_id, o.row_index, o.turn, pair.column_index)
join cell_answers b on (b.experiment_id, b.row_index, b.turn, b.column_index)
    = (o.experiment_id, o.row_index, o.turn, $3)
order by ordinality;
