import asyncio
from base64 import b64encode

import pytest

from abreast.client import Client
from abreast.core.errors import InvalidInputError
from tests.exports.support import PNG, post_import
from tests.library.support import create_user
from tests.support.experiments import (
    Experiment,
    build_experiment_body,
    build_numbered_cases,
    run_experiment,
    upload_prompt_set,
)
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("filename", "content", "turns", "expected", "tags"),
    [
        ("a.csv", "My set\n\nQuestion;Answer;Tags\nA, b?;0;x, y\n", ["A, b?"], ["0"], ["x", "y"]),
        ("a.csv", "turn 1,turn 2,turn 3,expected\nA,B,,C", ["A", "B"], [None, "C"], []),
        ("a.csv", "```csv\nprompt,expected\nA,B\n```\n", ["A"], ["B"], []),
        ("a.csv", '```\nprompt\n"A\n```\nB"\n```', ["A\n```\nB"], [None], []),
        ("a.tsv", "prompt\tprompt_2\texpected\texpected_2\nA\tB\tC\t", ["A", "B"], ["C", None], []),
        ("a.csv", "prompt,who\nHi {{ who }} {{else}},{{who}}", ["Hi {{who}} {{else}}"], [None], []),
        ("a.jsonl", [{"turns": ["A", "B"], "reference": ["", 4]}], ["A", "B"], [None, "4"], []),
        ("a.jsonl", [{"turns": ["A", "B"], "reference": "C"}], ["A", "B"], [None, "C"], []),
        ("a.jsonl", [{"prompt": "A\0", "category": "x, y"}], ["A\ufffd"], [None], ["x, y"]),
    ],
)
def test_prompt_set_file_is_parsed_into_turns_expected_answers_and_tags(
    api, filename, content, turns, expected, tags
):
    [case] = upload_prompt_set(api, content, filename).json()["first_cases"]
    assert (case["turns"], case["expected"], case["tags"]) == (turns, expected, tags)


@pytest.mark.parametrize(
    ("filename", "content", "expected_message"),
    [
        ("a.csv", "prompt,expected\nA,B\n,C", "On line 3: It has an empty prompt"),
        ("a.csv", "prompt\n", "no rows"),
        ("a.csv", "prompt,x,x\nA,B,C", "Several columns are named x"),
        ("a.pdf", "prompt\nA", "ends in one of"),
        ("a.jsonl", '{"prompt": "A"}\n{"prompt"', "On line 2: It is not valid JSON"),
        ("a.jsonl", [{"turns": ["A", "B"], "expected": ["C"]}], "do not match its turns"),
        ("a.jsonl", [{"messages": [{"role": "user", "content": "A"}, 1]}], "message 2 needs"),
        ("a.jsonl", [{"prompt": "{{x}}" * 5000, "x": "x" * 5000}], "may hold 4 MB"),
    ],
)
def test_invalid_prompt_set_file_is_rejected_atomically(api, filename, content, expected_message):
    initial_sets = api.request_json("GET", "/api/prompt-sets")
    response = upload_prompt_set(api, content, filename)
    assert response.is_client_error
    assert expected_message in response.json()["detail"]
    assert api.request_json("GET", "/api/prompt-sets") == initial_sets


def test_variables_are_substituted_in_prompts_system_prompts_and_checks(api, echo_model):
    cases = [{"word": "a.c", "language": "French"}, {"word": "{{language}}", "language": "Dutch"}]
    column = {"model_name": echo_model.name, "context_text": r"Speak {{language}}, not \{{this}}"}
    checks = [{"kind": "regex", "value": "^Again {{word}}$"}]

    experiment = run_experiment(
        api, cases, column, prompts=["Say {{word}}", "Again {{word}}"], checks=checks, concurrency=1
    )

    assert [
        ("system", "Speak Dutch, not {{this}}"),
        ("user", "Say {{language}}"),
        ("assistant", "Say {{language}}"),
        ("user", "Again {{language}}"),
    ] in map(echo_model.get_request_messages, range(4))
    assert experiment.list_outcomes() == [["passed"], ["passed"]]


@pytest.mark.parametrize(
    ("cases", "fields", "expected_message"),
    [
        (build_numbered_cases(1), {"prompts": ["{{promt}}"]}, "{{promt}} is not a column"),
        ([{"question": "A", "input": "B"}], {}, "which of the set's columns is the prompt"),
        ([{"x": {"y": 1}}], {"prompts": ["{{x.z}}"]}, "{{x.z}} is not a field of any case"),
        (build_numbered_cases(1), {"prompts": ["{% if a %}{{prompt}}"]}, "is not supported"),
        ([{"x": "x" * 5000}], {"prompts": ["{{x}}" * 5000]}, "variables make it longer"),
        (build_numbered_cases(1), {"checks": [{"kind": "equals"}]}, "needs a value"),
        (
            build_numbered_cases(1),
            {"checks": [{"kind": "regex", "value": "("}]},
            "not a regular expression",
        ),
        (
            build_numbered_cases(1),
            {"checks": [{"kind": "similarity", "value": "A"}]},
            "switched off",
        ),
        (
            build_numbered_cases(1),
            {"checks": [{"kind": "judge", "model_name": "no:one"}]},
            "No provider",
        ),
        (
            build_numbered_cases(1),
            {"checks": [{"kind": "json_schema", "json_schema": {"type": 1}}]},
            "not a JSON schema",
        ),
        (build_numbered_cases(1001), {"repeats": 100}, "100,100"),
    ],
)
def test_invalid_experiment_is_rejected_before_any_model_request(
    api, echo_model, cases, fields, expected_message
):
    response = api.post(
        "/api/experiments", json=build_experiment_body(api, cases, echo_model, **fields)
    )
    assert (response.is_client_error, echo_model.requests) == (True, [])
    assert expected_message in response.json()["detail"]


def test_prompt_set_from_history_replays_prompts_verbatim(lab, echo_model):
    api = create_user(lab)
    for turns in (["Same"], ["Same"], ["Fix {{ tags }}", "Shorter", "Too far"]):
        session = api.create_session(echo_model, tags=["mine"])
        for turn in turns:
            api.run_prompt(session, turn)
    attachment = api.post("/api/attachments?name=a.txt", content="Text").json()
    api.run_prompt(
        session := api.create_session(echo_model), "Sum this up", attachment_ids=[attachment["id"]]
    )
    api.run_prompt(session, "Shorter")
    run_experiment(api, build_numbered_cases(1), echo_model)

    prompt_set = api.request_json("POST", "/api/prompt-sets/from-history", {"turns": 2})

    body = {"set_id": prompt_set["id"], "columns": [{"model_name": echo_model.name}]}
    experiment = Experiment(api, api.request_json("POST", "/api/experiments", body)["id"])
    experiment.wait_until_ended()
    assert experiment.list_answer_contents() == [[["Fix {{ tags }}", "Shorter"]], [["Same"]]]
    assert experiment.list_rows()[0]["tags"] == ["mine"]


def test_prompt_set_is_deduplicated_and_cannot_be_deleted_while_in_use(api, echo_model):
    cases = [{"prompt": echo_model.name}]
    experiment = run_experiment(api, cases, echo_model)
    path = f"/api/prompt-sets/{upload_prompt_set(api, cases).json()['id']}"
    assert api.delete(path).status_code == 409
    experiment.request_json("DELETE")
    wait_until(lambda: api.delete(path).status_code == 204)
    assert api.get(path).status_code == 404


def test_history_has_one_conversation_for_each_pane(lab, echo_model):
    api = create_user(lab)
    session = api.create_session(echo_model, echo_model, echo_model)
    api.run_prompt(session, "Sum 36 and 46")
    for chat, follow_up in zip(session["chats"], ("Halve it", "Double it"), strict=False):
        api.run_prompt(session, follow_up, chat_ids=[chat["id"]])

    prompt_set = api.request_json("POST", "/api/prompt-sets/from-history", {"turns": 3})
    columns = [{"model_name": echo_model.name}]
    body = {"set_id": prompt_set["id"], "columns": columns, "prompts": ["Be brief. {{turns}}"]}
    experiment = Experiment(api, api.request_json("POST", "/api/experiments", body)["id"])
    experiment.wait_until_ended()

    assert experiment.list_answer_contents() == [
        [["Be brief. Sum 36 and 46", f"Be brief. {text}"]] for text in ("Double it", "Halve it")
    ]
    assert post_import(create_user(lab), api.get("/api/export").content).is_success


def test_files_and_keys_are_stored_once_and_survive_an_import(lab, tmp_path):
    api, other_api = create_user(lab), create_user(lab)
    (path := tmp_path / "set" / "cases.csv").parent.mkdir()
    (tmp_path / "cat.png").write_bytes(PNG)
    data_url = f"data:image/png;base64,{b64encode(PNG).decode()}"
    path.write_text(f'prompt,image\nA,../cat.png\nB,"{data_url}"\nC,')

    async def upload_set():
        async with Client(lab.url, api.token) as client:
            with pytest.raises(InvalidInputError, match=r"line 2: .*cat\.png is outside"):
                await client.experiments.upload_set(path)
            return [await client.experiments.upload_set(path, files_root=tmp_path) for _ in "12"]

    prompt_set, repeated_set = asyncio.run(upload_set())
    [file], repeated_files, no_files = (case.files for case in prompt_set.first_cases)
    assert (repeated_set.id, repeated_files, no_files) == (prompt_set.id, [file], [])

    # A set of the first release has no keys.
    lab.run_sql("update prompt_cases set case_key = null where set_id = $1", prompt_set.id)
    assert post_import(other_api, api.get("/api/export").content).is_success
    [imported_set] = other_api.request_json("GET", "/api/prompt-sets")["items"]
    set_path = f"/api/prompt-sets/{imported_set['id']}"
    cases = other_api.request_json("GET", set_path)["first_cases"]
    assert [case["case_key"] for case in cases] == [str(c.case_key) for c in prompt_set.first_cases]
    file_path = f"/api/attachments/{cases[0]['files'][0]['id']}"
    assert other_api.get(file_path).content == PNG
    other_api.delete(set_path)
    assert other_api.get(file_path).status_code == 404
