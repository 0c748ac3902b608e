"""Builds the prompt set of a promptfoo configuration, and each column's templates for it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from abreast.core.errors import InvalidInputError
from abreast.experiment_files.promptfoo.javascript_values import format_value
from abreast.experiment_files.promptfoo.nunjucks import has_template_syntax
from abreast.experiment_files.promptfoo.prompts import (
    MessageParser,
    Messages,
    Prompt,
    render_prompt,
)
from abreast.experiment_files.promptfoo.python_code import VARIABLES_FIELD
from abreast.experiment_files.promptfoo.tests import ExpandedTest
from abreast.files.values import render_value

TAGS_FIELD = "tags"
_RENDERED_FIELD = "rendered"
_VARIABLE_PATTERN = re.compile(r"(?<![\\{])\{\{\s*([A-Za-z_]\w*)\s*\}\}")


class CaseTable:
    """The rows of the set. A test's variables are nested, so that no name is taken for a role."""

    def __init__(self, tests: Sequence[ExpandedTest], environment: Mapping[str, str]) -> None:
        self.tests = tests
        self.scopes = [{"env": environment} | test.variables for test in tests]
        """The variables of each test's templates."""
        self.rows: list[dict[str, Any]] = [
            {VARIABLES_FIELD: test.variables}
            | ({"description": test.description} if test.description else {})
            | ({TAGS_FIELD: _list_tags(test.metadata)} if test.metadata else {})
            for test in tests
        ]
        self._column_fields: dict[tuple[str, MessageParser], dict[str, str]] = {}

    def add_prompt(self, prompt: Prompt, parse_messages: MessageParser) -> dict[str, str]:
        """Return the fields of a column that sends `prompt`, and add what they need to the rows."""
        key = prompt.template, parse_messages
        if key not in self._column_fields:
            self._column_fields[key] = self._convert_prompt(prompt, parse_messages)
        return self._column_fields[key]

    def _convert_prompt(self, prompt: Prompt, parse_messages: MessageParser) -> dict[str, str]:
        conversations = []
        for test, scope in zip(self.tests, self.scopes, strict=True):
            prefix, suffix = (format_value(test.get_option(name)) for name in ("prefix", "suffix"))
            try:
                if re.search(r"\{[{%][^}]*\b_conversation\b", prompt.template):
                    raise InvalidInputError("The variable _conversation has no equivalent.")
                text = render_prompt(prefix + prompt.template + suffix, scope)
                if not text.strip():
                    raise InvalidInputError("The rendered prompt is empty.")
                conversations.append(parse_messages(text))
            except InvalidInputError as error:
                location = f"{test.node.file.name}, line {test.node.line}"
                raise prompt.node.create_error(f"{error} (For the test in {location}.)") from None
        if not all(map(_is_single_exchange, conversations)):
            return {"prompt": self._store_values("messages", conversations)}
        try:
            templates = _split_exchange(parse_messages(prompt.template))
        except InvalidInputError:
            templates = prompt.template, ""
        user_texts, system_texts = zip(*map(_split_exchange, conversations), strict=True)
        return {
            "prompt": self._convert_template("user", templates[0], user_texts),
            "system": self._convert_template("system", templates[1], system_texts),
        }

    def _convert_template(self, role: str, template: str, texts: Sequence[str]) -> str:
        """Return a template that gives each row's text: `template` itself if it is plain enough.

        A case's key then stays the same when the prompt is edited.
        """
        if not any(texts):
            return ""
        is_plain = not has_template_syntax(_VARIABLE_PATTERN.sub("", template))
        if (
            is_plain
            and not template.startswith(("file://", "\\"))
            and all(
                _substitute_variables(template, test.variables) == text
                for test, text in zip(self.tests, texts, strict=True)
            )
        ):
            return _VARIABLE_PATTERN.sub(rf"{{{{{VARIABLES_FIELD}.\1}}}}", template)
        return self._store_values(role, texts)

    def _store_values(self, role: str, values: Sequence[object]) -> str:
        """Add one of `values` to each row, and return the template that is that field."""
        name = f"{role}_{len(self._column_fields) + 1}"
        for row, value in zip(self.rows, values, strict=True):
            row.setdefault(_RENDERED_FIELD, {})[name] = value
        return f"{{{{{_RENDERED_FIELD}.{name}}}}}"


def _substitute_variables(template: str, variables: Mapping[str, Any]) -> str | None:
    if not variables.keys() >= set(_VARIABLE_PATTERN.findall(template)):
        return None
    return _VARIABLE_PATTERN.sub(lambda match: render_value(variables[match[1]]), template)


def _is_single_exchange(messages: Messages) -> bool:
    """Return whether `messages` are a plain user message, perhaps after a plain system message."""
    return [message["role"] for message in messages] in (["user"], ["system", "user"]) and all(
        message.keys() == {"role", "content"}
        and isinstance(message["content"], str)
        and message["content"].strip()
        for message in messages
    )


def _split_exchange(messages: Messages) -> tuple[str, str]:
    """Return the texts of the last message and of the one before it."""
    texts = ["", *(str(message.get("content")) for message in messages)]
    return texts[-1], texts[-2]


def _list_tags(metadata: Mapping[str, Any]) -> list[str]:
    return [
        f"{name}: {item}"
        for name, value in metadata.items()
        for item in (value if isinstance(value, list) else [value])
        if isinstance(item, str | int | float)
    ]
