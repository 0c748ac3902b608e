"""Renders the assertions of promptfoo's tests, and finds the model that grades them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from abreast.cases.promptfoo_assertions import convert_assertions
from abreast.cases.templates import escape_template
from abreast.core.errors import InvalidInputError
from abreast.experiment_files.promptfoo import references
from abreast.experiment_files.promptfoo.nunjucks import map_strings, render_nunjucks
from abreast.experiment_files.promptfoo.providers import ModelConverter, iter_providers
from abreast.experiment_files.promptfoo.python_code import (
    ASSERTIONS_FIELD,
    PythonRunner,
    compile_assertion,
)
from abreast.experiment_files.promptfoo.tests import ExpandedTest
from abreast.experiment_files.yaml_nodes import Node

CHECKS_FIELD = "checks"
_ASSERTION_FIELDS = ("type", "value", "threshold", "weight", "metric", "provider", "config")
_COMMENT_FIELDS = ("description", "reason", "name")
# In promptfoo, a test without assertions passes.
_PASSING_CHECK = {"kind": "word_count", "minimum": 0, "name": "no assertions"}


@dataclass
class AssertionConverter:
    models: ModelConverter
    python: PythonRunner
    kinds: set[str] = field(default_factory=set)
    """The kinds of all the checks so far."""
    grader: str | None = None
    """The model that the assertions name as their grader, if any does."""

    def convert_test(self, test: ExpandedTest, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Return the fields of a case that hold the assertions of `test`."""
        checks: list[dict[str, Any]] = []
        python_assertions = []
        for node in _flatten_assertions(test.assertions):
            type_name = node.require_field("type").require_text()
            with node.locate_errors():
                assertion = node.to_value()
                if type_name.removeprefix("not-") == "python":
                    python_assertions.append(self._convert_python(node, variables))
                    continue
                if type_name.removeprefix("not-") in ("javascript", "ruby", "webhook"):
                    convert_assertions(assertion)  # It rejects them before their files are read.
                assertion["value"] = self._render_value(assertion.get("value"), variables)
                [check] = convert_assertions(assertion)
            node.reject_other_fields(*_ASSERTION_FIELDS, *_COMMENT_FIELDS)
            grader = node.get("provider") or test.options.get("provider")
            if check.kind == "judge":
                if node.get("threshold"):
                    raise node.create_error(f"The threshold of {type_name} has no equivalent.")
                model_name = self._convert_grader(grader)
                self.grader = self.grader or model_name
                if model_name not in (None, self.grader):
                    raise node.create_error(
                        f"A second grader has no equivalent. The first is {self.grader}."
                    )
            self.kinds.add(check.kind)
            fields = check.model_dump(mode="json", exclude_defaults=True)
            # The values are rendered, so any braces that are left in them are text.
            checks.append(
                fields
                | {
                    name: map_strings(fields[name], escape_template)
                    for name in fields.keys() & {"value", "values", "json_schema"}
                }
            )
        if not checks and not python_assertions:
            checks.append(_PASSING_CHECK)
        return {CHECKS_FIELD: checks} | (
            {ASSERTIONS_FIELD: python_assertions} if python_assertions else {}
        )

    def _convert_python(self, node: Node, variables: Mapping[str, Any]) -> dict[str, Any]:
        node.reject_other_fields(*_ASSERTION_FIELDS, *_COMMENT_FIELDS)
        source = node.require_field("value").require_text()
        if references.is_file_reference(source):
            self.python.resolve_reference(source)
        else:
            compile_assertion(source := render_nunjucks(source, variables))
        self.kinds.add("python")
        return dict(node.to_value(), value=source)

    def _render_value(self, value: object, variables: Mapping[str, Any]) -> object:
        if isinstance(value, list):
            return [
                self._render_value(item, variables) if isinstance(item, str) else item
                for item in value
            ]
        if not isinstance(value, str):
            return value
        if references.is_file_reference(value) or value.startswith("package:"):
            return references.load_file_value(value, self.models.directory)
        return render_nunjucks(value, variables)

    def _convert_grader(self, node: Node | None) -> str | None:
        if node and isinstance(node.content, dict) and node.content.keys() & {"text", "embedding"}:
            node = node.get("text")
        if node is None:
            return None
        for provider in iter_providers(node, self.models.directory):
            return self.models.convert_model(provider)[0]
        raise InvalidInputError("The grading provider is empty.")


def _flatten_assertions(nodes: list[Node]) -> Iterator[Node]:
    """Yield the assertions that can fail a test, including those inside an `assert-set`."""
    for node in nodes:
        if (weight := node.get("weight")) and weight.content == 0:
            continue
        if node.require_field("type").content == "assert-set":
            node.reject_other_fields("type", "assert", "weight", "metric", *_COMMENT_FIELDS)
            yield from _flatten_assertions(node.require_field("assert").list_items())
        else:
            yield node
