"""Tests each documented limit with input just within it and just over it."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from abreast.core import limits
from abreast.core.limits import MEGABYTE
from benchmarks.drill.limit_probe import LimitProbe
from benchmarks.drill.meter import Meter
from benchmarks.drill.scenario import CannotRunError
from tests.files.support import encode_shared_string_xlsx
from tests.support.agents import (
    ToolCall,
    add_agent_model,
    build_notes_settings,
    build_tool_chat,
    get_tool_results,
)
from tests.support.mock_provider import Gate

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_JSON_HEADERS = {"content-type": "application/json"}


def run_limits_scenario(scenario):
    if not Path("/proc/self/clear_refs").exists():
        raise CannotRunError("It needs Linux's /proc.")
    with scenario.create_lab(settings=build_notes_settings(scenario.directory)) as lab:
        lab.start_server()
        with Meter(lab).limit_memory() as meter:
            probe = LimitProbe(scenario, lab, meter)
            probe.run_prompt(probe.create_session(1), "Warm-up prompt")
            for check_limits in _LIMIT_CHECKS:
                check_limits(probe)


def _get_prompts_path(session):
    return f"/api/sessions/{session['id']}/prompts"


def _generate_text(size):
    return (os.urandom(size // 2 + 1).hex(" ", 3))[:size]


def _check_prompt_limits(probe):
    max_chats, size = limits.CHATS_PER_SESSION, limits.PROMPT_BYTES
    chat, text = {"model_name": probe.model.name}, _generate_text(size)
    with probe.measure_within_limit("A 4 MB prompt to 16 chats", size):
        probe.expect_complete_answers(session := probe.create_session(max_chats), text)
    with probe.measure_within_limit("  read again", size):
        probe.api.request_json("GET", f"/api/sessions/{session['id']}/rows")
    path = _get_prompts_path(session)
    probe.expect_rejection(
        "  1 byte over", "POST", path, "4 MB", size, json={"content": text + "a"}
    )
    probe.expect_rejection(
        "  17 chats", "POST", "/api/sessions", "16", json={"chats": [chat] * (max_chats + 1)}
    )
    with probe.measure_within_limit("A 4 MB prompt with every byte escaped", 6 * size):
        probe.expect_complete_answers(probe.create_session(1), "a" + "\x01" * (size - 1))
    with probe.measure_within_limit("A 4 MB system prompt in 16 chats", max_chats * size):
        path = f"/api/sessions/{(session := probe.create_session(max_chats))['id']}/chats"
        probe.api.request_json("PATCH", path, {"context_text": text})
        probe.expect_complete_answers(session, "Go")
    probe.expect_rejection(
        "  1 byte over", "PATCH", path, "4 MB", size, json={"context_text": text + "a"}
    )


def _check_attachment_limits(probe):
    max_attachments, size = limits.ATTACHMENTS_PER_PROMPT, limits.ATTACHMENT_BYTES
    image, path = (
        _PNG_SIGNATURE + os.urandom(size - len(_PNG_SIGNATURE)),
        "/api/attachments?name=a.png",
    )
    with probe.measure_within_limit("A 20 MB attachment", size):
        attachment_ids = [probe.api.post(path, content=image).raise_for_status().json()["id"]]
    probe.expect_early_rejection("  1 byte over", path, size + 1, "20 MB")
    probe.expect_rejection(
        "  1 byte over, chunked", "POST", path, "20 MB", size, content=[image, b"a"]
    )
    with probe.measure_within_limit("  sent to 16 chats", size):
        probe.expect_complete_answers(
            session := probe.create_session(limits.CHATS_PER_SESSION),
            "Look",
            attachment_ids=attachment_ids,
        )
    probe.expect_complete_answers(session, "Look again")
    with probe.measure_within_limit("  and in their histories", size):
        probe.expect_complete_answers(session, "And again")
    with probe.measure_within_limit("  as text, sent to 16 chats", size):
        file = probe.api.post("/api/attachments?name=a.txt", content=_generate_text(size)).json()
        probe.expect_complete_answers(
            probe.create_session(limits.CHATS_PER_SESSION), "Read", attachment_ids=[file["id"]]
        )
    attachment_ids += [
        probe.api.post(path, content=image).json()["id"] for _ in range(max_attachments)
    ]
    with probe.measure_within_limit("  10 attachments, sent to 2 chats", max_attachments * size):
        probe.expect_complete_answers(
            session := probe.create_session(2),
            "Look",
            attachment_ids=attachment_ids[:max_attachments],
        )
    body = {"content": "Look", "attachment_ids": attachment_ids}
    probe.expect_rejection(
        "  11 attachments", "POST", _get_prompts_path(session), "at most 10", json=body
    )


def _check_json_limits(probe):
    def build_nested_body(depth):
        schema = {}
        for _ in range(depth - 5):  # The body, `chats`, the chat and `settings` add levels.
            schema = {"items": schema}
        return {"chats": [{"model_name": probe.model.name, "settings": {"output_schema": schema}}]}

    def expect_body_rejection(label, body, expected_text):
        probe.expect_rejection(
            label,
            "POST",
            "/api/sessions",
            expected_text,
            len(body),
            content=body,
            headers=_JSON_HEADERS,
        )

    with probe.measure_within_limit("JSON nested 64 levels"):
        probe.expect_complete_answers(
            probe.api.request_json("POST", "/api/sessions", build_nested_body(limits.JSON_DEPTH)),
            "Go",
        )
    expect_body_rejection(
        "  65 levels", json.dumps(build_nested_body(limits.JSON_DEPTH + 1)), "64 levels"
    )
    size = limits.REQUEST_BYTES
    expect_body_rejection("A 25 MB body of brackets", b"[" * size, "")
    expect_body_rejection("  of empty lists", b"[" + b"[]," * (size // 3 - 1) + b"0]", "values")
    expect_body_rejection("  of one number", b"1" * size, "")
    expect_body_rejection(
        "  of unknown fields", json.dumps(dict.fromkeys(range(size // 20))), "values"
    )
    probe.expect_early_rejection("  1 byte over", "/api/sessions", size + 1, "25 MB")
    # The most expensive body, with one error per field, so it gets the largest memory allowance.
    fields = json.dumps(dict.fromkeys(range(limits.JSON_VALUES)))
    probe.expect_rejection(
        "100,000 unknown fields",
        "POST",
        "/api/sessions",
        "chats",
        size,
        content=fields,
        headers=_JSON_HEADERS,
    )


def _check_schema_limits(probe):
    def build_chats(node_count):
        schema = {"properties": {f"field_{n}": {"type": "string"} for n in range(node_count - 2)}}
        return [{"model_name": probe.model.name, "settings": {"output_schema": schema}}] * 16

    with probe.measure_within_limit("An output schema of 1,000 objects in 16 chats"):
        probe.expect_complete_answers(
            probe.api.create_session(*build_chats(limits.SCHEMA_NODES)), "Go"
        )
    body = {"chats": build_chats(limits.SCHEMA_NODES + 1)}
    probe.expect_rejection("  1,001 objects", "POST", "/api/sessions", "1,000 objects", json=body)


def _check_answer_limit(probe):
    max_characters = limits.ANSWER_CHARACTERS
    chunks = [_generate_text(20) for _ in range(max_characters // 20)]
    with probe.measure_within_limit("An answer of 2,000,000 characters", max_characters * 4):
        probe.expect_complete_answers(
            probe.api.create_session(probe.scenario.mock_provider.add_model(*chunks)), "Go"
        )
    with probe.measure_within_limit("  1 character over: truncated", max_characters * 4):
        [done_event] = probe.run_prompt(
            probe.api.create_session(probe.scenario.mock_provider.add_model(*chunks, "a")), "Go"
        )
    probe.scenario.check_condition(
        "2,000,000" in (done_event["error"] or ""), f"Expected a length error, got {done_event}"
    )


def _check_tool_limits(probe):
    max_calls, size = limits.TOOL_CALLS_PER_STEP, limits.TOOL_RESULT_CHARACTERS
    calls = [
        ToolCall("repeat", {"text": chr(0x4E00 + n), "times": size}) for n in range(max_calls + 1)
    ]
    calls[0].args["times"] += 1
    model = add_agent_model(probe.scenario.mock_provider, calls)
    probe.api.request_json("GET", "/api/tool-sources/notes/tools")
    with probe.measure_within_limit(
        "64 tool results of 50,000 characters, and a 65th call", max_calls * size * 3
    ):
        probe.expect_complete_answers(probe.api.create_session(build_tool_chat(model)), "Go")
    truncated_result, *full_results, rejected_result = get_tool_results(model)
    probe.scenario.check_condition(
        "Cut here" in truncated_result and len(truncated_result) == size,
        "An oversized result was not truncated",
    )
    probe.scenario.check_condition(
        {len(result) for result in full_results} == {size},
        "A result within the limit was truncated",
    )
    probe.scenario.check_condition(
        "at most 64" in rejected_result, "The 65th call was not rejected"
    )


def _check_library_limits(probe):
    size, path = limits.PROMPT_BYTES, "/api/context-items"
    item = {"title": "Long", "content": "One word after another. ".ljust(32) * (size // 32)}
    with probe.measure_within_limit("A 4 MB context item", size):
        probe.api.request_json("POST", path, item)
    probe.expect_rejection(
        "  1 byte over", "POST", path, "4 MB", size, json=item | {"content": "a" * (size + 1)}
    )
    size, path = limits.LIBRARY_FILE_BYTES, "/api/library/import?name=a.csv"
    header = "title,content,unused\n"
    rows = [f"Row {n:04},Text {n:04},".ljust(size // 1024 - 1, "x") + "\n" for n in range(1024)]
    file = (header + "".join(rows))[:size].encode()
    with probe.measure_within_limit("A 200 MB file for the library"):
        last_line = probe.api.post(path, content=file).text.splitlines()[-1]
    probe.scenario.check_condition(
        json.loads(last_line).get("added") == len(rows), f"Unexpected import result: {last_line}"
    )
    probe.expect_early_rejection("  1 byte over", path, size + 1, "200 MB")


def _check_prompt_set_limits(probe):
    path, max_rows = "/api/prompt-sets?name=a.csv", limits.EXPERIMENT_ROWS
    file = "prompt\n" + "".join(f"What is {n} times {n}?\n" for n in range(max_rows))
    with probe.measure_within_limit("A prompt set of 100,000 rows"):
        prompt_set = probe.api.post(path, content=file).raise_for_status().json()
    probe.expect_rejection("  1 row over", "POST", path, "100,000 rows", content=file + "And this?")
    path = "/api/experiments/estimate"
    experiment_body = {"set_id": prompt_set["id"], "columns": [{"model_name": probe.model.name}]}
    with probe.measure_within_limit("  estimated"):
        probe.api.request_json("POST", path, experiment_body)
    probe.expect_rejection(
        "  with 2 repeats", "POST", path, "100,000 rows", json=experiment_body | {"repeats": 2}
    )
    turns = ["Go on"] * (limits.TURNS_PER_CASE + 1)
    probe.expect_rejection(
        "  51 turns", "POST", path, "at most 50", json=experiment_body | {"prompts": turns}
    )


def _check_table_limits(probe):
    def upload_file(name, content):
        return probe.api.post(path, params={"name": name}, content=content).raise_for_status()

    path, workbook = "/api/prompt-sets", encode_shared_string_xlsx("prompt", "Go", 20_000)
    with (
        probe.measure_within_limit("10 concurrent workbooks of 20,000 rows"),
        ThreadPoolExecutor(10) as executor,
    ):
        list(executor.map(upload_file, [f"{n}.xlsx" for n in range(10)], [workbook] * 10))
    with probe.measure_within_limit("A 2 MB row of commas"):
        upload_file("a.csv", "prompt\nGo" + "," * 2 * MEGABYTE)
    oversized_files = (
        ("  20,000 columns", "csv", ",".join(map(str, range(20_000))), "1,000 columns"),
        ("  a 15 MB line of [],", "jsonl", "[" + "[]," * 5_000_000 + "[]]", "100,000 values"),
        (
            "  a 1 MB shared string in 300 rows",
            "xlsx",
            encode_shared_string_xlsx("prompt", "x" * MEGABYTE, 300),
            "200 MB",
        ),
    )
    for label, suffix, content, message in oversized_files:
        probe.expect_rejection(label, "POST", f"{path}?name=a.{suffix}", message, content=content)
    file = "prompt,n\n" + "".join(f"{'word ' * 80_000}{{{{n}}}},{n}\n" for n in range(200))
    with probe.measure_within_limit("A prompt set of 200 prompts of 400 KB"):
        set_id = upload_file("a.csv", file).json()["id"]
    blocked_model = probe.scenario.mock_provider.add_model(Gate())
    body = {"set_id": set_id, "columns": [{"model_name": blocked_model.name}], "concurrency": 1}
    with probe.measure_within_limit("  estimated", 64 * 400_000):
        probe.api.request_json("POST", "/api/experiments/estimate", body)
    path = "/api/experiments/" + probe.api.request_json("POST", "/api/experiments", body)["id"]
    probe.api.request_json("POST", f"{path}/cancel")
    with probe.measure_within_limit("  its grid", 64 * 400_000):
        probe.api.request_json("GET", f"{path}/rows", limit=200)


def _check_import_limits(probe):
    probe.expect_complete_answers(session := probe.create_session(1), "Go")
    export, size = (
        probe.api.request_json("GET", f"/api/sessions/{session['id']}/export"),
        limits.IMPORT_RECORD_BYTES,
    )

    def build_import_body(size):
        export["messages"][1]["replay"] = json.dumps([]).ljust(size)
        return json.dumps(export).encode()

    body = build_import_body(size - MEGABYTE)
    with probe.measure_within_limit("An import with a record of 127 MB", size):
        probe.api.post("/api/import", content=body).raise_for_status()
    body = build_import_body(size + MEGABYTE)
    probe.expect_rejection("  129 MB", "POST", "/api/import", "128 MB", content=body)
    probe.expect_early_rejection(
        "  a file of over 64 GB", "/api/import", limits.IMPORT_BYTES + 1, "64 GB"
    )


def _check_quotas(probe):
    user, blocked_model = (
        probe.lab.add_user(),
        probe.scenario.mock_provider.add_model("Wait", Gate()),
    )
    with probe.measure_within_limit("64 concurrent answers"):
        for session in (sessions := [user.create_session(*[blocked_model] * 16) for _ in range(4)]):
            user.submit_prompt(session, "Go")
    path, body = (
        _get_prompts_path(single_chat_session := user.create_session(probe.model)),
        {"content": "Go"},
    )
    probe.expect_rejection("  65", "POST", path, "64 answers", api=user, json=body)
    for session in sessions:
        user.request_json("POST", f"/api/sessions/{session['id']}/stop")
    with probe.measure_within_limit("60 prompts in a minute"):
        for _ in range(60 - len(sessions)):
            user.run_prompt(single_chat_session, "Go")
    probe.expect_rejection("  61", "POST", path, "60 prompts a minute", api=user, json=body)
    path = f"/api/chats/{single_chat_session['chats'][0]['id']}/messages"
    with probe.measure_within_limit("A page of 200 messages"):
        user.request_json("GET", path, limit=200)
    probe.expect_rejection("  201", "GET", f"{path}?limit=201", "200", api=user)


_LIMIT_CHECKS = (
    _check_quotas,
    _check_json_limits,
    _check_schema_limits,
    _check_answer_limit,
    _check_tool_limits,
    _check_library_limits,
    _check_prompt_set_limits,
    _check_table_limits,
    _check_import_limits,
    _check_prompt_limits,
    _check_attachment_limits,
)
