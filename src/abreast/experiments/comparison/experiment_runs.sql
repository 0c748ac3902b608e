-- Each query packs its rows into one `bytea` of big-endian records, which NumPy reads without a
-- Python object for each cell. A position is `row_index << 4 | column_index`.

-- name: pack_case_keys
select string_agg(int4send(position) || uuid_send(case_key) || uuid_send(cluster_key), '')
from prompt_cases where set_id = $1;

-- name: pack_case_digests
select string_agg(int4send(position) || int8send(hashtextextended(cells::text, 0)), '')
from prompt_cases where set_id = $1;

-- name: pack_cells
-- The outcome is a `Code`.
select string_agg(
    int8send(
        ((row_index::bigint << 4 | column_index) << 32) | (scored_checks::bigint << 16) |
        case abreast.get_outcome(outcome, scored_checks, $2)
            when 'passed' then 1 when 'failed' then 3 when 'unchecked' then 2 when 'error' then 4
            else 0
        end
    ), ''
)
from experiment_cells where experiment_id = $1;

-- name: pack_answers
select string_agg(
    int4send((row_index << 4 | column_index) << 1 | reused::integer)
        || float8send(coalesce((telemetry ->> 'cost_usd')::float8, 'NaN'))
        || float8send(coalesce((telemetry ->> 'duration_ms')::float8, 'NaN')),
    ''
)
from cell_answers where experiment_id = $1 and status = 'complete';

-- name: pack_scores
-- Only the numeric scores, unless $2 is true. The result is a `Code`.
select string_agg(
    int4send(row_index << 4 | column_index)
        || int2send((check_index << 8 | case when passed then 1 when not passed then 3 else 2 end)::smallint)
        || float8send(coalesce(score, 'NaN')),
    ''
)
from cell_scores where experiment_id = $1 and ($2 or score is not null);

-- name: pack_tags
-- Packs the indexes of each tag's cases, with duplicates. $2 is the number of repeats.
select tag, string_agg(cases, '') from (
    select tags, string_agg(int4send(row_index / $2::integer), '') as cases
    from experiment_cells where experiment_id = $1 and tags <> '{}' group by tags
) combinations, unnest(tags) as tag
group by tag;
