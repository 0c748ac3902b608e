-- The positions in its set of an experiment's cases, in ascending order. Null means the first cases.
alter table experiments add case_positions integer[];

-- What an external column returned with the answer, such as the retrieved context.
alter table cell_answers add metadata jsonb check (jsonb_typeof(metadata) = 'object');

-- Answers with the same hash can only tie. The calls that ended an answer count, like its text.
create function abreast.hash_answer(content text, calls jsonb) returns bigint language sql immutable
return hashtextextended(btrim(content, e' \t\r\n') || case when calls @> '[{"state": "skipped"}]'
    then jsonb_path_query_array(calls, '$[*] ? (@.state == "skipped").tool_name')::text
        || jsonb_path_query_array(calls, '$[*] ? (@.state == "skipped").args')::text
    else '' end, 0);
