"""Defines a case and the mapping from a table's columns to the fields of a case."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal
from uuid import UUID

from pydantic import Field, JsonValue
from pydantic_core import to_json

from abreast.cases import templates
from abreast.cases.checks import Check
from abreast.cases.fields import FieldPath, resolve_field
from abreast.cases.messages import ChatMessage, RecordedCall, ToolCall
from abreast.core import limits
from abreast.core.schema import Input, Output
from abreast.files.table_model import normalize_column_name

Cells = dict[str, Any]
"""A stored row: JSON values by column name, and the reserved keys below."""
# A column name never starts with a space.
STEP_KEY = " step"
"""The index in the row's conversation of the assistant message that is this case."""
FILES_KEY = " files"
"""The row's stored files, each with the fields of `CaseFile` and its `sha256`."""
MUST_PASS_TAG = "must-pass"  # noqa: S105
"""The tag of a case whose `must_pass` column is true."""
MISSING_FILES_HINT = "Upload a ZIP archive of the table and its files"
"""A client that finds this in an error sends such an archive."""

AnswerFormat = Literal["letter", "label", "text", "index0", "index1"]


class Layout(Output):
    """The roles of a prompt set's fields. Any field can also be used as a `{{variable}}`.

    A field is a column, or a path into one, such as `request.messages`.
    """

    columns: list[str]
    prompts: list[str]
    """The fields that hold the turns or the conversation. It is empty for a set of variables."""
    expected: list[str | None]
    """For each prompt field, the field that holds its expected answers."""
    tags: list[str]
    version: Literal[1, 2] = 1
    """The rules by which rows are parsed. In version 1, a cell is text or a list of texts."""
    system: str | None = None
    context: list[str] = []
    """The fields whose text is sent in one message with the first prompt."""
    is_context_last: bool = False
    """True if the context follows the prompt, as the `input` of an `instruction` does."""
    history: str | None = None
    """The field that holds the messages before the prompt."""
    choices: list[str] = []
    """The field that lists a question's choices, or one field for each choice."""
    answer_format: AnswerFormat | None = None
    """How the expected field names a choice."""
    tools: str | None = None
    expected_calls: str | None = None
    logged: str | None = None
    """The field that holds a logged answer, apart from the conversation."""
    checks: list[str] = []
    files: list[str] = []
    conversation_id: str | None = None
    nested_fields: list[str] = []
    """The fields beside a nested prompt, which are reported if they are not used."""
    prompt_variables: list[str] = []
    """The columns that the set's own prompts use as variables."""
    is_verbatim: bool = False
    """True if no variable is substituted in the set's own prompts."""
    is_expected_json: bool = False
    """True if an expected list is one JSON value, and not several right answers."""
    is_expected_from_log: bool = False
    """True if the expected values are logged answers, which may be wrong, and not a column's."""
    has_logged_answers: bool = False
    """True if the set holds answers of its own, which the model name `logged` shows."""
    has_checks: bool = False
    """True if any case has checks of its own."""

    @cached_property
    def must_pass_column(self) -> str | None:
        """The column that marks the cases which a gate requires to pass."""
        return next((c for c in self.columns if normalize_column_name(c) == "mustpass"), None)

    @cached_property
    def role_paths(self) -> Mapping[str, FieldPath]:
        """The path of each field that has a role."""
        names = (
            *(*self.prompts, *self.expected, *self.tags, *self.context, *self.choices),
            *(*self.checks, *self.files, self.system, self.history, self.tools),
            *(self.expected_calls, self.logged, self.conversation_id, self.must_pass_column),
        )
        return {name: self.resolve_path(name) for name in names if name}

    @cached_property
    def is_plain(self) -> bool:
        """Whether the only roles are one prompt column, one expected column and tags."""
        fields = {*self.prompts, *filter(None, self.expected), *self.tags}
        return (
            len(self.prompts) == len(self.expected) == 1
            and not (self.logged or self.is_expected_from_log or self.choices or self.files)
            and self.role_paths.keys() == fields <= {*self.columns}
        )

    @cached_property
    def answer_columns(self) -> frozenset[str]:
        """The columns that give the answer away, which a row's own prompt never substitutes."""
        fields = (*self.expected, *self.checks, self.expected_calls, self.logged)
        return frozenset(self.role_paths[field].column for field in fields if field)

    @cached_property
    def variable_names(self) -> tuple[str, ...]:
        """The columns, and the nested prompt and choice fields, which render as plain text."""
        return tuple(dict.fromkeys([*self.columns, *self.prompts, *self.choices]))

    def resolve_path(self, field: str) -> FieldPath:
        return resolve_field(field, tuple(self.columns)) or FieldPath(field)

    def has_no_role(self, field: str, ignored_fields: Collection[str] = ()) -> bool:
        """Return whether no part of `field` has a role, apart from the `ignored_fields`."""
        overlaps_path = self.resolve_path(field).overlaps_path
        return not any(
            overlaps_path(p) for name, p in self.role_paths.items() if name not in ignored_fields
        )

    def get_value(self, cells: Cells, field: str | None) -> Any:
        """Return the value in `cells` of a `field` that has a role, or None."""
        if field is None:
            return None
        return cells[field] if field in cells else self.role_paths[field].get_value(cells)

    def find_used_fields(self, texts: Iterable[str], fields: Iterable[str]) -> list[str]:
        """Return the `fields` that a variable in `texts` sends, whole or in part."""
        used_paths = {
            v.field for text in texts for v in templates.find_variables(text, self.columns)
        }
        return [
            field
            for field in fields
            if any(map(self.resolve_path(field).overlaps_path, used_paths))
        ]

    def find_unused_columns(
        self, texts: Sequence[str] = (), *, replaces_prompts: bool = False
    ) -> list[str]:
        """Return the fields that have no role, and that no template in `texts` names.

        `replaces_prompts` means that templates replace the set's own prompts and their context.
        """
        replaced = {*self.prompts, *self.context} - {*self.expected} if replaces_prompts else ()
        fields = (*self.columns, *self.nested_fields)
        candidates = [field for field in fields if self.has_no_role(field, replaced)]
        used_fields = set(self.find_used_fields(texts, candidates))
        if not replaces_prompts or self.find_used_fields(texts, self.prompts):
            used_fields.update(self.prompt_variables)
        return [field for field in candidates if field not in used_fields]


class CaseFile(Output):
    """An image, PDF or text file that is sent with a case's first turn."""

    id: UUID
    """The ID of the stored attachment."""
    name: str
    media_type: str


class Case(Output):
    turns: list[str]
    expected: list[str | None]
    """The expected answer of each turn, or null for a turn that has none."""
    tags: list[str]
    variables: dict[str, str]
    """Every column's cell, as text. That of a conversation is its last user message."""
    values: dict[str, JsonValue] = Field(default_factory=dict)
    """The cells that are not text, as JSON values, except for a conversation."""
    messages: list[ChatMessage] = Field(default_factory=list)
    """The logged prefix, through the last user message and any logged steps after it.

    If it is not empty, it is the request of the first turn, and `turns[0]` is the text of its last
    user message.
    """
    system: str | None = None
    """The system prompt from a system column."""
    tools: list[dict[str, JsonValue]] = Field(default_factory=list)
    """The tool definitions, in OpenAI's format."""
    recorded_calls: list[RecordedCall] = Field(default_factory=list)
    """The conversation's calls that have results, in order, those after the prefix first."""
    logged: list[ChatMessage] = Field(default_factory=list)
    """The log's own answer: its messages after the prefix."""
    is_step: bool = False
    """True if the case is one assistant message of a conversation, made by `each_turn`."""
    is_expected_from_log: bool = False
    """True if the expected answer is the logged one, which may be wrong, and not a column's."""
    expected_calls: list[ToolCall] | None = None
    """The tool calls expected in the last turn. An empty list means that none is expected."""
    accepted: list[str] = Field(default_factory=list)
    """All right answers of the last turn if there are several. `expected[-1]` is the first."""
    choices: list[str] = Field(default_factory=list)
    """The options of a multiple-choice question, whose expected answer is a letter."""
    checks: list[Check] = Field(default_factory=list)
    """The case's own checks."""
    files: list[CaseFile] = Field(default_factory=list)
    case_key: UUID | None = None
    """A hash of the case's input, which is the same in any file, order or run."""
    cluster_key: UUID | None = None
    """Identifies the case's conversation. It is `case_key` for a case that stands alone."""

    def measure_texts(self) -> int:
        """Return the total length of the turns, the variables and the conversation."""
        length = sum(map(len, self.turns)) + sum(map(len, self.variables.values()))
        if self.messages or self.tools:
            length += len(to_json([self.messages, self.tools, self.logged, self.recorded_calls]))
        return length


class SetOptions(Input):
    """The options of an upload.

    A `*_column` option names a column or a nested field. If it is omitted, the role is detected.
    If it is empty, no field has the role.
    """

    name: str = Field(min_length=1, max_length=1000)
    """The file name. Its extension determines the format."""
    prompt_column: list[str] = Field(default=[], max_length=limits.TURNS_PER_CASE)
    """The prompt of each turn, or the conversation. The default is `prompt` or similar."""
    expected_column: str | None = None
    """The default is `expected`, `reference`, `answer` or a similar column name."""
    system_column: str | None = None
    context_column: list[str] = Field(default=[], max_length=limits.TABLE_COLUMNS)
    history_column: str | None = None
    choice_column: list[str] = Field(default=[], max_length=limits.CHOICES_PER_CASE)
    tools_column: str | None = None
    expected_calls_column: str | None = None
    logged_column: str | None = None
    check_column: list[str] = Field(default=[], max_length=limits.TABLE_COLUMNS)
    file_column: list[str] = Field(default=[], max_length=limits.ATTACHMENTS_PER_PROMPT)
    tag_column: list[str] = Field(default=[], max_length=limits.TABLE_COLUMNS)
    conversation_id_column: str | None = None
    answer_format: AnswerFormat | None = None
    """How the expected column names a choice. It is required only if the file leaves it open."""
    json_expected: bool = False
    """Whether an expected list is one JSON value, and not several right answers."""
    sheet: str | None = None
    """The worksheet of an xlsx file, or the array in a JSON object, that holds the cases."""
    header_row: int | None = Field(default=None, ge=0)
    """The line or row number of the header, or 0 if there is none. By default, it is detected."""
    table: str | None = None
    """The member of a ZIP archive that is the table, if there are several."""
    each_turn: bool = False
    """Whether every assistant message of a logged conversation is a case, or only its last turn."""
