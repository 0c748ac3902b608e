"""Separates reasoning whose opening tag is in the model's chat template.

Such reasoning is streamed as text, because only its closing tag identifies it.
"""

from pydantic_ai.messages import ModelResponse, TextPart

from abreast.core.model_output import REASONING_TAGS, split_reasoning
from abreast.generation.answer import Answer


def move_untagged_reasoning(answer: Answer, response: ModelResponse) -> None:
    """Move reasoning from the text of `response`, the last step of `answer`, to its reasoning."""
    part = next((part for part in response.parts if isinstance(part, TextPart)), None)
    if not part or not any(tag in part.content for tag in REASONING_TAGS.values()):
        return
    content, step = answer.content, answer.steps[-1] if answer.steps else None
    has_reasoning = len(answer.reasoning) > (step.reasoning_end if step else 0)
    reasoning, text = split_reasoning(part.content)
    if has_reasoning or text == part.content or not content.endswith(part.content):
        return
    # The number of chunks is kept, because progress saves count the chunks that they have written.
    chunks = answer.content_chunks
    chunks[:] = [content.removesuffix(part.content) + text, *[""] * (len(chunks) - 1)]
    answer.reasoning_chunks.append(reasoning)
    answer.is_text_revised, part.content = True, text
