-- name: shuffle_cases
-- Returns the positions of the cases of set $1 in the random order of seed $2.
-- It keeps only the positions in $3, or the first $4 if $3 is null.
with numbered as (
    select position, case_key,
        row_number() over (partition by case_key order by position) as duplicate_number
    from prompt_cases where set_id = $1
), selected as (
    select position from numbered
    where position in (
        select unnest($3::integer[])
        union all
        select generate_series(0, $4::integer - 1) where $3 is null
    )
    order by md5(concat_ws(' ', $2::bigint, case_key, duplicate_number)) collate "C"
)
select array(select position from selected);

-- name: shuffle_clusters
-- Like `shuffle_cases`, but orders whole clusters, and also returns the size of each. A cluster's
-- rank does not depend on its size, and the order is the same if no cluster has several cases.
with selected as (
    select position,
        md5(concat_ws(' ', $2::bigint, coalesce(cluster_key::text, position::text), 1)) collate "C"
            as hash
    from prompt_cases where set_id = $1 and position in (
        select unnest($3::integer[])
        union all
        select generate_series(0, $4::integer - 1) where $3 is null
    )
)
select array(select position from selected order by hash, position),
    array(select count(*) from selected group by hash order by hash);
