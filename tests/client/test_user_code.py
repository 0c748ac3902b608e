"""Runs functions and endpoints as the client does, without a server."""

import asyncio
import json
import threading
from pathlib import Path
from uuid import uuid4

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from abreast.client import AbreastError, Case, Column, Endpoint, NewExperiment, UserCode
from abreast.client.manifests import Manifest
from abreast.user_code.models import TaskRequest

TRACED_AGENT = """
import glob, os, subprocess, tempfile
import eager

INDEX_PATH = "index.bin"

def run(messages):
    import lazy
    try:
        import optional
    except ImportError:
        pass
    print("This is not part of the reply.")
    with open("calls.log", "a") as log:
        log.write("called")
    if messages[-1]["content"] == "subprocess":
        subprocess.run(["true"])
    glob.glob("docs" + "/*")
    with tempfile.TemporaryDirectory() as directory:
        os.listdir(directory)
    with open("prompt" + ".txt") as file:
        return eager.TEXT + lazy.TEXT + file.read() + os.environ.get("AGENT_STYLE", "")
"""
FAULTY_AGENT = """
import os, time

async def run(messages):
    text = messages[-1]["content"]
    if text == "block":
        time.sleep(60)
    if text == "crash":
        os._exit(3)
    return text
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def prepare_column(code, model_name, version=None):
    design = NewExperiment(set_id=uuid4(), columns=[Column(model_name=model_name, version=version)])
    return (await code.prepare_design(design)).columns[0]


async def run_prompt(code, column, prompt):
    case = Case(turns=[prompt], expected=[None], tags=[], variables={"n": "7"}, values={"n": 7})
    messages = [{"role": "user", "content": prompt}]
    task = TaskRequest(
        kind="answer", name=column.model_name, version=column.version, case=case, messages=messages
    )
    return await code.run_task(task)


def test_version_covers_everything_that_the_function_reads(monkeypatch):
    files = {"eager.py": "TEXT = 'a'", "lazy.py": "TEXT = 'b'", "prompt.txt": "c", "index.bin": ""}
    for name, text in (files | {"agent.py": TRACED_AGENT}).items():
        Path(name).write_text(text)
    Path("docs").mkdir()

    async def run_agent():
        async with UserCode(data_dir="data") as code:
            column = await prepare_column(code, "python:agent.py:run")
            assert await prepare_column(code, column.model_name, column.version) == column
            first, second = [await run_prompt(code, column, text) for text in ("", "subprocess")]
            assert "starts another program" in code.list_warnings()[0]
        assert (first.answer.text, first.is_reusable, second.is_reusable) == ("abc", True, False)
        return column.version

    version = asyncio.run(run_agent())
    [directory] = Path("data/code-versions").iterdir()

    def is_same_version():
        return Manifest(directory).version in version

    Path("results.csv").write_text("An unrelated file")
    assert is_same_version()
    for name in (*files, "agent.py", "optional.py", "docs/new.md"):
        path = Path(name)
        original_text = path.read_text() if path.exists() else None
        path.write_text("# Changed")
        assert not is_same_version(), name
        path.unlink() if original_text is None else path.write_text(original_text)
        assert is_same_version(), name
    monkeypatch.setenv("AGENT_STYLE", "formal")
    assert not is_same_version()


def test_a_dependency_that_changes_during_a_run_stops_reuse(tmp_path):
    manifest = Manifest(tmp_path)
    manifest.add_dependencies([("file:prompt.txt", "1"), ("file:prompt.txt", "1")])
    assert manifest.is_consistent
    manifest.add_dependencies([("file:prompt.txt", "2")])
    assert not manifest.is_consistent


def test_only_the_call_at_fault_fails_when_its_process_crashes_or_blocks():
    Path("agent.py").write_text(FAULTY_AGENT)

    async def run_agent():
        async with UserCode(data_dir="data", timeout_seconds=0.4) as code:
            column = await prepare_column(code, "python:agent.py:run")
            with pytest.raises(AbreastError, match="has no function named other"):
                await prepare_column(code, "python:agent.py:other")
            prompts = "block", "fine", "crash"
            return await asyncio.gather(*(run_prompt(code, column, text) for text in prompts))

    blocked, fine, crashed = asyncio.run(run_agent())
    assert blocked.error.startswith("TimeoutError")
    assert fine.answer.text == "fine"
    assert crashed.error == "The function's process exited with code 3."


def test_timeout_shows_where_a_function_object_was():
    release = threading.Event()

    def wait_in_thread(_):
        release.wait()

    async def wait_in_task(_):
        await asyncio.Event().wait()

    async def call_function(function):
        code = UserCode({"python:f": function}, data_dir="data", timeout_seconds=0.2)
        return await run_prompt(code, await prepare_column(code, "python:f"), "")

    for function in (wait_in_thread, wait_in_task):
        error = asyncio.run(call_function(function)).error
        assert error.startswith("TimeoutError: The call exceeded the timeout of 0.2 seconds.")
        assert f"in {function.__name__}" in error
    release.set()


@pytest.mark.parametrize(
    ("model_name", "message"),
    [
        ("python:absent.py:run", "absent.py does not exist"),
        ("python:agent.py", "Write FILE.py:FUNCTION"),
        ("python:three", r"has the parameters \(a, b, c\)"),
        ("http:bot", "has no `Endpoint`"),
        ("http:secret", "ABSENT_VARIABLE, which is not set"),
    ],
)
def test_invalid_column_is_rejected_before_the_run(model_name, message):
    endpoint = Endpoint(url="http://127.0.0.1/", headers={"key": "{{env.ABSENT_VARIABLE}}"})
    code = UserCode({"python:three": lambda a, b, c: "", "http:secret": endpoint}, data_dir="data")
    with pytest.raises(AbreastError, match=message):
        asyncio.run(prepare_column(code, model_name))


def test_endpoint_requests_replies_and_errors(monkeypatch):
    monkeypatch.setenv("BOT_AUTH", "secret-value")
    requests = []

    async def handle_request(request):
        requests.append(body := await request.json())
        match body.get("question"):
            case None:
                events = [{"choices": [{"delta": {"content": text}}]} for text in ("He", "llo")]
                text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
                return web.Response(
                    text=text + "data: [DONE]\n\n", content_type="text/event-stream"
                )
            case "fail":
                return web.Response(status=401, text=request.headers["authorization"])
            case "empty":
                return web.json_response({"data": {}})
        if len(requests) == 1:
            return web.Response(status=429, headers={"retry-after": "0"})
        data = {"reply": request.query["q"], "sources": ["a.md"]}
        data["echo"] = request.headers["authorization"]
        return web.json_response({"data": data, "usage": {"prompt_tokens": 5}, "cost": 0.5})

    async def call_endpoints():
        app = web.Application()
        app.router.add_post("/chat", handle_request)
        async with TestServer(app) as server:
            url = str(server.make_url("/chat"))
            endpoint = Endpoint(
                url=url + "?q={{prompt}}",
                headers={"Authorization": "Bearer {{env.BOT_AUTH}}"},
                body={"question": "{{prompt}}", "n": "{{n}}", "label": "No. {{n}}"},
                text_path="data.reply",
            )
            literal = endpoint.model_copy(
                update={"headers": {"Authorization": "Bearer literal-key"}}
            )
            async with UserCode({"http:bot": endpoint, "http:literal": literal}) as code:
                column = await prepare_column(code, "http:bot")
                results = [
                    await run_prompt(code, column, text) for text in (prompt, "fail", "empty")
                ]
                rejected = await run_prompt(
                    code, await prepare_column(code, "http:literal"), "fail"
                )
                assert rejected.error.endswith("Bearer [redacted]")
                plain_column = await prepare_column(code, url + "?key=secret-value")
                assert (column.version, "secret" in plain_column.model_name) == (None, False)
                return *results, await run_prompt(code, plain_column, "Hi")

    prompt = 'A "b" & {{env.BOT_AUTH}}\n#'
    answered, failed, empty, streamed = asyncio.run(call_endpoints())
    assert requests[0] == requests[1] == {"question": prompt, "n": 7, "label": "No. 7"}
    assert answered.answer.model_dump(exclude_defaults=True) == {
        "text": prompt,
        "metadata": {"data": {"sources": ["a.md"], "echo": "Bearer [redacted]"}},
        "usage": {"input_tokens": 5},
        "cost_usd": 0.5,
    }
    assert failed.error == "The endpoint answered 401 Unauthorized.\n\nBearer [redacted]"
    assert empty.error.startswith("The reply has no value at data.reply.")
    assert requests[-1] == {"messages": [{"role": "user", "content": "Hi"}]}
    assert streamed.answer.text == "Hello"
