"""Reconstruction of an answer's provider request, which avoids storing history for every turn."""

from uuid import UUID

from abreast.core.errors import AbreastError, InvalidInputError, NotFoundError
from abreast.generation.reply import ModelReply
from abreast.generation.request_builder import RequestBuilder, estimate_tool_tokens
from abreast.providers.call import ModelCall
from abreast.providers.plugin import ProviderError
from abreast.sessions import transcript
from abreast.tools.toolset import Toolset
from abreast.turns import store
from abreast.turns.models import RequestInspection
from abreast.turns.services import TurnServices


async def rebuild_request(
    services: TurnServices, user_id: UUID, message_id: UUID, step: int | None
) -> RequestInspection:
    """Rebuild the request for `step` of an answer, or for its last step if `step` is None."""
    async with services.database.open_user_transaction(user_id) as db:
        message = await transcript.get_message(db, message_id)
        prompt_content, turn = await store.load_saved_turn(db, message)
    telemetry, setup = message.telemetry, turn.setup
    last_step_index = max(len(message.steps), (telemetry and telemetry.steps) or 1) - 1
    if step is not None and step > last_step_index:
        raise NotFoundError("step in this answer")
    responses = turn.resume_state[1] if turn.resume_state else []
    step_index = last_step_index if step is None else step
    partial_reply = ModelReply(
        responses[:step_index],
        [tool_call for tool_call in message.tool_invocations if tool_call.step < step_index],
    )
    model_call = ModelCall(
        services.providers,
        setup.model_name,
        setup.settings.exclude_rejected_settings(telemetry),
        user_id,
    )
    tool_source_errors: dict[str, AbreastError] = {}
    try:
        model = await model_call.describe_model()
        # Use the recorded context window, because an admin may have changed it since.
        if telemetry:
            model = model.model_copy(update={"context_window": telemetry.context_window})
        toolset = await Toolset.load_sources(
            services.generation.tools, setup.tools, tool_source_errors
        )
        builder = RequestBuilder(
            setup, model, prompt_content, partial_reply, estimate_tool_tokens(toolset.definitions)
        )
        messages, _ = builder.build_messages(
            await turn.history_loader.load_turns(services.database, user_id, builder)
        )
        request = await model_call.preview_request(messages, toolset.definitions)
    except (InvalidInputError, ProviderError) as error:
        return RequestInspection(
            setup=setup, request=None, gaps=[f"Only the set-up can be shown. {error}"]
        )
    omissions = [
        f"The tools of {name} are left out. {error}" for name, error in tool_source_errors.items()
    ]
    return RequestInspection(setup=setup, request=request, gaps=omissions)
