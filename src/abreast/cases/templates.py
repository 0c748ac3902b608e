"""Substitutes `{{variables}}` in a single pass. Values are never expanded or evaluated.

A variable names a field (see `fields`), and may be followed by filters: `{{Text | upper}}`.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from abreast.cases.fields import FieldPath, resolve_field
from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.files.values import render_value

# A token is a variable, or an opening `{{` or `{%` that starts none. The pattern starts with a
# literal, which `re` finds 20 times faster than an optional backslash.
_TOKEN_PATTERN = re.compile(r"\{(?:\{([^{}]{1,200})\}\}|%|\{(?!\{))")
_VERSION_1_NAME_PATTERN = re.compile(r"[\w .-]{1,100}")
_ESCAPE_HINT = "To send the braces, put a backslash before them."


def _dump_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


_FILTERS: Mapping[str, Callable[[Any], str]] = {
    "upper": lambda value: render_value(value).upper(),
    "lower": lambda value: render_value(value).lower(),
    "capitalize": lambda value: render_value(value).capitalize(),
    "trim": lambda value: render_value(value).strip(),
    "tojson": _dump_json,
    "dump": _dump_json,
}


@dataclass(frozen=True, slots=True)
class Variable:
    """A resolved `{{expression}}`."""

    expression: str
    field: FieldPath
    filters: tuple[str, ...] = ()

    def render_text(self, variables: Mapping[str, str], values: Mapping[str, Any]) -> str:
        """Return the variable's text. Paths and JSON filters read `values` before `variables`."""
        needs_value = self.field.steps or (self.filters and _FILTERS[self.filters[0]] is _dump_json)
        value = self.field.get_value(
            values if needs_value and self.field.column in values else variables
        )
        for name in self.filters:
            value = _FILTERS[name](value)
        return render_value(value)


@lru_cache(maxsize=256)
def _resolve_variable(expression: str, columns: tuple[str, ...]) -> Variable | None:
    name, filters = expression, list[str]()
    while not (field := resolve_field(name, columns)):
        name, separator, filter_name = (part.strip() for part in name.rpartition("|"))
        if not separator or filter_name not in _FILTERS:
            return None
        filters.insert(0, filter_name)
    return Variable(expression, field, tuple(filters))


def _is_escaped(token: re.Match[str]) -> bool:
    return token.start() > 0 and token.string[token.start() - 1] == "\\"


def _replace_tokens(template: str, render: Callable[[re.Match[str]], str | None]) -> str:
    """Replace each token with `render` of it, or unescape it. None leaves a token as it is."""
    if "{" not in template:
        return template
    parts, start, rendered_length = list[str](), 0, 0
    for token in _TOKEN_PATTERN.finditer(template):
        if (text := render(token)) is None:
            continue
        if _is_escaped(token):
            parts += template[start : token.start() - 1], token[0]
        else:
            parts += template[start : token.start()], text
            if (rendered_length := rendered_length + len(text)) > limits.REQUEST_BYTES:
                raise InvalidInputError(limits.PROMPT_TOO_LARGE_MESSAGE)
        start = token.end()
    return "".join([*parts, template[start:]])


def validate_variable_count(templates: Iterable[str]) -> None:
    """Raise `InvalidInputError` if rendering `templates` could take too many substitutions."""
    if sum(template.count("{{") for template in templates) > limits.TEMPLATE_VARIABLES:
        raise InvalidInputError(
            f"Its prompts contain more than {limits.TEMPLATE_VARIABLES:,} {{{{variables}}}}."
        )


def validate_template(template: str, columns: Sequence[str]) -> None:
    """Raise `InvalidInputError` if `template` has a `{% tag %}` or an unknown `{{variable}}`."""
    last_closers = {"{%": template.rfind("%}"), "{{": template.rfind("}}")}
    for token in _TOKEN_PATTERN.finditer(template):
        if _is_escaped(token):
            continue
        if token[1] is None:
            if last_closers[token[0]] < token.end():
                continue
            excerpt = template[token.start() : token.start() + 40].partition("\n")[0]
            raise InvalidInputError(
                f"The template syntax at `{excerpt}` is not supported, only {{{{variables}}}}. "
                + _ESCAPE_HINT
            )
        expression = token[1].strip()
        if _resolve_variable(expression, tuple(columns)):
            continue
        if resolve_field(expression.partition("|")[0].strip(), tuple(columns)):
            raise InvalidInputError(
                f"{token[0]} has a filter that is not supported, only: {', '.join(_FILTERS)}."
            )
        raise InvalidInputError(
            f"{{{{{expression}}}}} is not a column of the set, which has: {', '.join(columns)}. "
            + _ESCAPE_HINT
        )


def escape_template(text: str) -> str:
    """Return the template that renders as `text`."""
    return _TOKEN_PATTERN.sub(r"\\\g<0>", text)


def find_variable_names(template: str) -> list[str]:
    """Return the expressions of the unescaped variables in `template`, including repetitions."""
    return [
        token[1].strip()
        for token in _TOKEN_PATTERN.finditer(template)
        if token[1] and not _is_escaped(token)
    ]


def find_variables(template: str, columns: Iterable[str]) -> list[Variable]:
    """Return the variables in `template` that resolve to `columns`, including repetitions."""
    column_names = tuple(columns)
    resolved = (_resolve_variable(name, column_names) for name in find_variable_names(template))
    return [variable for variable in resolved if variable]


def render_template(
    template: str,
    variables: Mapping[str, str],
    quote: Callable[[str], str] = str,
    values: Mapping[str, Any] | None = None,
) -> str:
    """Replace each variable in `template` with its text, passed through `quote`.

    A backslash before the braces escapes them. What `validate_template` would reject is left
    unchanged, because stored designs may hold it.
    """

    def render_token(token: re.Match[str]) -> str:
        if token[1] is None:
            return token[0]
        if (expression := token[1].strip()) in variables:
            return quote(variables[expression])
        variable = _resolve_variable(expression, tuple(variables))
        return quote(variable.render_text(variables, values or {})) if variable else token[0]

    return _replace_tokens(template, render_token)


def render_defined_variables(
    template: str, variables: Mapping[str, str], *, is_exact: bool = False
) -> str:
    """Substitute the names in `variables`, and leave any other template syntax unchanged.

    This is used for a set's own prompts, which may contain template syntax as ordinary text. With
    `is_exact`, as in layout version 1, a variable is only a column's exact and simple name.
    """

    def render_token(token: re.Match[str]) -> str | None:
        if token[1] is None:
            return None
        expression = token[1].strip()
        if is_exact:
            is_valid = _VERSION_1_NAME_PATTERN.fullmatch(token[1])
            return variables.get(expression) if is_valid else None
        if expression in variables:
            return variables[expression]
        variable = _resolve_variable(expression, tuple(variables))
        if not variable or (variable.field.steps and variable.field.get_value(variables) is None):
            return None
        return variable.render_text(variables, {})

    return _replace_tokens(template, render_token)
