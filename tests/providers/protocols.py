"""Encodes an answer in each of five wire protocols, following the providers' API references."""

import json
from dataclasses import dataclass, field


@dataclass
class Answer:
    text: list = field(default_factory=lambda: ["Hel", "lo"])
    reasoning: list = field(default_factory=list)
    signature: str = "c2lnbmVk"
    calls: list = field(default_factory=list)
    """Tool calls, as (name, arguments) pairs."""
    finish: str = "stop"
    """`stop`, `length`, `content_filter`, `error` (error event) or `cut` (truncated stream)."""
    input: int = 100
    cached: int = 0
    output: int = 20
    """The output token count, including `reasoning_tokens`."""
    reasoning_tokens: int = 0


def encode_event(event):
    return f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def encode_named_event(kind, **fields):
    return f"event: {kind}\n".encode() + encode_event({"type": kind, **fields})


def split_arguments(arguments):
    text = json.dumps(arguments)
    return text[:4], text[4:]


def encode_chat_completions(answer):
    def encode_chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return encode_event({"id": "c", "object": "chat.completion.chunk", "choices": [choice]})

    yield encode_chunk({"role": "assistant", "content": ""})
    yield from (encode_chunk({"reasoning_content": fragment}) for fragment in answer.reasoning)
    yield from (encode_chunk({"content": fragment}) for fragment in answer.text)
    for index, (name, arguments) in enumerate(answer.calls):
        call_header = {"index": index, "id": f"call_{index}", "function": {"name": name}}
        yield encode_chunk({"tool_calls": [call_header]})
        for fragment in split_arguments(arguments):
            yield encode_chunk(
                {"tool_calls": [{"index": index, "function": {"arguments": fragment}}]}
            )
    if answer.finish == "error":
        yield encode_event({"error": {"message": "the engine fell over", "type": "server_error"}})
    elif answer.finish != "cut":
        yield encode_chunk(
            {}, "tool_calls" if answer.calls and answer.finish == "stop" else answer.finish
        )
        usage = {
            "prompt_tokens": answer.input,
            "completion_tokens": answer.output,
            "total_tokens": answer.input + answer.output,
            "prompt_tokens_details": {"cached_tokens": answer.cached},
            "completion_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
        }
        yield encode_event({"choices": [], "usage": usage}) + b"data: [DONE]\n\n"


def encode_responses(answer):
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": []}
    yield encode_named_event("response.created", response=response | {"status": "in_progress"})
    items = []

    def encode_item(initial_item, deltas, final_fields):
        index_fields = {"output_index": len(items)}
        yield encode_named_event("response.output_item.added", item=initial_item, **index_fields)
        for kind, fields in deltas:
            yield encode_named_event(
                f"response.{kind}", item_id=initial_item["id"], **index_fields, **fields
            )
        items.append(initial_item | final_fields)
        yield encode_named_event("response.output_item.done", item=items[-1], **index_fields)

    if answer.reasoning:
        summary_fields, part = {"summary_index": 0}, {"type": "summary_text", "text": ""}
        deltas = [("reasoning_summary_part.added", {"part": part, **summary_fields})]
        deltas += [
            ("reasoning_summary_text.delta", {"delta": fragment, **summary_fields})
            for fragment in answer.reasoning
        ]
        summary = [part | {"text": "".join(answer.reasoning)}]
        final_fields = {"summary": summary, "encrypted_content": answer.signature}
        yield from encode_item(
            {"id": "rs_1", "type": "reasoning", "summary": []}, deltas, final_fields
        )
    if answer.text:
        yield from encode_item(
            {"id": "msg_1", "type": "message", "role": "assistant", "content": []},
            [
                ("output_text.delta", {"delta": fragment, "content_index": 0})
                for fragment in answer.text
            ],
            {"content": [{"type": "output_text", "text": "".join(answer.text), "annotations": []}]},
        )
    for index, (name, arguments) in enumerate(answer.calls):
        call = {"id": f"fc_{index}", "type": "function_call", "call_id": f"call_{index}"}
        yield from encode_item(
            call | {"name": name, "arguments": ""},
            [
                ("function_call_arguments.delta", {"delta": fragment})
                for fragment in split_arguments(arguments)
            ],
            {"arguments": json.dumps(arguments)},
        )
    response["output"] = items
    response["usage"] = {
        "input_tokens": answer.input,
        "input_tokens_details": {"cached_tokens": answer.cached},
        "output_tokens": answer.output,
        "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
        "total_tokens": answer.input + answer.output,
    }
    if answer.finish == "stop":
        yield encode_named_event("response.completed", response=response | {"status": "completed"})
    elif answer.finish == "error":
        error = {"code": "server_error", "message": "the engine fell over"}
        yield encode_named_event(
            "response.failed", response=response | {"status": "failed", "error": error}
        )
    elif answer.finish != "cut":
        reason = "max_output_tokens" if answer.finish == "length" else "content_filter"
        final_status = {"status": "incomplete", "incomplete_details": {"reason": reason}}
        yield encode_named_event("response.incomplete", response=response | final_status)


def encode_anthropic_messages(answer):
    usage = {"input_tokens": answer.input - answer.cached, "cache_read_input_tokens": answer.cached}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    yield encode_named_event(
        "message_start", message=message | {"usage": usage | {"output_tokens": 1}}
    )
    yield encode_named_event("ping")
    blocks = []
    if answer.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": fragment} for fragment in answer.reasoning]
        deltas.append({"type": "signature_delta", "signature": answer.signature})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if answer.text:
        deltas = [{"type": "text_delta", "text": fragment} for fragment in answer.text]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for index, (name, arguments) in enumerate(answer.calls):
        deltas = [
            {"type": "input_json_delta", "partial_json": fragment}
            for fragment in split_arguments(arguments)
        ]
        blocks.append(({"type": "tool_use", "id": f"t{index}", "name": name, "input": {}}, deltas))
    for index, (block, deltas) in enumerate(blocks):
        yield encode_named_event("content_block_start", index=index, content_block=block)
        yield from (
            encode_named_event("content_block_delta", index=index, delta=delta) for delta in deltas
        )
        yield encode_named_event("content_block_stop", index=index)
    if answer.finish == "error":
        yield encode_named_event(
            "error", error={"type": "api_error", "message": "the engine fell over"}
        )
    elif answer.finish != "cut":
        reasons = {"length": "max_tokens", "content_filter": "refusal"}
        reason = reasons.get(answer.finish, "tool_use" if answer.calls else "end_turn")
        counts = {"output_tokens": answer.output}
        yield encode_named_event("message_delta", delta={"stop_reason": reason}, usage=counts)
        yield encode_named_event("message_stop")


def encode_gemini(answer):
    def encode_chunk(part, usage=None, **fields):
        candidate = {"content": {"role": "model", "parts": [part]}, **fields}
        event = {"candidates": [candidate], "modelVersion": "m", **(usage or {})}
        return encode_event(event).replace(b"\n\n", b"\r\n\r\n")

    yield from (encode_chunk({"text": fragment, "thought": True}) for fragment in answer.reasoning)
    parts = [{"text": fragment} for fragment in answer.text]
    parts += [{"functionCall": {"name": name, "args": args}} for name, args in answer.calls]
    if answer.reasoning and parts:
        parts[0]["thoughtSignature"] = answer.signature
    yield from map(encode_chunk, parts)
    if answer.finish == "error":
        yield encode_event(
            {"error": {"code": 500, "message": "the engine fell over", "status": "INTERNAL"}}
        )
    elif answer.finish != "cut":
        usage = {
            "promptTokenCount": answer.input,
            "cachedContentTokenCount": answer.cached,
            "candidatesTokenCount": answer.output - answer.reasoning_tokens,
            "thoughtsTokenCount": answer.reasoning_tokens,
        }
        reason = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}[answer.finish]
        yield encode_chunk({"text": ""}, {"usageMetadata": usage}, finishReason=reason)


def encode_ollama(answer):
    def encode_line(message, **fields):
        message = {"role": "assistant", "content": "", **message}
        return encode_event({"model": "m", "message": message, "done": False, **fields})[6:-1]

    yield from (encode_line({"thinking": fragment}) for fragment in answer.reasoning)
    yield from (encode_line({"content": fragment}) for fragment in answer.text)
    for name, arguments in answer.calls:
        yield encode_line({"tool_calls": [{"function": {"name": name, "arguments": arguments}}]})
    if answer.finish == "error":
        yield b'{"error": "the engine fell over"}\n'
    elif answer.finish != "cut":
        counts = {"prompt_eval_count": answer.input, "eval_count": answer.output}
        yield encode_line({}, done=True, done_reason=answer.finish, **counts)
