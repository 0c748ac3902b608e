"""Renders the part of Nunjucks for which a sandboxed Jinja can give the same text.

The two share a syntax, but not their values. So the syntax tree is rewritten to use JavaScript's
truthiness, comparisons and conversions, and every other construct is rejected by name.
"""

import json
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from jinja2 import ChainableUndefined, Template, TemplateError, nodes
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.experiment_files.promptfoo import javascript_values as js

# Jinja normalises line endings, and Nunjucks does not. U+0085 is whitespace to Jinja, like `\r`.
_CARRIAGE_RETURN_SUBSTITUTE = "\x85"
_LOOP_FIELDS = ("index", "index0", "revindex", "revindex0", "first", "last", "length")
_UNCHANGED_NODES = (
    *(nodes.Template, nodes.Output, nodes.Const, nodes.List, nodes.Dict, nodes.Pair),
    *(nodes.Getattr, nodes.Getitem, nodes.Assign, nodes.AssignBlock, nodes.Neg),
    *(nodes.Add, nodes.Sub, nodes.Mul, nodes.Div, nodes.Mod),
)


class _SafeString(str):
    """In Nunjucks this is an object, so it is truthy even if it is empty."""

    def __bool__(self) -> bool:
        return True


def _mark_safe(value: object) -> str:
    return _SafeString(js.format_value(value))


def _replace_text(value: object, old: str, new: str, count: int = -1) -> object:
    if not old:
        raise InvalidInputError("The Nunjucks filter replace needs a text to search for.")
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return value
    return js.format_value(value).replace(old, js.format_value(new), count)


def _dump_value(value: object, indent: int = 0) -> object:
    return value if isinstance(value, ChainableUndefined) else js.dump_json(value, min(indent, 10))


def _apply_default(value: object, default: object, if_falsy: bool = False) -> object:
    is_missing = not js.is_truthy(value) if if_falsy else isinstance(value, ChainableUndefined)
    return default if is_missing else value


def _create_text_filter(transform: Callable[..., str]) -> Callable[..., str]:
    return lambda value, *arguments: transform(
        "" if value is False else js.format_value(value), *arguments
    )


def _get_length(value: Any) -> int:
    if isinstance(value, str):
        return len(value.encode("utf-16-le", "surrogatepass")) // 2
    return 0 if js.is_nullish(value) else len(value)


def _list_loop_items(value: object, has_several_targets: bool) -> list[object]:
    if isinstance(value, dict):
        return [*js.list_entries(value)] if has_several_targets else []
    return list(value) if isinstance(value, list | str) else []


_FILTERS: dict[str, Callable[..., object]] = {
    "capitalize": _create_text_filter(lambda text: text[:1].upper() + text[1:].lower()),
    "d": _apply_default,
    "default": _apply_default,
    "dump": _dump_value,
    "first": lambda items: items[0] if len(items) else ChainableUndefined(),
    "join": lambda items, separator="": separator.join(map(js.format_value, items)),
    "last": lambda items: items[-1] if len(items) else ChainableUndefined(),
    "length": _get_length,
    "load": json.loads,
    "lower": _create_text_filter(str.lower),
    "replace": _replace_text,
    "reverse": lambda items: [] if js.is_nullish(items) else items[::-1],
    "safe": _mark_safe,
    "string": _mark_safe,
    "title": _create_text_filter(lambda text: " ".join(map(str.capitalize, text.split(" ")))),
    "trim": lambda text: text.strip(js.WHITESPACE),
    "upper": _create_text_filter(str.upper),
}
_INTERNAL_FILTERS: dict[str, Callable[..., object]] = {
    "_compare": js.compare_values,
    "_iterate": _list_loop_items,
    "_string": js.convert_to_string,
    "_truthy": js.is_truthy,
}


class _JavaScriptEnvironment(SandboxedEnvironment):
    intercepted_binops = frozenset("+-*/%")

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        return js.apply_arithmetic(left, operator, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Look up data only, so that a field named `items` is not a dictionary's method."""
        key = js.convert_to_string(argument)
        if isinstance(obj, dict) and key in obj:
            return obj[key]
        if isinstance(obj, LoopContext) and key in _LOOP_FIELDS:
            return getattr(obj, key)
        if isinstance(obj, list | str):
            if key == "length":
                return _get_length(obj)
            if key.isdecimal() and int(key) < len(obj):
                return obj[int(key)]
        return ChainableUndefined()


def _call_filter(name: str, operand: nodes.Node, *arguments: nodes.Node) -> nodes.Filter:
    return nodes.Filter(operand, name, list(arguments), [], None, None)


class _JavaScriptRewriter(NodeTransformer):
    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        match self.generic_visit(node):
            case nodes.TemplateData():
                node.data = node.data.replace(_CARRIAGE_RETURN_SUBSTITUTE, "\r")  # type: ignore[attr-defined]
            case nodes.If() | nodes.CondExpr() as conditional:
                conditional.test = _call_filter("_truthy", conditional.test)
            case nodes.Not(
                node=nodes.Filter(name="_compare", args=[nodes.Const(value=name), _])
            ) if name != "in":
                raise InvalidInputError(
                    "In Nunjucks, `not` binds tighter than a comparison. Invert the comparison."
                )
            case (
                nodes.Add(left=nodes.Concat())
                | nodes.Add(right=nodes.Concat())
                | nodes.Sub(left=nodes.Concat())
                | nodes.Sub(right=nodes.Concat())
            ):
                raise InvalidInputError("Nunjucks' `~` beside `+` or `-` has no equivalent.")
            case nodes.For() if node.find(nodes.Assign) or node.find(nodes.AssignBlock):
                raise InvalidInputError("Nunjucks' `set` inside a loop has no equivalent.")
            case nodes.Not(node=operand):
                return nodes.Not(_call_filter("_truthy", operand))
            case nodes.And(left=left, right=right):
                return nodes.CondExpr(_call_filter("_truthy", left), right, left)
            case nodes.Or(left=left, right=right):
                return nodes.CondExpr(_call_filter("_truthy", left), left, right)
            case nodes.Compare(expr=left, ops=[comparison]):
                return _call_filter("_compare", left, nodes.Const(comparison.op), comparison.expr)
            case nodes.Concat(nodes=operands):
                return nodes.Concat([_call_filter("_string", operand) for operand in operands])
            case nodes.For(test=None, recursive=False) as loop:
                has_several_targets = nodes.Const(isinstance(loop.target, nodes.Tuple))
                loop.iter = _call_filter("_iterate", loop.iter, has_several_targets)
            case nodes.Name(name="null"):
                return nodes.Const(None)
            case nodes.Filter(name=name, kwargs=keywords) if name not in _FILTERS or keywords:
                raise InvalidInputError(f"The Nunjucks filter {name} has no equivalent.")
            case nodes.Test(name=name) if name not in ("defined", "undefined", "odd", "even"):
                raise InvalidInputError(f"The Nunjucks test {name} has no equivalent.")
            case nodes.Name() | nodes.Operand() | nodes.Filter() | nodes.Test():
                pass
            case nodes.Tuple(ctx="store"):
                pass
            case _ if not isinstance(node, _UNCHANGED_NODES):
                construct = type(node).__name__.lower()
                raise InvalidInputError(f"The Nunjucks construct `{construct}` has no equivalent.")
        return node


_environment = _JavaScriptEnvironment(
    keep_trailing_newline=True,
    undefined=ChainableUndefined,
    finalize=js.format_value,
    optimized=False,
)
_environment.filters = _FILTERS | _INTERNAL_FILTERS
_environment.globals.clear()


@lru_cache(1024)
def _compile_template(source: str) -> Template:
    if _CARRIAGE_RETURN_SUBSTITUTE in source:
        raise InvalidInputError("A template cannot contain the control character U+0085.")
    source = re.sub(r"(\{%-?\s*)elseif\b", r"\1elif", source)
    for _, token_type, token in _environment.lex(source):
        if token_type == "name" and token in ("True", "False", "None"):  # noqa: S105
            raise InvalidInputError(f"Nunjucks has no constant {token}. Write {token.lower()}.")
    tree = _environment.parse(source.replace("\r", _CARRIAGE_RETURN_SUBSTITUTE))
    _JavaScriptRewriter().visit(tree)
    tree.set_lineno(1).set_environment(_environment)
    return _environment.from_string(tree)


def has_template_syntax(text: str) -> bool:
    return "{{" in text or "{%" in text or "{#" in text


def render_nunjucks(source: str, variables: Mapping[str, object]) -> str:
    """Render the template `source`. Raises `InvalidInputError` if it is invalid or unsupported."""
    if not has_template_syntax(source):
        return source
    chunks, length = [], 0
    try:
        for chunk in _compile_template(source).generate(variables):
            chunks.append(chunk)
            if (length := length + len(chunk)) > limits.REQUEST_BYTES:
                raise InvalidInputError(limits.PROMPT_TOO_LARGE_MESSAGE)
    except (
        TemplateError,
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise InvalidInputError(f"Cannot render the Nunjucks template: {error}") from None
    return "".join(chunks)


def map_strings(value: Any, convert: Callable[[str], object]) -> Any:
    """Return the JSON `value` with `convert` applied to each string that is not a key."""
    if isinstance(value, dict):
        return {key: map_strings(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, convert) for item in value]
    return convert(value) if isinstance(value, str) else value
