"""Tests the experiment history, and the sets that are made from failures and from sessions."""

import asyncio

from abreast.client import Client
from abreast.experiments.iteration.changes import list_changes
from abreast.experiments.models import Design
from abreast.experiments.models import Experiment as ExperimentModel
from tests.experiments.test_planning import IMAGE_URL
from tests.exports.support import import_sessions, upload_attachment
from tests.library.support import create_user
from tests.support.experiments import (
    Experiment,
    get_last_prompt,
    run_experiment,
    upload_prompt_set,
)
from tests.support.mock_provider import ErrorResponse
from tests.votes.support import cast_vote, get_answer_key, run_prompt_for_ballot


def list_history(api, **query):
    return api.request_json("GET", "/api/experiment-history", **query)["items"]


def run_on_set(api, prompt_set, model, **fields):
    body = {"set_id": prompt_set["id"], "columns": [{"model_name": model.name}], **fields}
    experiment = Experiment(api, api.request_json("POST", "/api/experiments", body)["id"])
    assert experiment.wait_until_ended()["status"] == "finished"
    return experiment


def test_changes_match_reordered_columns_and_quote_the_first_difference():
    def build_experiment(set_id, **design):
        return ExperimentModel.model_construct(design=Design(**design), set_id=set_id, set_name="a")

    policy = "You answer the customers of a shop that sells bicycles. Always reply in "
    small, large = (
        {"model_name": "p:small", "context_text": policy + "English."},
        {"model_name": "p:large"},
    )
    original = build_experiment(
        1, columns=[small, large], checks=[{"kind": "contains", "value": "a"}, {"kind": "json"}]
    )
    copy = build_experiment(
        2,
        columns=[
            large,
            small | {"context_text": policy + "French.", "settings": {"temperature": 0}},
            {"model_name": "p:new"},
        ],
        checks=[{"kind": "contains", "value": "b"}],
        repeats=3,
    )

    assert list_changes(original, original) == []
    assert [tuple(dict(change).values()) for change in list_changes(original, copy)] == [
        ("System prompt of column 2", "…reply in English.", "…reply in French."),
        ("Temperature of column 2", None, "0"),
        ("Added column", None, "p:new"),
        ("Value of the contains check", "a", "b"),
        ("Removed check", "json", None),
        ("Repeats", "1", "3"),
        ("Set", None, "another version of the file"),
    ]


def test_history_has_the_summarys_rates_and_follows_a_retry_and_an_added_check(lab, mock_provider):
    api, failing_prompts = create_user(lab), ["c"]
    model = mock_provider.add_model(
        lambda body: [
            ErrorResponse(400, "No") if (text := get_last_prompt(body)) in failing_prompts else text
        ]
    )
    cases = [
        {"prompt": prompt, "expected": expected, "conversation_id": conversation_id}
        for prompt, expected, conversation_id in ("aa1", "bx1", "cc2")
    ]
    original = run_experiment(api, cases, model, checks=[{"kind": "equals"}], repeats=2)

    def get_rate():
        [rate] = list_history(api)[-1]["pass_rates"]
        assert rate == original.request_json("GET", "/summary")["columns"][0]["pass_rate"]
        return rate["passed"], rate["errors"]

    assert get_rate() == (2, 2)
    lab.run_sql(
        "update experiments set cached_tallies = '[[[9, 0, 0, 1, 1, null]]]' where id = $1",
        original.id,
    )
    assert list_history(api)[0]["pass_rates"][0]["passed"] == 9  # The cells were not read again.
    failing_prompts.clear()
    original.resume_and_wait(retry=True)
    assert get_rate() == (4, 0)
    original.add_check_and_wait(kind="contains", value="a")
    assert get_rate() == (2, 0)

    unrelated = run_on_set(api, upload_prompt_set(api, cases, "other.jsonl").json(), model)
    copy = run_experiment(api, cases[:2], model, title="Copy", parent_id=original.id)
    rerun = run_experiment(api, cases[:2], model, title="Copy", prompts=["{{prompt}}!"])
    entries = list_history(api, set_id=original.get_state()["set_id"])
    assert [(entry["id"], entry["original_id"]) for entry in entries] == [
        (rerun.id, copy.id),
        (copy.id, original.id),
        (original.id, None),
    ]
    assert entries[0]["changes"] == [
        {"subject": "Template", "before": None, "after": "{{prompt}}!"}
    ]
    assert entries[0]["scoring_key"] == entries[1]["scoring_key"] != entries[2]["scoring_key"]

    async def list_ids():
        async with Client(lab.url, api.token) as client:
            set_id = unrelated.get_state()["set_id"]
            return [str(entry.id) async for entry in client.experiments.iter_history(set_id)]

    assert asyncio.run(list_ids()) == [unrelated.id]
    assert list_history(create_user(lab), set_id=entries[0]["set_id"]) == []


def test_failure_set_keeps_case_keys_and_files_and_outlives_its_source(lab, mock_provider):
    api, models = create_user(lab), [mock_provider.add_model(text) for text in "ab"]
    # Only `variant` tells these cases apart, so a key that is computed again would differ.
    cases = [
        {"prompt": "Same", "variant": f"v{index}", "expected": expected, "image": IMAGE_URL}
        for index, expected in enumerate("aab")
    ]
    source = run_experiment(api, cases, *models, checks=[{"kind": "equals"}], repeats=2)
    source_keys = [row["case_key"] for row in source.list_rows()[::2]]

    def post_failures(client=api, **options):
        body = {"experiment_id": source.id, **options}
        return client.post("/api/prompt-sets/from-failures", json=body)

    failures = post_failures(column=0).json()
    assert [case["case_key"] for case in failures["first_cases"]] == source_keys[2:]
    assert failures == post_failures(column=0).json()
    assert (failures["name"], post_failures().json()["cases"]) == ("Failures of set.jsonl", 3)
    responses = [
        post_failures(tag="none"),
        post_failures(column=2),
        post_failures(create_user(lab)),
    ]
    assert [response.status_code for response in responses] == [422, 404, 404]

    source.request_json("DELETE")
    for prompt_set in api.request_json("GET", "/api/prompt-sets")["items"]:
        if prompt_set["id"] != failures["id"]:
            api.request_json("DELETE", f"/api/prompt-sets/{prompt_set['id']}")
    importer = create_user(lab)
    import_sessions(importer, api.get("/api/export").content)
    [imported] = importer.request_json("GET", "/api/prompt-sets")["items"]
    [row] = run_on_set(importer, imported, models[1]).list_rows()
    assert row["case_key"] == source_keys[2]
    assert IMAGE_URL in str(models[1].requests[-1])


def test_session_set_has_history_attachments_and_the_voted_answer(lab, mock_provider):
    api, models = create_user(lab), [mock_provider.add_model(text) for text in ("Left", "Right")]
    session = api.create_session(*models)
    path, body = "/api/prompt-sets/from-session", {"session_id": session["id"]}
    assert api.post(path, json=body).status_code == 422
    attachment_id = upload_attachment(api, "note.txt", b"The code is 7")
    ballot = run_prompt_for_ballot(api, session, "First {{x}}", attachment_ids=[attachment_id])
    cast_vote(api, ballot, best=get_answer_key(ballot, "Right"))
    api.run_prompt(session, "Second")

    prompt_set = api.request_json("POST", path, body)
    standalone_set = api.request_json("POST", path, body | {"with_history": False})
    api.request_json("DELETE", f"/api/sessions/{session['id']}")

    assert [case["expected"] for case in prompt_set["first_cases"]] == [["Right"], [None]]
    second_case = standalone_set["first_cases"][1]
    assert (second_case["turns"], second_case["messages"], second_case["files"]) == (
        ["Second"],
        [],
        [],
    )
    run_on_set(api, prompt_set, model := mock_provider.add_model("Done"))
    *earlier, last = max((request["messages"] for request in model.requests), key=len)
    assert [message["content"] for message in earlier] == ["First {{x}}", "Right"]
    assert "The code is 7" in str(last)
    assert "Second" in str(last)
