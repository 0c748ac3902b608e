"""Parses a stored row into a case, by the roles that its set's layout gives the fields."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from abreast.cases import logs, message_formats, templates
from abreast.cases.choices import Choices, find_right_letters, parse_choices
from abreast.cases.expected import parse_expected
from abreast.cases.fields import decode_container, is_blank, to_list
from abreast.cases.messages import ChatMessage
from abreast.cases.models import FILES_KEY, MUST_PASS_TAG, STEP_KEY, Case, CaseFile, Cells, Layout
from abreast.cases.row_checks import parse_row_checks
from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.files.values import render_value

_MAX_TAG_LENGTH, _MAX_TAGS = 50, 20
_TAG_SCAN_LENGTH = 10_000
"""The length of the prefix of a cell in which tags are searched for."""
_TAG_SEPARATOR_PATTERN = re.compile("[,;|]")
_FALSE_TEXTS = frozenset(
    ["", "false", "f", "no", "n", "0", "0.0", "-", "none", "null", "nan", "n/a"]
)
_MAX_TRUNCATED_ITEMS = 50
_PASSAGE_KEYS = ("text", "content", "page_content", "passage_text", "paragraph_text")
_VARIABLE_PATTERN = re.compile(r"\{\{[^{}]+\}\}")
_FILES_ADAPTER = TypeAdapter(list[CaseFile])


def parse_case(
    layout: Layout, cells: Cells, prompts: Sequence[str] = (), system_template: str = ""
) -> Case:
    """Parse the row `cells` into a case. Raises `InvalidInputError` if the row is invalid.

    The templates in `prompts`, if any, replace the row's own turns. A context field that
    `system_template` uses is not sent a second time, with the prompt.
    """
    if plain_case := _parse_plain_row(layout, cells, prompts):
        return plain_case
    conversation = logs.find_conversation(layout, cells)
    log = None if conversation is None else logs.parse_log(layout, cells, conversation)
    return parse_logged_case(layout, cells, log, prompts, system_template)


def _parse_plain_row(layout: Layout, cells: Cells, prompts: Sequence[str]) -> Case | None:
    """Parse a row of texts with one prompt and no variable in it, or return None for any other."""
    if not layout.is_plain or FILES_KEY in cells:
        return None
    variables = {name: cells.get(name, "") for name in layout.columns}
    for cell in variables.values():
        if type(cell) is not str:
            return None
    prompt = variables[layout.prompts[0]]
    if "{{" in prompt or not prompt.strip():
        return None
    turns = [templates.render_template(text, variables) for text in prompts] or [prompt]
    _validate_sizes(turns)
    expected = variables[column] if (column := layout.expected[0]) else ""
    return Case(
        turns=turns,
        expected=[*[None] * (len(turns) - 1), expected if expected.strip() else None],
        tags=_parse_tags(layout, cells) if layout.tags else [],
        variables=variables,
    )


def parse_logged_case(
    layout: Layout,
    cells: Cells,
    log: logs.Log | None,
    prompts: Sequence[str] = (),
    system_template: str = "",
) -> Case:
    """Parse a row as `parse_case` does, given its conversation `log`, or None if it has none."""
    conversation_column = layout.prompts[0] if log else None
    values = {
        name: cell
        for name in layout.columns
        if not isinstance(cell := cells.get(name), str | None) and name != conversation_column
    }
    variables = {
        name: "" if name == conversation_column else render_value(cells.get(name))
        for name in layout.columns
    }
    case = Case(
        turns=[], expected=[], tags=_parse_tags(layout, cells), variables=variables, values=values
    )
    if log:
        _set_conversation(case, log, cells.get(STEP_KEY))
        raw_turns = row_turns = [_get_last_prompt(case.messages)]
    else:
        raw_turns = _parse_turns(layout, cells)
        row_turns = _render_row_turns(layout, variables, raw_turns)
        if reply := logs.list_reply(layout.get_value(cells, layout.logged)):
            messages = message_formats.parse_messages(reply)
            _set_conversation(case, logs.Log(messages, 0, []), None)
    if layout.version > 1 and len(row_turns) == 1:
        case.variables[layout.prompts[0]] = row_turns[0]
    choices = parse_choices(layout, cells) if layout.choices else None
    if messages := _find_prompt_conversation(layout, cells, prompts):
        log = logs.parse_log(layout, {}, messages)
        _set_conversation(case, log, None)
        case.turns = [_get_last_prompt(case.messages)]
    elif prompts:
        case.turns = _render_prompts(layout, cells, case, prompts, row_turns, choices)
    else:
        case.turns = list(row_turns)
        _add_context(layout, cells, case.turns, [*raw_turns, system_template])
    if choices:
        case.choices = choices.texts
        _add_choices(layout, case.turns, choices, prompts or raw_turns)
    _validate_sizes(case.turns)
    if not log and case.turns and (history := logs.list_history(layout, cells)):
        prompt_message = {"role": "user", "content": case.turns[0]}
        case.messages = logs.parse_log(layout, {}, [*history, prompt_message]).messages
    _set_request_fields(layout, cells, case)
    # A row's own expected values and checks describe the end of its conversation.
    is_last_step = not log or cells.get(STEP_KEY) in (None, *log.step_indexes[-1:])
    _set_expected(layout, cells if is_last_step else {}, case, choices, len(row_turns))
    return case


def _find_prompt_conversation(layout: Layout, cells: Cells, prompts: Sequence[str]) -> Any:
    """Return the chat messages that the only variable of the only template holds, or else None."""
    if layout.version == 1 or len(prompts) != 1 or not _VARIABLE_PATTERN.fullmatch(prompts[0]):
        return None
    for variable in templates.find_variables(prompts[0], layout.columns):
        value = variable.field.get_value(cells)
        is_own_prompt = any(variable.field == layout.role_paths[name] for name in layout.prompts)
        if isinstance(value, list) and not variable.filters and not is_own_prompt:
            return value if message_formats.is_conversation(value) else None
    return None


def is_per_turn_template(layout: Layout, prompts: Sequence[str]) -> bool:
    """Return whether `prompts` is one template that is rendered for each of a row's own turns."""
    if layout.version == 1 or len(prompts) != 1 or len(layout.prompts) != 1:
        return False
    variables = templates.find_variables(prompts[0], layout.variable_names)
    return any(v.field.column == layout.prompts[0] and not v.field.steps for v in variables)


def truncate_case(case: Case, max_length: int) -> Case:
    """Return a copy of `case` whose texts have at most `max_length` characters."""

    def truncate_value(value: Any) -> Any:
        if isinstance(value, str):
            return value[:max_length]
        if isinstance(value, list):
            return list(map(truncate_value, value[:_MAX_TRUNCATED_ITEMS]))
        if isinstance(value, dict):
            return {key: truncate_value(item) for key, item in value.items()}
        return value

    preserved = {"tags": case.tags, "files": case.files, "checks": case.checks}
    return Case(**truncate_value(case.model_dump(exclude=set(preserved))), **preserved)


def _validate_sizes(texts: list[str]) -> None:
    for text in texts:
        if len(text.encode()) > limits.PROMPT_BYTES:
            raise InvalidInputError(limits.PROMPT_TOO_LARGE_MESSAGE)


def _set_conversation(case: Case, log: logs.Log, step: int | None) -> None:
    case.messages, case.logged = log.split_messages(step)
    case.recorded_calls = log.list_recorded_calls(len(case.messages))
    case.is_step = step is not None


def _get_last_prompt(messages: list[ChatMessage]) -> str:
    return next((message.text for message in reversed(messages) if message.role == "user"), "")


def _parse_turns(layout: Layout, cells: Cells) -> list[str]:
    turns: list[str] = []
    for field in layout.prompts:
        value = layout.get_value(cells, field)
        is_turn_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
        turns += value if is_turn_list else [render_value(value)]
    while turns and not turns[-1].strip():
        turns.pop()
    if layout.prompts and not (turns and all(map(str.strip, turns))):
        raise InvalidInputError(f"It has an empty prompt, under {', '.join(layout.prompts)}.")
    if len(turns) > limits.TURNS_PER_CASE:
        raise InvalidInputError(f"It has more than {limits.TURNS_PER_CASE} turns.")
    return turns


def _render_row_turns(layout: Layout, variables: dict[str, str], turns: list[str]) -> list[str]:
    """Substitute the row's other columns in its own `turns`."""
    if layout.is_verbatim or not any("{{" in turn for turn in turns):
        return turns
    prompt_columns = {layout.role_paths[field].column for field in layout.prompts}
    inputs = {name: text for name, text in variables.items() if name not in prompt_columns}
    if not inputs:
        return turns
    templates.validate_variable_count(turns)
    if layout.version == 1:
        return [templates.render_defined_variables(turn, inputs, is_exact=True) for turn in turns]
    inputs = {name: text for name, text in inputs.items() if name not in layout.answer_columns}
    return [templates.render_defined_variables(turn, inputs) for turn in turns]


def _render_prompts(
    layout: Layout,
    cells: Cells,
    case: Case,
    prompts: Sequence[str],
    row_turns: list[str],
    choices: Choices | None,
) -> list[str]:
    variables = case.variables
    if case.messages:  # The logged answer is out of a template's reach.
        cells = cells | {layout.prompts[0]: [message.root for message in case.messages]}
    if choices and len(layout.choices) == 1:
        variables = variables | {layout.choices[0]: choices.format_lines()}
    if not is_per_turn_template(layout, prompts):
        return [templates.render_template(prompt, variables, values=cells) for prompt in prompts]
    return [
        templates.render_template(prompts[0], variables | {layout.prompts[0]: turn}, values=cells)
        for turn in row_turns
    ]


def _add_context(layout: Layout, cells: Cells, turns: list[str], sent_templates: list[str]) -> None:
    if not (layout.context and turns):
        return
    sent_fields = layout.find_used_fields(sent_templates, layout.context)
    texts = [
        text
        for field in layout.context
        if field not in sent_fields
        for item in to_list(layout.get_value(cells, field))
        if (text := _render_passage(item)).strip()
    ]
    turns[0] = "\n\n".join([turns[0], *texts] if layout.is_context_last else [*texts, turns[0]])


def _render_passage(item: Any) -> str:
    """Return the title and text of a retrieved passage, without its score or relevance label."""
    if isinstance(item, dict) and any(isinstance(item.get(key), str) for key in _PASSAGE_KEYS):
        return "\n".join(
            render_value(item[key]) for key in ("title", *_PASSAGE_KEYS) if item.get(key)
        )
    return render_value(item)


def _add_choices(
    layout: Layout, turns: list[str], choices: Choices, sent_templates: Sequence[str]
) -> None:
    if not turns or choices.is_listed_in(turns[-1]):
        return
    if not layout.find_used_fields(sent_templates, layout.choices):
        turns[-1] += "\n\n" + choices.format_lines()


def _set_request_fields(layout: Layout, cells: Cells, case: Case) -> None:
    if not is_blank(system := layout.get_value(cells, layout.system)):
        if isinstance(system, dict):  # Gemini's `system_instruction`
            system = [
                part | {"type": "text"}
                for part in to_list(system.get("parts"))
                if isinstance(part, dict)
            ] or system
        is_text_list = isinstance(system, list)
        text = ChatMessage({"content": system}).text if is_text_list else render_value(system)
        _validate_sizes([text])
        case.system = text
    if layout.tools:
        case.tools = message_formats.parse_tools(layout.get_value(cells, layout.tools))
    if files := cells.get(FILES_KEY):
        try:
            case.files = _FILES_ADAPTER.validate_python(files)
        except ValidationError:
            raise InvalidInputError("Each of its files needs an id, a name and a type.") from None


def _set_expected(
    layout: Layout, cells: Cells, case: Case, choices: Choices | None, turn_count: int
) -> None:
    value = layout.get_value(cells, layout.expected[-1])
    answer_messages = case.logged
    expected: list[str | None]
    if layout.is_expected_from_log or (case.is_step and not cells):
        expected, accepted = [logs.get_final_text(case.logged)], []
        case.is_expected_from_log = True
    elif choices:
        accepted = find_right_letters(layout, choices, value)
        expected = [accepted[0] if accepted else None]
    else:
        expected, accepted = parse_expected(layout, cells, turn_count, len(case.turns))
        if message_formats.is_conversation(items := to_list(value)):
            answer_messages = message_formats.parse_messages(items)
    # Align the expected answers with the last turns.
    case.expected = ([None] * len(case.turns) + expected)[len(expected) :]
    if len(accepted) > 1:
        case.accepted = accepted
    calls = decode_container(layout.get_value(cells, layout.expected_calls))
    if calls == [] or not is_blank(calls):
        case.expected_calls = message_formats.parse_calls(calls)
    elif answer_messages:
        logged_calls = [call for message in answer_messages for call in message.tool_calls]
        case.expected_calls = logged_calls if logged_calls or case.tools else None
    if layout.checks:
        case.checks = parse_row_checks(layout, cells)


def _is_must_pass(layout: Layout, cells: Cells) -> bool:
    """Return whether the `must_pass` cell has any value other than a blank or a false one."""
    if not layout.must_pass_column:
        return False
    text = render_value(cells.get(layout.must_pass_column))
    return text.strip().casefold() not in _FALSE_TEXTS


def _parse_tags(layout: Layout, cells: Cells) -> list[str]:
    raw_tags = [MUST_PASS_TAG] if _is_must_pass(layout, cells) else []
    for field in layout.tags:
        value = layout.get_value(cells, field)
        if isinstance(value, list):
            raw_tags += map(render_value, value[:_TAG_SCAN_LENGTH])
        elif field.casefold().rpartition(".")[2] in ("category", "subject"):
            raw_tags.append(render_value(value)[:_TAG_SCAN_LENGTH])
        else:
            raw_tags += _TAG_SEPARATOR_PATTERN.split(render_value(value)[:_TAG_SCAN_LENGTH])
    tags = [" ".join(tag[:_TAG_SCAN_LENGTH].split())[:_MAX_TAG_LENGTH].strip() for tag in raw_tags]
    return list(dict.fromkeys(filter(None, tags)))[:_MAX_TAGS]
