"""The result of `generate_answer`, which is filled in while the answer is generated."""

from dataclasses import dataclass, field
from uuid import UUID, uuid4

from pydantic_ai.messages import ModelResponse

from abreast.core.errors import AbreastError
from abreast.core.text import sanitize_text
from abreast.generation.models import MessageStatus, Step
from abreast.generation.reply import ModelReply
from abreast.providers.failures import ProviderUnavailableError
from abreast.providers.models import Telemetry
from abreast.providers.plugin import ProviderError
from abreast.tools.models import ToolInvocation
from abreast.usage.ledger import UsageEntry


@dataclass(slots=True, eq=False)
class Answer:
    id: UUID = field(default_factory=uuid4)
    """Identifies the answer's requests in the ledger, so each attempt needs a new one."""
    status: MessageStatus = "streaming"
    """In the end `complete`, `waiting`, `error`, or `interrupted` if the task was cancelled."""
    failure: AbreastError | None = None
    """The cause of the status `error`."""
    content_chunks: list[str] = field(default_factory=list)
    reasoning_chunks: list[str] = field(default_factory=list)
    is_text_revised: bool = False
    """True if streamed text turned out to be reasoning, so the deltas do not give `content`."""
    steps: list[Step] = field(default_factory=list)
    """Empty unless the answer called tools."""
    tool_calls: list[ToolInvocation] = field(default_factory=list)
    responses: list[ModelResponse] = field(default_factory=list)
    telemetry: Telemetry | None = None
    """The total of all steps. It is set when generation ends."""
    request_telemetry: list[Telemetry] = field(default_factory=list)
    """The telemetry of each request since the answer was started or resumed."""
    usage_entries: list[UsageEntry] = field(default_factory=list)
    """The ledger entries of those requests, to settle in the transaction that saves the answer."""

    @property
    def content(self) -> str:
        """Return the text of all steps, separated by blank lines."""
        return "".join(self.content_chunks)

    @property
    def text(self) -> str:
        """Return the final text: that of the last step, which may be incomplete."""
        content, offsets = self.content, [0, *(step.content_end for step in self.steps)]
        is_last_step_recorded = self.steps and offsets[-1] == len(content)
        if is_last_step_recorded and self.status in ("complete", "waiting"):
            offsets.pop()
        return content[offsets[-1] :].removeprefix("\n\n") if offsets[-1] else content

    @property
    def reasoning(self) -> str:
        return "".join(self.reasoning_chunks)

    @property
    def error(self) -> str | None:
        return sanitize_text(str(self.failure)) if self.failure else None

    @property
    def is_model_failure(self) -> bool:
        """Return whether `failure` is the model's own, unlike a cap, lost access or an outage."""
        return isinstance(self.failure, ProviderError) and not isinstance(
            self.failure, ProviderUnavailableError
        )

    @property
    def reply(self) -> ModelReply:
        """Return the answer as history for a later request. It also serializes the replay."""
        return ModelReply(self.responses, self.tool_calls)
