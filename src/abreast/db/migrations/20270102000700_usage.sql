-- One row for each request that a model answered. Rows are only added, so answers never wait for
-- each other. They hold no text, and outlive their session. Those of a deleted account lose their
-- user, and still count towards the lab's cap.
create table abreast.usage (
    message_id uuid not null,
    step integer not null,
    user_id uuid references profiles on delete set null,
    model_name text not null,
    input_tokens numeric not null,
    output_tokens numeric not null,
    -- Null if the price is unknown.
    cost_usd numeric check (cost_usd >= 0),
    estimated boolean not null default false,
    created_at timestamptz not null default clock_timestamp(),
    primary key (message_id, step)
);
create index on abreast.usage (created_at) include (cost_usd);
create index on abreast.usage (user_id, created_at) include (cost_usd);
call abreast.guard('abreast.usage');
revoke update, delete on abreast.usage from abreast_server;
create policy own_rows on abreast.usage to abreast_server
using (user_id = (select abreast.caller()))
with check (user_id is null or user_id = (select auth.uid()));

-- What the caller, or the whole lab, has spent from `since` on, and how much of it before `until`.
create function abreast.spent(whole_lab boolean, since timestamptz, until timestamptz)
returns table (in_all numeric, before_until numeric)
language plpgsql stable security definer set search_path = '' as $$
begin
    if whole_lab then
        return query select sum(cost_usd), sum(cost_usd) filter (where created_at < until)
        from abreast.usage where created_at >= since;
    else
        return query select sum(cost_usd), sum(cost_usd) filter (where created_at < until)
        from abreast.usage where user_id = auth.uid() and created_at >= since;
    end if;
end
$$;

-- Sums for each day, model and user: everyone's for an admin, and otherwise the caller's own.
-- A sealed answer counts once it is revealed, as its tokens would tell which model wrote it.
create function abreast.usage_between(since timestamptz, until timestamptz)
returns table (
    day date, model_name text, user_id uuid, user_name text, requests bigint, input_tokens numeric,
    output_tokens numeric, cost_usd numeric, unpriced_requests bigint, estimated boolean
) language sql stable security definer set search_path = '' as $$
    select day, model_name, user_id, coalesce(p.email, p.display_name), requests, input_tokens,
        output_tokens, cost_usd, requests - priced, estimated
    from (
        select (created_at at time zone 'UTC')::date as day, model_name, user_id,
            count(*) as requests, sum(input_tokens) as input_tokens,
            sum(output_tokens) as output_tokens, sum(cost_usd) as cost_usd,
            count(cost_usd) as priced, bool_or(estimated) as estimated
        from abreast.usage
        where created_at >= since and created_at < until
            and ((select abreast.is_admin()) or user_id = (select abreast.caller()))
            and message_id <> all (array(
                select m.id from public.sessions s join public.messages m on m.prompt_id = s.sealed_prompt_id
                where s.user_id = auth.uid() and s.sealed_prompt_id is not null
            ))
        group by 1, 2, 3
    ) sums left join public.profiles p on p.id = user_id
$$;

create function abreast.open_answers() returns table (streaming bigint, waiting bigint)
language sql stable security definer set search_path = '' as $$
    select count(*) filter (where status = 'streaming'), count(*) filter (where status = 'waiting')
    from public.messages where status in ('streaming', 'waiting')
$$;

revoke all on function abreast.spent, abreast.usage_between, abreast.open_answers from public;
grant execute on function abreast.spent, abreast.usage_between, abreast.open_answers
to abreast_server;

-- Neither a provider's nonsense nor a deleted account may make this fail, as the answer is saved
-- in the same transaction.
create function abreast.record_usage(answer_id uuid, model text, requests json) returns void
language plpgsql as $$
begin
    insert into abreast.usage (
        message_id, model_name, user_id, step, input_tokens, output_tokens, cost_usd, estimated
    )
    select answer_id, model, (select id from public.profiles where id = auth.uid()), step,
        greatest(input_tokens, 0), greatest(output_tokens, 0),
        case when cost_usd >= 0 then cost_usd end, estimated
    from json_to_recordset(requests) as request (
        step integer, input_tokens numeric, output_tokens numeric, cost_usd numeric, estimated boolean
    )
    on conflict do nothing;
end
$$;
