"""Tests of the `ai` package's chat state machine against a running Abreast server."""

import re
from pathlib import Path
from uuid import uuid4

from tests.support.agents import ToolCall, add_agent_model, get_tool_results
from tests.support.mock_provider import ErrorResponse, Gate, encode_chunk
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]


def summarize_parts(message):
    return [part.get("text") or part.get("state") or "|" for part in message["parts"]]


def list_texts(messages):
    return [
        part["text"] for message in messages for part in message["parts"] if part["type"] == "text"
    ]


def build_approval_responses(message, *approvals):
    pending_parts = [part for part in message["parts"] if part.get("state") == "approval-requested"]
    return [
        {"id": part["approval"]["id"], "approved": is_approved}
        for part, is_approved in zip(pending_parts, approvals, strict=True)
    ]


def test_answer_streams_and_reload_returns_the_same_messages(open_chat, mock_provider):
    gate = Gate()
    model = mock_provider.add_model(
        encode_chunk({"reasoning_content": "Hm."}), "Tea\u2028 ", gate, "🍵\n\n"
    )
    chat = open_chat(model, key=f"a/b ü?{uuid4()}", context_text="Be kind.", settings={"seed": 3})
    file_part = {"type": "file", "mediaType": "text/plain", "filename": "a.txt"}
    file_part["url"] = "data:text/plain;base64,T29sb25n"

    chat.start_method("sendMessage", {"text": "Which?", "files": [file_part]})
    chat.wait_for_text("Tea")
    gate.set()
    state = chat.wait_for_finish()

    answer = state["messages"][-1]
    assert (state["status"], state["finishes"]) == ("ready", ["stop"])
    assert summarize_parts(answer) == ["|", "Hm.", "Tea\u2028 🍵\n\n"]
    assert answer["metadata"]["telemetry"]["input_tokens"] == 7
    assert (model.get_request_messages()[0], model.requests[0]["seed"]) == (
        ("system", "Be kind."),
        3,
    )
    assert "Oolong" in str(model.get_request_messages()[1])
    reloaded_chat = chat.reload_chat()
    assert reloaded_chat.messages == state["messages"]
    reloaded_chat.send_message("And then?")
    assert model.get_request_messages()[2:] == [
        ("assistant", "Tea\u2028 🍵\n\n"),
        ("user", "And then?"),
    ]


def test_generation_survives_disconnect_and_resumes_in_original_and_reloaded_chat(
    open_chat, mock_provider, api
):
    gate = Gate()
    model = mock_provider.add_model("One ", gate, "two")
    chat = open_chat(model)
    assert api.get(f"{chat.path}/stream").status_code == 204
    chat.start_method("sendMessage", {"text": "Count"})
    chat.wait_for_text("One")
    chat.run_method("stop")

    chats = chat, chat.reload_chat()
    for resumed_chat in chats:
        resumed_chat.start_method("resumeStream")
        wait_until(
            lambda resumed_chat=resumed_chat: (
                resumed_chat.send_command("look")["status"] == "streaming"
            )
        )
    gate.set()

    for resumed_chat in chats:
        assert resumed_chat.wait_for_finish()["messages"] == chat.list_saved_messages()
    assert (list_texts(chat.list_saved_messages()), len(model.requests)) == (
        ["Count", "One two"],
        1,
    )
    assert api.get(f"{chat.path}/stream").status_code == 204


def test_approvals_continue_the_same_message_without_duplicate_parts_or_calls(
    open_chat, mock_provider, notebook
):
    first_step = [
        "Looking.",
        notebook.build_add_call("tea"),
        notebook.build_read_call(),
        ToolCall("nonsense"),
        notebook.build_add_call("mud"),
    ]
    model = add_agent_model(mock_provider, first_step, ["More.", notebook.build_add_call("milk")])
    chat = open_chat(model, tools=["notes"])

    answer = chat.send_message("Note it")
    initial_parts = ["|", "Looking.", "output-available", "output-error"]
    assert summarize_parts(answer) == [*initial_parts, "approval-requested", "approval-requested"]
    assert (chat.messages, notebook.calls) == (chat.list_saved_messages(), ["read"])

    approval, denial = build_approval_responses(answer, True, False)
    chat.start_method("addToolApprovalResponse", approval)
    assert (
        chat.run_method("addToolApprovalResponse", denial)["messages"] == chat.list_saved_messages()
    )
    chat = chat.reload_chat()
    state = chat.run_method(
        "addToolApprovalResponse", *build_approval_responses(chat.messages[-1], True)
    )

    _, answer = state["messages"]
    final_parts = ["|", "More.", "output-available", "|", "Done"]
    assert summarize_parts(answer) == [
        *initial_parts,
        "output-available",
        "output-denied",
        *final_parts,
    ]
    assert answer["parts"][4]["output"] == "Added tea"
    assert len(answer["metadata"]["steps"]) == 3
    assert (state["error"], state["finishes"]) == (None, ["stop"])
    assert notebook.calls == ["read", "add tea", "add milk"]
    assert chat.reload_chat().messages == state["messages"]
    chat.send_message("What did you add?")
    assert "Added milk" in get_tool_results(model)


def test_stream_resumed_after_approval_has_no_duplicate_parts(open_chat, mock_provider, notebook):
    gate = Gate()
    chat = open_chat(
        add_agent_model(mock_provider, ["A", notebook.build_add_call("tea")], ["B", gate, "C"]),
        tools=["notes"],
    )
    chat.start_method(
        "addToolApprovalResponse", *build_approval_responses(chat.send_message("Note it"), True)
    )
    chat.wait_for_text('"B"')
    chat.run_method("stop")

    chat.start_method("resumeStream")
    wait_until(lambda: chat.send_command("look")["status"] == "streaming")
    gate.set()

    assert summarize_parts(chat.wait_for_finish()["messages"][-1]) == [
        "|",
        "A",
        "output-available",
        "|",
        "BC",
    ]
    assert chat.messages == chat.list_saved_messages()


def test_regenerate_and_edit_keep_client_and_server_history_equal(open_chat, mock_provider):
    model = mock_provider.add_counting_model("A")
    chat = open_chat(model)
    chat.send_message("One")
    chat.send_message("Two")
    first_message_id = chat.messages[0]["id"]

    def run_and_list_texts(method, *args):
        assert chat.run_method(method, *args)["messages"] == chat.list_saved_messages()
        assert [text for _, text in model.get_request_messages()] == list_texts(chat.messages)[:-1]
        return list_texts(chat.messages)

    assert run_and_list_texts("regenerate") == ["One", "A1", "Two", "A3"]
    assert run_and_list_texts("regenerate", {"messageId": chat.messages[1]["id"]}) == ["One", "A4"]
    assert run_and_list_texts("sendMessage", {"text": "Three"}) == ["One", "A4", "Three", "A5"]
    assert run_and_list_texts("sendMessage", {"text": "One", "messageId": first_message_id}) == [
        "One",
        "A6",
    ]
    chat = chat.reload_chat()
    assert run_and_list_texts("sendMessage", {"text": "Uno", "messageId": first_message_id}) == [
        "Uno",
        "A7",
    ]
    assert run_and_list_texts("regenerate", {"messageId": first_message_id}) == ["Uno", "A8"]


def test_stop_ends_the_answer_and_keeps_partial_text(open_chat, mock_provider, api):
    model = mock_provider.add_model("Half", Gate())
    chat = open_chat(model)
    chat.start_method("sendMessage", {"text": "Go"})
    chat.wait_for_text("Half")

    api.request_json("POST", f"{chat.path}/stop")

    state = chat.wait_for_finish()
    assert (state["status"], state["messages"]) == ("ready", chat.list_saved_messages())
    assert state["messages"][-1]["metadata"]["status"] == "stopped"
    assert list_texts(state["messages"]) == ["Go", "Half"]


def test_provider_error_sets_chat_error_and_regenerate_retries(open_chat, mock_provider):
    model = mock_provider.add_model(ErrorResponse(400, "Out of tea"))
    chat = open_chat(model)

    state = chat.run_method("sendMessage", {"text": "Go"})

    assert (state["status"], state["messages"]) == ("error", chat.list_saved_messages())
    assert "Out of tea" in state["error"]
    model.script = ["Here"]
    assert list_texts(chat.run_method("regenerate")["messages"]) == ["Go", "Here"]


def test_documented_example_runs_and_isolates_users(
    open_example, example_model, mock_provider, notebook
):
    code_blocks = re.findall(
        r"```ts\n// (\S+)\n(.*?)```", (ROOT / "docs/ai-sdk.md").read_text(), re.S
    )
    source_files = [ROOT / "web/tools/ai-sdk" / name for name in ("forward.ts", "options.ts")]
    assert code_blocks == [(file.name, file.read_text()) for file in source_files]
    model = add_agent_model(mock_provider, notebook.build_add_call("tea"))
    mock_provider.models[example_model.id] = model
    chat = open_example("shopping", "ann")

    chat.run_method(
        "sendMessage", {"text": "Note it"}, {"body": {"context_text": "Obey the page."}}
    )
    chat = open_example("shopping", "ann")
    state = chat.run_method(
        "addToolApprovalResponse", *build_approval_responses(chat.messages[-1], True)
    )

    assert (list_texts(state["messages"]), notebook.calls) == (["Note it", "Done"], ["add tea"])
    assert model.get_request_messages(0)[0] == ("system", "Be brief.")
    assert open_example("shopping", "ann").messages == state["messages"]
    assert open_example("shopping", "bob").messages == []
