import ast
import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web

from abreast.client import AbreastError, ApiError, Client, NewItem, TextEvent, UnavailableError
from tests.library.support import create_user
from tests.support.background_server import BackgroundServer
from tests.support.mock_provider import ErrorResponse, Gate

CLIENT_DOCS_PATH = Path(__file__).parents[2] / "docs/client.md"


def run_with_client(client, operation):
    async def run_operation():
        async with client:
            return await operation(client)

    return asyncio.run(run_operation())


def test_documented_examples_run_and_print_expected_output(
    lab, mock_provider, tmp_path, monkeypatch, capsys
):
    model = mock_provider.add_model("It is ", "Paris")
    code = "\n".join(re.findall(r"```python\n(.*?)```", CLIENT_DOCS_PATH.read_text(), re.S))
    code = re.sub(r"local:[\w/-]+", model.name, code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ABREAST_DATA_DIR", str(lab.data_dir))

    asyncio.run(eval(compile(code, CLIENT_DOCS_PATH, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {}))

    output = capsys.readouterr().out
    for expected in (
        f"{model.name} complete It is Paris\n" * 2,
        "It is Paris\n2 tokens\n",
        "And of Italy? ['It is Paris']\n",
        "'Capitals'",
        "1 of 1 read\n['House style']\n",
        "finished rate=0.5 ",
        "422 No provider is named nowhere",
    ):
        assert expected in output
    assert "Of Peru?" in Path("results.csv").read_text()


def test_answers_are_in_chat_order_and_history_returns_all_rows(lab, mock_provider):
    gate = Gate()
    slow_model = mock_provider.add_model(gate, "Slow")
    failing_model = mock_provider.add_model(lambda _: gate.set() or [ErrorResponse(400, "No")])
    counting_model = mock_provider.add_counting_model("n")

    async def run_prompts(client):
        answers = await client.ask(
            await client.create_session(slow_model.name, failing_model.name), "Go"
        )
        session = await client.create_session(counting_model.name)
        for number in range(1, 23):
            await client.ask(str(session.id), str(number))
        return answers, await client.history(session.id)

    answers, rows = run_with_client(Client(lab.url + "/", create_user(lab).token), run_prompts)
    assert [(answer.status, answer.content) for answer in answers] == [
        ("complete", "Slow"),
        ("error", ""),
    ]
    exchanges = [(row.prompt.content, row.answers[0].content) for row in rows]
    assert exchanges == [(str(number), f"n{number}") for number in range(1, 23)]


def test_stream_can_be_stopped_during_iteration(lab, mock_provider):
    async def stream_and_stop(client):
        session = await client.create_session(mock_provider.add_model("So far", Gate()).name)
        async for event in client.stream(session, "Go"):
            if isinstance(event, TextEvent):
                await client.stop(session)
        return event

    assert run_with_client(Client.local(lab.data_dir), stream_and_stop).status == "stopped"


def test_errors_have_specific_type_status_and_message(lab, tmp_path):
    async def get_deleted_item(client):
        item = await client.library.add(NewItem(title="Gone", content="soon"))
        await client.library.delete(item)
        await client.library.get(item)

    with pytest.raises(ApiError, match="There is no such") as error_info:
        run_with_client(Client.local(lab.data_dir), get_deleted_item)
    assert error_info.value.status == 404
    with pytest.raises(ApiError) as error_info:
        run_with_client(Client(lab.url, "wrong"), lambda client: client.search("a"))
    assert error_info.value.status == 401
    with pytest.raises(AbreastError, match="is not an id"):
        run_with_client(
            Client.local(lab.data_dir), lambda client: client.delete_session("../account")
        )
    with pytest.raises(UnavailableError, match="No lab runs on"):
        Client.local(tmp_path / "absent")
    assert list(tmp_path.iterdir()) == []


def test_truncated_stream_raises_unavailable_error():
    placeholder_id = "00000000-0000-4000-8000-000000000000"
    data = (
        f'"chat_id": "{placeholder_id}", "message_id": "{placeholder_id}", '
        f'"prompt_id": "{placeholder_id}", "model_name": null'
    )

    async def send_start_event_only(_):
        return web.Response(text=f"event: start\ndata: {{{data}}}\n\n")

    app = web.Application()
    app.router.add_post("/{path:.*}", send_start_event_only)
    server = BackgroundServer(app, "")
    try:
        with pytest.raises(UnavailableError, match="ended before its answers"):
            run_with_client(
                Client(server.url, "any"), lambda client: client.ask(placeholder_id, "Go")
            )
    finally:
        server.close()


def test_importing_client_loads_no_server_dependencies():
    code = "import sys, abreast.client; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"fastapi", "pydantic_ai", "asyncpg", "numpy"} & set(loaded_modules)
