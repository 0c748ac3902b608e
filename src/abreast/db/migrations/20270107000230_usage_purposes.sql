-- Adds each request's purpose to the grouping of the usage report.
drop function abreast.usage_between;

create function abreast.usage_between(since timestamptz, until timestamptz)
returns table (
    day date, model_name text, purpose text, user_id uuid, user_name text, requests bigint,
    input_tokens numeric, output_tokens numeric, cost_usd numeric, unpriced_requests bigint,
    estimated boolean
) language sql stable security definer set search_path = '' as $$
    select day, model_name, coalesce(purpose, 'unknown'), user_id,
        coalesce(p.email, p.display_name), requests, input_tokens, output_tokens, cost_usd,
        requests - priced, estimated
    from (
        select (created_at at time zone 'UTC')::date as day, model_name, purpose, user_id,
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
        group by 1, 2, 3, 4
    ) sums left join public.profiles p on p.id = user_id
$$;

revoke all on function abreast.usage_between from public;
grant execute on function abreast.usage_between to abreast_server;
