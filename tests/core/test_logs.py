import json
import subprocess
import sys

import httpx2

from tests.support.agents import ToolCall, add_agent_model, build_notes_settings, build_tool_chat
from tests.support.mock_provider import ErrorResponse

SECRET = "hush-7f3a"
ERROR_LOGGING_SCRIPT = """
import logging, sys, warnings
from abreast.core import logs

logs.configure_logging("json", verbatim=len(sys.argv) > 2)
secret = sys.argv[1]
logging.getLogger("a_library").warning(f"Got {secret}")
warnings.warn(secret)
try:
    try:
        raise ExceptionGroup(secret, [KeyError(secret)])
    except Exception as error:
        raise ValueError(secret) from error
except ValueError:
    logging.getLogger("abreast.turns").exception("It failed")
"""


def test_json_log_omits_prompts_answers_api_keys_and_tokens(create_lab, mock_provider, tmp_path):
    lab = create_lab(
        settings='[log]\nformat = "json"\nlevel = "info"\n' + build_notes_settings(tmp_path),
        env={"ABREAST_PROVIDERS__TEST__API_KEY": f"sk-{SECRET}"},
    ).start_server()
    api = lab.api
    session = api.create_session(
        mock_provider.add_model(SECRET, id=SECRET),
        mock_provider.add_model(ErrorResponse(400, SECRET)),
        mock_provider.add_model(ErrorResponse(401, f"sk-{SECRET}")),
        mock_provider.add_model(SECRET, f"data: {{{SECRET}\n\n".encode()),
        build_tool_chat(add_agent_model(mock_provider, ToolCall("repeat", {"wrong": SECRET}))),
        title=SECRET,
    )
    api.run_prompt(session, SECRET)
    api.get("/api/search", params={"q": SECRET})
    api.post("/api/sessions", content=f"{{{SECRET}")
    httpx2.get(f"{lab.url}/?token={lab.token}")
    httpx2.get(f"{lab.url}/{SECRET}", headers={"authorization": f"Bearer {SECRET}"})
    # Constraint errors include the rejected row. Fail an answer's update, then a prompt's insert.
    for constraint in ("role = 'user' or status = 'streaming'", "false"):
        lab.run_sql(f"alter table messages add check ({constraint}) not valid")
        failing_session = api.create_session(mock_provider.add_model(SECRET))
        api.post(
            f"/api/sessions/{failing_session['id']}/prompts",
            json={"content": SECRET},
            headers={"accept": "text/event-stream"},
        )
    lab.stop_server()

    log = lab.log_path.read_text()
    for secret in (SECRET, lab.token):
        assert secret not in log + lab.sign_in_url + (lab.data_dir / "postgres.log").read_text()
    records = [json.loads(line) for line in log.splitlines()]
    assert {"complete", "error"} <= {
        record["status"] for record in records if record["message"] == "answer"
    }
    assert {200, 401, 422, 500} <= {
        record["status"] for record in records if record["message"] == "request"
    }
    assert sum("CheckViolationError" in line.get("error", "") for line in records) >= 2


def test_exception_and_library_messages_are_logged_only_in_verbatim_mode():
    def capture_log(*extra_arguments):
        command = [sys.executable, "-c", ERROR_LOGGING_SCRIPT, SECRET, *extra_arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert SECRET not in (default_log := capture_log())
    assert all(
        word in default_log for word in ("a_library", "UserWarning", "KeyError", "ValueError")
    )
    assert [SECRET in line for line in capture_log("verbatim").splitlines()] == [True] * 3
