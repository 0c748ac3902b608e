"""Bulk-inserts votes into a lab's database, for ranking tests and benchmarks."""

import json
import math
from uuid import uuid4

_INSERT_SQL = """
with new_setups as (
    insert into setups (id, user_id, model_name, context_text, settings, tools)
    select id, $1, model_name, coalesce(context_text, ''), coalesce(settings, '{}'), '{}'
    from json_to_recordset($2) s (id uuid, model_name text, context_text text, settings json)
    on conflict do nothing
), input_votes as materialized (
    select gen_random_uuid() as id, row_number() over () as position, *
    from json_to_recordset($3) v (
        prompt text, outcome text, blind boolean, judge text, day timestamptz, setups uuid[]
    )
), session as (
    insert into sessions (user_id, tags) values ($1, $4) returning id
), prompts as (
    insert into session_prompts (id, user_id, session_id, position, content)
    select input_votes.id, $1, session.id, position, coalesce(prompt, input_votes.id::text)
    from input_votes, session
), new_votes as (
    insert into votes (
        id, user_id, prompt_id, outcome, blind, judge, created_at, prompt_hash, cluster
    )
    select id, $1, id, outcome, coalesce(blind, false), judge, coalesce(day, now()), hash, hash
    from input_votes, cast(md5(coalesce(prompt, id::text)) as uuid) as hash
)
insert into vote_answers (
    user_id, vote_id, ballot_key, setup_id, won, cost_usd, ttft_ms, tokens_per_second
)
select $1, input_votes.id, gen_random_uuid(), s.id,
    outcome = 'tie' or (outcome = 'best' and ordinal = 1), cost, ttft, speed
from input_votes, unnest(setups) with ordinality as listed (id, ordinal)
join json_to_recordset($2) s (id uuid, cost float8, ttft float8, speed float8) using (id)
returning vote_id
"""


def build_setup(model, **fields):
    """Build a setup. The `cost`, `ttft` and `speed` fields are the telemetry of its answers."""
    return {"id": str(uuid4()), "model_name": f"test:{model}", **fields}


def build_vote(*setups, outcome="best", **fields):
    """Build a vote won by `setups[0]`. Optional fields: `prompt`, `judge`, `day`, `blind`."""
    return {"setups": setups, "outcome": outcome, **fields}


def generate_votes(rng, setups, count):
    """Yield `count` votes on two to four `setups`, with winners weighted by exp(`strength`)."""
    for _ in range(count):
        sampled_setups = rng.sample(setups, rng.randint(2, 4))
        [best] = rng.choices(
            sampled_setups, [math.exp(setup["strength"]) for setup in sampled_setups]
        )
        [outcome] = rng.choices(["best", "tie", "all_bad"], [85, 10, 5])
        yield build_vote(
            *sorted(sampled_setups, key=lambda setup: setup is not best), outcome=outcome
        )


def insert_votes(lab, api, votes, tag=None):
    """Insert `votes` into a new session of the user of `api`. Return the session's tag."""
    tag = tag or uuid4().hex
    setups = {setup["id"]: setup for vote in votes for setup in vote["setups"]}
    rows = [vote | {"setups": [setup["id"] for setup in vote["setups"]]} for vote in votes]
    user_id = api.request_json("GET", "/api/account")["id"]
    answers = lab.run_sql(
        _INSERT_SQL, user_id, json.dumps([*setups.values()]), json.dumps(rows), [tag]
    )
    lab.run_sql("select abreast.derive_comparisons($1)", list({row[0] for row in answers}))
    return tag
