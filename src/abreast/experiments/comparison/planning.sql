-- name: count_clusters
-- Counts the cases of set $1 at the positions $2 that the run $3 also has, if $3 is not null.
-- A set operation matches the keys, because stale statistics could make a join quadratic.
with cases as (
    select case_key, cluster_key from unnest($2::integer[]) as requested (position), lateral (
        select case_key, cluster_key from prompt_cases
        where set_id = $1 and position = requested.position offset 0
    ) c
), keys as (
    select case_key, cluster_key, false as is_baseline from cases
    union all
    select case_key, null, true from results_file_rows where file_id = $3
    union all
    select c.case_key, null, true
    from experiments e join prompt_sets s on s.id = e.set_id, unnest(coalesce(
        e.case_positions,
        array(select generate_series(0, least(s.cases, (e.design ->> 'limit')::numeric)::integer - 1))
    )) as requested (position), lateral (
        select case_key from prompt_cases
        where set_id = e.set_id and position = requested.position offset 0
    ) c
    where e.id = $3
), sizes as (
    select count(*) as size from (
        select cluster_key, is_baseline, bool_or(is_baseline) over (partition by case_key) as is_shared
        from keys
    ) matched
    where not is_baseline and (is_shared or $3 is null) group by cluster_key
)
select count(*) as clusters, coalesce(sum(size), 0)::integer as cases,
    coalesce(sum(size) ^ 2 / sum(size * size), 0)::float8 as effective_clusters
from sizes;
