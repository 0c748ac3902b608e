-- name: list_entries
-- The versions of the set $1 are the sets with its name and its columns.
select e.id,
    e.sequence_number, version,
    case when cached_tallies_version = version then cached_tallies end as tallies,
    coalesce(
        (select id from experiments where id = e.parent_id and status <> 'deleted'),
        (
            select id from experiments
            where id = (e.decision ->> 'against')::uuid and status <> 'deleted'
        ),
        (
            select id from experiments
            where user_id = e.user_id and sequence_number < e.sequence_number and title = e.title
                and status <> 'deleted' and origin is distinct from 'recheck'
            order by sequence_number desc limit 1
        )
    ) as original_id
from (
    select *, concat_ws(
        ' ', done_count, error_count, unchecked_count, score_count,
        json_array_length(design -> 'checks'), extract(epoch from ended_at)
    ) as version
    from experiments
    where status <> 'deleted' and sequence_number < $2 and ($1::uuid is null or set_id in (
        select other.id from prompt_sets s join prompt_sets other
            on (other.name, other.layout -> 'columns') = (s.name, s.layout -> 'columns')
        where s.id = $1
    ))
    order by sequence_number desc limit $3
) e
order by e.sequence_number desc;

-- name: cache_tallies
-- A locked experiment is skipped, so that concurrent lists neither wait nor deadlock.
update experiments set cached_tallies = $2, cached_tallies_version = $3
where id = (select id from experiments where id = $1 for no key update skip locked);
