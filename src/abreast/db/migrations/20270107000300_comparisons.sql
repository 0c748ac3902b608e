-- Votes and verdicts become pairwise comparisons, on a session's prompt or on an experiment's turn.

-- The `prompt_id` under which the API presents a turn of an experiment's row. It is the experiment's
-- id with a nonzero number XORed into the low 32 bits, so it commutes with an import's id mask.
create function abreast.get_turn_id(experiment_id uuid, row_index integer, turn integer)
returns uuid language sql immutable strict
return (left(experiment_id::text, 28) || lpad(to_hex(
    ('x' || right(experiment_id::text, 8))::bit(32)::integer # (row_index << 8 | turn + 1)
), 8, '0'))::uuid;

-- Every answer that a vote or an opinion can refer to. Copies of an answer share its `ballot_key`.
create view abreast.answers with (security_invoker) as
select id, ballot_key, setup_id, content, telemetry from messages where role = 'assistant';
grant select on abreast.answers to abreast_server;

-- `subject_id` is the API's `prompt_id` for both kinds of subject.
alter table opinions
    alter prompt_id drop not null,
    add experiment_id uuid,
    add row_index integer,
    add turn integer,
    add subject_id uuid generated always as (
        coalesce(prompt_id, abreast.get_turn_id(experiment_id, row_index, turn))
    ) stored,
    add rubric_id text generated always as (md5(rubric)) stored,
    add constraint one_subject
        check (num_nonnulls(experiment_id, row_index, turn) = 3 * num_nulls(prompt_id)),
    add unique (id, user_id),
    add foreign key (experiment_id, user_id) references experiments (id, user_id) on delete cascade,
    drop constraint opinions_prompt_id_kind_model_name_status_key;
-- `status` is in the key, so that a complete opinion stays until its replacement is complete.
create unique index one_opinion_per_rubric
on opinions (subject_id, kind, model_name, rubric_id, status) nulls not distinct;
create index on opinions (prompt_id) where prompt_id is not null;
create index on opinions (experiment_id) where experiment_id is not null;

alter table votes
    alter prompt_id drop not null,
    add experiment_id uuid,
    add row_index integer,
    add turn integer,
    add subject_id uuid generated always as (
        coalesce(prompt_id, abreast.get_turn_id(experiment_id, row_index, turn))
    ) stored,
    -- The voter is `judge`, or else this reviewer, or else the owner.
    add reviewer_id uuid,
    -- For a judge's vote: the verdict that it records, and that verdict's `rubric_id`.
    add opinion_id uuid,
    add rubric_id text,
    -- Whether all the answers have the same text.
    add identical boolean not null default false,
    -- Hashes of the prompt, and of the opening prompt of its conversation. Votes with the same
    -- `cluster` are not independent.
    add prompt_hash uuid,
    add cluster uuid,
    add constraint one_subject
        check (num_nonnulls(experiment_id, row_index, turn) = 3 * num_nulls(prompt_id)),
    add foreign key (experiment_id, user_id) references experiments (id, user_id) on delete cascade,
    add foreign key (opinion_id, user_id) references opinions (id, user_id) on delete cascade,
    drop constraint votes_user_id_fingerprint_key;
drop index one_vote_a_prompt;
create unique index one_vote_per_voter on votes (subject_id, reviewer_id) nulls not distinct
where judge is null;
-- A judge may have votes with equal fingerprints in copies of a session. The latest one counts.
create unique index one_vote_per_fingerprint on votes (user_id, fingerprint, reviewer_id)
nulls not distinct where judge is null;
create unique index on votes (opinion_id) where opinion_id is not null;
create index on votes (experiment_id) where experiment_id is not null;
drop trigger touch on votes;
create trigger touch before update of outcome, note, blind, fingerprint on votes
for each row execute function abreast.touch();

-- Hashes a prompt's text and the contents of its files. Without files, this is `md5(content)`.
create function abreast.hash_prompt(target_id uuid) returns uuid
language plpgsql stable set enable_seqscan = off as $$
begin
    return md5((select content from public.session_prompts where id = target_id) || coalesce((
        select string_agg(digest, '' order by digest) from (
            select (select md5(data) from public.attachments where id = attachment_id) as digest
            from public.prompt_attachments where prompt_id = target_id
        ) files
    ), ''))::uuid;
end
$$;

create function abreast.assign_cluster() returns trigger
language plpgsql set enable_seqscan = off as $$
declare
    opening_id uuid := new.prompt_id;
    parent uuid;
begin
    loop
        select parent_id into parent from public.session_prompts where id = opening_id;
        exit when parent is null;
        opening_id := parent;
    end loop;
    new.prompt_hash := abreast.hash_prompt(new.prompt_id);
    new.cluster := case opening_id when new.prompt_id then new.prompt_hash
        else abreast.hash_prompt(opening_id) end;
    return new;
end
$$;
create trigger assign_cluster before insert or update of cluster on votes for each row
when (new.cluster is null and new.prompt_id is not null) execute function abreast.assign_cluster();

-- `message_id` is now an id in `abreast.answers`. It is null only if the answer was deleted before
-- this migration, because the answers that a vote or an opinion refers to are now kept.
alter table vote_answers
    add ballot_key uuid,
    -- For a judge's vote: the answer's index in the verdict's readings.
    add answer_index smallint,
    drop constraint vote_answers_message_id_fkey;

-- Completes the snapshot of an answer, so it is enough to give `vote_id`, `message_id` and `won`.
create or replace function abreast.describe_voted_answer() returns trigger
language plpgsql set enable_seqscan = off as $$
declare
    answer record;
begin
    select ballot_key, setup_id, telemetry into answer
    from abreast.answers where id = new.message_id;
    if found then
        new.ballot_key := answer.ballot_key;
        new.setup_id := answer.setup_id;
        new.cost_usd := answer.telemetry ->> 'cost_usd';
        new.ttft_ms := answer.telemetry ->> 'ttft_ms';
        new.tokens_per_second := answer.telemetry ->> 'tokens_per_second';
    else
        -- A deleted answer's key is lost. This substitute is equal in all votes on one subject.
        new.message_id := null;
        new.ballot_key := md5(concat(
            (select subject_id from public.votes where id = new.vote_id), new.setup_id, (
                select count(ballot_key) from public.vote_answers
                where vote_id = new.vote_id and setup_id = new.setup_id and message_id is null
            )
        ));
    end if;
    return new;
end
$$;
drop trigger describe on vote_answers;
create trigger describe before insert or update of ballot_key on vote_answers for each row
when (new.ballot_key is null) execute function abreast.describe_voted_answer();

-- One row for each pair of answers that a vote compared. `first` beat `second`, unless `tied`. The
-- voter, the rubric and the cluster are those of the vote.
create table comparisons (
    user_id uuid not null default auth.uid(),
    vote_id uuid not null,
    first_key uuid not null,
    second_key uuid not null,
    first_setup_id uuid not null,
    second_setup_id uuid not null,
    tied boolean not null,
    created_at timestamptz not null default now(),
    primary key (vote_id, first_key, second_key),
    foreign key (vote_id, user_id) references votes (id, user_id) on delete cascade
);
call abreast.guard_by_user('comparisons');

-- Replaces the comparisons of `vote_ids`. In a verdict, an answer beats another if it has the higher
-- score in both orders, and every other pair ties. Otherwise each winner beats each loser, winners
-- tie, and losers are compared only if all answers were bad.
create function abreast.derive_comparisons(vote_ids uuid[]) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    delete from public.comparisons where vote_id = any(vote_ids);
    insert into public.comparisons (
        user_id, vote_id, first_key, second_key, first_setup_id, second_setup_id, tied
    )
    select v.user_id, v.id, a.ballot_key, b.ballot_key, a.setup_id, b.setup_id, pair.result = 0
    from public.votes v, lateral (
        -- Maps "i j" to 1, 0 or -1: the sign of i's score minus j's, when i was read first.
        select jsonb_object_agg(concat(first, ' ', second), sign(first_score - second_score)) as signs
        from public.opinions o, jsonb_to_recordset(o.result -> 'readings')
            as reading (first integer, second integer, first_score numeric, second_score numeric)
        where o.id = v.opinion_id
    ) readings,
    lateral (select * from public.vote_answers where vote_id = v.id offset 0) a,
    lateral (select * from public.vote_answers where vote_id = v.id offset 0) b,
    lateral (
        select case
            when a.answer_index is not null and b.answer_index is not null then coalesce((
                (signs -> concat(a.answer_index, ' ', b.answer_index))::integer
                - (signs -> concat(b.answer_index, ' ', a.answer_index))::integer
            ) / 2, 0)
            when a.won or b.won or v.outcome = 'all_bad' then a.won::integer - b.won::integer
        end as result
    ) pair
    where v.id = any(vote_ids)
        and (pair.result > 0 or pair.result = 0 and a.ballot_key < b.ballot_key);
end
$$;

-- Gives each complete verdict in `opinion_ids` its vote, and returns the ids of these votes. A vote
-- that was saved without `opinion_id`, by the first release, is linked to its verdict instead.
-- A new vote on an experiment's turn needs `turn_hash` and `turn_cluster`.
create function abreast.record_verdicts(
    opinion_ids uuid[], turn_hash uuid default null, turn_cluster uuid default null
) returns uuid[] language plpgsql set enable_seqscan = off set jit = off as $$
declare
    verdict public.opinions;
    saved_id uuid;
    vote_ids uuid[] := '{}';
begin
    for verdict in
        select * from public.opinions
        where id = any(opinion_ids) and kind = 'verdict' and status = 'complete'
    loop
        saved_id := coalesce((select id from public.votes where opinion_id = verdict.id), (
            select id from public.votes
            where prompt_id = verdict.prompt_id and judge = verdict.model_name and opinion_id is null
            limit 1
        ));
        if saved_id is null then
            -- The vote is blind, because a judge never sees the authors.
            insert into public.votes (
                user_id, prompt_id, experiment_id, row_index, turn, judge, opinion_id, rubric_id,
                outcome, blind, identical, fingerprint, prompt_hash, cluster, created_at
            )
            select verdict.user_id, verdict.prompt_id, verdict.experiment_id, verdict.row_index,
                verdict.turn, verdict.model_name, verdict.id, verdict.rubric_id,
                verdict.result ->> 'outcome', true, verdict.result -> 'readings' = '[]',
                md5(verdict.model_name || string_agg(ballot_key::text, '' order by ballot_key)),
                turn_hash, turn_cluster, verdict.created_at
            from abreast.answers where id = any(verdict.message_ids)
            having count(*) = cardinality(verdict.message_ids)
            returning id into saved_id;
            continue when saved_id is null;
            insert into public.vote_answers (user_id, vote_id, message_id, answer_index, won)
            select verdict.user_id, saved_id, id, ordinality - 1,
                (verdict.result -> 'standings' -> (ordinality - 1)::integer -> 'won')::boolean
            from unnest(verdict.message_ids) with ordinality as listed (id);
        else
            update public.votes set opinion_id = verdict.id, rubric_id = verdict.rubric_id
            where id = saved_id;
            -- A deleted answer is matched by `won`, if only one deleted answer has that value.
            update public.vote_answers a set answer_index = (
                select min(ordinality - 1)
                from unnest(verdict.message_ids) with ordinality as listed (id)
                where id = a.message_id or a.message_id is null
                    and verdict.result -> 'standings' -> (ordinality - 1)::integer -> 'won'
                        = to_jsonb(a.won)
                    and not exists (
                        select from public.vote_answers
                        where vote_id = saved_id and message_id = listed.id
                    )
                having count(*) = 1
            )
            where vote_id = saved_id and answer_index is null;
        end if;
        vote_ids := vote_ids || saved_id;
    end loop;
    return vote_ids;
end
$$;

-- The rows of the vote that a voter last changed or deleted on a subject, which Undo restores.
create table replaced_votes (
    user_id uuid not null default auth.uid(),
    subject_id uuid not null,
    reviewer_id uuid,
    prompt_id uuid,
    experiment_id uuid,
    vote jsonb not null,
    answers jsonb not null,
    created_at timestamptz not null default now(),
    unique nulls not distinct (subject_id, reviewer_id),
    foreign key (prompt_id, user_id) references session_prompts (id, user_id) on delete cascade,
    foreign key (experiment_id, user_id) references experiments (id, user_id) on delete cascade
);
create index on replaced_votes (prompt_id);
create index on replaced_votes (experiment_id);
call abreast.guard_by_user('replaced_votes');

-- Returns whether a vote or an opinion refers to one of the chat's answers.
create function abreast.is_chat_evaluated(target_id uuid) returns boolean
language plpgsql stable set enable_seqscan = off as $$
begin
    return exists (
        select from public.messages m where chat_id = target_id and role = 'assistant' and (
            exists (select from public.vote_answers where message_id = m.id offset 0)
            or exists (
                select from public.opinions
                where prompt_id = m.prompt_id and m.id = any(message_ids) offset 0
            )
        )
    );
end
$$;

-- A removed chat is kept while it holds a cell's answers, or while a vote or an opinion refers to it.
create or replace function abreast.drop_leftovers() returns void
language sql security definer set search_path = '' as $$
    delete from public.replaced_votes where created_at < now() - interval '1 day';
    delete from public.chats c
    where removed_at < now() - interval '1 day'
        and (select experiment_id is null from public.sessions where id = c.session_id)
        and not abreast.is_chat_evaluated(c.id);
    delete from public.attachments a
    where created_at < now() - interval '30 days'
        and not exists (select from public.prompt_attachments where attachment_id = a.id);
$$;

-- Assigning null runs the triggers above. A table with deferred checks pending cannot be altered.
update votes set cluster = null;
update vote_answers set ballot_key = null;
set constraints all immediate;
alter table votes alter prompt_hash set not null, alter cluster set not null;
alter table vote_answers
    add primary key (vote_id, ballot_key), drop constraint vote_answers_vote_id_message_id_key;
create index on vote_answers (ballot_key);
do $$
begin
    perform abreast.record_verdicts(array(select id from opinions));
    perform abreast.derive_comparisons(array(select id from votes));
end
$$;
set constraints all deferred;
