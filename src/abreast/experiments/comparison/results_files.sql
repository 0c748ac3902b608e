-- name: find_file_by_digest
select * from results_files where digest = $1 limit 1;

-- name: insert_file
insert into results_files (name, digest, design, is_complete, cases) values ($1, $2, $3, $4, $5)
returning *;

-- name: insert_rows
insert into results_file_rows (file_id, row_index, case_key, prompt, expected, tags, numbers, texts)
select $1, * from json_to_recordset($2) as (
    row_index integer, case_key uuid, prompt text, expected text, tags text[], numbers float8[],
    texts text[]
);

-- name: list_files
select * from results_files order by created_at desc;

-- name: get_file
select * from results_files where id = $1;

-- name: delete_file
delete from results_files where id = $1 returning true;

-- name: pack_rows
-- Without nulls, the binary form of `numbers` has a fixed size.
select string_agg(
    int4send(row_index) || uuid_send(case_key) || array_send(array_replace(numbers, null, 'NaN')), ''
)
from results_file_rows where file_id = $1;

-- name: list_rows
select row_index, case_key, prompt, expected, tags, numbers, texts
from results_file_rows where file_id = $1 and row_index = any($2::integer[]);

-- name: list_tagged_cases
select array(
    select distinct row_index / $2::integer from results_file_rows
    where file_id = $1 and $3::text = any(tags)
);
