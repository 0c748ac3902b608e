alter table abreast.usage
    -- Null for a request that was recorded before this column existed.
    add purpose text check (purpose in ('chat', 'experiment', 'judge')),
    -- No foreign key: a row outlives its experiment.
    add experiment_id uuid,
    -- Written for an abandoned reservation. If its runner was only stalled, it corrects the row.
    add provisional boolean not null default false;
-- Only `settle_requests` and `settle_abandoned_reservations` write the ledger.
revoke insert on abreast.usage from abreast_server;

-- A request that may have been sent, and is not in the ledger yet. Its key is that of its future
-- usage row. It has no foreign key, because it outlives a deleted account until it is settled.
create table abreast.reservations (
    message_id uuid not null,
    step integer not null,
    user_id uuid not null,
    address_hash bytea,
    experiment_id uuid,
    purpose text not null,
    model_name text not null,
    -- What it counts against the caps meanwhile. Null if the price is unknown.
    bound_usd numeric,
    -- What the ledger records if it is abandoned, apart from `abandoned_usd_per_second`.
    input_tokens numeric not null,
    abandoned_usd numeric,
    runner text not null,
    lease_expires_at timestamptz not null,
    created_at timestamptz not null default now(),
    -- Added to `abandoned_usd` for each second that the request may have run, up to `bound_usd`.
    abandoned_usd_per_second numeric not null default 0,
    primary key (message_id, step)
);
create index on abreast.reservations (user_id) where bound_usd > 0;
call abreast.guard('abreast.reservations');

-- The ledger's sum for each UTC month and account. An account is identified only by hashes, so its
-- total still counts after it is deleted and its address signs in again. Empty hashes are unknown.
create table abreast.monthly_spending (
    month date not null,
    user_hash bytea not null,
    address_hash bytea not null,
    spent_usd numeric not null,
    created_at timestamptz not null default now(),
    primary key (month, user_hash, address_hash)
);
create index on abreast.monthly_spending (month, address_hash);
call abreast.guard('abreast.monthly_spending');

create function abreast.get_month(instant timestamptz) returns date language sql immutable
return date_trunc('month', instant at time zone 'UTC')::date;

create function abreast.hash_user(person uuid) returns bytea language sql immutable
return sha256(uuid_send(person));

create function abreast.hash_address(person uuid) returns bytea language plpgsql stable as $$
begin
    return (
        select sha256(convert_to(abreast.fold_address(email), 'UTF8'))
        from public.profiles where id = person
    );
end
$$;

insert into abreast.monthly_spending (month, user_hash, address_hash, spent_usd)
select abreast.get_month(created_at), coalesce(abreast.hash_user(user_id), ''),
    coalesce(abreast.hash_address(user_id), ''), sum(cost_usd)
from abreast.usage where cost_usd > 0 group by 1, user_id;

-- Adds a statement's new costs to the totals. It locks their rows in key order.
create function abreast.add_usage_to_totals() returns trigger
language plpgsql security definer set search_path = ''
set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    changes abreast.usage[];
    total record;
begin
    if tg_op = 'INSERT' then
        changes := array(select n::abreast.usage from new_rows n where cost_usd > 0);
    else
        -- An update that is not a correction only detaches rows from a deleted account.
        changes := array(
            select jsonb_populate_record(n::abreast.usage, jsonb_build_object(
                'cost_usd', coalesce(n.cost_usd, 0) - coalesce(o.cost_usd, 0)
            ))
            from old_rows o join new_rows n using (message_id, step)
            where o.provisional and not n.provisional
        );
    end if;
    if cardinality(changes) = 0 then
        return null;
    end if;
    for total in
        select experiment_id, sum(cost_usd) as usd from unnest(changes)
        where experiment_id is not null group by 1 order by 1
    loop
        update public.experiments set spent_usd = spent_usd::numeric + total.usd
        where id = total.experiment_id;
    end loop;
    -- The reservation identifies an account that was deleted while its request was in flight.
    insert into abreast.monthly_spending as m (month, user_hash, address_hash, spent_usd)
    select abreast.get_month(c.created_at),
        coalesce(abreast.hash_user(coalesce(c.user_id, r.user_id)), ''),
        coalesce(r.address_hash, case when r.user_id is null then abreast.hash_address(c.user_id) end, ''),
        sum(c.cost_usd)
    from unnest(changes) c left join lateral (
        select user_id, address_hash from abreast.reservations
        where (message_id, step) = (c.message_id, c.step) limit 1
    ) r on true
    group by 1, 2, 3 order by 1, 2, 3
    on conflict (month, user_hash, address_hash) do update set spent_usd = m.spent_usd + excluded.spent_usd;
    return null;
end
$$;
create trigger add_new_usage after insert on abreast.usage referencing new table as new_rows
for each statement execute function abreast.add_usage_to_totals();
create trigger add_corrected_usage after update on abreast.usage
referencing old table as old_rows new table as new_rows
for each statement execute function abreast.add_usage_to_totals();

-- This month's spending of `person`, or of the whole lab if it is null.
create function abreast.sum_monthly_spending(person uuid) returns numeric
language plpgsql stable as $$
declare
    this_month date := abreast.get_month(now());
    address bytea := abreast.hash_address(person);
begin
    if person is null then
        return (select coalesce(sum(spent_usd), 0) from abreast.monthly_spending where month = this_month);
    end if;
    return (
        select coalesce(sum(spent_usd), 0) from abreast.monthly_spending
        where month = this_month and (user_hash = abreast.hash_user(person) or address_hash = address)
    );
end
$$;

drop function abreast.spent;
create function abreast.get_monthly_spending()
returns table (user_usd numeric, lab_usd numeric, month date)
language sql stable security definer set search_path = '' as $$
    select abreast.sum_monthly_spending(auth.uid()), abreast.sum_monthly_spending(null),
        abreast.get_month(now())
$$;

-- Decides each of `requests` in order, reserves those that are admitted, and returns a row for each.
-- Repeating a request is harmless. `decision` is one of:
--   admitted
--   waiting    only other reservations keep it from fitting a cap, or its user has `max_streams`
--   forbidden  its user has no access
--   deleted    its experiment no longer exists
--   capped     it cannot fit the cap `scope`
--   unpriced   the cap `scope` applies, and the price is unknown
--   unbounded  an experiment's cap applies, and its length has no limit
create function abreast.reserve_requests(
    runner_name text, lease interval, user_cap numeric, lab_cap numeric, requests json
) returns table (
    decision text, scope text, cap_usd numeric, spent_usd numeric, has_experiment_cap boolean
) language plpgsql security definer set search_path = ''
set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    request record;
    cap record;
    person uuid;
    is_admitted boolean;
    address bytea;
    loaded_experiment_id uuid;
    experiment_exists boolean;
    experiment_cap numeric;
    has_monthly_cap boolean := coalesce(user_cap, lab_cap) is not null;
begin
    -- A crash of PostgreSQL itself can lose the newest reservations. Settling needs none.
    perform set_config('synchronous_commit', 'off', true);
    for request in select * from json_to_recordset(requests) as (
        message_id uuid, step integer, user_id uuid, experiment_id uuid, purpose text,
        model_name text, bound_usd numeric, is_bounded boolean, input_tokens numeric, input_usd numeric,
        initial_bound_usd numeric, max_usd_per_second numeric, max_streams integer
    ) loop
        if person is distinct from request.user_id then
            person := request.user_id;
            is_admitted := abreast.is_admitted(person);
            address := abreast.hash_address(person);
            loaded_experiment_id := null;
        end if;
        decision := case when is_admitted then 'admitted' else 'forbidden' end;
        if request.experiment_id is null then
            experiment_cap := null;
        elsif loaded_experiment_id is distinct from request.experiment_id then
            select e.cap_usd into experiment_cap from public.experiments e
            where id = request.experiment_id and user_id = person;
            experiment_exists := found;
        end if;
        loaded_experiment_id := request.experiment_id;
        if is_admitted and request.experiment_id is not null and not experiment_exists then
            decision := 'deleted';
        end if;
        has_experiment_cap := experiment_cap is not null;

        if decision = 'admitted' and request.bound_usd is distinct from 0
            and coalesce(experiment_cap, user_cap, lab_cap) is not null
        then
            -- The lock serializes the admissions of all nodes. One statement reads the totals and
            -- the reservations, so a concurrent settlement is counted exactly once.
            perform pg_advisory_xact_lock(hashtext('abreast.reservations'));
            for cap in
                with others as not materialized (
                    select user_id, experiment_id, bound_usd from abreast.reservations
                    where bound_usd > 0 and (message_id, step) <> (request.message_id, request.step)
                )
                select 'experiment' as scope, experiment_cap as usd,
                    (select e.spent_usd::numeric from public.experiments e
                        where id = request.experiment_id) as spent,
                    (select coalesce(sum(bound_usd), 0) from others
                        where user_id = person and experiment_id = request.experiment_id) as reserved
                where experiment_cap is not null
                union all
                select 'user', user_cap, abreast.sum_monthly_spending(person),
                    (select coalesce(sum(bound_usd), 0) from others where user_id = person)
                where user_cap is not null
                union all
                select 'lab', lab_cap, abreast.sum_monthly_spending(null),
                    (select coalesce(sum(bound_usd), 0) from others)
                where lab_cap is not null
            loop
                -- An unbounded request may start below a monthly cap even if its reservation does
                -- not fit. That reservation then makes every other request under the cap wait.
                decision := case
                    when request.bound_usd is null then 'unpriced'
                    when not request.is_bounded and cap.scope = 'experiment' then 'unbounded'
                    when not request.is_bounded and cap.spent >= cap.usd then 'capped'
                    when not request.is_bounded and cap.spent + cap.reserved >= cap.usd then 'waiting'
                    when not request.is_bounded then decision
                    when cap.spent + request.bound_usd > cap.usd then 'capped'
                    when cap.spent + cap.reserved + request.bound_usd > cap.usd then 'waiting'
                    else decision
                end;
                select cap.scope, cap.usd, cap.spent into scope, cap_usd, spent_usd;
                exit when decision not in ('admitted', 'waiting');
            end loop;
        end if;

        if decision = 'admitted' and request.max_streams is not null then
            perform pg_advisory_xact_lock(hashtext('abreast.reservations'));
            if request.max_streams <= (
                select count(*) from abreast.reservations
                where user_id = person and purpose <> 'judge' and message_id <> request.message_id
            ) then
                decision := 'waiting';
            end if;
        end if;

        if decision = 'admitted' then
            insert into abreast.reservations values (
                request.message_id, request.step, person, address, request.experiment_id,
                request.purpose, request.model_name, request.bound_usd, request.input_tokens,
                case
                    when has_experiment_cap then request.bound_usd
                    when has_monthly_cap then request.initial_bound_usd
                    else request.input_usd
                end,
                runner_name, clock_timestamp() + lease, now(),
                case when has_monthly_cap then request.max_usd_per_second else 0 end
            ) on conflict do nothing;
        end if;
        return next;
    end loop;
end
$$;

-- Appends `entries` to the ledger and deletes their reservations. An entry without `input_tokens`
-- was never billed, and only releases its reservation. Repeating an entry is harmless. Neither a
-- provider's invalid counts nor a deleted account may make this fail, as an answer is saved with it.
create function abreast.settle_requests(entries json) returns void
language plpgsql security definer set search_path = ''
set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    settled abreast.usage[] := array(
        select e from json_populate_recordset(null::abreast.usage, entries) e order by message_id, step
    );
begin
    insert into abreast.usage as u (
        message_id, step, user_id, experiment_id, purpose, model_name, input_tokens, output_tokens,
        cost_usd, estimated
    )
    select message_id, step, (select id from public.profiles where id = e.user_id), experiment_id,
        purpose, model_name, greatest(input_tokens, 0), greatest(output_tokens, 0),
        case when cost_usd >= 0 then cost_usd end, estimated
    from unnest(settled) e where input_tokens is not null
    on conflict (message_id, step) do update set
        (input_tokens, output_tokens, cost_usd, estimated, provisional) = (
            excluded.input_tokens, excluded.output_tokens, excluded.cost_usd, excluded.estimated, false
        )
    where u.provisional;
    delete from abreast.reservations where ctid = any(array(
        select r.ctid from unnest(settled) e, lateral (
            select ctid from abreast.reservations
            where (message_id, step) = (e.message_id, e.step) limit 1
        ) r
    ));
end
$$;

-- A process's requests end with it. If its runner has restarted, that was before its lease expired,
-- so the downtime is not charged. Any other abandoned request counts as having run until now.
create function abreast.settle_abandoned_reservations(dead_runner text) returns void
language plpgsql security definer set search_path = ''
set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    abandoned tid[] := array(
        select ctid from abreast.reservations
        where message_id >= '00000000-0000-0000-0000-000000000000' and (
            runner = dead_runner
            or lease_expires_at < now() and message_id not in (select abreast.list_leased_ids())
        )
        for update skip locked
    );
begin
    if cardinality(abandoned) > 0 then
        insert into abreast.usage (
            message_id, step, user_id, experiment_id, purpose, model_name, input_tokens,
            output_tokens, cost_usd, estimated, provisional
        )
        select message_id, step, (select id from public.profiles where id = r.user_id), experiment_id,
            purpose, model_name, input_tokens, 0,
            least(bound_usd, abandoned_usd + abandoned_usd_per_second * greatest(0, extract(epoch from
                least(clock_timestamp(), case when runner = dead_runner then greatest(
                    lease_expires_at, (select expires_at from abreast.leases where runner = dead_runner)
                ) end) - created_at
            ))),
            true, true
        from abreast.reservations r where ctid = any(abandoned) order by message_id, step
        on conflict do nothing;
        delete from abreast.reservations where ctid = any(abandoned);
    end if;
end
$$;

revoke all on function abreast.hash_address, abreast.sum_monthly_spending,
    abreast.get_monthly_spending, abreast.reserve_requests, abreast.settle_requests,
    abreast.settle_abandoned_reservations from public;
grant execute on function abreast.get_monthly_spending, abreast.reserve_requests,
    abreast.settle_requests, abreast.settle_abandoned_reservations to abreast_server;

-- Saves an answer's end as its user, so that one transaction can take those of many users.
-- An answer that lost its lease during a database outage is still saved completely. It cannot
-- become `waiting`, because its chat may have a newer answer. Nor can one that was told to stop.
drop function abreast.finish_answer, abreast.record_usage;
create function abreast.finish_answer(
    person uuid, answer_id uuid, all_content text, all_reasoning text, all_steps jsonb,
    calls jsonb, new_replay text, outcome text, new_telemetry jsonb, failure text
) returns table (id uuid, status text, tool_invocations jsonb) language plpgsql as $$
begin
    perform set_config(
        'request.jwt.claims', json_build_object('sub', person, 'role', 'authenticated')::text, true
    );
    return query update public.messages m set
        content = all_content, reasoning = all_reasoning, steps = all_steps,
        tool_invocations = calls, replay = new_replay, telemetry = new_telemetry, error = failure,
        status = case
            when outcome <> 'waiting' then outcome
            when m.status = 'interrupted' then m.status
            when m.stop_requested then 'stopped'
            else outcome
        end,
        runner = null, lease_expires_at = null
    where m.id = answer_id and m.status in ('streaming', 'interrupted')
    returning m.id, m.status, m.tool_invocations;
end
$$;
