-- name: aggregate_usage
select
    case when grouping(day) = 0 then 'days' when grouping(model_name) = 0 then 'models'
        when grouping(purpose) = 0 then 'purposes' when grouping(user_id) = 0 then 'users'
        else 'total' end as kind,
    coalesce(
        day::text, model_name, purpose, case when grouping(user_id) = 0
            then coalesce(user_name, user_id::text, 'Deleted accounts') else 'Total' end
    ) as name,
    coalesce(sum(requests), 0) as requests,
    coalesce(sum(input_tokens), 0) as input_tokens,
    coalesce(sum(output_tokens), 0) as output_tokens,
    case when count(*) = 0 then 0 else sum(cost_usd) end as cost_usd,
    coalesce(sum(unpriced_requests), 0) as unpriced_requests,
    coalesce(bool_or(estimated), false) as estimated
from abreast.usage_between($1, $2)
group by grouping sets (day, model_name, purpose, (user_id, user_name), ())
order by day desc, sum(cost_usd) desc nulls last, sum(output_tokens) desc, name;
