-- name: list_cluster_ids
-- Returns the cluster of each of the experiment's cases, or null if the set has no clusters.
select array_agg(cluster_id order by position) from (
    select c.position, dense_rank() over (order by c.cluster_key)::integer as cluster_id
    from experiments e join prompt_cases c using (set_id)
    where e.id = $1 and (
        e.case_positions is null or c.position in (
            select unnest(case_positions) from experiments where id = $1
        )
    ) and exists (
        select from prompt_cases
        where set_id = (select set_id from experiments where id = $1) and cluster_key <> case_key
    )
) cases;

-- name: count_clusters_by_result
-- Counts the clusters for each combination of cells that passed, failed and ended in an error. The
-- counts are grouped by column, by column and check, and by column and tag. $5 has each case's
-- cluster, and is null if each case is its own.
with cells as (
    select row_index, column_index, tags, abreast.get_outcome(outcome, scored_checks, $3) as outcome
    from experiment_cells where experiment_id = $1 and ($4::text is null or $4 = any(tags))
), results as (
    select row_index, column_index, null::integer as check_index, null as tag, outcome from cells
    union all
    select row_index, column_index, null, unnest(tags), outcome from cells where tags <> '{}'
    union all
    select row_index, column_index, generate_series(0, $3 - 1), null, outcome
    from cells where outcome = 'error'
    union all
    select row_index, column_index, check_index, null,
        case when passed then 'passed' when not passed then 'failed' end
    from cell_scores s where experiment_id = $1 and ($4 is null or (
        select $4 = any(tags) from experiment_cells
        where (experiment_id, row_index, column_index) = ($1, s.row_index, s.column_index)
    ))
), cases as (
    select column_index, check_index, tag, row_index / $2::integer as case_index,
        count(*) filter (where outcome = 'passed') as passed,
        count(*) filter (where outcome = 'failed') as failed,
        count(*) filter (where outcome = 'error') as errors
    from results group by column_index, check_index, tag, row_index / $2::integer
), clusters as (
    select column_index, check_index, tag, passed, failed, errors, 1 as size, null::float8 as rate
    from cases where $5::integer[] is null
    union all
    select column_index, check_index, tag,
        sum(passed)::bigint, sum(failed)::bigint, sum(errors)::bigint, count(*),
        avg(passed::float8 / nullif(passed + failed + errors, 0))
    from cases where $5 is not null
    group by column_index, check_index, tag, $5[case_index + 1], passed + failed + errors > 0
)
select column_index, check_index, tag, passed, failed, errors, count(*), size, rate from clusters
group by column_index, check_index, tag, passed, failed, errors, size, rate;
