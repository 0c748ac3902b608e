"""The tool loop that generates an answer.

Each step requests a model response and executes its tool calls. An answer without tool calls has
one step.
"""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any, Literal

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.tools import ToolDefinition

from abreast.core.errors import AbreastError
from abreast.generation.answer import Answer
from abreast.generation.hooks import DEFAULT_HOOKS, GenerationHooks
from abreast.generation.models import DEFAULT_MAX_STEPS, Setup, Step
from abreast.generation.prefix import convert_messages, convert_tool, convert_tool_name
from abreast.generation.reply import ModelReply
from abreast.generation.request_builder import Conversation, RequestBuilder, estimate_tool_tokens
from abreast.generation.services import GenerationServices
from abreast.generation.spending import Attribution, SpendingGate, build_reservation
from abreast.generation.tool_calls import parse_tool_calls
from abreast.generation.untagged_reasoning import move_untagged_reasoning
from abreast.providers.call import ModelCall
from abreast.providers.models import ModelInfo, Phase, Telemetry
from abreast.providers.plugin import PrefixFormat
from abreast.tools.models import ToolInvocation
from abreast.tools.plugin import ToolError
from abreast.tools.toolset import Toolset

_log = logging.getLogger(__name__)
_EMPTY_TOOLSET = Toolset([])
_HISTORY_FIELDS = {"context_window", "sent_turns", "omitted_turns"}


async def generate_answer(
    services: GenerationServices,
    setup: Setup,
    conversation: Conversation,
    attribution: Attribution,
    *,
    answer: Answer | None = None,
    hooks: GenerationHooks = DEFAULT_HOOKS,
    background: bool = False,
) -> Answer:
    """Generate the answer of `setup` to `conversation`. A failure is the answer's status.

    Pass `answer` to resume one that is `waiting`, or to keep its partial output if this task is
    cancelled. With `background`, its requests leave provider capacity for chats.

    Save the answer with `ledger.settle_entries` for its `usage_entries`. They reach the ledger even
    if it is never saved.
    """
    answer = answer or Answer()
    tool_loop = _ToolLoop(services, setup, conversation, attribution, answer, hooks, background)
    answer.status = "streaming"
    try:
        answer.status = await tool_loop.run_steps()
    except asyncio.CancelledError:
        answer.status = "interrupted"
        raise
    except AbreastError as error:
        # The frames of a traceback reference `answer`, and would keep the request in a cycle.
        error.__traceback__ = error.__context__ = error.__cause__ = None
        answer.status, answer.failure = "error", error
    except Exception as error:
        _log.exception("Answer %s failed", answer.id)
        message = f"Abreast failed with {type(error).__name__}. See the server's log."
        answer.status, answer.failure = "error", AbreastError(message)
    finally:
        answer.telemetry = tool_loop.get_telemetry()
    return answer


class _ToolLoop:
    """Writes the steps of one answer to `answer`. It is also its requests' `StreamListener`."""

    def __init__(
        self,
        services: GenerationServices,
        setup: Setup,
        conversation: Conversation,
        attribution: Attribution,
        answer: Answer,
        hooks: GenerationHooks,
        background: bool,
    ) -> None:
        self._services = services
        self._setup = setup
        self._conversation = conversation
        self._attribution = attribution
        self._answer = answer
        self._hooks = hooks
        self._listener = hooks.listener
        self._model_call = ModelCall(
            services.providers,
            setup.model_name,
            setup.settings,
            attribution.user_id,
            background=background,
        )
        self._model_call.steps += [step.telemetry for step in answer.steps]
        self._telemetry_overrides: dict[str, Any] = (
            answer.telemetry.model_dump(include=_HISTORY_FIELDS) if answer.telemetry else {}
        )
        self._separator = ""

    def on_text(self, delta: str) -> None:
        if delta:
            if self._separator:
                delta, self._separator = self._separator + delta, ""
            self._answer.content_chunks.append(delta)
            self._listener.on_text(delta)

    def on_reasoning(self, delta: str) -> None:
        if delta:
            self._answer.reasoning_chunks.append(delta)
            self._listener.on_reasoning(delta)

    def on_phase(self, phase: Phase) -> None:
        self._listener.on_phase(phase)

    def get_telemetry(self) -> Telemetry:
        """Return the answer's total telemetry, including how much history was sent."""
        telemetry = self._model_call.get_telemetry()
        vars(telemetry).update(self._telemetry_overrides)
        return telemetry

    async def run_steps(self) -> Literal["complete", "waiting"]:
        """Run steps until the answer completes or a call needs approval. Return its status."""
        setup, answer, replay = self._setup, self._answer, self._hooks.replay
        toolset = await self._load_toolset() if setup.tools else _EMPTY_TOOLSET
        model = await self._model_call.describe_model(self)
        tools = self._list_tool_definitions(toolset)
        tool_tokens = estimate_tool_tokens(tools) if tools else 0
        while await self._run_write_calls(toolset):
            messages = await self._build_messages(model, tool_tokens)
            response = await self._request_response(model, messages, tools)
            step_index = len(answer.steps)
            move_untagged_reasoning(answer, response)
            tool_calls = parse_tool_calls(
                response,
                step_index,
                toolset,
                answer.tool_calls,
                lambda name: self._resolve_simulated_name(name, toolset),
            )
            answer.responses.append(response)
            if tool_calls or answer.steps:
                self._end_step()
            answer.tool_calls += tool_calls
            if not tool_calls or response.finish_reason in ("length", "content_filter"):
                # The arguments of a call in a truncated response may be incomplete.
                return "complete"
            if replay and not replay.resolve_calls(answer.tool_calls, step_index, toolset):
                return "complete"
            default_max_steps = DEFAULT_MAX_STEPS + (replay.count_logged_steps() if replay else 0)
            if len(answer.steps) >= (setup.settings.max_steps or default_max_steps):
                self._telemetry_overrides["finish_reason"] = "step_limit"
                return "complete"
            await self._run_read_calls(toolset, tool_calls)
        return "waiting"

    def _get_prefix_format(self) -> PrefixFormat:
        return self._services.providers.resolve_model(self._setup.model_name)[0].kind.prefix_format

    def _list_tool_definitions(self, toolset: Toolset) -> list[ToolDefinition]:
        """Return a log's tools, followed by those of `toolset` that have other names."""
        if not ((replay := self._hooks.replay) and replay.case.tools):
            return toolset.definitions
        prefix_format = self._get_prefix_format()
        logged_tools = [convert_tool(tool, prefix_format) for tool in replay.case.tools]
        names = {tool.name for tool in logged_tools}
        return logged_tools + [tool for tool in toolset.definitions if tool.name not in names]

    def _resolve_simulated_name(self, sent_name: str, toolset: Toolset) -> str | None:
        """Return the log's name for the tool `sent_name`, or None if `toolset` handles it."""
        if not (replay := self._hooks.replay):
            return None
        prefix_format = self._get_prefix_format()
        names = {convert_tool_name(name, prefix_format): name for name in replay.logged_tool_names}
        name = names.get(sent_name, sent_name)
        return name if replay.is_simulated(name, toolset) else None

    async def _build_messages(self, model: ModelInfo, tool_tokens: int) -> list[ModelMessage]:
        """Return the next step's messages, and record how much of the history they include."""
        conversation, answer, replay = self._conversation, self._answer, self._hooks.replay
        prefix, reply = conversation.prefix, answer.reply
        # While the model repeats the log, each request is the log's, with its ids and formatting.
        if (
            answer.responses
            and replay
            and prefix
            and not conversation.turns
            and self._get_prefix_format().is_verbatim
            and (followed := replay.find_followed_messages(answer.responses, answer.tool_calls))
        ):
            prefix, reply = [*prefix, *followed], ModelReply()
        builder = RequestBuilder(self._setup, model, conversation.prompt, reply, tool_tokens)
        turns = await conversation.load_turns(builder)
        if prefix:
            converted = convert_messages(prefix, self._get_prefix_format())
            messages, sent_turn_count = builder.build_after_prefix(converted, turns), len(turns)
        else:
            messages, sent_turn_count = builder.build_messages(turns)
        self._telemetry_overrides = {
            "context_window": model.context_window,
            "sent_turns": sent_turn_count,
            "omitted_turns": conversation.count_turns() - sent_turn_count,
        }
        return messages

    async def _request_response(
        self, model: ModelInfo, messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition]
    ) -> ModelResponse:
        """Send one step's request under a reservation, and record its usage however it ends."""
        answer, steps = self._answer, self._model_call.steps
        step_index = len(steps)
        provider, _ = self._services.providers.resolve_model(self._setup.model_name)
        reservation = build_reservation(
            answer.id,
            step_index,
            self._attribution,
            self._setup,
            model,
            provider.kind.prices,
            messages,
            tools,
        )
        gate = SpendingGate(self._services, reservation)
        self._separator = "\n\n" if any(answer.content_chunks) else ""
        try:
            return await self._model_call.stream_response(messages, self, tools, gate)
        finally:
            if len(steps) > step_index:
                answer.request_telemetry.append(steps[step_index])
                answer.usage_entries += gate.record_usage(steps[step_index])

    def _end_step(self) -> None:
        answer = self._answer
        step = Step(
            index=len(answer.steps),
            content_end=len(answer.content),
            reasoning_end=len(answer.reasoning),
            telemetry=self._model_call.steps[-1],
        )
        answer.steps.append(step)
        self._listener.on_step(step)

    async def _load_toolset(self) -> Toolset:
        """Load the set-up's tool sources.

        This is reported as a `loading` phase, because an MCP server may take seconds to start and
        the delay must not be mistaken for model latency.
        """
        self.on_phase(Phase(phase="loading", detail="Starting its tools"))
        toolset = await Toolset.load_sources(self._services.tools, self._setup.tools)
        self.on_phase(Phase(phase="answering"))
        return toolset

    async def _run_read_calls(self, toolset: Toolset, calls: list[ToolInvocation]) -> None:
        """Run the read-only calls among `calls` concurrently, and save their results.

        Calls that await approval are not reported here, because they can accept a decision only
        once the answer is saved as `waiting`.
        """
        for call in calls:
            if call.state != "waiting":
                self._listener.on_tool_call(call)
        read_coroutines = [
            self._run_tool_call(toolset, call) for call in calls if call.state == "running"
        ]
        await asyncio.gather(self._save_checkpoint(), *read_coroutines)
        if read_coroutines:
            await self._save_checkpoint()

    async def _run_write_calls(self, toolset: Toolset) -> bool:
        """Run the approved write calls sequentially, once every waiting call has a decision.

        Returns False, without running any call, if a decision is still missing.
        """
        write_calls = [call for call in self._answer.tool_calls if call.state == "waiting"]
        if write_calls and not await self._hooks.approvals.decide_writes(write_calls):
            return False
        for call in write_calls:
            call.state = "running" if call.approved else "denied"
            await self._save_checkpoint()
            self._listener.on_tool_call(call)
            if call.approved:
                await self._run_tool_call(toolset, call)
                await self._save_checkpoint()
        return True

    async def _run_tool_call(self, toolset: Toolset, call: ToolInvocation) -> None:
        """Execute `call`, update it in place with the outcome, and report it."""
        try:
            # The tool may have been removed during the wait for approval.
            tool = toolset.get_tool(call.tool_name)
            outcome, is_shared = await self._hooks.tool_runner.run_call(
                tool, call, self._attribution.user_id
            )
            fields = dict(outcome, shared=is_shared)
        except ToolError as error:
            fields = {"state": "error", "result": str(error)}
        for name, value in fields.items():
            setattr(call, name, value)
        self._listener.on_tool_call(call)

    async def _save_checkpoint(self) -> None:
        if self._hooks.checkpoints:
            await self._hooks.checkpoints.save_checkpoint(self._answer)
