-- name: measure_set
select coalesce(sum(octet_length(cells::text)), 0) from prompt_cases where set_id = $1;

-- name: list_set_rows
select convert_to(cells::text, 'UTF8') as cells from prompt_cases where set_id = $1 order by position;
