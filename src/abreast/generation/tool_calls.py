"""Parsing and validation of the tool calls in a model response."""

import hashlib
import json
from collections.abc import Callable, Sequence
from typing import Any

from pydantic_ai.messages import ModelResponse, ToolCallPart

from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.core.text import sanitize_json, sanitize_text
from abreast.providers.request import generate_call_id
from abreast.tools.models import ToolInvocation
from abreast.tools.plugin import ToolError
from abreast.tools.toolset import BoundTool, Toolset, truncate_text


def parse_tool_calls(
    response: ModelResponse,
    step_index: int,
    toolset: Toolset,
    previous_calls: Sequence[ToolInvocation],
    resolve_simulated_name: Callable[[str], str | None] = lambda _: None,
) -> list[ToolInvocation]:
    """Return a `ToolInvocation` for each tool call in `response`.

    The initial state is `running` for a read-only call, `waiting` for a write, and `error` for an
    invalid call. Duplicate ids and malformed arguments in `response` are repaired in place.

    If `resolve_simulated_name` returns a name, the call has that name, is `skipped`, and is not
    validated against `toolset`.
    """
    calls = list(previous_calls)
    for call_index, part in enumerate(response.tool_calls):
        # Approvals need unique ids, but some servers number calls from 0 in every response.
        if any(call.tool_call_id == part.tool_call_id for call in calls):
            part.tool_call_id = generate_call_id()
        part.tool_call_id, part.tool_name = (
            sanitize_text(part.tool_call_id),
            sanitize_text(part.tool_name),
        )
        simulated_name = resolve_simulated_name(part.tool_name)
        call = ToolInvocation(
            tool_call_id=part.tool_call_id,
            tool_name=simulated_name or part.tool_name,
            args={},
            state="error",
            step=step_index,
        )
        try:
            call.args = _parse_arguments(part)
            if call_index >= limits.TOOL_CALLS_PER_STEP:
                raise ToolError(f"Make at most {limits.TOOL_CALLS_PER_STEP} calls at once.")
            if simulated_name:
                call.state = "skipped"
            else:
                resolved_tool = toolset.get_tool(part.tool_name)
                call.source, call.read_only = resolved_tool.source, resolved_tool.tool.read_only
                resolved_tool.validate_arguments(call.args)
                call.state = "running" if call.read_only else "waiting"
                call.run_key = _compute_run_key(resolved_tool, call, calls)
        except ToolError as error:
            call.result = str(error)
        calls.append(call)
    return calls[len(previous_calls) :]


def _compute_run_key(
    tool: BoundTool, call: ToolInvocation, previous_calls: Sequence[ToolInvocation]
) -> str:
    """Return a key for `call` that an identical call in another chat also gets.

    The key includes the number of identical `previous_calls`, so a repeated call runs again. The
    key of a read also includes the chat's approved writes and their outcomes, so a chat never
    receives a result that predates its own write.
    """
    approved_writes = sorted(
        (str(previous_call.run_key), previous_call.state, previous_call.outcome_unknown)
        for previous_call in previous_calls
        if tool.tool.read_only and not previous_call.read_only and previous_call.approved
    )
    identity = json.dumps([tool.source, tool.tool.name, call.args, approved_writes], sort_keys=True)
    digest = hashlib.sha256(identity.encode()).hexdigest()[:32]
    repeat_count = sum(
        str(previous_call.run_key).startswith(digest) for previous_call in previous_calls
    )
    return f"{digest}-{repeat_count}"


def _parse_arguments(part: ToolCallPart) -> dict[str, Any]:
    """Return the arguments of `part`, or raise `ToolError` if they are not a JSON object.

    `part.args` is replaced by the parsed object, or by an empty one on failure, because providers
    reject a history that contains malformed arguments.
    """
    text = sanitize_text(part.args) if isinstance(part.args, str) else json.dumps(part.args or {})
    part.args = {}
    try:
        args = sanitize_json(json.loads(text.strip() or "{}"))
    except (ValueError, RecursionError, InvalidInputError) as error:
        raise ToolError(
            f"The arguments are not valid JSON ({error}): {truncate_text(text, 500)}"
        ) from None
    if not isinstance(args, dict):
        raise ToolError(f"The arguments must be a JSON object, not {truncate_text(text, 500)}")
    part.args = args
    sorted_args: dict[str, Any] = _sort_keys_like_jsonb(args)
    return sorted_args


def _sort_keys_like_jsonb(value: Any) -> Any:
    """Sort keys recursively in JSONB order, so that a call looks the same after a page reload."""
    if isinstance(value, list):
        return list(map(_sort_keys_like_jsonb, value))
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: (len(key.encode()), key.encode()))
        return {key: _sort_keys_like_jsonb(value[key]) for key in keys}
    return value
