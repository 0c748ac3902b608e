"""Reviewers' links, their queues, and the owner's blind votes."""

import asyncio
import json
from collections import Counter

import pytest

from abreast.client import Client
from tests.support.agents import ToolCall, add_agent_model, build_tool_chat
from tests.support.experiments import build_numbered_cases, get_last_prompt, run_experiment
from tests.support.reviewers import invite_reviewer, review_queue

ROW_COUNT = 24
IDENTICAL_ROWS = set(range(0, ROW_COUNT, 4))
DIFFERING_ROWS = set(range(1, ROW_COUNT, 4))


@pytest.fixture(scope="module")
def models(mock_provider):
    """Two models. They agree in `IDENTICAL_ROWS`, and only one says "ok" in `DIFFERING_ROWS`."""

    def add_model(name):
        def build_answer(body):
            row = int(get_last_prompt(body)[1:])
            is_ok = name == "left" or row not in DIFFERING_ROWS
            return ["ok same" if row in IDENTICAL_ROWS else f"{name} {row}" + " ok" * is_ok]

        return mock_provider.add_model(build_answer)

    return add_model("left"), add_model("right")


def run_pair(api, models, row_count=ROW_COUNT, **fields):
    checks = [{"kind": "contains", "value": "ok"}]
    return run_experiment(api, build_numbered_cases(row_count), *models, checks=checks, **fields)


@pytest.fixture(scope="module")
def experiment(api, models):
    return run_pair(api, models)


def get_row(item):
    return int(item["prompt"][1:])


def vote_for_left(item):
    [key] = [answer["key"] for answer in item["answers"] if answer["content"].startswith("left")]
    return {"outcome": "best", "best": key}


def test_reviewers_vote_in_their_own_orders_and_see_no_author(lab, experiment, models):
    reviewers = [invite_reviewer(experiment, name) for name in ("Ada", "Bo")]
    assert reviewers[0].fields["url"] == f"{lab.url}/review#{reviewers[0].api.token}"
    queues = [review_queue(reviewer, vote_for_left) for reviewer in reviewers]

    orders = [[get_row(item) for item in items] for items in queues]
    expected_rows = sorted(set(range(ROW_COUNT)) - IDENTICAL_ROWS)
    assert [sorted(order) for order in orders] == [expected_rows] * 2
    assert expected_rows != orders[0] != orders[1]
    answers = [answer for items in queues for item in items for answer in item["answers"]]
    assert len({answer["key"] for answer in answers}) == len(answers)
    assert {answer["content"][0] for answer in answers[::2]} == {"l", "r"}
    assert not any(model.name.partition(":")[2] in json.dumps(queues) for model in models)
    comparisons = lab.run_sql(
        "select model_name, blind, selection, tied from votes v "
        "join comparisons c on c.vote_id = v.id join setups s on s.id = first_setup_id "
        "where reviewer_id = any($1::uuid[])",
        [reviewer.fields["id"] for reviewer in reviewers],
    )
    assert Counter(map(tuple, comparisons)) == {(models[0].name, True, "all", False): 36}

    # A revoked reviewer keeps their votes, and a new link resumes the queue.
    ada, path = reviewers[0], f"/reviewers/{reviewers[0].fields['id']}"
    last_item = f"/queue/{ada.request_json('GET', '/queue')['recent_ids'][0]}"
    assert ada.request_json("GET", last_item)["review"]["winners"] == [
        vote_for_left(queues[0][-1])["best"]
    ]
    ada.request_json("DELETE", last_item)
    experiment.request_json("DELETE", path)
    listed = experiment.request_json("GET", "/reviewers")["items"]
    assert [(r["link_status"], r["done"], r["left"]) for r in listed[:2]] == [
        ("revoked", 17, 1),
        ("active", 18, 0),
    ]
    token = experiment.request_json("POST", f"{path}/link")["token"]
    assert ada.api.get("/api/invitation").status_code == 401
    ada.api.headers["authorization"] = f"Bearer {token}"
    assert ada.request_json("GET", "/queue")["item"] == queues[0][-1]
    experiment.request_json("DELETE", path, delete_reviews=True)
    assert not lab.run_sql("select from votes where reviewer_id = $1", ada.fields["id"])


def test_next_vote_ballot_and_vote_accept_a_reviewers_token(lab, experiment):
    reviewer = invite_reviewer(experiment, selection="differing")
    rows, state = [], reviewer.request_json("GET", "/next-vote")
    for _ in range(len(DIFFERING_ROWS) + 1):
        rows.append(state["row"])
        state = reviewer.request_json("GET", "/next-vote", after=state["row"])
    assert (set(rows), rows[-1], state["left"]) == (DIFFERING_ROWS, rows[0], 6)
    skipped_items = [reviewer.request_json("GET", "/queue", skip=n)["item"] for n in range(7)]
    assert list(map(get_row, skipped_items)) == rows

    path = f"/api/prompts/{state['prompt_ids'][0]}"
    choice = vote_for_left(reviewer.api.request_json("GET", f"{path}/ballot"))
    reviewer.api.request_json("PUT", f"{path}/vote", {"outcome": "all_bad", "note": "First"})
    ballot = reviewer.api.request_json("PUT", f"{path}/vote", choice)
    assert [answer["author"] for answer in ballot["answers"]] == [None, None]
    assert [ballot["vote"][name] for name in ("outcome", "note", "blind")] == [
        "best",
        "First",
        True,
    ]
    assert reviewer.api.request_json("PATCH", f"{path}/vote", {"note": "B"})["note"] == "B"
    assert reviewer.request_json("GET", "/next-vote")["voted"] == 1
    assert invite_reviewer(experiment).api.request_json("GET", f"{path}/ballot")["vote"] is None
    assert experiment.api.request_json("GET", f"{path}/ballot")["vote"] is None
    for body, status in (
        ({"outcome": "best", "best": experiment.id}, 422),
        ({"outcome": "tie", "among": [choice["best"]]}, 409),
        ({"outcome": "tie", "note": "x" * 10_001}, 422),
        ({"outcome": "tie", "note": "x" * 200_000}, 413),
    ):
        assert reviewer.api.put(f"{path}/vote", json=body).status_code == status
    [(unselected_id,)] = lab.run_sql("select abreast.get_turn_id($1, 2, 0)", experiment.id)
    assert reviewer.api.get(f"/api/prompts/{unselected_id}/ballot").status_code == 404
    query = "select selection from votes where reviewer_id = $1"
    assert lab.run_sql(query, reviewer.fields["id"])[0][0] == "differing"
    reviewer.api.request_json("DELETE", f"{path}/vote")
    assert reviewer.request_json("GET", "/next-vote")["voted"] == 0


@pytest.mark.parametrize("task", ["vote", "label"])
def test_owners_sample_of_all_cases_includes_rows_reviewed_as_differing(lab, api, models, task):
    experiment = run_pair(api, models, 6)

    def build_review(_):
        return {"outcome": "tie" if task == "vote" else "pass"}

    skip_counts = range(experiment.request_json("GET", "/queue", task=task)["left"])
    items = [experiment.request_json("GET", "/queue", task=task, skip=n) for n in skip_counts]
    order = list(dict.fromkeys(get_row(queue["item"]) for queue in items))
    assert review_queue(experiment, build_review, task=task, selection="differing")
    last_row = get_row(review_queue(experiment, build_review, task=task)[-1])

    query = f"select row_index from {task}s where experiment_id = $1 and selection = 'all'"
    sampled_rows = {row for (row,) in lab.run_sql(query, experiment.id)}
    assert sampled_rows == set(order[: order.index(last_row) + 1])


def test_labels_cover_identical_answers_and_survive_export_and_import(lab, models, mock_provider):
    owner, importer = lab.add_user(), lab.add_user()
    experiment = run_pair(owner, models, 4)
    grader = mock_provider.add_model('{"reasons": "So.", "score": 5}')
    experiment.add_check_and_wait(kind="judge", model_name=grader.name, value="Fits {{prompt}}")
    labeller, voter = invite_reviewer(experiment, task="label"), invite_reviewer(experiment, "Bo")

    def label_item(item):
        [answer] = item["answers"]
        return {"outcome": "pass" if "ok" in answer["content"] else "fail", "note": "Read"}

    items = review_queue(labeller, label_item)
    review_queue(voter, vote_for_left)
    review_queue(experiment, vote_for_left)
    review_queue(experiment, label_item, task="label", selection="differing")
    assert [item["rubric"] for item in items] == [f"Fits {item['prompt']}" for item in items]
    assert len(items) == 7
    assert labeller.api.get(f"/api/prompts/{items[0]['prompt_id']}/ballot").status_code == 404
    item_path = f"/api/experiments/{experiment.id}/queue/{items[0]['id']}"
    assert labeller.api.put(item_path, json={"outcome": "tie"}).status_code == 422
    assert voter.api.get(item_path).status_code == 404

    def list_reviews(archive):
        names = {reviewer["id"]: reviewer["name"] for reviewer in archive["reviewers"]}
        return [
            sorted(
                (names.get(record["reviewer_id"], ""), *(record[field] for field in fields))
                for record in archive[section]
            )
            for section, fields in (
                ("labels", ("row_index", "column_index", "passed", "selection", "check_index")),
                ("votes", ("row_index", "outcome", "selection", "blind")),
            )
        ]

    export = owner.get("/api/export")
    labels, votes = list_reviews(export.json())
    cells = [(row, column, (row, column) != (1, 1)) for row in range(4) for column in range(2)]
    assert labels == [
        *[("", *cell, "differing", 1) for cell in cells[2:4]],
        *[("Ada", *cell, "all", 1) for cell in cells],
    ]
    assert votes == [(name, row, "best", "all", True) for name in ("", "Bo") for row in (1, 2, 3)]
    importer.post("/api/import", content=export.content).raise_for_status()
    imported = importer.get("/api/export").json()
    assert list_reviews(imported) == [labels, votes]
    path = f"/api/experiments/{imported['experiments'][0]['id']}/reviewers"
    assert [
        (r["name"], r["link_status"], r["done"])
        for r in importer.request_json("GET", path)["items"]
    ] == [("Ada", "revoked", 7), ("Bo", "revoked", 3)]
    importer.post("/api/import", content=export.content).raise_for_status()
    assert list_reviews(importer.get("/api/export").json())[1] == votes
    corrupt = export.json() | {"reviewers": []}
    assert "Its reviewer is missing" in importer.post("/api/import", json=corrupt).text


def test_item_has_the_whole_conversation_but_no_template(api, mock_provider):
    agent = add_agent_model(mock_provider, ToolCall("repeat", {"text": "Echo"}))
    plain_model = mock_provider.add_model("Plain")
    experiment = run_experiment(
        api,
        [{"city": "Oslo", "country": "Norway", "file": "data:text/plain;base64,UA=="}],
        build_tool_chat(agent) | {"prompts": ["Hidden one {{city}}", "More"]},
        {
            "model_name": plain_model.name,
            "context_text": "Hidden system",
            "prompts": ["Hidden two {{city}}", "More"],
        },
    )
    reviewer = invite_reviewer(experiment)
    first, second = review_queue(reviewer, lambda _: {"outcome": "tie"})

    assert "Hidden" not in json.dumps([first, second])
    assert (second["earlier_prompts"], second["prompt"]) == (["city: Oslo"], "More")
    calls = [c for answer in second["answers"] for c in answer["earlier_answers"][0]["tool_calls"]]
    assert [(call["tool_name"], call["args"]) for call in calls] == [("repeat", {"text": "Echo"})]
    files_path = f"/api/prompts/{first['prompt_id']}/ballot/files"
    assert reviewer.api.get(f"{files_path}/{first['files'][0]['id']}").content == b"P"
    other_file = api.post("/api/attachments?name=a.txt", content=b"Other").json()
    assert reviewer.api.get(f"{files_path}/{other_file['id']}").status_code == 404


def test_owners_vote_is_blind_until_the_server_sends_the_authors(lab, api, models):
    experiment = run_pair(api, models, 4)
    first, second, third = (
        experiment.request_json("GET", "/queue", skip=skip)["item"] for skip in range(3)
    )

    def is_vote_blind(item, **body):
        path = f"/queue/{item['id']}"
        experiment.request_json("PUT", path, body or vote_for_left(item))
        return experiment.request_json("GET", path)["review"]["blind"]

    assert is_vote_blind(first, outcome="tie")
    assert is_vote_blind(first)
    api.request_json("GET", f"/api/prompts/{first['prompt_id']}/ballot")  # It names the authors.
    assert is_vote_blind(first)
    assert not is_vote_blind(first, outcome="tie")
    assert is_vote_blind(second)
    experiment.request_json("GET", "/rows")
    assert not experiment.request_json("GET", "/queue")["is_blind"]
    keys = [answer["key"] for answer in third["answers"]]
    body = {"outcome": "tie", "among": keys}
    ballot = api.request_json("PUT", f"/api/prompts/{third['prompt_id']}/vote", body)
    assert not ballot["vote"]["blind"]

    # The answers of a copy were reused, so they have been shown, and they have the owner's votes.
    copy = run_pair(api, models, 4, reuse=True)
    assert not lab.run_sql("select abreast.is_row_blind($1, 1)", copy.id)[0][0]


def test_queue_order_is_uniform_and_half_of_it_is_shared(lab):
    [(counts, overlap)] = lab.run_sql(
        """with queues as (
            select experiment, voter, array(
                select row from generate_series(0, 199) row
                order by abreast.rank_row(row, hashtextextended(experiment::text, 0),
                    hashtextextended(concat(experiment, ' ', voter), 0)) limit 20
            ) as rows from generate_series(1, 300) experiment, generate_series(1, 2) voter
        )
        select array(select count(*) from queues, unnest(rows) row where voter = 1 group by row),
            (select (600 * 20 - count(distinct (experiment, row))) / 6000.0
                from queues, unnest(rows) row)"""
    )
    # The statistic has a mean of 180 and a standard deviation of 18.
    assert len(counts) == 200
    assert 120 < sum((count - 30) ** 2 / 30 for count in counts) < 240
    assert 0.45 < overlap < 0.6


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": " "}, "name"),
        ({"expires_in_days": 366}, "expires_in_days"),
        ({"check_index": 0}, "requires the task label"),
        ({"task": "label", "check_index": 0}, "not the index of a judge check"),
    ],
)
def test_invalid_reviewer_is_rejected(experiment, fields, message):
    path = f"/api/experiments/{experiment.id}/reviewers"
    response = experiment.api.post(path, json={"name": "Ada", **fields})
    assert (response.status_code, message in response.text) == (422, True)


def test_client_invites_a_reviewer_who_votes(lab, experiment):
    async def review_one_item():
        async with Client(lab.url, lab.token) as owner:
            invited = await owner.reviewers.invite_reviewer(experiment.id, "Cy")
            renewed = await owner.reviewers.renew_link(experiment.id, invited, expires_in_days=1)
            async with Client(lab.url, renewed.token) as guest:
                experiment_id = (await guest.reviewers.get_invitation()).experiment_id
                item = (await guest.reviewers.get_queue(experiment_id)).item
                await guest.reviewers.review_item(
                    experiment_id, item, "best", best=item.answers[0].key
                )
            await owner.reviewers.revoke_link(experiment.id, invited)
            return (await owner.reviewers.list_reviewers(experiment.id))[-1]

    reviewer = asyncio.run(review_one_item())
    assert (reviewer.name, reviewer.done, reviewer.link_status) == ("Cy", 1, "revoked")
