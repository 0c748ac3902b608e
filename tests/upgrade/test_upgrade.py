"""The current code opens the backup and the exports that the release at c5cd805 wrote.

`create_fixtures.py` describes the data. The tests share one lab, and pass in any order.
"""

import base64
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from abreast.db.embedded import EmbeddedPostgres
from tests.support.agents import build_notes_settings
from tests.support.lab import Api, Lab
from tests.support.waiting import wait_until
from tests.upgrade.conversion import convert_responses, list_recorded_sessions, map_turn_ids
from tests.upgrade.mock_provider import NOTE_ARGUMENTS, ChatRequest, MockProvider
from tests.upgrade.recording import (
    FIXTURE_DIRECTORY,
    RECORDING,
    find_differences,
    map_ids,
    normalize_order,
    read_fixture,
)

IDS, RECORDED_OWNER = RECORDING["ids"], RECORDING["responses"]["owner"]
RESPONSES = {name: convert_responses(topics) for name, topics in RECORDING["responses"].items()}
USER_TOPICS = [(user_name, topic) for user_name, topics in RESPONSES.items() for topic in topics]
TOPICS_NOT_EXPORTED = {"account", "usage", "search"}
TOPICS_CHANGED_BY_EXPORT = {"sealed", "approval", "pending_verdict"}
SET_EXPERIMENT_CLAIM_SQL = """update abreast.jobs
set claim = gen_random_uuid(), lease_expires_at = $1::text::timestamptz where kind = 'experiment'"""
PARTIAL_PROMPTS = [
    ["Step 0"],
    ["Step 1a", "Step 1b [slow]", "Step 1c"],
    ["Step 2 [slow]"],
    ["Step 3"],
]
REMAINING_TURNS = [  # Each item is (model, row index, turn index)
    ("beta", 1, 1),
    ("alpha", 1, 2),
    ("beta", 1, 2),
    ("beta", 2, 0),
    ("alpha", 3, 0),
    ("beta", 3, 0),
]


@dataclass
class RestoredLab:
    lab: Lab
    provider: MockProvider
    notes_directory: Path
    clients: dict[str, Api]
    initial_responses: dict[str, dict]
    """Responses by user name and path, fetched before any test or resumed job changed data."""
    resume_requests: list[ChatRequest]
    """The requests that the provider received before the resumed jobs finished."""


def get_json(api, path):
    return api.request_json("GET", path)


def wait_for_experiment(api, experiment_id):
    wait_until(lambda: get_json(api, f"/api/experiments/{experiment_id}")["status"] != "running")


@pytest.fixture(scope="module")
def restored_lab(tmp_path_factory):
    notes_directory = tmp_path_factory.mktemp("notes")
    with MockProvider() as provider:
        settings = f'secret_key = "{RECORDING["secret_key"]}"\n'
        settings += build_notes_settings(notes_directory) + provider.get_embedder_settings()
        lab = Lab(tmp_path_factory.mktemp("upgrade") / "lab", provider, settings)
        result = lab.run_command("restore", FIXTURE_DIRECTORY / "lab.backup")
        assert result.returncode == 0, result.stderr
        try:
            # The experiment's job is held as by another node, so that no cell ends too early.
            postgres = EmbeddedPostgres(lab.data_dir)
            with postgres.hold_usage_lock():
                postgres.ensure_running()
                lab.run_sql(SET_EXPERIMENT_CLAIM_SQL, "infinity")
                lab.start_server()
            clients = {"owner": lab.api, "member": Api(lab.url, RECORDING["member_token"])}
            # The verdict resumes immediately, but its requests block until `unblocked` is set.
            responses = {user_name: {} for user_name in RESPONSES}
            for user_name, topic in USER_TOPICS:
                for path in RESPONSES[user_name][topic]:
                    # Without keep-alive, a status 500 cannot reset the next request's connection.
                    response = clients[user_name].get(path, headers={"connection": "close"})
                    responses[user_name][path] = response
            provider.unblocked.set()
            lab.run_sql(SET_EXPERIMENT_CLAIM_SQL, "-infinity")
            wait_for_experiment(lab.api, IDS["partial_experiment"])
            wait_until(lambda: get_json(clients["member"], "/api/judge")["pending"] == 0)
            requests = list(provider.requests)
            yield RestoredLab(lab, provider, notes_directory, clients, responses, requests)
        finally:
            lab.stop_server()
    assert "Traceback" not in lab.log_path.read_text()


def remove_recomputed_fields(path, expected):
    """Return `expected` without the statistics that are now computed differently.

    Intervals are clustered by conversation. A judge's results use every pair and one rubric, and
    `test_verdicts_are_rebuilt_for_each_rubric` checks them.
    """
    if path == "/api/judge/agreement" or "judge=" in path:
        return {}
    if not path.startswith("/api/ranking"):
        return expected
    return json.loads(
        json.dumps(expected),
        object_hook=lambda value: {key: value[key] for key in value if key not in ("low", "high")},
    )


def compare_response(path, expected, response, id_map=None):
    expected = remove_recomputed_fields(path, expected)
    if response.status_code != 200:
        return [f"{path}: status {response.status_code}, {response.text}"]
    return list(
        find_differences(expected, response.json(object_hook=normalize_order), path, id_map)
    )


def get_last_answers(api, session_id):
    return get_json(api, f"/api/sessions/{session_id}/rows")["items"][-1]["answers"]


def build_request(model, row_index, turn_index):
    prompts = PARTIAL_PROMPTS[row_index][: turn_index + 1]
    texts = [text for prompt in prompts for text in (prompt, f"{model}: Re: {prompt}")]
    return ChatRequest(model, tuple(texts[:-1]))


def assert_experiment_resumed(api, experiment_id, requests):
    assert Counter(requests) == Counter(build_request(*turn) for turn in REMAINING_TURNS)
    results = get_json(api, f"/api/experiments/{experiment_id}/export")
    assert results["experiment"]["status"] == "finished"
    for prompts, row in zip(PARTIAL_PROMPTS, results["rows"], strict=True):
        for model, cell in zip(["alpha", "beta"], row["cells"], strict=True):
            assert cell["outcome"] == "passed"
            contents = [answer["content"] for answer in cell["answers"]]
            assert contents == [f"{model}: Re: {prompt}" for prompt in prompts]


def assert_files_and_hidden_branch_exist(api, id_map):
    for attachment_id, content in RECORDING["attachments"].items():
        response = api.get(map_ids(f"/api/attachments/{attachment_id}", id_map))
        assert response.content == base64.b64decode(content)
    session_id = map_ids(IDS["branched_session"], id_map)
    selected_prompt = get_json(api, f"/api/sessions/{session_id}/rows")["items"][1]["prompt"]
    api.request_json("POST", map_ids(f"/api/prompts/{IDS['original_prompt']}/select", id_map))
    contents = [answer["content"] for answer in get_last_answers(api, session_id)]
    api.request_json("POST", f"/api/prompts/{selected_prompt['id']}/select")
    assert contents == [f"{model}: Re: Capital of Bolivia?" for model in ("alpha", "beta", "gamma")]


@pytest.mark.parametrize(("user_name", "topic"), USER_TOPICS)
def test_restored_responses_match_the_recording(restored_lab, user_name, topic):
    differences = []
    for path, expected in RESPONSES[user_name][topic].items():
        differences += compare_response(
            path, expected, restored_lab.initial_responses[user_name][path]
        )
    assert not differences, "\n".join(differences)


def test_restore_keeps_attachments_and_hidden_branches(restored_lab):
    assert_files_and_hidden_branch_exist(restored_lab.clients["owner"], {})


@pytest.mark.parametrize("is_imported", [False, True])
def test_unmodified_row_sessions_become_turns_with_their_votes_and_opinions(
    restored_lab, imported_users, is_imported
):
    api = imported_users["owner"].api if is_imported else restored_lab.clients["owner"]
    id_map = imported_users["owner"].id_map if is_imported else {}
    responses, turn_ids = RECORDED_OWNER["unmodified_row_sessions"], map_turn_ids(RECORDED_OWNER)
    for session in list_recorded_sessions(responses):
        session_path = f"/api/sessions/{session['id']}"
        assert api.get(session_path).status_code == 404
        row_path = f"/api/experiments/{session['experiment_id']}/rows/{session['experiment_row']}"
        opinions = get_json(api, map_ids(f"{row_path}/opinions", id_map))["items"]
        assert [(opinion["prompt_id"], opinion["result"]) for opinion in opinions] == [
            (map_ids(turn_ids[opinion["prompt_id"]], id_map), opinion["result"])
            for opinion in responses[f"{session_path}/opinions"]["items"]
        ]
        for vote in responses[f"{session_path}/votes"]["items"]:
            ballot_path = map_ids(f"/api/prompts/{turn_ids[vote['prompt_id']]}/ballot", id_map)
            assert get_json(api, ballot_path)["vote"]["note"] == vote["note"]


@pytest.mark.parametrize("is_imported", [False, True])
def test_converted_answers_are_reusable(restored_lab, imported_users, is_imported):
    api = imported_users["owner"].api if is_imported else restored_lab.clients["owner"]
    experiments = get_json(api, "/api/experiments")["items"]
    [experiment] = [item for item in experiments if item["title"] == "Capitals"]
    body = experiment["design"] | {"set_id": experiment["set_id"], "reuse": True}
    estimate = api.request_json("POST", "/api/experiments/estimate", body)
    assert (estimate["answers"], estimate["reused_answers"]) == (1, 23)


def test_restore_keeps_the_saved_provider_and_prices(restored_lab):
    connections = get_json(restored_lab.clients["owner"], "/api/providers")
    [saved_provider] = [item for item in connections["items"] if item["name"] == "saved"]
    assert (saved_provider["has_key"], saved_provider["error"]) == (True, None)
    prices = {name: model["input_price"] for name, model in connections["saved_models"].items()}
    assert prices == {"test:alpha": 100, "test:beta": 200, "test:judge": 300}


@pytest.mark.parametrize(
    ("user_name", "other_user_name"), [("owner", "member"), ("member", "owner")]
)
def test_restored_users_cannot_read_each_others_data(restored_lab, user_name, other_user_name):
    for topic in ("sessions", "experiments", "prompt_sets"):
        for path in RESPONSES[user_name][topic]:
            assert restored_lab.clients[other_user_name].get(path).status_code == 404, path


def test_waiting_tool_call_runs_once_after_approval(restored_lab):
    api, session_id = restored_lab.clients["owner"], IDS["approval_session"]
    call_log = restored_lab.notes_directory / f"{NOTE_ARGUMENTS['book']}.calls"
    [answer] = get_last_answers(api, session_id)
    assert (answer["status"], call_log.exists()) == ("waiting", False)

    decision = {"tool_call_id": answer["tool_invocations"][0]["tool_call_id"], "approved": True}
    api.request_json("POST", f"/api/messages/{answer['id']}/approvals", decision)

    wait_until(lambda: get_last_answers(api, session_id)[0]["status"] == "complete")
    assert get_last_answers(api, session_id)[0]["content"] == "alpha: Re: Add a note"
    assert call_log.read_text() == "add Buy a map\n"
    assert restored_lab.provider.requests[-1].texts == (
        *("Capital of France?", "", "atlas", "alpha: Paris"),
        *("Add a note", "", "Added Buy a map"),
    )


def test_sealed_prompt_stays_sealed_until_the_vote(restored_lab):
    api, session_id = restored_lab.clients["owner"], IDS["sealed_session"]
    prompt_path = f"/api/prompts/{IDS['sealed_prompt']}"
    ballot = get_json(api, f"{prompt_path}/ballot")
    assert ballot["sealed"]
    assert [answer["author"] for answer in ballot["answers"]] == [None, None]
    assert get_last_answers(api, session_id) == []
    assert api.get(f"/api/sessions/{session_id}/export?format=json").status_code == 409

    keys = {answer["content"]: answer["key"] for answer in ballot["answers"]}
    vote = {"outcome": "best", "best": keys["alpha: Lima"], "among": list(keys.values())}
    ballot = api.request_json("PUT", f"{prompt_path}/vote", vote)

    assert (ballot["sealed"], ballot["vote"]["blind"]) == (False, True)
    winners = {answer["model_name"]: answer["won"] for answer in ballot["vote"]["answers"]}
    assert winners == {"test:alpha": True, "test:beta": False}
    contents = [answer["content"] for answer in get_last_answers(api, session_id)]
    assert contents == ["alpha: Lima", "beta: Cusco"]
    assert get_json(api, "/api/ranking?blind=true")["votes"] == (
        RESPONSES["owner"]["rankings"]["/api/ranking?blind=true"]["votes"] + 1
    )


def test_restored_experiment_requests_only_the_remaining_turns(restored_lab):
    requests = [request for request in restored_lab.resume_requests if request.model != "judge"]
    assert_experiment_resumed(restored_lab.clients["owner"], IDS["partial_experiment"], requests)


def test_pending_verdict_completes_after_restore(restored_lab):
    path = f"/api/sessions/{IDS['pending_verdict_session']}/opinions"
    [opinion] = get_json(restored_lab.clients["member"], path)["items"]
    assert opinion["status"] == "complete"
    standings = zip(opinion["answers"], opinion["result"]["standings"], strict=True)
    winners = {answer["model_name"]: standing["won"] for answer, standing in standings}
    assert winners == {"test:alpha": True, "test:gamma": False}


@dataclass
class ImportedUser:
    api: Api
    id_map: dict[str, str]
    differences: dict[str, list[str]]
    """Differences from the recording, by topic."""


def build_expected_import(user_name):
    """Return the recorded responses, modified by the export rules in docs/exports.md."""
    topics = {
        topic: responses
        for topic, responses in RESPONSES[user_name].items()
        if topic not in TOPICS_NOT_EXPORTED | TOPICS_CHANGED_BY_EXPORT
    }
    text = json.dumps(topics)

    def apply_export_rules(value):
        value.pop("sequence_number", None)  # It counts the messages of the whole database.
        match value:
            case {"sealed_prompt_id": _}:
                value["sealed_prompt_id"] = None
            case {"design": _, "status": "running"}:
                value["status"] = "cancelled"
            case {"note": "Short and right", "answers": answers}:  # One chat was removed since.
                [removed_answer] = [
                    answer for answer in answers if text.count(answer["message_id"]) == 1
                ]
                removed_answer["message_id"] = None
        return normalize_order(value)

    return json.loads(text, object_hook=apply_export_rules)


@pytest.fixture(scope="module")
def imported_users(restored_lab):
    """Import each export as a new user, and return an `ImportedUser` for each user name."""
    users = {}
    for user_name in RESPONSES:
        api = restored_lab.lab.add_user()
        response = api.post("/api/import", content=read_fixture(f"{user_name}-export"))
        assert response.status_code == 201, response.text
        user = users[user_name] = ImportedUser(api, {}, {})
        expected = build_expected_import(user_name)
        # The lists come first and the ballots last, because responses map the ids in later paths.
        for topic in sorted(expected, key=lambda topic: (topic != "lists", topic == "ballots")):
            user.differences[topic] = []
            for path, body in expected[topic].items():
                response = api.get(map_ids(path, user.id_map))
                user.differences[topic] += compare_response(path, body, response, user.id_map)
    return users


@pytest.mark.parametrize(
    ("user_name", "topic"),
    [(name, topic) for name in RESPONSES for topic in build_expected_import(name)],
)
def test_imported_responses_match_the_recording(imported_users, user_name, topic):
    differences = imported_users[user_name].differences[topic]
    assert not differences, "\n".join(differences)


@pytest.mark.parametrize("is_imported", [False, True])
def test_verdicts_are_rebuilt_for_each_rubric(restored_lab, imported_users, is_imported):
    api = imported_users["owner"].api if is_imported else restored_lab.clients["owner"]
    totals = Counter()
    rubrics = get_json(api, "/api/ranking/filters")["rubrics"]
    for rubric in rubrics:
        ranking = get_json(api, f"/api/ranking?judge=test:judge&rubric={rubric['id']}")
        [agreement] = get_json(api, f"/api/judge/agreement?rubric={rubric['id']}")["items"]
        totals.update(
            votes=ranking["votes"],
            verdicts=agreement["verdicts"],
            agreed=agreement["overall"]["agreed"],
            prompts=agreement["overall"]["prompts"],
            pairs=sum(
                record["wins"] + record["ties"] / 2
                for group in ranking["groups"]
                for contender in group["contenders"]
                for record in contender["meetings"]
            ),
        )

    assert [rubric["text"] == "Prefer certainty." for rubric in rubrics] == [False, True]
    [recorded] = RESPONSES["owner"]["rankings"]["/api/judge/agreement"]["items"]
    assert totals == {
        "votes": recorded["verdicts"],
        "verdicts": recorded["verdicts"],
        "agreed": recorded["overall"]["agreed"],
        "prompts": recorded["overall"]["prompts"],
        "pairs": 9 * 3 + 1,  # Nine verdicts are on three answers, and one is on two.
    }


def test_import_keeps_attachments_and_hidden_branches(imported_users):
    assert_files_and_hidden_branch_exist(
        imported_users["owner"].api, imported_users["owner"].id_map
    )


def test_import_interrupts_the_waiting_answer(imported_users):
    owner = imported_users["owner"]
    path = f"/api/sessions/{owner.id_map[IDS['approval_session']]}/rows"
    answers = [row["answers"][0] for row in get_json(owner.api, path)["items"]]
    assert [answer["status"] for answer in answers] == ["complete", "interrupted"]
    [finished_call], [waiting_call] = (answer["tool_invocations"] for answer in answers)
    assert finished_call["result"] == "atlas"
    assert (waiting_call["state"], waiting_call["args"]) == ("cancelled", NOTE_ARGUMENTS)


def test_import_omits_sealed_answers_that_version_1_lacks(imported_users):
    owner = imported_users["owner"]
    path = f"/api/sessions/{owner.id_map[IDS['sealed_session']]}/rows"
    [row] = get_json(owner.api, path)["items"]
    assert (row["prompt"]["content"], row["answers"]) == ("Capital of Peru?", [])


def test_imported_experiment_requests_only_the_remaining_turns(restored_lab, imported_users):
    api, experiment_id = (
        imported_users["owner"].api,
        imported_users["owner"].id_map[IDS["partial_experiment"]],
    )
    request_count = len(restored_lab.provider.requests)

    api.request_json("POST", f"/api/experiments/{experiment_id}/resume")

    wait_for_experiment(api, experiment_id)
    assert_experiment_resumed(api, experiment_id, restored_lab.provider.requests[request_count:])


@pytest.mark.parametrize(
    ("section", "change"),
    [("sessions", {"title": "Mine"}), ("chats", {"muted": True}), ("chats", {"tools": ["notes"]})],
)
def test_import_keeps_a_row_session_that_was_changed(restored_lab, section, change):
    archive = json.loads(read_fixture("member-export"))
    row_session = next(session for session in archive["sessions"] if session["experiment_id"])
    records = (item for item in archive[section] if row_session["id"] in item.values())
    next(records).update(change)
    api = restored_lab.lab.add_user()

    imported_sessions = api.request_json("POST", "/api/import", archive)["items"]

    [experiment] = get_json(api, "/api/experiments")["items"]
    rows = get_json(api, f"/api/experiments/{experiment['id']}/rows")["items"]
    [kept_row] = [row for row in rows if row["session_id"]]
    assert kept_row["index"] == row_session["experiment_row"]
    assert kept_row["session_id"] in [session["id"] for session in imported_sessions]
    assert len(imported_sessions) == len(archive["sessions"]) - 1
