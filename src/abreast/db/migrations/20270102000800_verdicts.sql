-- A vote has the tags of its session.
alter table sessions add tags text[] not null default '{}';

-- What a ballot calls an answer, and sorts it by. It is random, so it says nothing of the chat.
-- Copies keep it, so that they are known to be the same answer.
alter table messages add ballot_key uuid not null default gen_random_uuid();

create table votes (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid(),
    prompt_id uuid not null,
    outcome text not null check (outcome in ('best', 'tie', 'all_bad')),
    note text not null default '',
    -- The first choice on a ballot without names, on answers that nobody watched being written.
    blind boolean not null default false,
    -- The model that gave this verdict. Null for a person's vote.
    judge text,
    -- Equal for a vote and its copy in a file, and for a person's votes on the same answers.
    fingerprint text not null default md5(gen_random_uuid()::text),
    created_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    unique (id, user_id),
    unique (user_id, fingerprint),
    foreign key (prompt_id, user_id) references session_prompts (id, user_id) on delete cascade
);
create index on votes (prompt_id);
create unique index one_vote_a_prompt on votes (prompt_id) where judge is null;
create trigger touch before update on votes for each row execute function abreast.touch();
call abreast.guard_by_user('votes');

-- One row for each answer on the ballot. In a tie all have won, and if all were bad none has.
-- The row outlives an answer whose chat is removed, so it has all that a ranking needs.
create table vote_answers (
    user_id uuid not null default auth.uid(),
    vote_id uuid not null,
    message_id uuid references messages on delete set null,
    setup_id uuid not null,
    won boolean not null,
    cost_usd double precision,
    ttft_ms double precision,
    tokens_per_second double precision,
    created_at timestamptz not null default now(),
    unique (vote_id, message_id),
    foreign key (vote_id, user_id) references votes (id, user_id) on delete cascade,
    foreign key (user_id, setup_id) references setups (user_id, id) deferrable initially deferred
);
create index on vote_answers (message_id);
create index on vote_answers (setup_id);
call abreast.guard_by_user('vote_answers');

-- So it is enough to give `vote_id`, `message_id` and `won`.
create function abreast.describe_voted_answer() returns trigger language plpgsql as $$
begin
    select setup_id, (telemetry ->> 'cost_usd')::float8, (telemetry ->> 'ttft_ms')::float8,
        (telemetry ->> 'tokens_per_second')::float8
    into new.setup_id, new.cost_usd, new.ttft_ms, new.tokens_per_second
    from public.messages where id = new.message_id;
    return new;
end
$$;
create trigger describe before insert on vote_answers for each row
when (new.message_id is not null) execute function abreast.describe_voted_answer();

create trigger drop_unused after delete on vote_answers referencing old table as gone
for each statement execute function abreast.drop_unused_setups();

-- Blind mode. The messages of a sealed prompt cannot be read, so no route can let them slip. Only
-- the turn engine and the ballot look past the seal, by asking for it in their transactions.
create function abreast.sealed_prompts() returns uuid[] language plpgsql stable as $$
begin
    if current_setting('abreast.past_seals', true) = 'on' then
        return '{}';
    end if;
    return array(
        select sealed_prompt_id from public.sessions
        where user_id = auth.uid() and sealed_prompt_id is not null
    );
end
$$;
create index on sessions (user_id) where sealed_prompt_id is not null;
create policy not_sealed on messages as restrictive
using (prompt_id <> all ((select abreast.sealed_prompts())::uuid[]));

-- A vote or a look has given the names away, so no later vote is blind.
alter table session_prompts add revealed boolean not null default false;
