"""Lists the column names by which each role is detected, in order of precedence."""

CONVERSATION = (
    "messages",
    "conversations",
    "conversation",
    "contents",
    "dialog",
    "dialogue",
    "chat",
)
PROMPT = ("prompt", "turns", "prompts", "turn", "question", "query", "instruction", "input")
OTHER_PROMPT = (
    "user prompt",
    "user message",
    "user input",
    "problem",
    "stem",
    "question stem",
    "user",
    "inputs",
)
"""Names that are tried only if no column has a name in `PROMPT`."""
EXPECTED = (
    *("expected", "expected answer", "expected output", "expected response", "ground truth"),
    *("ground truths", "reference", "reference answer", "correct answer", "answer", "ideal"),
    *("answers", "references"),
)
LABEL = ("label", "target", "gold", "gold answer", "gold label", "final answer", "solution")
"""Names of an expected value, unless the set has logged answers, which they may rate."""
CHOICE_ANSWER = (
    "answer key",
    "answer index",
    "answer idx",
    "correct",
    "correct option",
    "correct choice",
    "cop",
)
EXPECTED_CALLS = (
    "expected calls",
    "expected tool calls",
    "expected call",
    "expected tool call",
    "expected tools",
    "expected tool",
    "tool calls",
)
LOGGED = (
    "response",
    "output",
    "completion",
    "actual output",
    "model output",
    "assistant",
    "outputs",
)
SYSTEM = ("system", "system prompt", "system message", "system instruction")
CONTEXT = (
    "context",
    "contexts",
    "retrieved contexts",
    "retrieval context",
    "passage",
    "passages",
    "article",
    "document",
    "documents",
)
OTHER_CONTEXT = ("body", "story", "paragraph", "scenario")
"""Names of a context only if another column holds the answer, because they may hold it too."""
HISTORY = ("history", "chat history", "conversation history", "context")
CHOICES = (
    "choices",
    "options",
    "answer choices",
    "endings",
    "mc1 targets",
    "target scores",
    "answers",
)
CHOICE_PREFIXES = ("choice", "option", "op", "ending", "sol", "")
"""A column for each choice is named by one of these and a letter or a number."""
TOOLS = ("tools", "functions", "function")
CHECKS = ("checks", "assert", "assertions")
TAGS = ("category", "tags", "tag")
CONVERSATION_ID = ("conversation id", "thread id", "session id", "dialogue id", "chat id")
FILE_PREFIXES = (
    "image",
    "img",
    "photo",
    "picture",
    "screenshot",
    "file",
    "path",
    "pdf",
    "document",
    "attachment",
)
"""A column whose name starts or ends with one of these may hold paths of images and PDFs."""

HEADER = (
    *PROMPT,
    *EXPECTED,
    *TAGS,
    "messages",
    "system",
    "system prompt",
    "context",
    "response",
    "output",
    "choices",
    "__expected",
    "turn 1",
    "turn 2",
    "prompt 1",
    "prompt 2",
)
"""The names that tell a header from a title row or a data row."""
